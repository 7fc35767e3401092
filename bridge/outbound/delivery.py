"""Sending each message exactly once, past the mute and at the group's pace."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bridge.basics.clock import Clock
from bridge.basics.ids import message_id
from bridge.basics.running import Backoff
from bridge.clawchat import frames
from bridge.clawchat.connection import Connection
from bridge.clawchat.frames import Ack, Quoted, Uplink
from bridge.config.settings import LiveSettings
from bridge.directory.directory import STALE_WAIT, Directory
from bridge.directory.work_rooms import WorkRooms
from bridge.formats.receipt import Failure
from bridge.rules import gate, mentions
from bridge.rules.mentions import Piece
from bridge.rules.silence import without_markers
from bridge.rules.splitting import split
from bridge.rules.values import Attachment, Chat, Message, Person, Reason, Terminal
from bridge.store.chats import Chats
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.projects import Projects
from bridge.store.questions import Questions

CLOSED = {
    Reason.GROUPS_OFF: ("groups_off", "Groups are off. Set CLAW_GROUPS=on in .env, then send this again."),
    Reason.MUTED: ("muted", "The agent is muted in this group. Its owner can unmute it in the app."),
    Reason.LEFT_GROUP: ("not_member", "The agent is no longer in this group. A member must add it again."),
}
ADVICE = {
    "agent_muted": "The agent is muted there. Its owner can unmute it in the app.",
    "agent_turn_limit": "Agents have spoken too often there. Wait until a human speaks.",
    "not_member": "The agent is not in that chat. A member must add it.",
    "chat_not_found": "There is no such chat. list_conversations shows the real ones.",
    "send_rate_limited": "The agent has sent too much there. Try again later.",
    "message_too_large": "Send less at a time.",
}


class Saying(NamedTuple):
    """What a message of ours means for later ones, and what goes with its words."""

    is_context: bool = True
    interrupts: bool = True  # It makes a bare answer to the chat's open question unclear.
    project: str | None = None
    answers_turn: str | None = None
    alongside: Callable[[], object] | None = None  # a change to commit together with its record
    files: Sequence[Attachment] = ()
    quoted: Quoted | None = None
    terminal: Terminal | None = None  # the one that it is sent for


@dataclass(kw_only=True, repr=False, eq=False)
class Delivery:
    """Sends one frame at a time for its caller, and repeats it until the server has answered."""

    settings: LiveSettings
    rooms: WorkRooms
    directory: Directory
    connection: Connection
    clock: Clock
    disk: Disk
    history: History
    projects: Projects
    chats: Chats
    questions: Questions

    async def check_open(self, chat: Chat) -> None:
        """Fails if we may not speak in the chat now. It first waits briefly for any news of that."""
        if not chat.is_group:
            return
        directory = self.directory
        if self.settings.now.groups:
            await directory.group_settings.settled(gate.SETTINGS_WAIT)
            if directory.room(chat.id).in_flight:  # it may be telling us of a removal
                await directory.room(chat.id).briefly(STALE_WAIT)
            await self.check_member(chat.id)
        if closed := directory.closed_to_us(self.chats.get(chat.id) or chat):
            raise Failure(*CLOSED[closed])

    async def check_member(self, chat_id: str) -> None:
        chat = self.chats.get(chat_id)
        if chat and chat.gone == "dissolved":
            raise Failure("chat_not_found", "This group was dissolved. Choose another chat.")
        if chat and chat.gone:
            await self.directory.room(chat_id).ready(STALE_WAIT)  # we may have been added again unseen
            if self.chats.known(chat_id).gone:
                raise Failure(*CLOSED[Reason.LEFT_GROUP])

    async def say(self, chat: Chat, message_id: str, pieces: Sequence[Piece], saying: Saying) -> None:
        """Sends a message, then stores it as ours."""
        if chat.is_shared:
            await self._keep_pace(chat)
        files = saying.files
        quoted = saying.quoted
        frame = frames.message(chat.id, message_id, pieces, files, quoted)
        ack = await self.deliver(chat, frame, saying.interrupts)
        mentioned = tuple(piece.id for piece in pieces if isinstance(piece, Person))
        content = (mentions.as_text(pieces), mentioned, quoted.message_id if quoted else None, tuple(files))
        message = Message(message_id, chat.id, self.directory.me, ack.at or self.clock.server(), *content)

        def remember() -> None:
            # If the group has changed its kind while this was on its way, it belongs behind the wall.
            history = self.history
            now = self.clock.steady()
            is_kept = saying.is_context and chat.is_work_room == history.projects.is_work_room(chat.id)
            history.add(message, Reason.OWN, now, keep_content=is_kept, project=saying.project)
            if saying.answers_turn:
                history.link_answer(message_id, saying.answers_turn)
            if saying.terminal:
                history.link_terminal(message_id, saying.terminal)
            if saying.alongside:
                saying.alongside()

        await self.disk.commit(remember)

    async def tell_owner(self, chat_id: str, seed: str, text: str, saying: Saying) -> tuple[list[str], float]:
        """Sends the bridge's own words to one of the owner's own chats. The same seed sends nothing twice.

        Returns the ids of the parts, and when the server took the last.
        """
        chat = self.chats.known(chat_id)._replace(is_work_room=chat_id != self.directory.owner_chat)
        parts = split(self.projects.heading(chat.id, saying.project) + without_markers(text))
        part_ids = [message_id(seed, n) for n in range(len(parts))]
        for part_id, part in zip(part_ids, parts, strict=True):
            if not self.history.we_sent(part_id):
                await self.say(chat, part_id, [part], saying)
        return part_ids, self.history.sent_at(part_ids[-1])

    async def deliver(self, chat: Chat, frame: Uplink, interrupts: bool = False) -> Ack:
        trace_id = frames.new_trace_id()  # A repeat keeps it, so that a late ack still counts.
        backoff = Backoff(1, 60)
        while True:
            link = await self.connection.connected()
            await self._check_open_for_frame(chat)
            # This is noted first, in case the ack is lost.
            if interrupts and self.questions.first(chat.id):
                await self.disk.commit(self.questions.interrupt, chat.id, self.clock.server())
            answer = await link.ask(frame, trace_id)
            if isinstance(answer, Ack):
                return answer
            if answer is None:
                continue
            if answer.code == "send_rate_limited" and not answer.is_final:
                await asyncio.sleep(answer.retry_after or backoff.take())
                trace_id = frames.new_trace_id()
                continue
            if answer.code in ("not_member", "chat_not_found"):
                self.directory.check_membership(chat.id)
            advice = ADVICE.get(answer.code, "Check the chat and the ids in the request.")
            raise Failure(answer.code, f"The server refused it: {answer.code}. {advice}")

    async def _check_open_for_frame(self, chat: Chat) -> None:
        """Reads a work room's members last, so that nothing is waited for between that and the frame."""
        try:
            await self.check_open(chat)
        except Failure:
            if not chat.is_work_room or await self.rooms.confirm(chat.id):
                raise
        if chat.is_work_room and not await self.rooms.confirm(chat.id):
            raise Failure("withdrawn", "That work room has closed. Use the owner's direct chat.")

    async def _keep_pace(self, chat: Chat) -> None:
        """Waits until the group's pace allows a send. The count is from the history, so a restart keeps it."""
        waited = 0
        while (allowance := self.settings.now.group_sends_per_minute) and waited < gate.WINDOW:
            oldest = self.history.nth_latest_send(chat.id, allowance)
            pause = gate.pause_before_sending(oldest, self.clock.steady())
            if not pause:
                return
            await self.check_open(chat)
            await asyncio.sleep(min(pause, 1))
            waited += 1
