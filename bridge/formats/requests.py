"""The table of actions, with a class for each, and parsing by it. `do --help` and the JSON Schema come from it too.

The bases come first, with the typed keys and the traits that the queues go by. Those that manage the owner's other
agents come last.
"""

import json
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Annotated, ClassVar, NamedTuple, dataclass_transform

from bridge.basics.clock import DAY
from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, one_line, suggestion
from bridge.formats import keys
from bridge.formats.keys import KeyType, list_of, one_of, shown
from bridge.formats.receipt import Failure, invalid
from bridge.rules.silence import spoken_part
from bridge.rules.teams import PATTERNS, STAGE_LINE
from bridge.rules.values import EVERYONE

AgentId = Annotated[str, keys.AGENT]
GroupId = Annotated[str, keys.GROUP]
AgentIds = Annotated[Sequence[str], list_of(keys.AGENT, 1, 200)]
REQUEST_LIMIT = 2 << 20
LATER = "{chat}"  # This keeps a proposal's place for its destination, which is named when the owner is asked.

TOO_LARGE = 'A request is at most 2 MiB. Put long content in a file and name it in "files".'
TOO_DEEP = "The JSON is nested too deeply. A request needs no more than a list in an object."
CARD_WORDS = {"card", "cards", "send_card", "button", "buttons", "actions", "blocks", "keyboard", "fragments"}
NO_CARDS = (
    "ClawChat has no cards or buttons for clients: only its server makes them. Ask in plain text instead."
)


class Target(NamedTuple):
    """The keys that say where a request goes, as the host gave them."""

    turn: str | None = None
    chat_id: str | None = None
    user_id: str | None = None


class Reach(Enum):
    """Who would see or notice an action, besides the owner."""

    NOBODY = auto()
    ITS_CHAT = auto()
    OTHERS = auto()


# Every action takes these. All but the first two are set by the bridge's own programs, and never by a model.
COMMON_KEYS = {
    "ask_first": keys.SWITCH,
    "aside": keys.SWITCH,  # What it says or asks in one of the owner's own chats is not context there.
    "run_in": keys.CHAT,  # the chat whose run wrote the request
    "project": keys.PATH,  # the project of that run
    "by_model": keys.SWITCH,  # It came through a session's typed tools.
    "approved": keys.CHECKSUMS,  # It is a reminder that the owner has agreed to, with these files.
    "terminal": keys.TOKEN,  # the name of the project whose terminal it speaks for
    "terminal_id": keys.TOKEN,
    "lock": keys.TOKEN,  # Its question lasts only while someone holds this lock in `.claw/desk/`.
}


