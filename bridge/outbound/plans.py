"""Setting up a whole room: `team` and `stage` show the owner a plan, and `apply` carries it out."""

from functools import partial
from typing import Literal, NamedTuple

from bridge.basics.loose import Json, id_in, list_in, object_in, text_in, unwrapped
from bridge.basics.text import one_line
from bridge.clawchat import lookups
from bridge.clawchat.http import Call, Outage, Refusal
from bridge.outbound import approvals, notices
from bridge.outbound.conversations import done
from bridge.outbound.job import Job
from bridge.outbound.orchestration import build, call, owners_turn
from bridge.outbound.refusals import as_failure
from bridge.outbound.request import Failure, invalid, shown, within_limit
from bridge.rules import teams
from bridge.rules.values import Chat

OWN_SEAT = (
    "My own seat wakes for another agent only with CLAW_AGENT_DOOR=on, and once for each human line, "
    "so a longer exchange needs a human to speak in between."
)


class Step(NamedTuple):
    kind: Literal["description", "reply_mode", "line"]
    agent_id: str
    value: str
    label: str


async def team(job: Job) -> Json:
    owners_turn(job, from_any_chat=True)
    values, directory = job.values, job.desk.directory
    lead, workers, checker = values["lead"], values.get("workers", []), values.get("checker")
    seats = [lead, *workers, *filter(None, [checker])]
    _check_seats(values["pattern"], seats, len(workers), bool(checker))
    group = unwrapped(await call(job, "GET", "groups", values["group_id"]), "group")
    present = _by_id(group.get("agents") or group.get("members"))
    if absent := [seat for seat in seats if present and seat not in present]:
        raise invalid(f"{absent[0]} is not in that group. Add it first, with orchestrate.add_agent.")
    names = {agent: _name(record) for agent, record in present.items()}
    for seat in seats:
        names[seat] = names.get(seat) or _name(await _agent(job, seat)) or seat
    await directory.person(job.runtime.owner).ready(5)
    description = teams.describe(
        values["pattern"],
        owner=one_line(directory.who(job.runtime.owner).name, 60),
        lead=names[lead],
        workers=[names[worker] for worker in workers],
        checker=names.get(checker or "", ""),
    )

    # Quiet seats first, so that at no moment do two seats answer everything under the new rules.
    bystanders = [agent for agent in present if agent not in (*seats, job.runtime.agent_id)]
    modes = dict.fromkeys((*seats[1:], *bystanders), "mention") | {lead: "all"}
    steps = [
        Step("reply_mode", agent, mode, f"set {names[agent] or agent} to {mode}")
        for agent, mode in modes.items()
    ]
    steps.append(
        Step("description", "", within_limit(description, "The description"), "write the description")
    )
    warnings = [OWN_SEAT] if job.runtime.agent_id in seats else []
    warnings += await _beyond_reach(job, [present.get(agent, {}) for agent in modes], set(modes), names)
    return await _show(job, group, description, steps, warnings)


async def stage(job: Job) -> Json:
    owners_turn(job, from_any_chat=True)
    description, line = job.values["description"], job.values.get("line", teams.STAGE_LINE)
    steps = [Step("description", "", description, "write the description")]
    for agent_id in job.values["agent_ids"]:
        agent = await _agent(job, agent_id)
        name = _name(agent) or agent_id
        within_limit(teams.with_line(_behavior(agent, agent_id), line), f"The behavior of {name}")
        steps.append(Step("line", agent_id, line, f"add the sentence to the behavior of {name}"))
    warnings = [f"The sentence: {line}", *[OWN_SEAT] * (job.runtime.agent_id in job.values["agent_ids"])]
    return await _show(job, {}, description, steps, warnings)


async def apply(job: Job) -> Json:
    runtime, plan_id = job.runtime, job.values["plan_id"]
    turn = owners_turn(job)
    plan = runtime.records.plan(plan_id)
    if plan is None:
        raise invalid(f'There is no plan {shown(plan_id)}. Give the "plan_id" that team or stage returned.')
    if turn.last_n <= plan["shown_at"]:
        raise Failure(
            "owner_turn_only", "The owner has not spoken since the plan was shown. Name their reply's turn."
        )
    if plan_id in job.desk.plans_under_way:
        raise invalid(
            "That plan is already being applied, and waits for an approval. Ask the owner to settle it."
        )
    steps = [Step(*step) for step in plan["steps"]]
    job.desk.plans_under_way.add(plan_id)
    try:
        while plan["done"] < len(steps):
            await _take(job, plan["group_id"], steps[plan["done"]])
            plan["done"] += 1
            await runtime.save(lambda: runtime.records.put_plan(plan_id, plan, runtime.clock.server()))
    except (Failure, Outage, Refusal) as error:
        cause, labels = as_failure(error), [step.label for step in steps[: plan["done"]]]
        so_far = f"Done: {'; '.join(labels) or 'nothing'}. Apply the same plan again to finish it."
        failure = Failure(cause.code, f"Could not {steps[plan['done']].label}. {cause} {so_far}")
        failure.progress = {"steps_done": labels}
        raise failure from None
    finally:
        job.desk.plans_under_way.remove(plan_id)
    return done({"plan_id": plan_id, "steps_done": [step.label for step in steps]})


