"""The ClawChat service: its socket, its REST routes and its tokens. It knows nothing of the folders."""
