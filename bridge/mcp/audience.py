"""Whom an MCP server serves."""

from typing import NamedTuple


class Audience(NamedTuple):
    """Whom the server is for. A preset's session has a chat and a project, and any other agent has neither."""

    sees_guests: bool
    chat_id: str = ""
    project: str = ""
