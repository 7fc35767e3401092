"""How a CLI's requests and questions are put to the owner, and which of them need no asking."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Container, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from bridge.agents import edits, privacy, repositories
from bridge.agents.memory import Memory
from bridge.agents.permissions import Permission, diff_to_show, kind_key, question_for
from bridge.agents.workplace import Workplace
from bridge.basics.ids import new_id
from bridge.basics.language import local, tr
from bridge.basics.running import in_own_thread
from bridge.basics.untrusted import one_line
from bridge.port import Voice
from bridge.rules.answers import Form
from bridge.rules.showing import MOST_CHARACTERS
from bridge.rules.tools import Does
from bridge.store.disk import Disk
from bridge.store.questions import Asked, Question, Stage

if TYPE_CHECKING:  # Only a bridge that is asked about a command loads the shell's parser.
    from bridge.rules.everyday import Kinds

TIMEOUT = 3600


class Owner:
    """What a CLI can ask of the owner. This one cannot reach them, so it refuses everything."""

    allows_all = False
    has_said_no = False
    answered_in_words = False  # Other words than an answer ended the last question, and go to the agent.

    def __init__(self, on_refusal: Callable[[str], object] = bool) -> None:
        self._on_refusal = on_refusal

    async def permits(self, permission: Permission) -> bool:
        self._on_refusal(permission.tool)
        return False

    async def approves(self, text: str) -> bool:
        return False

    async def chooses(self, text: str, options: Mapping[str, str], *, several: bool = False) -> str | None:
        """Returns a label or the owner's own words, or None if they gave no answer. Each label has a description."""
        return None

    async def tell(self, text: str) -> None:
        """Tells the owner of something that could not be put to them."""

    def has_agreed_to(self, name: str) -> bool:
        """Returns whether they have allowed a request that names this file."""
        return False


NOBODY = Owner()


@dataclass(kw_only=True, repr=False, eq=False)
class OwnerInChat(Owner):
    """Asks the owner on behalf of one run, in one project. Cancelling a call withdraws its question.

    `pass_on` waits until the message with that id has reached the agent, so that a refusal in the owner's own
    words arrives together with those words.
    """

    place: Workplace
    voice: Voice
    memory: Memory
    disk: Disk
    pass_on: Callable[[str], Awaitable[None]] | None = None

    def __post_init__(self) -> None:
        self._project = self.place.project_key
        self._has_explained = False
        self._agreed_to: set[str] = set()  # the subjects of the requests that they were shown, and allowed
        # One answer, such as `all`, may settle the requests behind it too.
        self._one_at_a_time = asyncio.Lock()

    async def permits(self, permission: Permission) -> bool:
        kinds = await self._kinds_in(permission)
        if self._is_settled(permission, kinds):  # Looking need not wait behind another request's question.
            return True
        async with self._one_at_a_time:
            if self._is_settled(permission, kinds):
                return True
            to_learn = kinds.to_learn if kinds else {}
            new = {kind: does for kind, does in to_learn.items() if not self._has(kind_key(kind))}
            answer = await self._ask_about(permission, self._form_for(permission, new))
            if answer == "always":
                keys = [*map(kind_key, new)] or [permission.key]
                await self.disk.commit(self.memory.grant, self._project, keys)
            self.allows_all |= answer == "all"
            return answer != "no"

    async def _ask_about(self, permission: Permission, form: Form) -> str:
        """Shows a request, and returns the answer. Whatever is no answer counts as no."""
        await self.voice.note_secrets(self._project)
        diff = ""
        left_out = 0
        if permission.edits:
            whole = await in_own_thread(edits.diff_of, permission.edits, permission.extent)
            diff, left_out = diff_to_show(permission, whole, self.voice.masked_diff)
        if permission.size + len(diff) > MOST_CHARACTERS:
            step = self.voice.masked(f"{local(permission.tool)}: {permission.subject}")
            await self.tell(
                tr(
                    "I refused a tool, since what it asked for is too long to show you: {request}",
                    request=one_line(step, 200),
                )
            )
            return "no"
        shown = permission._replace(reason=self.voice.masked(local(permission.reason)))
        asked = await self._ask(
            question_for(shown, diff, left_out), form, shows_command=permission.shows_code
        )
        answer = asked.answer if asked.stage is Stage.ANSWERED and asked.answer else "no"
        if answer == "no":
            self.has_said_no = True
        else:
            self._agreed_to.add(permission.subject)
        return answer

    def has_agreed_to(self, name: str) -> bool:
        return any(name in subject for subject in self._agreed_to)

    def _form_for(self, permission: Permission, new: Mapping[str, Does]) -> Form:
        if permission.needs_a_person:
            return Form(is_plan=True)
        covers = tr("any change to that file") if permission.does == "write" else _covering(new)
        is_brief = self._has_explained
        self._has_explained = True
        return Form(is_permission=True, covers=covers, is_brief=is_brief)

    def _has(self, key: str) -> bool:
        return key in self.memory.grants(self._project)

    def _is_settled(self, permission: Permission, kinds: "Kinds | None") -> bool:
        if permission.needs_a_person:
            return False
        if self._has(permission.key):
            self._agreed_to.add(permission.subject)
            return True
        return self.allows_all or (
            kinds is not None and all(self._has(kind_key(it)) for it in kinds.to_learn)
        )

    async def _kinds_in(self, permission: Permission) -> "Kinds | None":
        """Returns the kinds of command in a request, or None if only an answer to this very request can settle it."""
        if permission.does != "run" or permission.note or permission.reason:
            return None
        from bridge.rules import everyday

        root = os.path.realpath(self.place.folder)
        project = everyday.Project(
            root=root,
            own_files=[os.path.realpath(it) for it in self.place.home.own_files],
            real=os.path.realpath,
            exists=os.path.lexists,
            trusts_git_in=cache(partial(repositories.trusts_git_in, root)),
        )
        kinds = await in_own_thread(everyday.kinds_in, permission.subject, permission.folder or root, project)
        if not (kinds and kinds.looks):
            return kinds
        leaves_only_to_look = permission.leaves_sandbox and not kinds.to_learn
        return None if permission.meets_owners_rule or leaves_only_to_look else kinds

    async def approves(self, text: str) -> bool:
        async with self._one_at_a_time:
            return (await self._ask(text, Form(is_plan=True))).answer == "yes"

    async def tell(self, text: str) -> None:
        await self.disk.commit(self.voice.notice, local(text), self.place.chat_id)

    async def chooses(self, text: str, options: Mapping[str, str], *, several: bool = False) -> str | None:
        listed = {one_line(label): one_line(about) for label, about in options.items() if one_line(label)}
        if not 2 <= len(listed) <= 9:
            text = with_options(text, listed)
            listed = {}
        form = Form(tuple(listed), free_text=True, is_clis=True, several=several)
        async with self._one_at_a_time:
            asked = await self._ask(text, form._replace(descriptions=tuple(listed.values())))
        return asked.answer if asked.stage is Stage.ANSWERED else None

    async def _ask(self, text: str, form: Form, *, shows_command: bool = False) -> Asked:
        form = form._replace(is_apart=self.place.access.is_errand)
        question = Question(new_id(), self.place.chat_id, local(text), form, TIMEOUT, True, self._project)
        asked = await self.voice.ask(question, shows_command=shows_command)
        self.answered_in_words = asked.stage is Stage.REFUSED and self.pass_on is not None
        if self.answered_in_words and asked.answer_id and self.pass_on:
            await self.pass_on(asked.answer_id)
        return asked