@dataclass_transform(kw_only_default=True)
class Request:
    """A request that has passed its checks.

    Each action is a subclass, and is named after it unless it sets `action`. Its annotated fields are its keys,
    which are required unless they have a default. The first line of its docstring is its summary in `do --help`
    and in the JSON Schema.
    """

    action: ClassVar[str]
    family: ClassVar[str] = ""  # the start of each subclass's action
    keys: ClassVar[dict[str, KeyType]] = COMMON_KEYS
    required: ClassVar[tuple[str, ...]] = ()
    at_least_one: ClassVar[tuple[str, ...]] = ()
    destination_keys: ClassVar[tuple[str, ...]] = ()  # One of them must be given.
    reach: ClassVar[Reach] = Reach.OTHERS  # So a model's use of a new action asks, unless it says otherwise.
    proposal: ClassVar[str] = ""  # the question that asks the owner first, as a phrase
    queue: ClassVar[str] = ""  # Without this it waits in its chat's queue, or else in its action's.
    needs_connection: ClassVar[bool] = True
    asks_owner: ClassVar[bool] = False  # It puts a question to the owner, and so can be withdrawn.

    ask_first: bool = False
    aside: bool = False
    run_in: str | None = None
    project: str | None = None
    by_model: bool = False
    approved: list[str] | None = None
    terminal: str = ""
    terminal_id: str = ""
    lock: str = ""

    def __init_subclass__(cls) -> None:
        words = re.sub(r"\B([A-Z])", r"_\1", cls.__name__).lower()
        cls.action = vars(cls).get("action", cls.family + words)
        hints = cls.__annotations__.items()
        own = {key: hint.__metadata__[0] for key, hint in hints if hasattr(hint, "__metadata__")}
        cls.keys = cls.keys | own
        cls.required = tuple(key for key in cls.keys if not hasattr(cls, key))

    def __init__(self, **values: object) -> None:
        vars(self).update(values)

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").partition("\n")[0].removesuffix(".")

    @classmethod
    def own_keys(cls) -> dict[str, KeyType]:
        return {key: kind for key, kind in cls.keys.items() if key not in COMMON_KEYS}

    def asks_first(self, chat_id: str | None) -> bool:
        """Returns whether the owner must see and allow it, given the chat that its destination names.

        Whatever a model sends where another person would notice it must be allowed, whatever it passes.
        """
        if self.asks_owner or self.approved is not None:
            return False
        is_elsewhere = chat_id is None or chat_id != self.run_in
        is_noticed = self.reach is Reach.OTHERS or (self.reach is Reach.ITS_CHAT and is_elsewhere)
        return (self.ask_first and not self.is_silent) or (self.by_model and is_noticed)

    @property
    def is_silent(self) -> bool:
        """Whether it only passes on a turn."""
        return False

    @property
    def target(self) -> Target:
        return Target._make(map(vars(self).get, Target._fields))

    @property
    def is_reply(self) -> bool:
        """Whether it settles the turn that it names."""
        return False

    @property
    def speech(self) -> str | None:
        """The text or emoji that the chat will see, or None if the chat sees nothing."""
        return None


class Unnoticed(Request):
    """A request that nobody but the owner would see or notice."""

    reach = Reach.NOBODY


class LocalRequest(Unnoticed):
    """A request that the bridge can take on without the server."""

    needs_connection = False


class OwnerQuestion(LocalRequest):
    """A request that asks the owner. It keeps its place among their chat's requests until it is stored."""

    asks_owner = True

    @property
    def target(self) -> Target:
        own_chat = self.run_in if self.run_in and self.project else "owner"
        return Target(chat_id=super().target.chat_id or own_chat)


class ChatRequest(Request):
    """A request for one chat, which it names by a turn, by its id or by a friend's id."""

    destination_keys: ClassVar[tuple[str, ...]] = ("turn", "chat_id", "user_id")

    turn: Annotated[str | None, keys.TURN] = None
    chat_id: Annotated[str | None, keys.CHAT] = None
    user_id: Annotated[str | None, keys.USER] = None


class Send(ChatRequest):
    """Send text or files, now or at a set time."""

    reach = Reach.ITS_CHAT
    proposal = phrase("Shall I send this to {chat}?", chat=LATER)
    at_least_one = ("text", "files")

    text: Annotated[str, keys.TEXT] = ""
    mentions: Annotated[Sequence[str], list_of(keys.TOKEN, 0, 200)] = ()
    reply_to: Annotated[str | None, keys.TOKEN] = None
    files: Annotated[Sequence[str], list_of(keys.PATH, 0, 32)] = ()
    at: Annotated[float | None, keys.MOMENT] = None

    @property
    def is_silent(self) -> bool:
        return not self.files and not spoken_part(self.text)

    @property
    def mentioned_names(self) -> list[str]:
        """The mentions that are names in place of ids. Such a request fails, with the ids that would fit."""
        return [who for who in self.mentions if who.lower() != EVERYONE and not who.startswith("usr_")]

    @property
    def is_reply(self) -> bool:
        return not self.mentioned_names

    @property
    def speech(self) -> str | None:
        return None if self.is_silent else self.text.strip()


