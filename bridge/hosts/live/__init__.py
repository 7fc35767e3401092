"""Keeping a CLI running between the turns of the owner's direct chat.

`host` starts, watches and closes the process. It talks to it through a `channel`, which is JSON lines in both
directions, with `rpc` for the three CLIs that speak JSON-RPC. Each CLI's own ways are in its own module:
`claude`, `codex`, and `gemini` and `opencode`, which share the Agent Client Protocol in `acp`.
`once` uses a channel for a single run, with `unasked` refusing whatever would need the owner.
"""
