"""Where an agent's `home` is, and its `settings`. `claude_files` finds Claude Code's own."""