class React(ChatRequest):
    """React to a message, or take a reaction back."""

    reach = Reach.ITS_CHAT
    proposal = phrase("Shall I react in {chat}?", chat=LATER)
    at_least_one = ("turn", "message_id")
    is_reply = True

    emoji: Annotated[str, keys.EMOJI]
    message_id: Annotated[str | None, keys.TOKEN] = None
    removed: Annotated[bool, keys.SWITCH] = False

    @property
    def speech(self) -> str | None:
        return self.emoji


class Typing(ChatRequest):
    """Show typing until a send, or for 60 s."""

    reach = Reach.ITS_CHAT
    proposal = phrase("Shall I show typing in {chat}?", chat=LATER)

    on: Annotated[bool, keys.SWITCH] = True


class Ask(OwnerQuestion):
    """Ask the owner: yes or no, one of some choices, or free text."""

    text: Annotated[str, keys.QUESTION]
    choices: Annotated[Sequence[str], keys.CHOICES] = ()
    descriptions: Annotated[Sequence[str], keys.DESCRIPTIONS] = ()
    several: Annotated[bool, keys.SWITCH] = False
    free_text: Annotated[bool, keys.SWITCH] = False
    timeout: Annotated[float, keys.seconds_up_to(7 * DAY)] = 3600
    chat_id: Annotated[str | None, keys.CHAT] = None  # a work room


class Withdraw(LocalRequest):
    """Take a question back, by the name of its file."""

    proposal = phrase("Shall I take a question back, by the name of its file?")

    name: Annotated[str, keys.TOKEN]


class SearchHistory(ChatRequest, Unnoticed):
    """Search the stored messages of every chat, or of one. They are other people's words."""

    action = queue = "history"
    proposal = phrase("Shall I search the stored messages?")
    needs_connection = False
    destination_keys = ()

    query: Annotated[str, keys.QUERY] = ""
    before: Annotated[str | None, keys.TOKEN] = None
    limit: Annotated[int, keys.whole_number(1, 200)] = 50


class MakeSchedule(OwnerQuestion):
    """Get "text" back as a turn to work on, once ("at") or regularly ("cron"); the owner is asked."""

    action = "schedule"
    at_least_one = ("cron", "at")
    needs_connection = True  # Its times are judged by the server's clock.

    text: Annotated[str, keys.WORDS]
    cron: Annotated[str | None, keys.CRON] = None
    at: Annotated[float | None, keys.MOMENT] = None


class Retry(OwnerQuestion):
    """Run failed turns again at a time, as when a usage limit ends; the owner is asked."""

    needs_connection = True  # Its time is judged by the server's clock.

    turns: Annotated[Sequence[str], list_of(keys.TURN, 1, 200)]
    at: Annotated[float, keys.MOMENT]


class ListScheduled(LocalRequest):
    """List the schedules and the waiting reminders."""

    proposal = phrase("Shall I list the schedules and the waiting reminders?")


class CancelScheduled(LocalRequest):
    """Cancel a schedule or a reminder."""

    proposal = phrase("Shall I cancel a schedule or a reminder?")

    id: Annotated[str, keys.TOKEN]


class ListConversations(Unnoticed):
    """List every conversation."""

    proposal = phrase("Shall I list every conversation?")


class ListFriends(Unnoticed):
    """List every friend."""

    proposal = phrase("Shall I list every friend?")


class GetConversation(ChatRequest, Unnoticed):
    """Read one conversation."""

    proposal = phrase("Shall I read one conversation?")


class ListMembers(ChatRequest, Unnoticed):
    """List a conversation's members."""

    proposal = phrase("Shall I list a conversation's members?")


class OpenDirect(Request):
    """Find or open the direct chat with a friend."""

    proposal = phrase("Shall I open a direct chat with this person?")

    user_id: Annotated[str, keys.USER]


class CreateGroup(Request):
    """Create a group of friends; the owner is asked."""

    proposal = phrase("Shall I create this group?")

    title: Annotated[str, keys.WORDS]
    member_ids: Annotated[Sequence[str], list_of(keys.USER, 1, 200)]


class AddMember(ChatRequest):
    """Add a friend to a group; the owner is asked."""

    proposal = phrase("Shall I add this person to {chat}?", chat=LATER)

    member_id: Annotated[str, keys.USER]


