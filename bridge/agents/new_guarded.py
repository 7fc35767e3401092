"""Guarded files that a CLI has made unasked, because its sandbox can guard only those that exist.

When the run ends, each is renamed so that nothing runs it. The owner is shown it, and a yes puts it back.
"""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from bridge.agents.guarding import RUNS_LATER
from bridge.agents.memory import Memory
from bridge.basics.ids import new_id
from bridge.basics.language import sentences, tr
from bridge.basics.running import in_own_thread
from bridge.basics.untrusted import one_line
from bridge.port import Voice
from bridge.rules.answers import Form
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes
from bridge.store import files
from bridge.store.disk import Disk
from bridge.store.questions import Question

ASK_SECONDS = 3600
MOST_FILES = 50
ROOM = MOST_CHARACTERS - 1000  # for the content, in a question


@dataclass(frozen=True)
class Renamed:
    """A file or folder that has been set aside. Both names start at the project."""

    name: str
    new_name: str


@dataclass(frozen=True)
class Content:
    """The text of each file under a name, and how the owner is shown them all."""

    texts: dict[str, str]
    shown: str


@dataclass(kw_only=True, repr=False, eq=False)
class NewGuardedFiles:
    """Watches the top of one project during each run. It stores what is missing, in case of a crash."""

    project: Path
    project_key: str
    chat_id: str
    voice: Voice
    memory: Memory
    disk: Disk

    def __post_init__(self) -> None:
        self.is_asking = False

    async def before_run(self) -> None:
        missing = [name for name in RUNS_LATER if name != ".git" and not os.path.lexists(self.project / name)]
        await self.disk.commit(self.memory.missing_guarded(self.project_key).put, missing, synced=False)

    async def after_run(self, has_agreed_to: Callable[[str], bool], *, may_ask: bool) -> None:
        """Renames each that is new, unless the owner has agreed to a request that named all of its files."""
        stored = self.memory.missing_guarded(self.project_key)
        if (missing := stored.get()) is None:
            return
        renamed = await in_own_thread(self._rename_new, missing, has_agreed_to)
        contents = [await in_own_thread(self._content, it.new_name) if may_ask else None for it in renamed]

        def record() -> None:
            stored.put(None)
            for it, content in zip(renamed, contents, strict=True):
                if not content:
                    advice = tr("Read it on the computer, and rename it back if you want it.")
                    self._tell(sentences(_news_of(it), advice))

        await self.disk.commit(record, synced=bool(renamed))
        for it, content in zip(renamed, contents, strict=True):
            if content:
                await self._offer(it, content)

    def _rename_new(self, missing: list[str], has_agreed_to: Callable[[str], bool]) -> list[Renamed]:
        renamed = []
        for name in missing:
            if not all(map(has_agreed_to, self._files_in(name))):
                candidates = (f"{name}.held{number or ''}" for number in itertools.count())
                new_name = next(it for it in candidates if not os.path.lexists(self.project / it))
                with contextlib.suppress(FileNotFoundError):
                    os.rename(self.project / name, self.project / new_name)
                    renamed.append(Renamed(name, new_name))
        return renamed

    def _files_in(self, name: str) -> Iterable[str]:
        """Returns the files and links under a name. The sandbox can leave an empty file, which runs nothing."""
        path = self.project / name
        if path.is_symlink() or not path.is_dir():
            return [name] if path.is_symlink() or (path.exists() and path.stat().st_size) else []
        inside = (it for it in path.rglob("*") if it.is_symlink() or not it.is_dir())
        return (str(it.relative_to(self.project)) for it in inside)

    def _content(self, name: str) -> Content | None:
        """Returns all of a file's or a folder's content, or None if that cannot be shown on a phone."""
        texts: dict[str, str] = {}
        parts: list[str] = []
        with contextlib.suppress(OSError, UnicodeDecodeError):
            for file in sorted(itertools.islice(self._files_in(name), MOST_FILES + 1)):
                path = self.project / file
                if (
                    len(parts) == MOST_FILES
                    or path.is_symlink()
                    or not path.is_file()
                    or path.stat().st_size > ROOM
                ):
                    return None
                heading = "" if file == name else f"{in_quotes(file.removeprefix(f'{name}/'), 200)}:\n"
                texts[file] = path.read_text("utf-8")
                parts.append(heading + code_block(texts[file].removesuffix("\n")))
            return Content(texts, "\n".join(parts)) if 0 < sum(map(len, parts)) <= ROOM else None
        return None

    async def _offer(self, renamed: Renamed, content: Content) -> None:
        text = sentences(_news_of(renamed), tr("Shall I put it back?")) + f"\n{content.shown}"
        question = Question(
            new_id(), self.chat_id, text, Form(is_plan=True), ASK_SECONDS, True, self.project_key
        )
        self.is_asking = True
        asked = await self.voice.ask(question, shows_command=True)
        self.is_asking = False
        if asked.answer == "yes":
            outcome = await in_own_thread(self._put_back, renamed, content)
        elif not asked.showings:  # It was withdrawn before they could see it.
            outcome = _news_of(renamed)
        else:
            return
        if outcome:
            await self.disk.commit(self._tell, outcome)

    def _put_back(self, renamed: Renamed, content: Content) -> str:
        """Returns what the owner must be told if it cannot. The line about the run's changes says that it has."""
        now = self._content(renamed.new_name)
        if os.path.lexists(self.project / renamed.name) or not now or now.texts != content.texts:
            return tr(
                "`{name}` has changed since I showed it, so `{new_name}` stays as it is.",
                name=renamed.name,
                new_name=renamed.new_name,
            )
        try:
            files.move(self.project / renamed.new_name, self.project / renamed.name)
        except OSError as error:
            return tr(
                "I could not put `{name}` back: `{error}`.",
                name=renamed.name,
                error=one_line(str(error.strerror)),
            )
        return ""

    def _tell(self, text: str) -> None:
        self.voice.notice(text, self.chat_id)


def _news_of(renamed: Renamed) -> str:
    return tr(
        "`{name}` is new, and could run later with nobody asked, so I renamed it to `{new_name}`.",
        name=renamed.name,
        new_name=renamed.new_name,
    )
