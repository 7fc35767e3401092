"""Codex: `codex app-server` for a live session, in `server`, and `codex exec` for a single run, in `program`.

Only `exec` takes CODEX_API_KEY and every flag that an owner may pass, so the channel cannot serve both.
The two share `config` and `items`. `terminal` reaches a session that the owner has open.
"""

from bridge.agents.clis.codex.program import CLI

__all__ = ["CLI"]
