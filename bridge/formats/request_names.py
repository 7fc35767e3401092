"""The names of request files that the bridge's own commands write."""

import zlib


def run_prefix(chat_id: str) -> str:
    """Returns how a name starts if a chat's host wrote it, which tells the run's sends from a script's."""
    return f"cli-run{zlib.crc32(chat_id.encode(errors='replace')):08x}-"
