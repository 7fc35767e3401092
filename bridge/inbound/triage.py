"""What becomes of each message as it is stored. It is stored before any gate, so that it can be context later."""

from dataclasses import dataclass, field

from bridge.basics.clock import DAY, Clock
from bridge.basics.language import phrase
from bridge.clawchat.frames import MetadataChanged, Said, Signal
from bridge.config.settings import LiveSettings, Settings
from bridge.directory.directory import Directory
from bridge.directory.work_rooms import WorkRooms
from bridge.inbound.commands import CommandQueue
from bridge.inbound.router import Router
from bridge.rules import gate
from bridge.rules.commands import COMMANDS, Command, command_in, known_commands
from bridge.rules.routing import Quoting, Route, To
from bridge.rules.values import AddressedBy, Chat, Reason, Standing, Waiting
from bridge.store.chats import Chats
from bridge.store.facts import Facts
from bridge.store.history import Decided, History
from bridge.store.projects import Projects
from bridge.store.questions import Questions
from bridge.turns.hosting import Hosting
from bridge.turns.taking import Taking

CHATTER_AT_ONCE = 50
UNQUEUED = {To.QUESTION: Reason.ANSWER, To.NOBODY: Reason.FOR_NOBODY}
NOT_KEPT = (Reason.GROUPS_OFF, Reason.LEFT_GROUP, Reason.ROOM_CLOSED, Reason.PAST_KEEPING)


@dataclass
class Burst:
    """The frames of one commit, and what was decided. Nobody acts on that until the commit has succeeded."""

    settings: Settings
    arrived_at: float
    server_now: float
    kept_since: float
    holding: bool  # whether group messages must wait for the settings
    chats: dict[str, Chat] = field(default_factory=dict)
    decisions: list[Decided] = field(default_factory=list)
    queued: dict[tuple[str, Standing], None] = field(default_factory=dict)  # an ordered set
    chatter: list[tuple[Said, Reason]] = field(default_factory=list)  # decided, and not yet stored
    held_mentions_in: set[str] = field(default_factory=set)
    recalled: list[str] = field(default_factory=list)  # the ids of the messages
    erased: bool = False  # whether any stored text was deleted


