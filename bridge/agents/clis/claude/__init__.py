"""Claude Code: its `channel` serves a live session, and a single run in `program`.

`launching` has the flags for each kind of access, `tools` reads its tool calls, and `transcripts` finds its sessions.
"""

from bridge.agents.clis.claude.program import CLI

__all__ = ["CLI"]
