"""A CLI's questions and requests for permission, as questions for the owner."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from bridge.basics.ids import new_id
from bridge.basics.text import one_line
from bridge.outbound.asker import Asker
from bridge.rules import permissions
from bridge.rules.answers import Form
from bridge.rules.permissions import Permission
from bridge.rules.showing import MOST_CHARACTERS
from bridge.store.disk import Disk
from bridge.store.grants import Grants
from bridge.store.notices import Notices
from bridge.store.questions import Asked, Question, Stage

TIMEOUT = 3600
TOO_LONG = "I refused a tool, since what it asked for is too long to show you: {}"


class OwnerInChat:
    """Asks the owner on behalf of one run, in one project.

    `pass_on` waits until the message with that id has reached the agent, so that a refusal in the owner's own
    words arrives together with those words.
    """

    def __init__(
        self,
        project: str,
        pass_on: Callable[[str], Awaitable[None]] | None,
        *,
        asker: Asker,
        grants: Grants,
        notices: Notices,
        disk: Disk,
    ) -> None:
        self._project = project
        self._pass_on = pass_on
        self._asker = asker
        self._grants = grants
        self._notices = notices
        self._disk = disk
        self._allows_all = False
        # One answer, such as `all`, may settle the requests behind it too.
        self._one_at_a_time = asyncio.Lock()

    async def permits(self, permission: Permission) -> bool:
        async with self._one_at_a_time:
            if self._allows_all or self._grants.has(self._project, permission.key):
                return True
            if sum(map(len, permission)) > MOST_CHARACTERS:
                notice = TOO_LONG.format(one_line(permission.step, 200))
                await self._disk.commit(partial(self._notices.add, notice, is_context=False))
                return False
            asked = await self._ask(permissions.question_for(permission), Form(is_permission=True))
            if asked.answer == "always":
                await self._disk.commit(partial(self._grants.add, self._project, permission.key))
            self._allows_all = asked.answer == "all"
            return asked.stage is Stage.ANSWERED and asked.answer != "no"

    async def approves(self, text: str) -> bool:
        async with self._one_at_a_time:
            return (await self._ask(text, Form(is_plan=True))).answer == "yes"

    async def answers(self, text: str, choices: Sequence[str]) -> str | None:
        labels = tuple(dict.fromkeys(filter(None, (one_line(choice) for choice in choices))))
        if not 2 <= len(labels) <= 9:  # They cannot be numbered, so they are only listed.
            text, labels = "\n".join([text, *(f"- {label}" for label in labels)]), ()
        async with self._one_at_a_time:
            asked = await self._ask(text, Form(labels, free_text=True))
        return asked.answer if asked.stage is Stage.ANSWERED else None

    async def _ask(self, text: str, form: Form) -> Asked:
        asked = await self._asker.ask(Question(new_id(), text, form, TIMEOUT, from_run=True))
        if asked.stage is Stage.REFUSED and asked.answer_id and self._pass_on:
            await self._pass_on(asked.answer_id)
        return asked
