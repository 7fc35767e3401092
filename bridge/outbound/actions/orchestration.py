"""Managing the owner's other agents: only at the owner's word, and saying truthfully who asked.

Most actions are one call. To set up a whole room, `team` and `stage` show the owner a plan, and `apply` carries it out.
"""

import contextlib
import json
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple
from urllib.parse import quote

from bridge.basics.clock import Clock
from bridge.basics.untrusted import Json, id_in, list_in, object_in, one_line, text_in, unwrapped
from bridge.clawchat import lookups
from bridge.clawchat.http import Call, Outage, Refusal, route
from bridge.clawchat.rest import Rest
from bridge.directory import Directory
from bridge.formats import requests
from bridge.formats.keys import shown, within_limit
from bridge.formats.receipt import Failure, Progress, Receipt, done, invalid
from bridge.formats.requests import Apply, Orchestrate, PlanStage, Request, Team
from bridge.outbound.actions.approvals import Approvals
from bridge.outbound.delivery import Delivery, Saying
from bridge.outbound.job import Job, as_failure
from bridge.rules import teams
from bridge.rules.showing import code_block, in_quotes
from bridge.rules.values import Chat
from bridge.store.chats import Chats, Projects
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.history import History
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

NO_MEMBER_LIST = (
    "I cannot see the whole member list. Any other agent there must be set to mention by its owner."
)
OWN_SEAT = (
    "I myself answer another agent only with CLAW_AGENT_DOOR=on, and once for each human line, "
    "so a longer exchange needs a human to speak in between."
)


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
            lines[key] = f"Agent{'s' if names[1:] else ''}: {', '.join(names)}"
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


class PlanStep(NamedTuple):
    """One change to a group or an agent."""

    kind: Literal["description", "reply_mode", "line"]
    agent_id: str
    value: str
    label: str


class Plan(NamedTuple):
    """The steps that set up one group, and how many of them are done."""

    group_id: str
    steps: list[PlanStep]
    done: int
    shown_at: int  # the number of the last stored message when the owner was shown the plan


