"""Waking the host: the doorbell, and the runner that works the folders for a command or a preset."""
