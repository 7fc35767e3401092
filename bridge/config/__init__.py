"""What the user sets up: `home` names every path in an agent's folder, and `settings` reads its `.env`."""
