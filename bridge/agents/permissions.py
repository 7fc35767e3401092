"""What a CLI may do unasked, and how its requests and questions are put to the owner."""

import asyncio
import json
import os
import re
import subprocess
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Literal, NamedTuple

from bridge.agents import edits
from bridge.agents.edits import Edit
from bridge.basics.ids import new_id
from bridge.basics.running import Part, in_own_thread
from bridge.basics.untrusted import one_line
from bridge.rules.answers import Form
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes, visible
from bridge.store.questions import Asked, Question, Stage

if TYPE_CHECKING:
    from bridge.agents.memory import Memory
    from bridge.agents.workplace import Workplace
    from bridge.port import Voice
    from bridge.rules.everyday import Does, Kinds

TIMEOUT = 3600
TOO_LONG = "I refused a tool, since what it asked for is too long to show you: {}"

# A hook, a plugin or a server that is named in one of these runs later, with nobody asked.
_FOLDERS = (".git", ".husky", ".githooks", ".claude", ".codex", ".gemini", ".opencode")
RUNS_LATER = (*_FOLDERS, "opencode.json", "opencode.jsonc", ".mcp.json")

_HEADINGS = {
    "run": "May I run this command?",
    "write": "May I change this file?",
    "read": "May I read this?",
    "use": "May I use this tool?",
}


class Permission(NamedTuple):
    """What a tool wants to do."""

    does: Literal["run", "write", "read", "use"]
    tool: str
    subject: str  # the whole command, the paths, or the tool's arguments
    folder: str = ""  # where a command runs, if that is not the project
    note: str = ""  # anything more that the CLI says it would be granting
    reason: str = ""  # why the CLI asks, if that is more than that it must
    needs_a_person: bool = False  # No earlier answer may settle it.
    leaves_sandbox: bool = False  # So a line that only looks is not free.
    meets_owners_rule: bool = False  # Their own rules for the CLI ask about it, so no looking in it is free.
    edits: Sequence[Edit] = ()
    runs_later: bool = False  # It changes such a file, so the owner must see all of the change.

    @property
    def key(self) -> str:
        """What `always` remembers. A request is the same one only if all of it is the same."""
        return json.dumps(self[:5])


def kind_key(kind: str) -> str:
    return json.dumps(["kind", kind])


def grant_in_words(key: str, masked: Callable[[str], str]) -> str:
    does, *rest = json.loads(key)
    if does == "kind":
        return f"any {rest[0]}"
    subject = visible(one_line(masked(rest[1]).replace("`", "'"), 100))
    openings = {"run": "exactly", "write": "changing", "read": "reading"}
    opening = openings.get(does) or f"using {in_quotes(rest[0])} with"
    return f"{opening} `{subject}`"


def question_for(permission: Permission, diff: str = "", lines_left_out: int = 0) -> str:
    # The name stands outside any block, so it must not be able to open one.
    tool = visible(" ".join(permission.tool[:100].replace("`", "'").split()))
    lines = [f"{_HEADINGS[permission.does]} ({tool})", code_block(permission.subject)]
    if diff:
        lines += [code_block(diff), *[f"{lines_left_out:,} more lines are left out."] * bool(lines_left_out)]
    if permission.folder:
        lines += ["In this folder:", code_block(permission.folder)]
    if permission.note:
        lines += ["It also asks for:", code_block(permission.note)]
    if permission.reason:
        lines.append(f"Why it is asked: {in_quotes(permission.reason, 300)}")
    return "\n".join(lines)


def is_free_to_edit(path: PurePath, folders: Iterable[PurePath], guarded: Iterable[PurePath]) -> bool:
    """Returns whether a path is in one of the folders, and is neither guarded nor a file that runs later.

    Case is ignored in what is guarded, as it is by most Macs' disks.
    """
    inner = [path.relative_to(folder).parts for folder in folders if path.is_relative_to(folder)]
    runs_later = any(part.casefold() in RUNS_LATER for parts in inner for part in parts)
    folded = PurePath(str(path).casefold())
    is_guarded = any(folded.is_relative_to(str(it).casefold()) for it in guarded)
    return bool(inner) and ".." not in path.parts and not (runs_later or is_guarded)


