"""The table of actions. Parsing, `do --help` and the JSON Schema all come from it."""

from collections.abc import Sequence
from typing import Annotated

from bridge.basics.clock import DAY
from bridge.formats import keys, orchestration
from bridge.formats.keys import list_of
from bridge.formats.request import ChatRequest, LocalRequest, OwnerQuestion, Reach, Request, Target
from bridge.rules.silence import spoken_part
from bridge.rules.values import EVERYONE


class Send(ChatRequest):
    """Send text or files, now or at a set time."""

    action = "send"
    reach = Reach.ITS_CHAT
    proposal = "send this to {chat}"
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
    def send_at(self) -> float | None:
        return self.at

    @property
    def is_reply(self) -> bool:
        return not self.mentioned_names

    @property
    def speech(self) -> str | None:
        return None if self.is_silent else self.text.strip()


class React(ChatRequest):
    """React to a message, or take a reaction back."""

    action = "react"
    reach = Reach.ITS_CHAT
    proposal = "react in {chat}"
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

    action = "typing"
    reach = Reach.ITS_CHAT
    proposal = "show typing in {chat}"

    on: Annotated[bool, keys.SWITCH] = True


class Ask(OwnerQuestion):
    """Ask the owner: yes or no, one of some choices, or free text."""

    action = "ask"

    text: Annotated[str, keys.QUESTION]
    choices: Annotated[Sequence[str], keys.CHOICES] = ()
    free_text: Annotated[bool, keys.SWITCH] = False
    timeout: Annotated[float, keys.seconds_up_to(7 * DAY)] = 3600
    chat_id: Annotated[str | None, keys.CHAT] = None  # a work room

    @property
    def target(self) -> Target:
        return Target(chat_id=self.chat_id) if self.chat_id else super().target


class Withdraw(LocalRequest):
    """Take a question back, by the name of its file."""

    action = "withdraw"

    name: Annotated[str, keys.TOKEN]


class SearchHistory(ChatRequest):
    """Search the stored messages of every chat, or of one. They are other people's words."""

    action = queue = "history"
    needs_connection = False
    reach = Reach.NOBODY
    destination_keys = ()

    query: Annotated[str, keys.QUERY] = ""
    before: Annotated[str | None, keys.TOKEN] = None
    limit: Annotated[int, keys.whole_number(1, 200)] = 50


class MakeSchedule(OwnerQuestion):
    """Have some text wake the host once ("at") or regularly ("cron"); the owner is asked."""

    action = "schedule"
    at_least_one = ("cron", "at")
    needs_connection = True  # Its times are judged by the server's clock.

    text: Annotated[str, keys.WORDS]
    cron: Annotated[str | None, keys.CRON] = None
    at: Annotated[float | None, keys.MOMENT] = None


class Retry(OwnerQuestion):
    """Run failed turns again at a time, as when a usage limit ends; the owner is asked."""

    action = "retry"
    needs_connection = True  # Its time is judged by the server's clock.

    turns: Annotated[Sequence[str], list_of(keys.TURN, 1, 200)]
    at: Annotated[float, keys.MOMENT]


class ListScheduled(LocalRequest):
    """List the schedules and the waiting reminders."""

    action = "list_scheduled"


class CancelScheduled(LocalRequest):
    """Cancel a schedule or a reminder."""

    action = "cancel_scheduled"

    id: Annotated[str, keys.TOKEN]


class ListConversations(Request):
    """List every conversation."""

    action = "list_conversations"
    reach = Reach.NOBODY


class ListFriends(Request):
    """List every friend."""

    action = "list_friends"
    reach = Reach.NOBODY


class GetConversation(ChatRequest):
    """Read one conversation."""

    action = "get_conversation"
    reach = Reach.NOBODY


class ListMembers(ChatRequest):
    """List a conversation's members."""

    action = "list_members"
    reach = Reach.NOBODY


class OpenDirect(Request):
    """Find or open the direct chat with a friend."""

    action = "open_direct"
    proposal = "open a direct chat with this person"

    user_id: Annotated[str, keys.USER]


class CreateGroup(Request):
    """Create a group of friends; the owner is asked."""

    action = "create_group"
    proposal = "create this group"

    title: Annotated[str, keys.WORDS]
    member_ids: Annotated[Sequence[str], list_of(keys.USER, 1, 200)]


class AddMember(ChatRequest):
    """Add a friend to a group; the owner is asked."""

    action = "add_member"
    proposal = "add this person to {chat}"

    member_id: Annotated[str, keys.USER]


class LeaveGroup(ChatRequest):
    """Leave a group."""

    action = "leave_group"
    proposal = "leave {chat}"


_REQUESTS: list[type[Request]] = [
    *(Send, React, Typing, Ask, Withdraw, SearchHistory, MakeSchedule, Retry, ListScheduled, CancelScheduled),
    *(ListConversations, ListFriends, GetConversation, ListMembers),
    *(OpenDirect, CreateGroup, AddMember, LeaveGroup),
    *orchestration.REQUESTS,
]
ACTIONS = {request.action: request for request in _REQUESTS}


def signature(action: type[Request]) -> str:
    """Returns an action's keys on one line, with the optional ones in brackets."""
    own = (
        key if key in action.required else f"[{key}]"
        for key in action.own_keys()
        if key not in action.destination_keys
    )
    return " ".join(["DESTINATION", *own] if action.destination_keys else own)