@dataclass(kw_only=True, repr=False, eq=False)
class Triage:
    """Stores a message, with either the queue that it joins or the reason why it goes no further."""

    settings: LiveSettings
    directory: Directory
    rooms: WorkRooms
    commands: CommandQueue
    router: Router
    taking: Taking
    clock: Clock
    history: History
    projects: Projects
    chats: Chats
    facts: Facts
    questions: Questions
    hosting: Hosting

    def new_burst(self, holding: bool) -> Burst:
        settings = self.settings.now
        now = self.clock.server()
        kept_since = max(now - settings.keep_days * DAY, self.facts.forgotten_through.get() or 0)
        return Burst(settings, self.clock.steady(), now, kept_since, holding)

    def glimpse(self, said: Said) -> None:
        """Looks at a message before it is stored, since a `/stop` must work even if it cannot be."""
        command = self._command(said)
        if command and command.is_stop and said.message.sent_at >= self.directory.paired_at:
            self.commands.expect_stop(said.message)

    def store(self, said: Said, burst: Burst) -> None:
        message = said.message
        if message.sender_id == self.directory.me:
            return
        chat = burst.chats.get(message.chat_id) or self._chat_of(said, burst)
        if chat.is_work_room and message.sender_id != self.directory.owner:
            self.rooms.close(chat.id, phrase("someone else has written there"), message.sent_at)
            chat = self._chat_of(said, burst)
        addressed_by: AddressedBy | None = "direct"
        if chat.is_group:
            ways = burst.settings.addressed_by
            if message.reply_to and self.directory.who(message.sender_id).kind == "agent":
                ways -= {"reply"}  # Many agents quote whatever they answer.
            we_sent = self.history.we_sent
            addressed_by = gate.addressed_in_group(message, self.directory.agent, ways, we_sent)
        if chat.is_work_room and self._meets_question(said):
            addressed_by = "direct"

        dropped = self._dropped_because(said, chat, burst)
        standing = dropped or self._judge(said, chat, addressed_by, burst)
        has_more = addressed_by or message.mentions or message.reply_to or message.attachments
        if isinstance(standing, Reason) and chat.is_shared and not (dropped or has_more or said.provisional):
            burst.chatter.append((said, standing))
            if len(burst.chatter) == CHATTER_AT_ONCE:
                self.store_chatter(burst)
            return

        self.store_chatter(burst)
        if isinstance(standing, Waiting):
            self._queue(said, chat, standing, addressed_by, burst)
        elif self._add(said, standing, addressed_by, burst, is_context=not dropped):
            burst.decisions.append((message.id, chat.id, standing))
            if standing is Reason.ROOM_CLOSED:
                self.rooms.tell_dropped(chat.id, [message.text])

    def store_chatter(self, burst: Burst) -> None:
        """Stores the bare lines that the gate has stopped. They are most of a backlog, so many share a statement."""
        chatter = burst.chatter
        burst.chatter = []
        lines = [(said.message, reason) for said, reason in chatter]
        if len(lines) < CHATTER_AT_ONCE or not self.history.add_chatter(lines, burst.arrived_at):
            lines = [(it.message, reason) for it, reason in chatter if self._add(it, reason, None, burst)]
        burst.decisions += ((message.id, message.chat_id, reason) for message, reason in lines)

    def _queue(self, said: Said, chat: Chat, queue: Waiting, way: AddressedBy | None, burst: Burst) -> None:
        """Stores a message that nothing has stopped. It joins its queue, unless its route ends here."""
        command = self._command(said)
        is_obeyed = queue is Waiting.COMMAND_DUE
        if is_obeyed:  # Our own name could hold another command's word, so only the command is stored.
            said = said._replace(message=said.message._replace(text=str(command), attachments=()))
        message = said.message
        route = Route(To.AGENT) if queue is Waiting.HELD else self.router.route(said, is_obeyed=is_obeyed)
        standing = UNQUEUED.get(route.to, queue)
        if not self._add(said, standing, way, burst, self.router.is_context(message, route)):
            return
        self.router.follow(message, route, burst.server_now)
        # Whatever the host, this withdraws every question before any later "yes" can land.
        if command and command.is_stop:
            self.questions.withdraw_all(chat.id, burst.server_now)
        # This takes effect now, as the next message may be in this burst.
        if command and is_obeyed and command.name == "/new" and not self.taking.answers_in(chat.id):
            self.facts.fresh_from(chat.id).put(self.history.last_n())
            if chat.is_shared:
                history = self.history
                burst.decisions += history.drop_batch(chat.id, Reason.STOPPED, lambda it: not it.addressed_by)
        burst.queued[chat.id, standing] = None
        if way and standing is Waiting.HELD:
            burst.held_mentions_in.add(chat.id)
        # A held or addressed message is about to be decided, and is logged then.
        if standing is not Waiting.HELD and not (way and standing is Waiting.BATCHED):
            burst.decisions.append((message.id, chat.id, standing))

    def _add(
        self, said: Said, standing: Standing, way: AddressedBy | None, burst: Burst, is_context: bool = True
    ) -> bool:
        """Returns whether the message is news: it is not stored yet, or only as a streamed copy."""
        history = self.history
        message = said.message
        is_copy = said.provisional
        arrival = (message, standing, burst.arrived_at, way)
        is_new = history.add(*arrival, is_copy=is_copy, keep_content=is_context)
        may_replace = not is_copy and standing not in NOT_KEPT
        return is_new or (may_replace and history.replace_copy(message, standing, way))

    def recall(self, message_id: str, chat_id: str, burst: Burst) -> None:
        self.history.recall(message_id, chat_id, burst.server_now)
        if self.history.reason(message_id) is Reason.RECALLED:
            burst.recalled.append(message_id)
            self.questions.take_back_answer(message_id)
        burst.decisions.append((message_id, chat_id, Reason.RECALLED))
        burst.erased = True

    def notice(self, change: Signal | MetadataChanged) -> None:
        self.directory.notice(change)
        self.rooms.review(change.entity_id if isinstance(change, Signal) else change.chat_id)

    def dissolve(self, chat_id: str, burst: Burst) -> None:
        self.rooms.close(chat_id, phrase("it was dissolved"))
        burst.decisions += self.directory.mark_gone(chat_id, dissolved=True)
        burst.chats.pop(chat_id, None)
        burst.erased = True

    def _chat_of(self, said: Said, burst: Burst) -> Chat:
        """Returns the message's chat, and puts it on record if it is new to us."""
        chat_id = said.message.chat_id
        chat = self.chats.get(chat_id)
        # Release 1.0.0 took any unknown chat that was dissolved for a group.
        is_mistaken = chat and chat.gone == "dissolved" and not said.in_group
        if chat is None or is_mistaken or not (chat.is_group or chat.peer_id):
            chat = Chat(chat_id, said.in_group, None if said.in_group else said.message.sender_id)
            self.chats.put(chat)
        burst.chats[chat_id] = self.directory.chat(chat_id)
        return burst.chats[chat_id]

    def _dropped_because(self, said: Said, chat: Chat, burst: Burst) -> Reason | None:
        """Returns a reason to keep only the message's id and outcome, and nothing of what it said."""
        if said.in_group and not self.settings.now.groups:
            return Reason.GROUPS_OFF
        if chat.gone == "dissolved":
            return Reason.LEFT_GROUP
        is_owners = said.message.sender_id == self.directory.owner and chat.is_shared
        if is_owners and said.message.sent_at < self.projects.room(chat.id).private_until:
            return Reason.ROOM_CLOSED
        return Reason.PAST_KEEPING if said.message.sent_at <= burst.kept_since else None

    def _judge(self, said: Said, chat: Chat, addressed_by: AddressedBy | None, burst: Burst) -> Standing:
        message = said.message
        addressed = addressed_by is not None
        is_wanted = addressed or chat.is_work_room
        paired_at = self.directory.paired_at
        if old := gate.too_old(message.sent_at, is_wanted, now=burst.server_now, paired_at=paired_at):
            return old
        is_served = self.settings.now.runs_a_host or self.taking.answers_in(chat.id)
        if is_served and self._command(said):
            return Waiting.COMMAND_DUE
        if burst.holding and addressed_by != "direct":
            return Waiting.HELD
        return gate.stopped_by(self.directory.settings_for(chat), addressed) or Waiting.BATCHED

    def _command(self, said: Said) -> Command | None:
        if said.message.sender_id != self.directory.owner:
            return None
        settings = self.settings.now
        is_attached = self.taking.answers_in(said.message.chat_id)
        # With no host at all, `/stop` still withdraws the questions.
        known = (
            known_commands(
                has_preset=bool(settings.preset), runs_a_host=settings.runs_a_host, is_attached=is_attached
            )
            or COMMANDS
        )
        is_live = self.hosting.agents.is_live(said.message.chat_id)
        is_live = is_live and self.router.quoting(said.message) is Quoting.NO_TERMINAL
        return command_in(said.message, said.words, self.directory.agent, known, is_live)

    def _meets_question(self, said: Said) -> bool:
        """Returns whether the open question bears on it. In a work room that needs no mention."""
        return self.router.route(said) != Route(To.AGENT)
