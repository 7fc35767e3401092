"""Hooks for a Claude Code session that is open in a terminal. They are one more client of the two folders.

`installing` puts them in Claude Code's settings. `hook` runs for each `event` and sees whether a prompt or a turn
has lasted long enough. Only then does it load `relaying`, which asks or tells the owner on the phone.
"""
