"""The files in which Claude Code keeps a project's sessions."""

import contextlib
import re
import unicodedata
from pathlib import Path

from bridge.agents.clis.sessions import as_listed
from bridge.agents.memory import Listed
from bridge.basics.untrusted import json_object, list_in, object_in, text_in
from bridge.config.claude_files import config_folder

LINES_READ = 400
LONGEST_FOLDER_NAME = 200


def folders_of(folder: Path, *, exactly: bool = False) -> list[Path]:
    """Returns the folders of a project's sessions. A long name is cut and given a hash, so that is a guess."""
    # JavaScript replaces each UTF-16 unit, and an emoji has two.
    composed = unicodedata.normalize("NFC", str(folder))
    name = re.sub(r"[^A-Za-z0-9]", lambda it: "--" if ord(it[0]) > 0xFFFF else "-", composed)
    if len(name) <= LONGEST_FOLDER_NAME:
        return [config_folder() / "projects" / name]
    return [] if exactly else list(config_folder().glob(f"projects/{name[:LONGEST_FOLDER_NAME]}-*"))


def session_in(transcript: Path) -> Listed | None:
    """Returns a session with the name that the owner has given it, on whichever line, or else with any title."""
    name = title = first_words = ""
    with contextlib.suppress(OSError), transcript.open("rb") as lines:
        wanted = (line for n, line in enumerate(lines) if n < LINES_READ or b'"customTitle"' in line)
        for entry in map(json_object, wanted):
            name = text_in(entry, "customTitle") or name
            title = text_in(entry.get("aiTitle") or entry.get("summary")) or title
            is_owners = entry.get("type") == "user" and not (entry.get("isMeta") or entry.get("isSidechain"))
            if is_owners and not first_words:
                content = object_in(entry, "message").get("content")
                texts = [text_in(content), *(text_in(it, "text") for it in list_in(content))]
                first_words = next((text for text in texts if text and not text.startswith("<")), "")
    found = as_listed([(transcript.stem, name or title or first_words)])
    return found[0]._replace(is_renamed=bool(name)) if found and found[0].title else None