class LeaveGroup(ChatRequest):
    """Leave a group."""

    proposal = phrase("Shall I leave {chat}?", chat=LATER)


def signature(action: type[Request]) -> str:
    """Returns an action's keys on one line, with the optional ones in brackets."""
    keys = (key for key in action.own_keys() if key not in action.destination_keys)
    own = (key if key in action.required else f"[{key}]" for key in keys)
    return " ".join(["DESTINATION", *own] if action.destination_keys else own)


class Orchestrate(Request):
    """A request that needs the owner's word: `turn` is the turn in which they gave it."""

    queue = "orchestrate"
    family = "orchestrate."

    turn: Annotated[str, keys.TURN]
    purpose: Annotated[str, keys.WORDS]


class ListAgents(Orchestrate, Unnoticed):
    """List the owner's agents."""

    proposal = phrase("Shall I list the owner's agents?")


class GetAgent(Orchestrate, Unnoticed):
    """Read one of the owner's agents."""

    proposal = phrase("Shall I read one of the owner's agents?")

    agent_id: AgentId


class SetBehavior(Orchestrate):
    """Replace an agent's whole behavior."""

    proposal = phrase("Shall I replace an agent's whole behavior?")

    agent_id: AgentId
    behavior: Annotated[str, keys.STANDING_TEXT]


class ListGroups(Orchestrate, Unnoticed):
    """List the owner's groups."""

    proposal = phrase("Shall I list the owner's groups?")


class GetGroup(Orchestrate, Unnoticed):
    """Read one of the owner's groups."""

    proposal = phrase("Shall I read one of the owner's groups?")

    group_id: GroupId


class SetDescription(Orchestrate):
    """Replace a group's description."""

    proposal = phrase("Shall I replace a group's description?")

    group_id: GroupId
    description: Annotated[str, keys.STANDING_TEXT]


class CreateAgentGroup(Orchestrate):
    """Create a group of the owner's agents."""

    action = "orchestrate.create_group"
    proposal = phrase("Shall I create a group of the owner's agents?")

    title: Annotated[str, keys.TITLE]
    agent_ids: AgentIds


class AddAgent(Orchestrate):
    """Add an agent to a group."""

    proposal = phrase("Shall I add an agent to a group?")

    group_id: GroupId
    agent_id: AgentId


class RemoveAgent(Orchestrate):
    """Remove an agent from a group."""

    proposal = phrase("Shall I remove an agent from a group?")

    group_id: GroupId
    agent_id: AgentId


class SetAgentSettings(Orchestrate):
    """Change an agent's settings in a group."""

    at_least_one = ("muted", "reply_mode", "batch_delay_seconds")
    proposal = phrase("Shall I change an agent's settings in a group?")

    group_id: GroupId
    agent_id: AgentId
    muted: Annotated[bool | None, keys.SWITCH] = None
    reply_mode: Annotated[str | None, one_of("all", "mention")] = None
    batch_delay_seconds: Annotated[int | None, keys.whole_number(1, 3600)] = None


class CreateConnectCode(Orchestrate):
    """Make a code for a new agent."""

    proposal = phrase("Shall I make a code for a new agent?")


class GetConnectCode(Orchestrate, Unnoticed):
    """See whether a code was used."""

    proposal = phrase("Shall I see whether a code was used?")

    code: Annotated[str, keys.matching("a connect code of letters and digits", "[A-Za-z0-9]{1,64}")]


class Team(Orchestrate, Unnoticed):
    """Plan a working group, and show the owner."""

    proposal = phrase("Shall I plan a working group?")

    group_id: GroupId
    pattern: Annotated[str, one_of(*PATTERNS)]
    lead: AgentId
    workers: Annotated[Sequence[str], list_of(keys.AGENT, 0, 4)] = ()
    checker: Annotated[str | None, keys.AGENT] = None


