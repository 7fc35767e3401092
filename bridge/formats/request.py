"""What all requests have in common: typed keys, and the traits that the queues go by."""

from enum import Enum, auto
from typing import Annotated, ClassVar, NamedTuple, dataclass_transform

from bridge.formats import keys
from bridge.formats.keys import KeyType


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
}


@dataclass_transform(kw_only_default=True)
class Request:
    """A request that has passed its checks.

    Each action is a subclass. Its annotated fields are its keys, which are required unless they have a
    default, and the first line of its docstring is its summary in `do --help` and in the JSON Schema.
    """

    action: ClassVar[str]
    keys: ClassVar[dict[str, KeyType]] = COMMON_KEYS
    required: ClassVar[tuple[str, ...]] = ()
    at_least_one: ClassVar[tuple[str, ...]] = ()
    destination_keys: ClassVar[tuple[str, ...]] = ()  # One of them must be given.
    reach: ClassVar[Reach] = Reach.OTHERS  # So a model's use of a new action asks, unless it says otherwise.
    proposal: ClassVar[str] = ""  # This completes "Shall I …?", with {chat} for its destination.
    queue: ClassVar[str] = ""  # Without this it waits in its chat's queue, or else in its action's.
    needs_connection: ClassVar[bool] = True
    asks_owner: ClassVar[bool] = False  # It puts a question to the owner, and so can be withdrawn.

    ask_first: bool = False
    aside: bool = False
    run_in: str | None = None
    project: str | None = None
    by_model: bool = False
    approved: list[str] | None = None

    def __init_subclass__(cls) -> None:
        hints = cls.__annotations__.items()
        cls.keys = cls.keys | {
            key: hint.__metadata__[0] for key, hint in hints if hasattr(hint, "__metadata__")
        }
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
        return Target()

    @property
    def send_at(self) -> float | None:
        """The time until which it stays in `outbox/`."""
        return None

    @property
    def is_reply(self) -> bool:
        """Whether it settles the turn that it names."""
        return False

    @property
    def speech(self) -> str | None:
        """The text or emoji that the chat will see, or None if the chat sees nothing."""
        return None


class LocalRequest(Request):
    """A request that the bridge can take on without the server."""

    reach = Reach.NOBODY
    needs_connection = False


class OwnerQuestion(LocalRequest):
    """A request that asks the owner. It keeps its place among their chat's requests until it is stored."""

    asks_owner = True

    @property
    def target(self) -> Target:
        return Target(chat_id=self.run_in if self.run_in and self.project else "owner")


class ChatRequest(Request):
    """A request for one chat, which it names by a turn, by its id or by a friend's id."""

    destination_keys: ClassVar[tuple[str, ...]] = ("turn", "chat_id", "user_id")

    turn: Annotated[str | None, keys.TURN] = None
    chat_id: Annotated[str | None, keys.CHAT] = None
    user_id: Annotated[str | None, keys.USER] = None

    @property
    def target(self) -> Target:
        return Target(self.turn, self.chat_id, self.user_id)
