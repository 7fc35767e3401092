"""The actions that speak: send, react and typing."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial

from bridge.basics.clock import Clock
from bridge.basics.ids import message_id
from bridge.basics.language import sentences, tr
from bridge.basics.running import T, in_own_thread
from bridge.basics.untrusted import one_line
from bridge.clawchat import frames
from bridge.clawchat.frames import Quoted
from bridge.clawchat.http import Outage, Refusal
from bridge.directory.directory import STALE_WAIT, Directory
from bridge.directory.work_rooms import WorkRooms
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, Progress, Receipt, done, invalid
from bridge.formats.requests import React, Send, Typing
from bridge.outbound.delivery import Delivery, Saying
from bridge.outbound.destinations import Destinations
from bridge.outbound.job import Job, as_failure
from bridge.outbound.typing_signal import TypingSignal
from bridge.outbound.uploads import Uploader
from bridge.rules import mentions, splitting
from bridge.rules.guest_tools import is_guests_reminder
from bridge.rules.showing import code_block, in_quotes
from bridge.rules.silence import spoken_part
from bridge.rules.values import EVERYONE, Chat, Person, Terminal, is_scheduled
from bridge.store.disk import Disk
from bridge.store.guest_uses import GuestUses
from bridge.store.history import History
from bridge.store.projects import Projects
from bridge.turns.states import Move
from bridge.turns.turns import Turns

LONG_TEXT = 50_000
LATE_ANSWER = 600  # An answer this long after its turn quotes the turn's last message.
TYPING_SECONDS = 60
# The room left for each mention is fixed, because a name can change between two tries and the parts must not.
MENTION_ROOM = 64

FAILED_REPLY = {
    "muted": Move.REPLY_MUTED,
    "groups_off": Move.REPLY_GROUPS_OFF,
    "not_member": Move.REPLY_LEFT_GROUP,
}

UNREACHABLE = (*FAILED_REPLY, "agent_muted", "chat_not_found")


@dataclass(kw_only=True, repr=False, eq=False)
class Messages:
    """Carries out `send`, `react` and `typing`, and records the fate of the turn that a reply names."""

    turns: Turns
    directory: Directory
    destinations: Destinations
    delivery: Delivery
    typing_signal: TypingSignal
    uploader: Uploader
    clock: Clock
    rooms: WorkRooms
    disk: Disk
    history: History
    projects: Projects
    guest_uses: GuestUses

    @contextlib.asynccontextmanager
    async def _replying(self, job: Job) -> AsyncIterator[None]:
        """Records a failure as the fate of the turn that the reply names."""
        try:
            yield
        except (Failure, Outage, Refusal) as error:
            code = as_failure(error).code
            if job.turn and code != "invalid_request":
                await self.turns.move([job.turn.id], FAILED_REPLY.get(code, Move.REPLY_FAILS))
            raise

    async def preview_send(self, request: Send, job: Job) -> dict[str, str]:
        """Notes each file's checksum too, so that a yes covers these bytes and no others."""
        chat_id = job.chat_id
        if chat_id and not job.request.target.user_id:
            await self.delivery.check_open(chat := await self.destinations.identify(chat_id))
            await self._mentioned(request, chat)
        found = await self.uploader.inspect(request, chat_id)
        await self.disk.write(job.claim.note, "shown_files", [it.checksum for it in found])
        text = spoken_part(request.text)
        listing = (
            tr("{size} bytes: {path}", size=f"{it.size:,}", path=it.path.replace("\n", "<U+000A>"))
            for it in found
        )
        without_text = "" if found else tr("It is no message: I would stay silent there.")
        reasons = await self.uploader.reasons_to_ask(request, chat_id)
        files = [tr("Files:"), code_block("\n".join(listing)), *reasons]
        return {
            "text": code_block(text) if text else without_text,
            "files": "\n".join(files) if found else "",
            "reply_to": self._about(tr("In reply to:"), request.reply_to, chat_id),
        }

    async def preview_react(self, request: React, job: Job) -> dict[str, str]:
        target = request.message_id or (job.turn.last_message_id if job.turn else "")
        label = tr("Taken back from:") if request.removed else tr("To:")
        about = self._about(label, target, job.chat_id)
        return {"emoji": f"{code_block(request.emoji)}\n{about}", "message_id": "", "removed": ""}

    def _about(self, label: str, message_id: str | None, chat_id: str | None) -> str:
        original = self.history.find(message_id or "", chat_id or "")
        return sentences(label, in_quotes(original.text if original else message_id or ""))

    async def send(self, request: Send, job: Job) -> Receipt:
        if request.is_silent and not (job.turn or request.text.strip()):
            raise invalid('"text" is empty. Give some text or "files", or name a "turn" to pass on it.')
        if request.is_silent:
            return await self._pass(job)
        sent: list[str] = []
        async with self._replying(job):
            chat = await self.destinations.chat_to_speak_in(job)
            try:
                chat = await self._send_where_it_belongs(request, job, chat, sent)
            except Failure as failure:
                if sent:
                    failure.progress = Progress(chat_id=chat.id, message_ids=sent)
                raise
            finally:
                self.typing_signal.stop(chat.id, "request")
        return Receipt(status="sent", chat_id=chat.id, message_ids=sent)

    async def _send_where_it_belongs(self, request: Send, job: Job, chat: Chat, sent: list[str]) -> Chat:
        """Sends to the direct chat what a work room can no longer take, or what its run says while it is muted."""
        try:
            await self._send_parts(request, job, chat, sent)
        except Failure as failure:
            if is_guests_reminder(job.claim.name):  # Its words must not become context in the direct chat.
                raise
            is_open = self.projects.is_work_room(chat.id)
            if not chat.is_work_room or (is_open and not (request.run_in and failure.code in UNREACHABLE)):
                raise
            await self.rooms.owner_is_told()
            sent.clear()
            direct = self.directory.chat(self.directory.owner_chat)
            await self._send_parts(request, job, direct, sent)
            return direct
        return chat

    async def react(self, request: React, job: Job) -> Receipt:
        target = request.message_id or (job.turn.last_message_id if job.turn else "")
        if not target or is_scheduled(target):
            return await self._pass(job)
        async with self._replying(job):
            chat = await self.destinations.chat_to_speak_in(job)
            frame = frames.reaction(chat.id, target, request.emoji, request.removed)
            try:
                await self.delivery.deliver(chat, frame)
            finally:
                self.typing_signal.stop(chat.id, "request")
        if job.turn:
            await self.turns.move([job.turn.id], Move.REPLY_SENT)
        return Receipt(status="sent", chat_id=chat.id, message_ids=[])

    async def typing(self, request: Typing, job: Job) -> Receipt:
        chat = await self.destinations.chat_to_speak_in(job)
        if not request.on:
            self.typing_signal.stop(chat.id, "request")
        await self.delivery.check_open(chat)
        if not (chat.is_group or chat.peer_id):
            advice = "list_conversations shows the real ones."
            raise Failure("not_member", f"The agent is not in that chat. {advice}")
        if request.on:
            self.typing_signal.start(chat, "request", TYPING_SECONDS)
        return done({"on": request.on}, chat.id)

    async def _pass(self, job: Job) -> Receipt:
        receipt = Receipt(status="silent")
        if chat_id := job.chat_id:
            self.typing_signal.stop(chat_id, "request")
            receipt["chat_id"] = chat_id
        if job.turn:
            await self.turns.move([job.turn.id], Move.REPLY_SILENT)
        return receipt

    async def _send_parts(self, request: Send, job: Job, chat: Chat, sent: list[str]) -> None:
        """Sends the parts not yet sent. Their ids follow from the claim, so a restart goes on where it stopped."""
        room = max(splitting.LIMIT // 4, splitting.LIMIT - MENTION_ROOM * len(request.mentions))
        project = None if request.at else request.project  # A reminder is no part of the work that set it.
        heading = self.projects.heading(job.chat_id or chat.id, project)
        text = heading + spoken_part(request.text)
        parts = await _off_the_loop(partial(splitting.split, text, room), request) or [""]
        ids = [message_id(job.claim.seed or job.claim.id, n) for n in range(len(parts))]
        sent += (part_id for part_id in ids if self.history.we_sent(part_id))
        if sent == ids:
            return
        await self.delivery.check_open(chat)
        mentioned = await self._mentioned(request, chat)
        woven = await _off_the_loop(partial(mentions.weave, parts, mentioned), request)
        files = await self.uploader.upload(request, chat.id, job.claim.shown_files or request.approved)
        turn_id = job.turn.id if job.turn and not request.at else None
        for part_id, pieces in list(zip(ids, woven, strict=True))[len(sent) :]:
            quoted = self._quoted(request, job, chat) if part_id == ids[0] else None
            attached = files if part_id == ids[-1] else ()
            saying = Saying(
                is_context=self._is_context(request, chat),
                project=project,
                answers_turn=turn_id,
                alongside=partial(self._note_sent, job, chat),
                files=attached,
                quoted=quoted,
                terminal=Terminal(request.terminal, request.terminal_id) if request.terminal else None,
            )
            await self.delivery.say(chat, part_id, pieces, saying)
            sent.append(part_id)

    def _note_sent(self, job: Job, chat: Chat) -> None:
        """Records what follows from a send, in the commit that stores its message."""
        if job.turn:
            self.turns.move_in_commit(job.turn.id, Move.REPLY_SENT)
        if is_guests_reminder(job.claim.name):
            self.guest_uses.add_reminder(chat.id, job.claim.name, self.clock.server())

    def _is_context(self, request: Send, chat: Chat) -> bool:
        """Returns False for an aside, and for the words of a guest's run whose group has become a work room."""
        if chat.is_work_room and request.run_in == chat.id and not request.project:
            return False
        return not (request.aside and chat.id == self.projects.own_chat(chat.id))

    async def _mentioned(self, request: Send, chat: Chat) -> list[Person]:
        directory = self.directory
        if names := request.mentioned_names:
            await directory.members(chat.id).ready(STALE_WAIT)
            wanted = names[0].removeprefix("@").casefold()
            matches = (it for it in directory.chats.members(chat.id) if wanted in it.name.casefold())
            hint = "No member matches; list_members shows them all."
            if found := ", ".join(f"{member.id} ({one_line(member.name, 40)})" for member in matches):
                hint = f"Members who match: {found}."
            raise invalid(f'"mentions" takes user ids or "all", not a name such as {shown(names[0])}. {hint}')
        people = []
        for user_id in request.mentions:
            if user_id.lower() == EVERYONE:
                people.append(Person(EVERYONE, EVERYONE, "unknown"))
                continue
            if chat.is_group:
                await directory.members(chat.id).ready(STALE_WAIT)
            if directory.who(user_id).name == user_id:  # We have no name for them yet.
                await directory.person(user_id).ready(STALE_WAIT)
            person = directory.who(user_id)
            people.append(person._replace(name=person.name.removeprefix("@")))
        return people

    def _quoted(self, request: Send, job: Job, chat: Chat) -> Quoted | None:
        target = request.reply_to
        if not target and job.turn and self.clock.server() - job.turn.made_at > LATE_ANSWER:
            target = job.turn.last_message_id
        if is_scheduled(target):
            return None
        if target and (original := self.history.find(target, chat.id)):
            text = original.text or ", ".join(file.name for file in original.attachments)
            return Quoted(original.id, original.sender_id, self.directory.who(original.sender_id).name, text)
        is_moved = job.chat_id not in (None, chat.id) and chat.id == self.directory.owner_chat
        return Quoted(request.reply_to) if request.reply_to and not is_moved else None


async def _off_the_loop(work: Callable[[], T], request: Send) -> T:
    """Does work on a request's text. A long text gets a thread, since 2 MiB of emoji take seconds to split."""
    return await in_own_thread(work) if len(request.text) > LONG_TEXT else work()
