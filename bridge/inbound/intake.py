"""A burst of frames becomes one commit. Triage takes its messages, and the rest is stored here."""

import logging
import sqlite3

from bridge.basics.part import Part
from bridge.clawchat.catchup import CatchUp
from bridge.clawchat.downlink import (
    HistoryTruncated,
    MetadataChanged,
    News,
    Recalled,
    ReplayDone,
    Said,
    Signal,
    Unreadable,
    Verdict,
)
from bridge.config.settings import LiveSettings
from bridge.directory.directory import Directory
from bridge.inbound.attachments import Attachments
from bridge.inbound.batches import Batches, HeldMessages
from bridge.inbound.commands import CommandQueue
from bridge.inbound.triage import Burst, Triage
from bridge.rules.reasons import Waiting
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.history import log_decisions
from bridge.store.notices import Notices
from bridge.store.verdicts import Verdicts

log = logging.getLogger(__name__)

TRUNCATED = (
    "ClawChat discarded some messages before I could fetch them. If you wrote to me, please say it again."
)
KEPT = 100

# A message that is held for the group settings is written twice, so a large burst waits a moment for them.
LARGE_BURST = 1000
SETTINGS_HEAD_START = 0.1


class ServerNews(Part):
    """Stores approval verdicts and the start of each unreadable frame, and tells the owner of lost messages."""

    _settings: LiveSettings
    _verdicts: Verdicts
    _notices: Notices
    _facts: Facts
    _sql: sqlite3.Connection

    def __post_init__(self) -> None:
        self._is_first_connection = False

    def connected(self) -> None:
        self._is_first_connection = bool(self._facts.is_new_device.get())

    def store(self, news: News, now: float) -> None:
        match news:
            case Verdict():
                self._verdicts.add(*news, now)
            case ReplayDone() if self._is_first_connection:
                self._facts.is_new_device.put(None)
            case HistoryTruncated(key, may_be_new_device) if key != self._facts.last_truncation.get():
                self._facts.last_truncation.put(key)
                if not (may_be_new_device and self._is_first_connection):
                    log.warning("history.truncated: the server discarded messages that we never saw.")
                    self._notices.add(TRUNCATED)
            case Unreadable(cause, excerpt, surely_direct):
                log.warning("Set aside a frame that cannot be read: %s.", cause)
                # With groups off, no text that may be a group's is kept.
                kept = excerpt if surely_direct or self._settings.now.groups else None
                added = self._sql.execute("INSERT INTO unreadable VALUES (NULL, ?, ?, ?)", (now, cause, kept))
                self._sql.execute("DELETE FROM unreadable WHERE n <= ? - ?", (added.lastrowid, KEPT))


class Intake(Part):
    """Receives what the socket has read. It commits all of it, and then tells each queue what has arrived."""

    _triage: Triage
    _server_news: ServerNews
    _directory: Directory
    _held: HeldMessages
    _batches: Batches
    _commands: CommandQueue
    _files: Attachments
    _catchup: CatchUp
    _disk: Disk

    def glimpse(self, said: Said) -> None:
        self._triage.glimpse(said)

    async def receive(self, news: list[News]) -> None:
        others = [item for item in news if not isinstance(item, Said)]
        # Changes go first, so that a message never slips past the mute that was set just before it.
        for change in dict.fromkeys(item for item in others if isinstance(item, Signal | MetadataChanged)):
            self._triage.notice(change)
        if len(news) >= LARGE_BURST:
            await self._directory.group_settings.settled(SETTINGS_HEAD_START)
        burst = await self._disk.commit(self._store, news, synced=False)
        log_decisions(burst.decisions)
        self._tell_queues(burst)
        for item in others:
            if isinstance(item, ReplayDone):
                self._catchup.replay_ended()
            elif isinstance(item, Recalled):
                self._files.discard_if_recalled(item.message_id)
        if burst.erased:
            self._disk.database.wipe_log()

    async def make_durable(self) -> None:
        """Syncs the commits before an acknowledgement. Syncing only now keeps the disk out of a turn's way."""
        await self._disk.sync()

    def _store(self, news: list[News]) -> Burst:
        burst = self._triage.new_burst(self._held.must_hold)
        chat_ids = {item.message.chat_id for item in news if isinstance(item, Said)}
        self._disk.database.make_room_for(chats=len(chat_ids))
        for item in news:
            if isinstance(item, Said):
                self._triage.store(item, burst)
                continue
            self._triage.store_chatter(burst)
            match item:
                case Recalled(message_id, chat_id):
                    self._triage.recall(message_id, chat_id, burst)
                case Signal("conversation.dissolved", chat_id) if chat_id:
                    self._triage.dissolve(chat_id, burst)
                case _:
                    self._server_news.store(item, burst.server_now)
        self._triage.store_chatter(burst)
        return burst

    def _tell_queues(self, burst: Burst) -> None:
        for chat_id, standing in burst.queued:
            if standing is Waiting.BATCHED:
                self._batches.check(chat_id)
            elif standing is Waiting.COMMAND_DUE:
                self._commands.arrived()
        for chat_id in burst.held_mentions_in:  # These lookups can run while the settings are being read.
            self._directory.room(chat_id).start()
            self._directory.members(chat_id).start()
        if any(standing is Waiting.HELD for _, standing in burst.queued):
            self._held.hold()
        for chat in burst.chats.values():
            if chat.gone == "left":  # A message may be the only sign that we were added again.
                self._directory.check_membership(chat.id)
