"""Hooks for a Claude Code session that is open in a terminal. They are one more client of the two folders.

`installing` puts them in Claude Code's settings. `hook` runs for each event and decides whether the owner has left
the desk, and only then loads `relaying`, which asks or tells them on the phone.
"""
