"""The requests that manage the owner's other agents."""

from collections.abc import Sequence
from typing import Annotated

from bridge.formats import keys
from bridge.formats.keys import list_of, one_of
from bridge.formats.request import Reach, Request, Target
from bridge.rules.teams import PATTERNS, STAGE_LINE

AgentId = Annotated[str, keys.AGENT]
GroupId = Annotated[str, keys.GROUP]
AgentIds = Annotated[Sequence[str], list_of(keys.AGENT, 1, 200)]


class Orchestrate(Request):
    """A request that needs the owner's word: `turn` is the turn in which they gave it."""

    queue = "orchestrate"

    turn: Annotated[str, keys.TURN]
    purpose: Annotated[str, keys.WORDS]

    @property
    def target(self) -> Target:
        return Target(turn=self.turn)


class ListAgents(Orchestrate):
    """List the owner's agents."""

    action = "orchestrate.list_agents"
    reach = Reach.NOBODY


class GetAgent(Orchestrate):
    """Read one of the owner's agents."""

    action = "orchestrate.get_agent"
    reach = Reach.NOBODY

    agent_id: AgentId


class SetBehavior(Orchestrate):
    """Replace an agent's whole behavior."""

    action = "orchestrate.set_behavior"

    agent_id: AgentId
    behavior: Annotated[str, keys.STANDING_TEXT]


class ListGroups(Orchestrate):
    """List the owner's groups."""

    action = "orchestrate.list_groups"
    reach = Reach.NOBODY


class GetGroup(Orchestrate):
    """Read one of the owner's groups."""

    action = "orchestrate.get_group"
    reach = Reach.NOBODY

    group_id: GroupId


class SetDescription(Orchestrate):
    """Replace a group's description."""

    action = "orchestrate.set_description"

    group_id: GroupId
    description: Annotated[str, keys.STANDING_TEXT]


class CreateAgentGroup(Orchestrate):
    """Create a group of the owner's agents."""

    action = "orchestrate.create_group"

    title: Annotated[str, keys.TITLE]
    agent_ids: AgentIds


class AddAgent(Orchestrate):
    """Add an agent to a group."""

    action = "orchestrate.add_agent"

    group_id: GroupId
    agent_id: AgentId


class RemoveAgent(Orchestrate):
    """Remove an agent from a group."""

    action = "orchestrate.remove_agent"

    group_id: GroupId
    agent_id: AgentId


class SetAgentSettings(Orchestrate):
    """Change an agent's settings in a group."""

    action = "orchestrate.set_agent_settings"
    at_least_one = ("muted", "reply_mode", "batch_delay_seconds")

    group_id: GroupId
    agent_id: AgentId
    muted: Annotated[bool | None, keys.SWITCH] = None
    reply_mode: Annotated[str | None, one_of("all", "mention")] = None
    batch_delay_seconds: Annotated[int | None, keys.whole_number(1, 3600)] = None


class CreateConnectCode(Orchestrate):
    """Make a code for a new agent."""

    action = "orchestrate.create_connect_code"


class GetConnectCode(Orchestrate):
    """See whether a code was used."""

    action = "orchestrate.get_connect_code"
    reach = Reach.NOBODY

    code: Annotated[str, keys.matching("a connect code of letters and digits", "[A-Za-z0-9]{1,64}")]


class Team(Orchestrate):
    """Plan a working group, and show the owner."""

    action = "orchestrate.team"
    reach = Reach.NOBODY

    group_id: GroupId
    pattern: Annotated[str, one_of(*PATTERNS)]
    lead: AgentId
    workers: Annotated[Sequence[str], list_of(keys.AGENT, 0, 4)] = ()
    checker: Annotated[str | None, keys.AGENT] = None


class Stage(Orchestrate):
    """Plan a stage, and show the owner."""

    action = "orchestrate.stage"
    reach = Reach.NOBODY

    group_id: GroupId
    description: Annotated[str, keys.STANDING_TEXT]
    agent_ids: AgentIds
    line: Annotated[str, keys.WORDS] = STAGE_LINE


class Apply(Orchestrate):
    """Carry out a plan that the owner has seen."""

    action = "orchestrate.apply"
    proposal = "carry out this plan"

    plan_id: Annotated[str, keys.TOKEN]


REQUESTS: list[type[Request]] = [*Orchestrate.__subclasses__()]
