"""A burst of frames becomes one commit. Every message is stored before any gate, to be context later."""

import logging
from dataclasses import dataclass, field
from functools import partial

from bridge.basics.clock import DAY
from bridge.clawchat import events
from bridge.clawchat.events import MetadataChanged, News, Said, Signal
from bridge.directory.directory import Directory
from bridge.inbound.attachments import Attachments
from bridge.inbound.batches import Batches
from bridge.inbound.gatekeeper import Gatekeeper
from bridge.rules import addressing, gate
from bridge.rules.reasons import Reason
from bridge.rules.values import AddressedBy, Chat
from bridge.runtime import Decided, Runtime, log_decisions

log = logging.getLogger(__name__)

TRUNCATED = (
    "ClawChat discarded some messages before I could fetch them. If you wrote to me, please say it again."
)


@dataclass
class Burst:
    """What one commit stored. None of it takes effect until that commit has succeeded."""

    arrived_at: float
    server_now: float
    kept_since: float
    holding: bool
    chats: dict[str, Chat] = field(default_factory=dict)
    decisions: list[Decided] = field(default_factory=list)
    next_steps: dict[tuple[str, Reason], None] = field(default_factory=dict)  # a set that keeps its order
    called_in: set[str] = field(default_factory=set)
    erased: bool = False


class Intake:
    def __init__(
        self,
        runtime: Runtime,
        directory: Directory,
        gatekeeper: Gatekeeper,
        batches: Batches,
        files: Attachments,
    ) -> None:
        self._runtime = runtime
        self._history = runtime.history
        self._directory = directory
        self._gatekeeper = gatekeeper
        self._batches = batches
        self._files = files

    async def receive(self, news: list[News]) -> None:
        # Changes go first, so that a message never slips past the mute that was set just before it.
        for change in dict.fromkeys(item for item in news if isinstance(item, Signal | MetadataChanged)):
            self._directory.notice(change)
        burst = await self._runtime.save_unsynced(partial(self._store, news))

        log_decisions(burst.decisions)
        for chat_id, reason in burst.next_steps:
            if reason is Reason.BATCHED:
                self._batches.stir(chat_id)
            elif reason is Reason.COMMAND_DUE:
                self._runtime.command_due.set()
        for chat_id in burst.called_in:  # so that the two waits overlap
            self._directory.room(chat_id).start()
            self._directory.members(chat_id).start()
        if any(reason is Reason.HELD for _, reason in burst.next_steps):
            self._gatekeeper.hold()
        for chat in burst.chats.values():
            if chat.gone == "left":  # a message may be the only sign that we were added again
                self._directory.check_membership(chat.id)
        for item in news:
            if not isinstance(item, Said):
                self._follow_up(item)
        if burst.erased:
            self._runtime.database.wipe_log()

    async def make_durable(self) -> None:
        """Called before each acknowledgement. Syncing only now keeps the disk out of the turn's way."""
        await self._runtime.sync()

    def _follow_up(self, item: News) -> None:
        match item:
            case events.ReplayDone():
                self._batches.replay_ended()
            case events.Recalled(message_id) if self._history.reason(message_id) is Reason.RECALLED:
                self._files.discard(message_id)
            case events.Unreadable(cause):
                log.warning("Set aside a frame that cannot be read: %s.", cause)
            case events.HistoryTruncated():
                log.warning("history.truncated: the server discarded messages that we never saw.")

    def _store(self, news: list[News]) -> Burst:
        runtime, records = self._runtime, self._runtime.records
        now = runtime.clock.server()
        kept_since = max(now - runtime.settings.keep_days * DAY, records.fact("forgotten_through", 0))
        burst = Burst(runtime.clock.steady(), now, kept_since, self._gatekeeper.must_hold)
        chat_ids = {item.message.chat_id for item in news if isinstance(item, Said)}
        runtime.database.make_room_for(chats=len(chat_ids))
        for item in news:
            match item:
                case Said():
                    self._store_message(item, burst)
                case events.Recalled(message_id, chat_id):
                    self._history.recall(message_id, chat_id, now)
                    burst.decisions.append((message_id, chat_id, Reason.RECALLED))
                    burst.erased = True
                case Signal("conversation.dissolved", chat_id) if chat_id:
                    dropped = self._directory.mark_gone(chat_id, dissolved=True)
                    burst.decisions += ((message_id, chat_id, Reason.LEFT_GROUP) for message_id in dropped)
                    burst.chats.pop(chat_id, None)
                    burst.erased = True
                case events.Verdict():
                    records.add_verdict(*item, now)
                case events.HistoryTruncated(key) if key != records.fact("last_truncation"):
                    records.put_fact("last_truncation", key)
                    runtime.tell_owner(TRUNCATED)
                case events.Unreadable(cause, excerpt, surely_direct):
                    records.set_aside(
                        cause, excerpt if surely_direct or runtime.settings.groups else None, now
                    )
        return burst

    def _store_message(self, said: Said, burst: Burst) -> None:
        runtime, message = self._runtime, said.message
        if message.sender_id == runtime.me:
            return
        chat = burst.chats.get(message.chat_id) or self._meet(said, burst)
        addressed_by: AddressedBy | None = "direct"
        if chat.is_group:
            ways = runtime.settings.addressed_by
            addressed_by = addressing.addressed_in_group(
                message, self._directory.agent, ways, self._history.we_sent
            )

        dropped = self._dropped_because(said, chat, burst)
        reason = dropped or self._judge(said, chat, addressed_by is not None, burst)
        is_news = self._history.add(
            message,
            reason,
            burst.arrived_at,
            addressed_by,
            provisional=said.provisional,
            keep_content=not dropped,
        )
        if not (is_news or said.provisional or dropped):
            is_news = self._history.replace_copy(message, reason, addressed_by)
        if not is_news:
            return
        burst.next_steps[chat.id, reason] = None
        if addressed_by and reason is Reason.HELD:
            burst.called_in.add(chat.id)
        # A held or addressed message is about to be decided, and is logged then.
        if reason is not Reason.HELD and not (addressed_by and reason is Reason.BATCHED):
            burst.decisions.append((message.id, chat.id, reason))

    def _meet(self, said: Said, burst: Burst) -> Chat:
        chat_id, chats = said.message.chat_id, self._runtime.chats
        chat = chats.get(chat_id)
        if chat is None or not (chat.is_group or chat.peer_id):
            chat = Chat(chat_id, said.in_group, None if said.in_group else said.message.sender_id)
            chats.put(chat)
        burst.chats[chat_id] = chat
        return chat

    def _dropped_because(self, said: Said, chat: Chat, burst: Burst) -> Reason | None:
        """These keep their id and outcome, and nothing of what they said."""
        if said.in_group and not self._runtime.settings.groups:
            return Reason.GROUPS_OFF
        if chat.gone == "dissolved":
            return Reason.LEFT_GROUP
        return Reason.PAST_KEEPING if said.message.sent_at <= burst.kept_since else None

    def _judge(self, said: Said, chat: Chat, addressed: bool, burst: Burst) -> Reason:
        runtime, message = self._runtime, said.message
        if old := gate.too_old(message.sent_at, addressed, now=burst.server_now, paired_at=runtime.paired_at):
            return old
        may_command = message.sender_id == runtime.owner and runtime.settings.runs_a_host
        if may_command and addressing.command_in(message, said.words, self._directory.agent):
            return Reason.COMMAND_DUE
        if chat.is_group and burst.holding:
            return Reason.HELD
        return gate.stopped_by(self._directory.settings_for(chat), addressed) or Reason.BATCHED
