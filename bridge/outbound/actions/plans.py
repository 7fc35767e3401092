"""Teams and stages: making a plan, showing it to the owner, and carrying it out."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from bridge.basics.clock import Clock
from bridge.basics.ids import derived_id
from bridge.basics.language import local, phrase, sentences, tr
from bridge.basics.untrusted import Json, id_in, list_in, object_in, one_line, text_in, unwrapped
from bridge.clawchat import lookups
from bridge.clawchat.http import Call, Outage, Refusal, TokenRejected
from bridge.clawchat.rest import Rest
from bridge.directory.directory import Directory
from bridge.formats.keys import shown, within_limit
from bridge.formats.receipt import Failure, Progress, Receipt, done, invalid
from bridge.formats.requests import Apply, PlanStage, Team
from bridge.outbound.actions.approvals import Approvals, RefusedAfterCard
from bridge.outbound.actions.orchestration import Orchestration, OwnersWord, no_word
from bridge.outbound.delivery import Delivery, Saying
from bridge.outbound.job import Job, as_failure
from bridge.outbound.late_failures import NOTICE_NUMBER
from bridge.rules import teams
from bridge.rules.showing import code_block, in_quotes
from bridge.rules.values import Chat
from bridge.store.chats import Chats
from bridge.store.database import Database
from bridge.store.disk import Disk
from bridge.store.history import History
from bridge.store.notices import Notices
from bridge.store.projects import Projects

NO_MEMBER_LIST = phrase(
    "I cannot see the whole member list. Any other agent there must be set to mention by its owner."
)
OWN_SEAT = phrase(
    "I myself answer another agent only with CLAW_AGENT_DOOR=on, and once for each human line, "
    "so a longer exchange needs a human to speak in between."
)
APPLY_AGAIN = "Apply the same plan again to finish it."
SET_BY_HAND = "The owner has been told which reply modes to set in the app. No other step is left."
OWN_PART = phrase(
    "I can set up this stage but not play in it, since the other characters' lines do not wake me."
)


class PlanStep(NamedTuple):
    """One change to a group or an agent."""

    kind: Literal["description", "reply_mode", "line"]
    agent_id: str
    value: str
    label: str  # in English, as it is stored and goes into receipts

    def in_words(self) -> str:
        """Returns the label in the owner's language. Only the label holds the agent's name."""
        if self.kind == "description":
            return tr("write the description")
        if self.kind == "line":
            name = self.label.removeprefix("add the sentence to the behavior of ")
            return tr("add the sentence to the behavior of {name}", name=name)
        name = self.label.removeprefix("set ").removesuffix(f" to {self.value}")
        if self.value == "all":
            return tr("set {name} to all", name=name)
        return tr("set {name} to mention", name=name)


Setbacks = list[tuple[PlanStep, Failure]]


class Plan(NamedTuple):
    """The steps that set up one group, and how far they have got."""

    group_id: str
    steps: list[PlanStep]
    done: int  # how many steps have been taken or refused
    shown_at: int  # the number of the last stored message when the owner was shown the plan
    refused: tuple[int, ...] = ()  # the positions of the reply modes that ClawChat would not set
    title: str = ""

    @property
    def left(self) -> list[int]:
        """The positions of the steps that have yet to succeed."""
        return [*self.refused, *range(self.done, len(self.steps))]

    @property
    def steps_done(self) -> list[str]:
        return [step.label for n, step in enumerate(self.steps) if n not in self.left]

    def after(self, n: int, *, is_refused: bool) -> "Plan":
        refused = {*self.refused, n} if is_refused else set(self.refused) - {n}
        return self._replace(done=max(self.done, n + 1), refused=tuple(sorted(refused)))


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
    notices: Notices
    database: Database

    def __post_init__(self) -> None:
        self._sql = self.database.sql
        self._under_way: set[str] = set()

    def _stored(self, plan_id: str) -> Plan | None:
        row = self._sql.execute("SELECT plan FROM plans WHERE id = ?", (plan_id,)).fetchone()
        plan = row and Plan(**json.loads(row[0]))
        if not plan:
            return None
        return plan._replace(steps=[PlanStep(*step) for step in plan.steps], refused=tuple(plan.refused))

    def _put(self, plan_id: str, plan: Plan) -> None:
        row = (plan_id, self.clock.server(), json.dumps(plan._asdict()))
        self._sql.execute("REPLACE INTO plans VALUES (?, ?, ?)", row)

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
        warnings: list[str] = [OWN_SEAT] if self.directory.agent_id in seats else []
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
        warnings: list[str] = [phrase("The sentence: {line}", line=line)]
        if self.directory.agent_id in request.agent_ids:
            warnings.append(OWN_PART)
        return await self._show(job, request.group_id, {}, description, steps, warnings)

    async def preview_orchestrate_apply(self, request: Apply, job: Job) -> dict[str, str]:
        _, plan = self._agreed(request, job)
        group = self.chats.get(plan.group_id)
        steps = "\n\n".join(f"{plan.steps[n].in_words()}:\n{plan.steps[n].value}" for n in plan.left)
        title = in_quotes((group and group.title) or plan.group_id)
        return {"plan_id": "\n".join([sentences(tr("Group:"), title), code_block(steps)])}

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
        self._under_way.add(plan_id)
        try:
            return await self._apply(word, plan_id, plan)
        finally:
            self._under_way.remove(plan_id)

    async def _apply(self, word: OwnersWord, plan_id: str, plan: Plan) -> Receipt:
        """Takes the steps that are left. A refused reply mode holds up no other, as the owner can set it by hand."""
        refusals: list[tuple[PlanStep, Failure]] = []
        left = plan.left
        for n in left:
            step = plan.steps[n]
            try:
                refusal = await self._take(word, plan.group_id, step)
            except (Failure, Outage, Refusal) as error:
                await self.disk.commit(self._record_end, word.job, plan_id, plan, refusals, step)
                raise _failure(plan, [*refusals, (step, as_failure(error))], APPLY_AGAIN) from None
            if refusal:
                refusals.append((step, refusal))
            plan = plan.after(n, is_refused=bool(refusal))
            if n != left[-1]:
                await self.disk.commit(self._put, plan_id, plan)
        await self.disk.commit(self._record_end, word.job, plan_id, plan, refusals, None)
        if refusals:
            raise _failure(plan, refusals, SET_BY_HAND)
        return done({"plan_id": plan_id, "steps_done": plan.steps_done})

    def _record_end(
        self, job: Job, plan_id: str, plan: Plan, refusals: Setbacks, stopped_at: PlanStep | None
    ) -> None:
        """Stores the plan in one commit with the notice of the reply modes that were refused.

        The notice's id follows from the claim, so a crash adds no second. If it tells the whole failure, it has the
        id of the notice for an approved request, and so takes that one's place.
        """
        self._put(plan_id, plan)
        if refusals:
            text = _by_hand(plan, [step for step, _ in refusals], stopped_at)
            notice_id = derived_id(job.claim.id, NOTICE_NUMBER - bool(stopped_at))
            self.notices.add(text, job.request.run_in, interrupts=True, notice_id=notice_id)

    async def _take(self, word: OwnersWord, group_id: str, step: PlanStep) -> Failure | None:
        """Takes one step. It returns ClawChat's refusal of a reply mode, and raises any other failure."""
        patch_group = partial(self.orchestration.call, word, "PATCH", "groups", group_id)
        if step.kind == "description":
            await patch_group(body={"description": step.value})
        elif step.kind == "reply_mode":
            try:
                await patch_group("agents", step.agent_id, body={"reply_mode": step.value})
            except TokenRejected:
                raise
            except (Refusal, RefusedAfterCard) as refusal:
                # An agent may not change its own settings, but the owner may have set them by hand.
                own_mode = self.directory.settings_for(Chat(group_id, True)).reply_mode
                if (step.agent_id, step.value) != (self.directory.agent_id, own_mode):
                    return as_failure(refusal)
        else:
            appending = partial(self._appending, word, step)
            await self.approvals.call(word.job, f"append {step.agent_id}", appending)
        return None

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
        said = map(PlanStep.in_words, steps)
        listing = "\n".join(f"{n}. {step[0].upper()}{step[1:]}" for n, step in enumerate(said, 1))
        opening = tr("Plan {plan} for {group}. The description would become:", plan=plan_id, group=title)
        closing = tr("Nothing has changed yet. Reply here if you want it applied.")
        text = "\n\n".join([opening, description, listing, *map(local, warnings), closing])
        await self.delivery.tell_owner(self.projects.own_chat(job.request.run_in), plan_id, text, Saying())
        if not self._stored(plan_id):
            plan = Plan(group_id, steps, done=0, shown_at=self.history.last_n(), title=title)
            await self.disk.commit(self._put, plan_id, plan)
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
        return [
            phrase(
                "{name} may still answer everything there. Its owner should set it to mention.",
                name=one_line(name, 60),
            )
            for name in others
            if name not in seated
        ]

    async def _agent(self, word: OwnersWord, agent_id: str) -> Json:
        return unwrapped(await self.orchestration.call(word, "GET", "agents", agent_id), "agent")