@dataclass(kw_only=True, repr=False, eq=False)
class Planner:
    """Turns a team or a stage into steps, and carries them out once the owner has seen them."""

    directory: Directory
    orchestration: Orchestration
    delivery: Delivery
    rest: Rest
    clock: Clock
    approvals: Approvals
    disk: Disk
    history: History
    projects: Projects
    chats: Chats
    database: Database

    def __post_init__(self) -> None:
        self._sql = self.database.sql
        self._under_way: set[str] = set()

    def _stored(self, plan_id: str) -> Plan | None:
        row = self._sql.execute("SELECT plan FROM plans WHERE id = ?", (plan_id,)).fetchone()
        plan = row and Plan(**json.loads(row[0]))
        return plan._replace(steps=[PlanStep(*step) for step in plan.steps]) if plan else None

    async def _save(self, plan_id: str, plan: Plan) -> None:
        row = (plan_id, self.clock.server(), json.dumps(plan._asdict()))
        await self.disk.commit(self._sql.execute, "REPLACE INTO plans VALUES (?, ?, ?)", row)

    async def orchestrate_team(self, request: Team, job: Job) -> Receipt:
        word = self.orchestration.require_word(request, job, from_any_chat=True)
        lead = request.lead
        workers = request.workers
        checker = request.checker
        seats = [lead, *workers, *filter(None, [checker])]
        _check_seats(request.pattern, seats, len(workers), bool(checker))
        group = unwrapped(await self.orchestration.call(word, "GET", "groups", request.group_id), "group")
        present = _by_id(group.get("agents") or group.get("members"))
        if absent := [seat for seat in seats if present and seat not in present]:
            raise invalid(f"{absent[0]} is not in that group. Add it first, with orchestrate.add_agent.")
        names = {agent: _name(record) for agent, record in present.items()}
        for seat in seats:
            names[seat] = names.get(seat) or _name(await self._agent(word, seat)) or seat
        await self.directory.person(self.directory.owner).ready(5)
        owner = one_line(self.directory.who(self.directory.owner).name, 60)
        named = [names[worker] for worker in workers]
        description = teams.describe(request.pattern, owner, names[lead], named, names.get(checker or "", ""))

        # The quiet seats are set first, so that at no moment do two seats answer everything under the new rules.
        bystanders = [agent for agent in present if agent not in (*seats, self.directory.agent_id)]
        modes = dict.fromkeys((*seats[1:], *bystanders), "mention") | {lead: "all"}
        steps = [PlanStep("reply_mode", it, to, f"set {names[it] or it} to {to}") for it, to in modes.items()]
        within_limit(description, "The description")
        steps.append(PlanStep("description", "", description, "write the description"))
        warnings = [OWN_SEAT] if self.directory.agent_id in seats else []
        planned = {it: present.get(it, {}) for it in modes}
        warnings += await self._beyond_reach(request.group_id, planned, names)
        return await self._show(job, request.group_id, group, description, steps, warnings)

    async def orchestrate_stage(self, request: PlanStage, job: Job) -> Receipt:
        word = self.orchestration.require_word(request, job, from_any_chat=True)
        description = request.description
        line = request.line
        steps = [PlanStep("description", "", description, "write the description")]
        for agent_id in request.agent_ids:
            agent = await self._agent(word, agent_id)
            name = _name(agent) or agent_id
            within_limit(teams.with_line(_behavior(agent, agent_id), line), f"The behavior of {name}")
            steps.append(PlanStep("line", agent_id, line, f"add the sentence to the behavior of {name}"))
        warnings = [f"The sentence: {line}"]
        if self.directory.agent_id in request.agent_ids:
            warnings.append(OWN_SEAT)
        return await self._show(job, request.group_id, {}, description, steps, warnings)

    async def preview_orchestrate_apply(self, request: Apply, job: Job) -> dict[str, str]:
        _, plan = self._agreed(request, job)
        group = self.chats.get(plan.group_id)
        steps = "\n\n".join(f"{step.label}:\n{step.value}" for step in plan.steps[plan.done :])
        title = in_quotes((group and group.title) or plan.group_id)
        return {"plan_id": f"Group: {title}\n{code_block(steps)}"}

    def _agreed(self, request: Apply, job: Job) -> tuple[OwnersWord, Plan]:
        """Returns the plan, if the owner has spoken since they were shown it."""
        word = self.orchestration.require_word(request, job)
        plan_id = request.plan_id
        plan = self._stored(plan_id)
        if plan is None:
            advice = 'Give the "plan_id" that team or stage returned.'
            raise invalid(f"There is no plan {shown(plan_id)}. {advice}")
        if word.turn.last_n <= plan.shown_at:
            raise no_word("The owner has not spoken since the plan was shown. Name their reply's turn.")
        return word, plan

    async def orchestrate_apply(self, request: Apply, job: Job) -> Receipt:
        (word, plan) = self._agreed(request, job)
        plan_id = request.plan_id
        if plan_id in self._under_way:
            raise invalid(
                "That plan is already being applied, and waits for an approval. Ask the owner to settle it."
            )
        steps = plan.steps
        self._under_way.add(plan_id)
        try:
            while plan.done < len(steps):
                await self._take(word, plan.group_id, steps[plan.done])
                plan = plan._replace(done=plan.done + 1)
                await self._save(plan_id, plan)
        except (Failure, Outage, Refusal) as error:
            cause = as_failure(error)
            labels = [step.label for step in steps[: plan.done]]
            so_far = f"Done: {'; '.join(labels) or 'nothing'}. Apply the same plan again to finish it."
            failure = Failure(cause.code, f"Could not {steps[plan.done].label}. {cause} {so_far}")
            failure.progress = Progress(steps_done=labels)
            raise failure from None
        finally:
            self._under_way.remove(plan_id)
        return done({"plan_id": plan_id, "steps_done": [step.label for step in steps]})

    async def _take(self, word: OwnersWord, group_id: str, step: PlanStep) -> None:
        patch_group = partial(self.orchestration.call, word, "PATCH", "groups", group_id)
        if step.kind == "description":
            await patch_group(body={"description": step.value})
        elif step.kind == "reply_mode":
            try:
                await patch_group("agents", step.agent_id, body={"reply_mode": step.value})
            except Refusal:
                # An agent may not change its own settings, but the owner may have set them by hand.
                own_mode = self.directory.settings_for(Chat(group_id, True)).reply_mode
                if (step.agent_id, step.value) != (self.directory.agent_id, own_mode):
                    raise
        else:
            appending = partial(self._appending, word, step)
            await self.approvals.call(word.job, f"append {step.agent_id}", appending)

    async def _appending(self, word: OwnersWord, step: PlanStep, attempt: int) -> Call | None:
        """Builds the call that adds a sentence. The behavior is read anew each time, as a card can wait an hour."""
        read = self.orchestration.build(word, "GET", "agents", step.agent_id)
        agent = await self.approvals.call(word.job, f"read {step.agent_id} {attempt}", read)
        behavior = _behavior(unwrapped(agent, "agent"), step.agent_id)
        longer = within_limit(teams.with_line(behavior, step.value), "That behavior")
        if longer == behavior:
            return None
        return self.orchestration.build(word, "PATCH", "agents", step.agent_id, body={"behavior": longer})

    async def _show(
        self,
        job: Job,
        group_id: str,
        group: Json,
        description: str,
        steps: list[PlanStep],
        warnings: list[str],
    ) -> Receipt:
        """Shows the owner a plan, and stores it under the id of the request that made it."""
        plan_id = job.claim.id
        known = self.chats.get(group_id)
        title = one_line(text_in(group, "title") or (known.title if known else ""), 60) or group_id
        labels = [step.label for step in steps]
        listing = "\n".join(f"{n}. {label[0].upper()}{label[1:]}" for n, label in enumerate(labels, 1))
        opening = f"Plan {plan_id} for {title}. The description would become:"
        closing = "Nothing has changed yet. Reply here if you want it applied."
        text = "\n\n".join([opening, description, listing, *warnings, closing])
        await self.delivery.tell_owner(self.projects.own_chat(job.request.run_in), plan_id, text, Saying())
        if not self._stored(plan_id):
            await self._save(plan_id, Plan(group_id, steps, done=0, shown_at=self.history.last_n()))
        return done({"plan_id": plan_id, "description": description, "steps": labels, "notes": warnings})

    async def _beyond_reach(self, group_id: str, planned: Json, names: dict[str, str]) -> list[str]:
        """Says which agents in the room might still answer everything, since this plan cannot set them."""
        try:
            members = map(lookups.as_person, await lookups.members(self.rest, group_id))
        except (Outage, Refusal):
            return [NO_MEMBER_LIST]
        users = {id_in(record, "user_id") for record in planned.values()}
        if self.directory.agent_id in planned:
            users.add(self.directory.me)
        own = self.directory.settings_for(Chat(group_id, True))
        if own.muted or own.reply_mode == "mention":
            users.add(self.directory.me)
        # Without user ids in the listing, names are all that there is to go by.
        seated = {names[agent] for agent in planned} if "" in users else set()
        others = (it.name for it in members if it.kind == "agent" and it.id not in users)
        warning = "{} may still answer everything there. Its owner should set it to mention."
        return [warning.format(one_line(name, 60)) for name in others if name not in seated]

    async def _agent(self, word: OwnersWord, agent_id: str) -> Json:
        return unwrapped(await self.orchestration.call(word, "GET", "agents", agent_id), "agent")