class PlanStage(Orchestrate, Unnoticed):
    """Plan a stage, and show the owner."""

    action = "orchestrate.stage"
    proposal = phrase("Shall I plan a stage?")

    group_id: GroupId
    description: Annotated[str, keys.STANDING_TEXT]
    agent_ids: AgentIds
    line: Annotated[str, keys.WORDS] = STAGE_LINE


class Apply(Orchestrate):
    """Carry out a plan that the owner has seen."""

    proposal = phrase("Shall I carry out this plan?")

    plan_id: Annotated[str, keys.TOKEN]


ACTIONS: dict[str, type[Request]] = {
    action.action: action
    for action in (
        Send,
        React,
        Typing,
        Ask,
        Withdraw,
        SearchHistory,
        MakeSchedule,
        Retry,
        ListScheduled,
        CancelScheduled,
        ListConversations,
        ListFriends,
        GetConversation,
        ListMembers,
        OpenDirect,
        CreateGroup,
        AddMember,
        LeaveGroup,
        ListAgents,
        GetAgent,
        SetBehavior,
        ListGroups,
        GetGroup,
        SetDescription,
        CreateAgentGroup,
        AddAgent,
        RemoveAgent,
        SetAgentSettings,
        CreateConnectCode,
        GetConnectCode,
        Team,
        PlanStage,
        Apply,
    )
}


class NotJson(Failure):
    """The bytes are not JSON. The file may only be half written, so it is worth reading again."""


def parse(content: bytes) -> Request:
    """Returns the request, or raises a Failure that says what to fix."""
    if len(content) > REQUEST_LIMIT:
        raise Failure("too_large", TOO_LARGE)
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise NotJson("invalid_request", "The file is not UTF-8 or UTF-16. Save it as UTF-8.") from None
    except ValueError as error:
        raise NotJson("invalid_request", f"The file is not valid JSON: {one_line(str(error))}.") from None
    except RecursionError:
        raise invalid(TOO_DEEP) from None
    if not isinstance(document, dict):
        example = '{"turn": "…", "text": "hi"}'
        raise invalid(f"The file holds {shown(document)}, but a request is one object, as in {example}.")

    given = {key: value for key, value in document.items() if value is not None}
    name = _action_name(given.pop("action", "send"))
    action = ACTIONS[name]
    keys = action.keys
    for key in given:
        if key.lower() in CARD_WORDS:
            raise invalid(f"{shown(key)} cannot be sent. {NO_CARDS}")
        if key not in keys:
            known = [*action.own_keys(), "ask_first"]
            nearest = suggestion(key[:60].strip().lower(), [*known, "action"])
            advice = f'Did you mean "{nearest}"?' if nearest else f"Its keys are {', '.join(known)}."
            raise invalid(f"{name} has no key {shown(key)}. {advice}")

    values = {key: keys[key].check(key, value) for key, value in given.items()}
    if action.destination_keys and not values.keys() & action.destination_keys:
        raise invalid(f'{name} needs a destination: "turn", "chat_id" or "user_id".')
    for key in action.required:
        if key not in values:
            raise invalid(f'{name} needs "{key}", which is {keys[key].wanted}.')
    if action.at_least_one and not values.keys() & action.at_least_one:
        raise invalid(f"{name} needs " + " or ".join(f'"{key}"' for key in action.at_least_one) + ".")
    return action(**values)


def _action_name(given: object) -> str:
    name = given.strip().lower() if isinstance(given, str) else ""
    if name in CARD_WORDS:
        raise invalid(NO_CARDS)
    if name not in ACTIONS:
        typed = name[:60]
        known = list(ACTIONS)
        nearest = suggestion(typed, known) or suggestion(f"orchestrate.{typed}", known, 0.9)
        advice = f'Did you mean "{nearest}"?' if nearest else "`claw-bridge do --help` lists them."
        raise invalid(f"There is no action {shown(given)}. {advice}")
    return name


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    """Builds an object, refusing a repeated key. The first value would otherwise be lost in silence."""
    found: Json = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value:
            raise invalid(f"The key {shown(key)} is there twice. Keep one.")
    return found