def _failure(plan: Plan, setbacks: Setbacks, advice: str) -> Failure:
    causes = " ".join(f"Could not {step.label}. {cause}" for step, cause in setbacks)
    _, last = setbacks[-1]
    failure = Failure(last.code, f"{causes} Done: {'; '.join(plan.steps_done) or 'nothing'}. {advice}")
    failure.progress = Progress(steps_done=plan.steps_done)
    return failure


def _by_hand(plan: Plan, refused: list[PlanStep], stopped_at: PlanStep | None) -> str:
    """Tells the owner which reply modes to set themselves, and how the rest of the plan stands."""
    group = in_quotes(plan.title or plan.group_id)
    lines = [
        tr(
            "ClawChat would not let me set every reply mode in the group {group}. Do this in the app:",
            group=group,
        )
    ]
    lines += (f"- {step[0].upper()}{step[1:]}" for step in map(PlanStep.in_words, refused))
    if any(step.value == "mention" for step in refused):
        lines.append(tr("Do it before the team starts, or more than one agent may answer every line."))
    if stopped_at:
        lines.append(
            tr("I could not {step} either. Tell me to apply the plan again.", step=stopped_at.in_words())
        )
    else:
        lines.append(tr("The rest of the plan is done."))
    return "\n".join(lines)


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