async def _take(job: Job, group_id: str, step: Step) -> None:
    if step.kind == "description":
        await call(job, "PATCH", "groups", group_id, body={"description": step.value})
    elif step.kind == "reply_mode":
        try:
            await call(
                job, "PATCH", "groups", group_id, "agents", step.agent_id, body={"reply_mode": step.value}
            )
        except Refusal:
            # An agent may not change its own settings, but the owner may have set them by hand.
            own_mode = job.desk.directory.settings_for(Chat(group_id, True)).reply_mode
            if (step.agent_id, step.value) != (job.runtime.agent_id, own_mode):
                raise
    else:
        await approvals.call(job, f"append {step.agent_id}", partial(_appending, job, step), repeatable=True)


async def _appending(job: Job, step: Step, attempt: int) -> Call | None:
    """The route replaces the whole text, so it is read again for each attempt: a card can wait an hour."""
    read = build(job, "GET", "agents", step.agent_id)
    agent = await approvals.call(job, f"read {step.agent_id} {attempt}", read, repeatable=True)
    behavior = _behavior(unwrapped(agent, "agent"), step.agent_id)
    longer = within_limit(teams.with_line(behavior, step.value), "That behavior")
    return (
        build(job, "PATCH", "agents", step.agent_id, body={"behavior": longer})
        if longer != behavior
        else None
    )


async def _show(job: Job, group: Json, description: str, steps: list[Step], warnings: list[str]) -> Json:
    runtime, plan_id, group_id = job.runtime, job.claim.id, job.values["group_id"]
    known = runtime.chats.get(group_id)
    title = one_line(text_in(group.get("title")) or (known.title if known else ""), 60) or group_id
    listing = "\n".join(f"{n}. {step.label[0].upper()}{step.label[1:]}" for n, step in enumerate(steps, 1))
    paragraphs = [
        f"Plan {plan_id} for {title}. The description would become:",
        description,
        listing,
        *warnings,
    ]
    paragraphs.append("Nothing has changed yet. Reply here if you want it applied.")
    await notices.tell(runtime, job.desk.courier, plan_id, "\n\n".join(paragraphs))
    if not runtime.records.plan(plan_id):
        plan = {"group_id": group_id, "steps": steps, "done": 0, "shown_at": runtime.history.last_n()}
        await runtime.save(lambda: runtime.records.put_plan(plan_id, plan, runtime.clock.server()))
    labels = [step.label for step in steps]
    return done({"plan_id": plan_id, "description": description, "steps": labels, "notes": warnings})


def _check_seats(pattern_name: str, seats: list[str], workers: int, has_checker: bool) -> None:
    pattern = teams.PATTERNS[pattern_name]
    if workers not in pattern.workers or has_checker != pattern.needs_checker:
        wanted = f"{pattern.workers[0]} to {pattern.workers[-1]}" if pattern.workers[-1] else "no"
        raise invalid(
            f'{pattern_name} takes {wanted} "workers" and {"a" if pattern.needs_checker else "no"} "checker".'
        )
    if len(set(seats)) < len(seats):
        raise invalid('"lead", "workers" and "checker" must all be different agents.')


async def _beyond_reach(job: Job, records: list[Json], planned: set[str], names: dict[str, str]) -> list[str]:
    """Says which agents in the room might still answer everything, since this plan cannot set them."""
    try:
        members = map(lookups.as_person, await lookups.members(job.desk.rest, job.values["group_id"]))
    except (Outage, Refusal):
        return [
            "I cannot see the whole member list. Any other agent there must be set to mention by its owner."
        ]
    users = {id_in(record.get("user_id")) for record in records}
    if job.runtime.agent_id in planned:
        users.add(job.runtime.me)
    own = job.desk.directory.settings_for(Chat(job.values["group_id"], True))
    if own.muted or own.reply_mode == "mention":
        users.add(job.runtime.me)
    # Without user ids in the listing, names are all that there is to go by.
    seated = {names[agent] for agent in planned} if "" in users else set()
    others = [
        one_line(m.name, 60)
        for m in members
        if m.kind == "agent" and m.id not in users and m.name not in seated
    ]
    return [
        f"{name} may still answer everything there. Its owner should set it to mention." for name in others
    ]


async def _agent(job: Job, agent_id: str) -> Json:
    return unwrapped(await call(job, "GET", "agents", agent_id), "agent")


def _behavior(agent: Json, agent_id: str) -> str:
    if "behavior" not in agent:
        raise Failure(
            "server_error", f"The server did not give the behavior of {agent_id}, so it was left alone."
        )
    return text_in(agent["behavior"])


def _by_id(listed: object) -> dict[str, Json]:
    records = [{"id": entry} if isinstance(entry, str) else object_in(entry) for entry in list_in(listed)]
    ids = (id_in(record.get("agent_id")) or id_in(record.get("id")) for record in records)
    return {agent: record for agent, record in zip(ids, records, strict=True) if agent.startswith("agt_")}


def _name(agent: Json) -> str:
    return one_line(text_in(agent.get("nickname")) or text_in(agent.get("name")), 60)