def runs_later(paths: Sequence[str], project: Path, guarded: Sequence[Path]) -> bool:
    """Returns whether any of the paths is, or leads to, a file that could run later with nobody asked."""
    return any("\0" in path for path in paths) or any(
        not is_free_to_edit(whole, [project if whole.is_relative_to(project) else Path("/")], guarded)
        for whole in spellings(project, paths)
    )


def spellings(folder: Path, paths: Sequence[str]) -> list[Path]:
    """Returns each path as it is named, and as it really is once links are followed."""
    return [Path(tidy(folder / path)) for path in paths for tidy in (os.path.normpath, os.path.realpath)]


class Owner:
    """What a CLI can ask of the owner. This one cannot reach them, so it refuses everything."""

    allows_all = has_said_no = False

    def __init__(self, on_refusal: Callable[[str], object] = bool) -> None:
        self._on_refusal = on_refusal

    async def permits(self, permission: Permission) -> bool:
        self._on_refusal(permission.tool)
        return False

    async def approves(self, text: str) -> bool:
        return False

    async def chooses(self, text: str, choices: Sequence[str], *, several: bool = False) -> str | None:
        """Returns a choice or the owner's own words, or None if they gave no answer."""
        return None

    async def tell(self, text: str) -> None:
        """Tells the owner of something that could not be put to them."""


NOBODY = Owner()


class OwnerInChat(Part, Owner):
    """Asks the owner on behalf of one run, in one project. Cancelling a call withdraws its question.

    `pass_on` waits until the message with that id has reached the agent, so that a refusal in the owner's own
    words arrives together with those words.
    """

    _place: "Workplace"
    _voice: "Voice"
    _memory: "Memory"
    _pass_on: Callable[[str], Awaitable[None]] | None

    def __post_init__(self) -> None:
        self._project = self._place.project_key
        self._has_explained = False
        # One answer, such as `all`, may settle the requests behind it too.
        self._one_at_a_time = asyncio.Lock()

    async def permits(self, permission: Permission) -> bool:
        kinds = await self._kinds_in(permission)
        if self._is_settled(permission, kinds):  # Looking need not wait behind another request's question.
            return True
        async with self._one_at_a_time:
            if self._is_settled(permission, kinds):
                return True
            diff, left_out = await self._diff_of(permission)
            if sum(map(len, (*permission[:5], diff))) > MOST_CHARACTERS:
                step = self._voice.masked(f"{permission.tool}: {permission.subject}")
                await self.tell(TOO_LONG.format(one_line(step, 200)))
                return False
            to_learn = kinds.to_learn if kinds else {}
            new = {kind: does for kind, does in to_learn.items() if not self._has(kind_key(kind))}
            shown = permission._replace(reason=self._voice.masked(permission.reason))
            asked = await self._ask(question_for(shown, diff, left_out), self._form_for(permission, new))
            answer = asked.answer if asked.stage is Stage.ANSWERED else "no"
            if answer == "always":
                keys = [*map(kind_key, new)] or [permission.key]
                await self._memory.commit(self._memory.grant, self._project, keys)
            self.allows_all |= answer == "all"
            self.has_said_no |= answer == "no"
            return answer != "no"

    def _form_for(self, permission: Permission, new: Mapping[str, "Does"]) -> Form:
        if permission.needs_a_person:
            return Form(is_plan=True)
        covers = "any change to that file" if permission.does == "write" else _covering(new)
        is_brief, self._has_explained = self._has_explained, True
        return Form(is_permission=True, covers=covers, is_brief=is_brief)

    def _has(self, key: str) -> bool:
        return key in self._memory.grants(self._project)

    def _is_settled(self, permission: Permission, kinds: "Kinds | None") -> bool:
        is_everyday = kinds is not None and all(self._has(kind_key(kind)) for kind in kinds.to_learn)
        return not permission.needs_a_person and (self.allows_all or is_everyday or self._has(permission.key))

    async def _kinds_in(self, permission: Permission) -> "Kinds | None":
        """Returns the kinds of command in a request, or None if only an answer to this very request can settle it."""
        if permission.does != "run" or permission.note or permission.reason:
            return None
        from bridge.rules import everyday  # Only a bridge that is asked about a command loads the parser.

        root = os.path.realpath(self._place.folder)
        private = [os.path.realpath(it) for it in self._place.home.own_files]
        has_hook = cache(partial(_has_index_hook, root))
        project = everyday.Project(root, private, os.path.realpath, os.path.lexists, has_hook)
        kinds = await in_own_thread(everyday.kinds_in, permission.subject, permission.folder or root, project)
        if not (kinds and kinds.looks):
            return kinds
        leaves_only_to_look = permission.leaves_sandbox and not kinds.to_learn
        return None if permission.meets_owners_rule or leaves_only_to_look else kinds

    async def _diff_of(self, permission: Permission) -> tuple[str, int]:
        """Returns the diff to show, and how many of its lines are left out."""
        if not permission.edits:
            return "", 0
        diff = await in_own_thread(partial(edits.diff_of, permission.edits, is_whole=permission.runs_later))
        return edits.shown(diff, self._voice.masked_diff, is_whole=permission.runs_later)

    async def approves(self, text: str) -> bool:
        async with self._one_at_a_time:
            return (await self._ask(text, Form(is_plan=True))).answer == "yes"

    async def tell(self, text: str) -> None:
        await self._memory.commit(self._voice.notice, text, self._place.chat_id)

    async def chooses(self, text: str, choices: Sequence[str], *, several: bool = False) -> str | None:
        labels = tuple(dict.fromkeys(filter(None, (one_line(choice) for choice in choices))))
        if not 2 <= len(labels) <= 9:  # They cannot be numbered, so they are only listed.
            text, labels = "\n".join([text, *(f"- {label}" for label in labels)]), ()
        async with self._one_at_a_time:
            asked = await self._ask(text, Form(labels, free_text=True, is_clis=True, several=several))
        return asked.answer if asked.stage is Stage.ANSWERED else None

    async def _ask(self, text: str, form: Form) -> Asked:
        question = Question(new_id(), self._place.chat_id, text, form, TIMEOUT, True, self._project)
        asked = await self._voice.ask(question)
        if asked.stage is Stage.REFUSED and asked.answer_id and self._pass_on:
            await self._pass_on(asked.answer_id)
        return asked


