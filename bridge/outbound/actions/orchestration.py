"""Managing the owner's other agents: only at the owner's word, and saying truthfully who asked."""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from bridge.basics.clock import Clock
from bridge.basics.language import listed, sentences, tr
from bridge.basics.untrusted import Json, one_line, text_in, unwrapped
from bridge.clawchat.http import Call, Outage, Refusal, route
from bridge.clawchat.rest import Rest
from bridge.directory.directory import Directory
from bridge.formats import requests
from bridge.formats.receipt import Failure, Receipt, done
from bridge.formats.requests import Orchestrate, Request
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.job import Job
from bridge.rules.showing import in_quotes
from bridge.turns.turns import TurnRecord

WORD_LASTS = 3600

# The actions that are one route each. Keys in braces fill the path, and the others are the body.
ROUTES: dict[type[Request], tuple[str, str]] = {
    requests.ListAgents: ("GET", "agents"),
    requests.GetAgent: ("GET", "agents/{agent_id}"),
    requests.SetBehavior: ("PATCH", "agents/{agent_id}"),
    requests.ListGroups: ("GET", "groups"),
    requests.GetGroup: ("GET", "groups/{group_id}"),
    requests.SetDescription: ("PATCH", "groups/{group_id}"),
    requests.CreateAgentGroup: ("POST", "groups"),
    requests.AddAgent: ("POST", "groups/{group_id}/members"),
    requests.RemoveAgent: ("DELETE", "groups/{group_id}/members/{agent_id}"),
    requests.SetAgentSettings: ("PATCH", "groups/{group_id}/agents/{agent_id}"),
    requests.CreateConnectCode: ("POST", "connect-codes"),
    requests.GetConnectCode: ("GET", "connect-codes/{code}"),
}


class OwnersWord(NamedTuple):
    """Proof that the owner asked for a job. Only `Orchestration.require_word` makes one."""

    job: Job
    turn: TurnRecord
    purpose: str


@dataclass(kw_only=True, repr=False, eq=False)
class Orchestration:
    """Checks for the owner's word, and makes the calls to the orchestration routes."""

    directory: Directory
    approvals: Approvals
    rest: Rest
    clock: Clock

    async def preview_orchestrate(self, request: Orchestrate, job: Job) -> dict[str, str]:
        """Gives each agent's name in place of its id, if the server will say."""
        word = self.require_word(request, job)
        lines = {}
        for key in vars(request).keys() & {"agent_id", "agent_ids"}:
            ids = vars(request)[key]
            names = []
            for agent_id in [ids] if isinstance(ids, str) else ids:
                with contextlib.suppress(Outage, Refusal):
                    found = await self.rest.call(self.build(word, "GET", "agents", agent_id))
                    agent = unwrapped(found, "agent")
                    agent_id = text_in(agent.get("nickname") or agent.get("name")) or agent_id
                names.append(in_quotes(agent_id))
            lines[key] = sentences(tr("Agents:") if names[1:] else tr("Agent:"), listed(names))
        return lines

    async def orchestrate(self, request: Orchestrate, job: Job) -> Receipt:
        word = self.require_word(request, job)
        method, path = ROUTES[type(request)]
        given = vars(request)
        segments = [segment.format_map(given) for segment in path.split("/")]
        body = {key: given[key] for key in given if key not in Orchestrate.keys and f"{{{key}}}" not in path}
        has_body = method in ("POST", "PATCH")
        return done(await self.call(word, method, *segments, body=body if has_body else None))

    def require_word(self, request: Orchestrate, job: Job, *, from_any_chat: bool = False) -> OwnersWord:
        """Fails unless the request names a recent turn in which only the owner spoke.

        That turn must be from one of their own chats, since a group's prompt holds other people's lines too.
        `from_any_chat` is for requests that change nothing.
        """
        turn = job.turn
        assert turn is not None  # An orchestration request without a turn does not parse.
        is_own_chat = turn.project or turn.chat_id == self.directory.owner_chat
        if turn.trust != "owner" or not (from_any_chat or is_own_chat):
            where = "" if from_any_chat else ", in their direct chat"
            raise no_word(f"{request.action} needs a turn in which only the owner spoke{where}.")
        if turn.is_scheduled:
            raise no_word(f"{request.action} needs the owner's own message, not a schedule.")
        is_under_way = job.claim.has_called or job.claim.is_approved
        if self.clock.server() - turn.made_at > WORD_LASTS and not is_under_way:
            raise no_word("That turn is over an hour old. Ask the owner again, and name the new turn.")
        return OwnersWord(job, turn, request.purpose)

    def build(self, word: OwnersWord, method: str, *segments: str, body: Json | None = None) -> Call:
        headers = {
            "X-Clawchat-Origin-Initiator": self.directory.owner,  # Without it, the server skips its own check.
            "X-Clawchat-Origin-Conversation": word.turn.chat_id,
            "X-Clawchat-Purpose": quote(one_line(word.purpose), safe=""),
        }
        return Call(method, route("agents", "me", "orchestration", *segments), body, headers)

    async def call(self, word: OwnersWord, method: str, *segments: str, body: Json | None = None) -> object:
        call = self.build(word, method, *segments, body=body)
        name = f"{method} {call.path}"
        repeatable = method in ("GET", "PATCH")
        return await self.approvals.call(word.job, name, call, repeatable=repeatable)


def no_word(message: str) -> Failure:
    return Failure("owner_turn_only", message)
