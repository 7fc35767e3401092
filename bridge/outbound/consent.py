"""Any action's `ask_first`. The owner is shown all that a request would do, and it goes only on their yes."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any

from bridge.basics.language import listed, local, phrase, sentences, tr, trn
from bridge.config.settings import LiveSettings
from bridge.directory.directory import STALE_WAIT, Directory
from bridge.formats.receipt import Failure
from bridge.formats.requests import Request
from bridge.outbound.actions.questions import Asking
from bridge.outbound.destinations import Destinations
from bridge.outbound.job import Handler, Job
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes, time_in_words, visible
from bridge.store.chats import Chats
from bridge.store.disk import Disk
from bridge.turns.states import Move
from bridge.turns.turns import Turns

# The first line names the chat, and a purpose is only the model's claim.
NOT_SHOWN = ("turn", "chat_id", "purpose")
TOO_LONG = f"The owner would have to read over {MOST_CHARACTERS:,} characters. Shorten it, or send a file."
LABELS = {
    "at": phrase("When:"),
    "text": phrase("Text:"),
    "mentions": phrase("Mentions:"),
    "reply_to": phrase("Reply to:"),
    "files": phrase("Files:"),
    "emoji": phrase("Emoji:"),
    "message_id": phrase("Message:"),
    "removed": phrase("Removed:"),
    "on": phrase("On:"),
    "name": phrase("Name:"),
    "query": phrase("Query:"),
    "before": phrase("Before:"),
    "limit": phrase("Limit:"),
    "id": phrase("Id:"),
    "user_id": phrase("User:"),
    "title": phrase("Title:"),
    "member_id": phrase("Member:"),
    "member_ids": phrase("Members:"),
    "agent_id": phrase("Agent:"),
    "agent_ids": phrase("Agents:"),
    "behavior": phrase("Behavior:"),
    "group_id": phrase("Group:"),
    "description": phrase("Description:"),
    "muted": phrase("Muted:"),
    "reply_mode": phrase("Reply mode:"),
    "batch_delay_seconds": phrase("Batch delay seconds:"),
    "code": phrase("Code:"),
    "pattern": phrase("Pattern:"),
    "lead": phrase("Lead:"),
    "workers": phrase("Workers:"),
    "checker": phrase("Checker:"),
    "line": phrase("Line:"),
    "plan_id": phrase("Plan:"),
}
REPLY_MODES = {"all": phrase("all"), "mention": phrase("mention")}


@dataclass(kw_only=True, repr=False, eq=False)
class Consent:
    """Words a request as a plain question, and records the owner's yes in its claim.

    Every key that the request was given is shown, so a new action hides nothing even if it has no preview.
    """

    settings: LiveSettings
    directory: Directory
    destinations: Destinations
    asking: Asking
    turns: Turns
    disk: Disk
    chats: Chats

    async def obtain(self, request: Request, job: Job, handler: Handler) -> None:
        """Returns once the owner has said yes, and otherwise fails the job."""
        await self.asking.confirm(job, partial(self._question, request, job, handler))
        if job.turn and request.is_reply:
            written_at = await self.disk.write(os.path.getmtime, job.claim.path)
            await self.turns.move_each({job.turn.id: Move.REPLY_SEEN}, asked_at=written_at)
        await self.disk.write(job.claim.note, "approved", True)

    async def _question(self, request: Request, job: Job, handler: Handler) -> str:
        said = await handler.preview(request, job) if handler.preview else {}
        proposal = local(request.proposal) or tr("Shall I carry out `{action}`?", action=request.action)
        lines = [proposal.format(chat=await self._destination(request, job))]
        given = vars(request)
        hidden = (*NOT_SHOWN, *request.destination_keys)
        for key in request.own_keys():
            if key in given and key not in hidden:
                lines.append(said[key] if key in said else await self._line(request, key, given[key]))
        if len(question := "\n".join(filter(None, lines))) > MOST_CHARACTERS:
            raise Failure("too_large", TOO_LONG)
        return question

    async def _line(self, request: Request, key: str, value: Any) -> str:
        label = local(LABELS.get(key, f"`{key}`:"))
        if request.keys[key].is_words:
            return f"{label}\n{code_block(value)}"
        if key == "at":
            return sentences(label, time_in_words(value, self.settings.now.timezone))
        if key == "reply_mode":
            return sentences(label, REPLY_MODES[value])
        named = [await self._name(it) for it in (value if isinstance(value, list) else [value])]
        return sentences(label, listed(named)) if named else ""

    async def _name(self, value: object) -> str:
        """Says who or what an id stands for, as far as we know."""
        if isinstance(value, bool):
            return tr("yes") if value else tr("no")
        text = str(value)
        if text.startswith("usr_"):
            await self.directory.person(text).ready(STALE_WAIT)
            return in_quotes(self.directory.who(text).name)
        chat = self.chats.get(text)
        return in_quotes(chat.title) if chat and chat.title else visible(text.replace("`", "'"))

    async def _destination(self, request: Request, job: Job) -> str:
        """Names the chat. A friend's is not opened for that, since they could notice it."""
        if not request.destination_keys or not any(request.target):
            return tr("any chat")
        if not job.chat_id and job.user_id:
            return await self._name(job.user_id)
        chat = await self.destinations.identify(job.chat_id or "")
        directory = self.directory
        if chat.id == directory.owner_chat:
            return tr("you")
        if not chat.is_group:
            return await self._name(chat.peer_id or chat.id)
        members = directory.members(chat.id)
        members.outdate()
        await directory.room(chat.id).ready(STALE_WAIT)
        is_known = await members.ready(STALE_WAIT)
        count = len(directory.chats.members(chat.id))
        size = trn("{count} member", "{count} members", count) if is_known else tr("size unknown")
        chat = directory.chats.get(chat.id) or chat
        owner = chat.owner_id and await self._name(chat.owner_id)
        whose = tr("owned by {name}", name=owner) if owner else tr("owner unknown")
        title = in_quotes(chat.title or chat.id)
        return tr("the group {title} ({whose}, {size})", title=title, whose=whose, size=size)
