"""A burst of frames becomes one commit."""

from functools import partial

from bridge.clawchat.catchup import CatchUp
from bridge.clawchat.events import MetadataChanged, News, Recalled, ReplayDone, Said, Signal
from bridge.directory.directory import Directory
from bridge.inbound.attachments import Attachments
from bridge.inbound.batches import Batches
from bridge.inbound.commands import CommandQueue
from bridge.inbound.held import HeldMessages
from bridge.inbound.server_news import ServerNews
from bridge.inbound.triage import Burst, Triage
from bridge.rules.reasons import Waiting
from bridge.store.decision_log import log_decisions
from bridge.store.disk import Disk

# A message that is held for the group settings is written twice, so a large burst waits a moment for them.
LARGE_BURST = 1000
SETTINGS_HEAD_START = 0.1


class Intake:
    """Receives what the socket has read. It commits all of it, and then tells each queue what has arrived."""

    def __init__(
        self,
        triage: Triage,
        server_news: ServerNews,
        directory: Directory,
        held: HeldMessages,
        batches: Batches,
        commands: CommandQueue,
        files: Attachments,
        catchup: CatchUp,
        disk: Disk,
    ) -> None:
        self._triage = triage
        self._server_news = server_news
        self._directory = directory
        self._held = held
        self._batches = batches
        self._commands = commands
        self._files = files
        self._catchup = catchup
        self._database = disk.database
        self._disk = disk

    def glimpse(self, said: Said) -> None:
        self._triage.glimpse(said)

    async def receive(self, news: list[News]) -> None:
        others = [item for item in news if not isinstance(item, Said)]
        # Changes go first, so that a message never slips past the mute that was set just before it.
        for change in dict.fromkeys(item for item in others if isinstance(item, Signal | MetadataChanged)):
            self._triage.notice(change)
        if len(news) >= LARGE_BURST:
            await self._directory.group_settings.settled(SETTINGS_HEAD_START)
        burst = await self._disk.commit_unsynced(partial(self._store, news))
        log_decisions(burst.decisions)
        self._tell_queues(burst)
        for item in others:
            if isinstance(item, ReplayDone):
                self._catchup.replay_ended()
            elif isinstance(item, Recalled):
                self._files.discard_if_recalled(item.message_id)
        if burst.erased:
            self._database.wipe_log()

    async def make_durable(self) -> None:
        """Syncs the commits before an acknowledgement. Syncing only now keeps the disk out of a turn's way."""
        await self._disk.sync()

    def _store(self, news: list[News]) -> Burst:
        burst = self._triage.new_burst(self._held.must_hold)
        chat_ids = {item.message.chat_id for item in news if isinstance(item, Said)}
        self._database.make_room_for(chats=len(chat_ids))
        for item in news:
            match item:
                case Said():
                    self._triage.store(item, burst)
                case Recalled(message_id, chat_id):
                    self._triage.recall(message_id, chat_id, burst)
                case Signal("conversation.dissolved", chat_id) if chat_id:
                    self._triage.dissolve(chat_id, burst)
                case _:
                    self._server_news.store(item, burst.server_now)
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