@dataclass(kw_only=True, repr=False, eq=False)
class OwnerForGuest(OwnerInChat):
    """Asks the owner on behalf of a guest's errand. Only the project's ordinary files are free, and no answer lasts."""

    brought_files: Container[str]  # those that came with the errand

    async def permits(self, permission: Permission) -> bool:
        kinds = await self._kinds_in(permission)
        risk = await in_own_thread(self._private_risk, permission, kinds)
        if not risk and self._only_looks_in_the_project(permission, kinds):
            return True
        async with self._one_at_a_time:
            return (
                await self._ask_about(permission._replace(reason=risk or permission.reason), Form()) != "no"
            )

    def _only_looks_in_the_project(self, permission: Permission, kinds: "Kinds | None") -> bool:
        if permission.does == "read":
            return all(os.path.isabs(it) and self.place.is_in_project(it) for it in self._paths(permission))
        return kinds is not None and not kinds.to_learn and not permission.needs_a_person

    def _paths(self, permission: Permission) -> list[str]:
        paths = re.split("\n| -> ", permission.subject)  # A link is shown with where it leads.
        return [it for it in paths if it not in self.brought_files]

    def _private_risk(self, permission: Permission, kinds: "Kinds | None") -> str:
        """Says how a request could show the errand a private file's content, or returns nothing."""
        if kinds and kinds.shows_history:
            return tr("git would show the content of files, and its history may hold a private one.")
        readings = (
            [(it.path, it.includes if it.is_search else None) for it in kinds.readings] if kinds else []
        )
        if permission.does == "read":
            readings = [(path, permission.searches) for path in self._paths(permission) if "\0" not in path]
        for path, includes in readings:
            reached = privacy.reached_by_reading(path, includes)
            if reached.paths:
                name = os.path.relpath(reached.paths[0], self.place.folder)
                return tr("It would read {name}, a private file.", name=name)
            if not reached.is_complete:
                return tr("That folder is too large for me to check for private files.")
        return ""

    async def _ask(self, text: str, form: Form, *, shows_command: bool = False) -> Asked:
        aside = form._replace(is_plan=False, is_clis=True, is_aside=True)
        text = tr("For the guest's errand: {question}", question=text)
        return await super()._ask(text, aside, shows_command=shows_command)


def with_options(text: str, options: Mapping[str, str]) -> str:
    """Returns a question with a plain list of its options, for when they are too few or too many to be numbered."""
    lines = (one_line(": ".join(filter(None, option))) for option in options.items())
    return "\n".join([local(text), *(f"- {line}" for line in lines if line)])


def _covering(kinds: Mapping[str, Does]) -> str:
    """Says what `always` would allow, and whether that runs the project's code."""
    covered = ""
    for kind in kinds:
        covered = (
            tr("{others} and any {kind}", others=covered, kind=kind)
            if covered
            else tr("any {kind}", kind=kind)
        )
    if Does.RUNS_CODE in kinds.values():
        return tr("{commands}, which runs the project's code", commands=covered)
    if Does.RUNS_HOOKS in kinds.values():
        return tr("{commands}, which runs the project's code in its hooks", commands=covered)
    return covered
