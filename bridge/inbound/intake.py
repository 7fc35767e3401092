"""A burst of frames becomes one commit, and each queue is then told what has arrived."""

from dataclasses import dataclass

from bridge.basics.language import local, phrase
from bridge.basics.running import log
from bridge.clawchat import frames
from bridge.clawchat.catching_up import CatchUp
from bridge.clawchat.frames import MetadataChanged, News, Recalled, ReplayDone, Said, Signal
from bridge.directory.directory import Directory
from bridge.inbound.attachments import Attachments
from bridge.inbound.batches import Batches
from bridge.inbound.commands import CommandQueue
from bridge.inbound.held import HeldMessages
from bridge.inbound.recalls import Recalls
from bridge.inbound.triage import Burst, Triage
from bridge.rules.values import Waiting
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.facts import Facts
from bridge.store.history import log_decisions
from bridge.store.notices import Notices
from bridge.store.verdicts import Verdicts

TRUNCATED = phrase(
    "ClawChat discarded some messages before I could fetch them. If you wrote to me, please say it again."
)
KEPT_FRAMES = 100  # of those that cannot be read

# A message that is held for the group settings is written twice, so a large burst waits a moment for them.
LARGE_BURST = 1000
SETTINGS_HEAD_START = 0.1


@dataclass(kw_only=True, repr=False, eq=False)
class Intake:
    """Receives what the socket has read. It commits all of it, and then tells each queue what has arrived."""

    triage: Triage
    directory: Directory
    batches: Batches
    commands: CommandQueue
    files: Attachments
    catchup: CatchUp
    held: HeldMessages
    disk: Disk
    facts: Facts
    notices: Notices
    verdicts: Verdicts
    database: Database
    recalls: Recalls

    def __post_init__(self) -> None:
        self._is_first_connection = False

    def glimpse(self, said: Said) -> None:
        self.triage.glimpse(said)

    def connected(self) -> None:
        self._is_first_connection = bool(self.facts.is_new_device.get())

    async def receive(self, news: list[News]) -> None:
        others = [item for item in news if not isinstance(item, Said)]
        # Changes go first, so that a message never slips past the mute that was set just before it.
        for change in dict.fromkeys(item for item in others if isinstance(item, Signal | MetadataChanged)):
            self.triage.notice(change)
        if len(news) >= LARGE_BURST:
            await self.directory.group_settings.settled(SETTINGS_HEAD_START)
        burst = await self.disk.commit(self._store_burst, news, synced=False)
        log_decisions(burst.decisions)
        if burst.recalled:
            await self.recalls.follow(burst.recalled)
        self._tell_queues(burst)
        for item in others:
            if isinstance(item, ReplayDone):
                self.catchup.replay_ended()
            elif isinstance(item, Recalled):
                self.files.discard_if_recalled(item.message_id)
        if burst.erased:
            self.database.wipe_log()

    async def make_durable(self) -> None:
        """Syncs the commits before an acknowledgement. Syncing only now keeps the disk out of a turn's way."""
        await self.disk.sync()

    def _store_burst(self, news: list[News]) -> Burst:
        burst = self.triage.new_burst(self.held.must_hold)
        chat_ids = {item.message.chat_id for item in news if isinstance(item, Said)}
        self.database.make_room_for(chats=len(chat_ids))
        for item in news:
            if isinstance(item, Said):
                self.triage.store(item, burst)
            else:
                self._store_other(item, burst)
        self.triage.store_chatter(burst)
        return burst

    def _store_other(self, news: News, burst: Burst) -> None:
        """Stores what is no message. Of a frame that cannot be read, that is its start."""
        self.triage.store_chatter(burst)  # It came first, and this may recall it.
        facts = self.facts
        sql = self.database.sql
        now = burst.server_now
        match news:
            case Recalled(message_id, chat_id):
                self.triage.recall(message_id, chat_id, burst)
            case Signal("conversation.dissolved", chat_id) if chat_id:
                self.triage.dissolve(chat_id, burst)
            case frames.Verdict():
                self.verdicts.add(*news, now)
            case ReplayDone() if self._is_first_connection:
                facts.is_new_device.put(None)
            case frames.HistoryTruncated(key, may_be_new_device) if key != facts.last_truncation.get():
                facts.last_truncation.put(key)
                if not (may_be_new_device and self._is_first_connection):
                    log.warning("history.truncated: the server discarded messages that we never saw.")
                    self.notices.add(local(TRUNCATED), is_context=True)
            case frames.Unreadable(cause, excerpt, surely_direct):
                log.warning("Set aside a frame that cannot be read: %s.", cause)
                # With groups off, no text that may be a group's is kept.
                kept = excerpt if surely_direct or burst.settings.groups else None
                added = sql.execute("INSERT INTO unreadable VALUES (NULL, ?, ?, ?)", (now, cause, kept))
                sql.execute("DELETE FROM unreadable WHERE n <= ? - ?", (added.lastrowid, KEPT_FRAMES))

    def _tell_queues(self, burst: Burst) -> None:
        for chat_id, standing in burst.queued:
            if standing is Waiting.BATCHED:
                self.batches.check(chat_id)
            elif standing is Waiting.COMMAND_DUE:
                self.commands.changes.announce()
        for chat_id in burst.held_mentions_in:  # These lookups can run while the settings are being read.
            self.directory.room(chat_id).start()
            self.directory.members(chat_id).start()
        if any(standing is Waiting.HELD for _, standing in burst.queued):
            self.held.hold()
        for chat in burst.chats.values():
            if chat.gone == "left":  # A message may be the only sign that we were added again.
                self.directory.check_membership(chat.id)
