"""What keeps a guest's words and pictures harmless in any CLI, and lends a guest's run the owner's login."""

import re
import shutil
from collections.abc import Iterator
from contextlib import (
    contextmanager,
)
from pathlib import Path

from bridge.agents.events import Prompt
from bridge.agents.workplace import Workplace

_WORD_WITH_AT = re.compile(r"@[^ \n]*")
_NOT_A_NAME = re.compile(r"@(?=[^\w\x80-\U0010ffff]|$)|@(?=[\u00a0\u1680\u2000-\u206f\u3000\ufeff])")


def guest_system_prompt(prompt: Prompt) -> str:
    """Returns the system prompt for a guest. It holds the rules, so that they outlast a compaction."""
    tools = "You have only the tools that are named below." if prompt.guest_tools else "You have no tools."
    return f"You take part in a chat. {tools}\n\n{prompt.rules}"


@contextmanager
def pictures_as_files(place: Workplace, prompt: Prompt) -> Iterator[list[Path]]:
    """Copies pictures into a folder for one run. A CLI shows the model their paths, and goes by their endings."""
    folder = (place.private if place.has_tools else place.folder) / "pictures"
    paths = [folder / f"{number}.{picture.format}" for number, picture in enumerate(prompt.pictures, 1)]
    try:
        for path, picture in zip(paths, prompt.pictures, strict=True):
            folder.mkdir(exist_ok=True)
            path.write_bytes(picture.content)
        yield paths
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def inert_prompt(place: Workplace, prompt: Prompt) -> str:
    """Escapes each `@` of a guest's that a CLI could replace with a file.

    A plain `@Name` stays, or the model would copy the backslash. As a path it leads only into the folder that
    the run may read. The prompt's first line is ours, which already rules out a `/command`.
    """
    return prompt.text if place.is_owners else _WORD_WITH_AT.sub(_inert_word, prompt.text)


def _inert_word(word: re.Match[str]) -> str:
    leads_out = any(way_out in word[0] for way_out in ("..", "\\", ":/"))
    return word[0].replace("@", "\\@") if leads_out else _NOT_A_NAME.sub(r"\\@", word[0])


def share_login(owners: Path, guests: Path) -> None:
    """Links the owner's login into a guest's folder, so that a token which the CLI renews is renewed for both."""
    guests.parent.mkdir(parents=True, exist_ok=True)
    guests.unlink(missing_ok=True)
    if owners.exists():
        guests.symlink_to(owners)
