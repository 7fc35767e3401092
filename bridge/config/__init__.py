"""Where an agent's `home` is, its `settings`, and those that are `live`. `claude_files` finds Claude Code's own."""
