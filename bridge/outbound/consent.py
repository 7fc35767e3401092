"""`ask_first`: showing the owner all that a request would do, and letting it go only on their yes."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from bridge.basics.part import Part
from bridge.config.settings import LiveSettings
from bridge.directory.directory import STALE_WAIT, Directory
from bridge.formats.receipt import Failure
from bridge.formats.request import Request
from bridge.outbound.actions.questions import Asking
from bridge.outbound.destinations import Destinations
from bridge.outbound.job import Job, Preview
from bridge.rules.showing import MOST_CHARACTERS, code_block, in_quotes, time_in_words, visible
from bridge.store import files
from bridge.store.claims import Claim, Claims
from bridge.store.disk import Disk
from bridge.turns.states import Move
from bridge.turns.turns import Turns

# The first line names the chat, and a purpose is only the model's claim.
NOT_SHOWN = ("turn", "chat_id", "purpose")

TOO_LONG = f"The owner would have to read over {MOST_CHARACTERS:,} characters. Shorten it, or send a file."


class Consent(Part):
    """Words a request as a plain question, and records the owner's yes in its claim.

    Every key that the request was given is shown, so a new action hides nothing even if it has no preview.
    """

    _previews: Mapping[type[Request], Preview]
    _settings: LiveSettings
    _directory: Directory
    _destinations: Destinations
    _asking: Asking
    _turns: Turns
    _claims: Claims
    _disk: Disk

    async def obtain(self, request: Request, job: Job) -> None:
        """Returns once the owner has said yes, and otherwise fails the job."""
        await self._asking.confirm(job, partial(self._question, request, job))
        if job.turn and request.is_reply:
            written_at = await self._disk.write(os.path.getmtime, job.claim.path)
            await self._turns.move_each({job.turn.id: Move.REPLY_SEEN}, asked_at=written_at)
        await self._disk.write(job.claim.note, "approved", True)

    async def make_reminder(self, claim: Claim) -> None:
        """Puts an approved request back in `outbox/` to wait for its time, with the checksums of what was shown."""

        def hand_back() -> None:
            if os.path.exists(claim.path):
                request = json.loads(Path(claim.path).read_bytes()) | {"approved": claim.shown_files or []}
                self._claims.hand_back(claim, files.encode(request))

        await self._disk.write(hand_back)

    async def _question(self, request: Request, job: Job) -> str:
        preview = self._previews.get(type(request))
        said = await preview(request, job) if preview else {}
        proposal = request.proposal or request.summary()[0].lower() + request.summary()[1:]
        lines = [f"Shall I {proposal.format(chat=await self._destination(request, job))}?"]
        for key, value in self._given(request):
            lines.append(said[key] if key in said else await self._line(request, key, value))
        if len(question := "\n".join(filter(None, lines))) > MOST_CHARACTERS:
            raise Failure("too_large", TOO_LONG)
        return question

    def _given(self, request: Request) -> Iterator[tuple[str, Any]]:
        hidden = (*NOT_SHOWN, *request.destination_keys)
        return (
            (key, vars(request)[key])
            for key in request.own_keys()
            if key in vars(request) and key not in hidden
        )

    async def _line(self, request: Request, key: str, value: Any) -> str:
        label = key.removesuffix("_id").replace("_ids", "s").replace("_", " ").capitalize()
        if request.keys[key].is_words:
            return f"{label}:\n{code_block(value)}"
        if key == "at":
            return f"When: {time_in_words(value, self._settings.now.timezone)}"
        named = [await self._name(it) for it in (value if isinstance(value, list) else [value])]
        return f"{label}: {', '.join(named)}" if named else ""

    async def _name(self, value: object) -> str:
        """Says who or what an id stands for, as far as we know."""
        if isinstance(value, bool):
            return "yes" if value else "no"
        text = str(value)
        if text.startswith("usr_"):
            await self._directory.person(text).ready(STALE_WAIT)
            return in_quotes(self._directory.who(text).name)
        chat = self._directory.chats.get(text)
        return in_quotes(chat.title) if chat and chat.title else visible(text.replace("`", "'"))

    async def _destination(self, request: Request, job: Job) -> str:
        """Names the chat. A friend's is not opened for that, since they could notice it."""
        if not request.destination_keys or not any(request.target):
            return "any chat"
        if not job.destination.chat_id and job.destination.user_id:
            return await self._name(job.destination.user_id)
        chat, directory = await self._destinations.identify(job.destination.chat_id or ""), self._directory
        if not chat.is_group:
            return await self._name(chat.peer_id or chat.id)
        members = directory.members(chat.id)
        members.outdate()
        await directory.room(chat.id).ready(STALE_WAIT)
        is_known = await members.ready(STALE_WAIT)
        size = f"{len(directory.chats.members(chat.id))} members" if is_known else "size unknown"
        chat = directory.chats.get(chat.id) or chat
        whose = f"owned by {await self._name(chat.owner_id)}" if chat.owner_id else "owner unknown"
        return f"the group {in_quotes(chat.title or chat.id)} ({whose}, {size})"