class OwnerForGuest(OwnerInChat):
    """Asks the owner on behalf of a guest's errand. Only reading the project is free, and no answer lasts."""

    _own_files: Container[str]  # those that came with the errand

    def _is_settled(self, permission: Permission, kinds: "Kinds | None") -> bool:
        if permission.does == "read":
            paths = re.split("\n| -> ", permission.subject)  # A link is shown with where it leads.
            others = (it for it in paths if it not in self._own_files)
            return all(os.path.isabs(it) and self._place.is_in_project(it) for it in others)
        return kinds is not None and not kinds.to_learn and not permission.needs_a_person

    def _form_for(self, permission: Permission, new: Mapping[str, "Does"]) -> Form:
        return Form()

    async def _ask(self, text: str, form: Form) -> Asked:
        aside = form._replace(is_plan=False, is_clis=True, is_aside=True)
        return await super()._ask(f"For the guest's errand: {text}", aside)


def _has_index_hook(project: str) -> bool:
    """Asks git, since its settings can put the hooks among the project's ordinary files."""
    argv = ("git", "-C", project, "rev-parse", "--git-path", "hooks/post-index-change")
    try:
        path = subprocess.run(argv, capture_output=True, timeout=10).stdout.removesuffix(b"\n")
    except (OSError, subprocess.TimeoutExpired):
        return True
    return bool(path) and os.path.lexists(os.path.join(project, os.fsdecode(path)))


def _covering(kinds: Mapping[str, "Does"]) -> str:
    """Says what `always` would allow, and whether that runs the project's code."""
    risk = min((does.value for does in kinds.values() if does.runs_something), default="")
    covered = " and ".join(f"any {kind}" for kind in kinds)
    return f"{covered}, which {risk.lower()}" if risk else covered


def real_paths(folder: PurePath, paths: Sequence[str]) -> str:
    """Returns the paths one on each line, with where any link in them leads. That is what will be touched."""
    lines = []
    for path in dict.fromkeys(paths):
        given = os.path.join(folder, path)
        real = given if "\0" in given else os.path.realpath(given)
        lines.append(given if real == given else f"{given} -> {real}")
    return "\n".join(lines)
