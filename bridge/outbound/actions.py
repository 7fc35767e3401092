"""Every action in one table. Validation, `do --help` and the JSON Schema all come from it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from bridge.basics.loose import Json
from bridge.outbound import conversations, messages, plans
from bridge.outbound import request as kinds
from bridge.outbound.job import Job
from bridge.outbound.orchestration import relay
from bridge.outbound.request import AGENT, GROUP, STANDING_TEXT, SWITCH, TOKEN, USER, Kind, list_of, one_of
from bridge.rules.teams import PATTERNS

DESTINATION = {"turn": kinds.TURN, "chat_id": kinds.CHAT, "user_id": USER}
AT_OWNERS_WORD = {"turn": kinds.TURN, "purpose": kinds.WORDS}
AGENT_SETTINGS = {
    "muted": SWITCH,
    "reply_mode": one_of("all", "mention"),
    "batch_delay_seconds": kinds.whole_number(1, 3600),
}


class Action(NamedTuple):
    summary: str
    handler: Callable[[Job], Awaitable[Json]]
    required: Mapping[str, Kind] = {}
    optional: Mapping[str, Kind] = {}
    has_destination: bool = False
    at_least_one: tuple[str, ...] = ()

    @property
    def keys(self) -> dict[str, Kind]:
        return {**(DESTINATION if self.has_destination else {}), **self.required, **self.optional}


def _orchestrate(summary: str, handler: Callable[[Job], Awaitable[Json]], **required: Kind) -> Action:
    return Action(summary, handler, AT_OWNERS_WORD | required)


ACTIONS = {
    "send": Action(
        "Send text or files, now or at a set time",
        messages.send,
        optional={
            "text": kinds.TEXT,
            "mentions": list_of(TOKEN, 0, 200),
            "reply_to": TOKEN,
            "files": list_of(kinds.PATH, 0, 32),
            "at": kinds.MOMENT,
        },
        has_destination=True,
        at_least_one=("text", "files"),
    ),
    "react": Action(
        "React to a message, or take a reaction back",
        messages.react,
        {"emoji": kinds.EMOJI},
        {"message_id": TOKEN, "removed": SWITCH},
        has_destination=True,
        at_least_one=("turn", "message_id"),
    ),
    "typing": Action("Show typing until a send, or for 60 s", messages.typing, {}, {"on": SWITCH}, True),
    "list_conversations": Action("List every conversation", conversations.list_conversations),
    "list_friends": Action("List every friend", conversations.list_friends),
    "get_conversation": Action("Read one conversation", conversations.get_conversation, has_destination=True),
    "list_members": Action("List a conversation's members", conversations.list_members, has_destination=True),
    "open_direct": Action(
        "Find or open the direct chat with a friend", conversations.open_direct, {"user_id": USER}
    ),
    "create_group": Action(
        "Create a group of friends; the owner is asked",
        conversations.create_group,
        {"title": kinds.WORDS, "member_ids": list_of(USER, 1, 200)},
    ),
    "add_member": Action(
        "Add a friend to a group; the owner is asked",
        conversations.add_member,
        {"member_id": USER},
        has_destination=True,
    ),
    "leave_group": Action("Leave a group", conversations.leave_group, has_destination=True),
    "orchestrate.list_agents": _orchestrate("List the owner's agents", relay("GET", "agents")),
    "orchestrate.get_agent": _orchestrate(
        "Read one of them", relay("GET", "agents/{agent_id}"), agent_id=AGENT
    ),
    "orchestrate.set_behavior": _orchestrate(
        "Replace an agent's whole behavior",
        relay("PATCH", "agents/{agent_id}"),
        agent_id=AGENT,
        behavior=STANDING_TEXT,
    ),
    "orchestrate.list_groups": _orchestrate("List the owner's groups", relay("GET", "groups")),
    "orchestrate.get_group": _orchestrate(
        "Read one of them", relay("GET", "groups/{group_id}"), group_id=GROUP
    ),
    "orchestrate.set_description": _orchestrate(
        "Replace a group's description",
        relay("PATCH", "groups/{group_id}"),
        group_id=GROUP,
        description=STANDING_TEXT,
    ),
    "orchestrate.create_group": _orchestrate(
        "Create a group of the owner's agents",
        relay("POST", "groups"),
        title=kinds.TITLE,
        agent_ids=list_of(AGENT, 1, 200),
    ),
    "orchestrate.add_agent": _orchestrate(
        "Add an agent to a group", relay("POST", "groups/{group_id}/members"), group_id=GROUP, agent_id=AGENT
    ),
    "orchestrate.remove_agent": _orchestrate(
        "Remove an agent from a group",
        relay("DELETE", "groups/{group_id}/members/{agent_id}"),
        group_id=GROUP,
        agent_id=AGENT,
    ),
    "orchestrate.set_agent_settings": _orchestrate(
        "Change an agent's settings in a group",
        relay("PATCH", "groups/{group_id}/agents/{agent_id}"),
        group_id=GROUP,
        agent_id=AGENT,
    )._replace(optional=AGENT_SETTINGS, at_least_one=tuple(AGENT_SETTINGS)),
    "orchestrate.create_connect_code": _orchestrate(
        "Make a code for a new agent", relay("POST", "connect-codes")
    ),
    "orchestrate.get_connect_code": _orchestrate(
        "See whether a code was used",
        relay("GET", "connect-codes/{code}"),
        code=kinds.matching("a connect code of letters and digits", "[A-Za-z0-9]{1,64}"),
    ),
    "orchestrate.team": _orchestrate(
        "Plan a working group, and show the owner",
        plans.team,
        group_id=GROUP,
        pattern=one_of(*PATTERNS),
        lead=AGENT,
    )._replace(optional={"workers": list_of(AGENT, 0, 4), "checker": AGENT}),
    "orchestrate.stage": _orchestrate(
        "Plan a stage, and show the owner",
        plans.stage,
        group_id=GROUP,
        description=STANDING_TEXT,
        agent_ids=list_of(AGENT, 1, 200),
    )._replace(optional={"line": kinds.WORDS}),
    "orchestrate.apply": _orchestrate("Carry out a plan that the owner has seen", plans.apply, plan_id=TOKEN),
}