def _check_seats(pattern_name: str, seats: list[str], workers: int, has_checker: bool) -> None:
    pattern = teams.PATTERNS[pattern_name]
    if workers not in pattern.workers or has_checker != pattern.needs_checker:
        wanted = f"{pattern.workers[0]} to {pattern.workers[-1]}" if pattern.workers[-1] else "no"
        checker = "a" if pattern.needs_checker else "no"
        raise invalid(f'{pattern_name} takes {wanted} "workers" and {checker} "checker".')
    if len(set(seats)) < len(seats):
        raise invalid('"lead", "workers" and "checker" must all be different agents.')


def _behavior(agent: Json, agent_id: str) -> str:
    if "behavior" not in agent:
        raise Failure("server_error", f"The server gave no behavior for {agent_id}, so it was left alone.")
    return text_in(agent["behavior"])


def _by_id(listed: object) -> dict[str, Json]:
    records = [{"id": entry} if isinstance(entry, str) else object_in(entry) for entry in list_in(listed)]
    ids = (id_in(record, "agent_id") or id_in(record, "id") for record in records)
    return {agent: record for agent, record in zip(ids, records, strict=True) if agent.startswith("agt_")}


def _name(agent: Json) -> str:
    return one_line(text_in(agent, "nickname") or text_in(agent, "name"), 60)
