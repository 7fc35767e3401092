"""Wakes and prompt characters for one seeded day in a busy group, and what each kind of run is given.

The day is played in simulated time through the bridge's own gate, batch, wake and prompt rules. The host
is taken to stay silent, so none of its own lines are in the context.

What the bridge adds to a request is counted for Claude Code with the default settings. Rules are the fixed words,
without names, behavior or messages. Tools are the JSON of their names, descriptions and schemas, with the server's
instructions. The CLI's own prompt and tools are not counted.
"""

import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from bridge.agents import clis, guest_tools
from bridge.agents.clis.guests import guest_system_prompt
from bridge.agents.events import Prompt
from bridge.agents.prompts import LIVE_RULES, OUTPUT_RULE, TOOL_RULES, host_rules
from bridge.agents.workplace import Workplace
from bridge.attached.handing import RELAYED
from bridge.basics.ancestry import Program
from bridge.basics.clock import timestamp
from bridge.cli import briefing
from bridge.config import settings as configuration
from bridge.config.home import Home
from bridge.formats import prompt
from bridge.mcp.audience import Audience
from bridge.mcp.server import SESSION_INSTRUCTIONS
from bridge.mcp.tools import listing
from bridge.rules import batch, gate, wake
from bridge.rules.trust import Access
from bridge.rules.values import GroupSettings, Message, Stored
from bridge.rules.wake import Allowance
from bridge.store.hatch import OpenSession

KINDS = {f"Person {n}": "human" for n in range(6)} | {"Agent A": "agent", "Agent B": "agent"}
SPAMMER = "Spammer"
EVERYONE = KINDS | {SPAMMER: "human"}
AGENT = {"id": "me", "name": "Scout", "behavior": "Be brief and friendly."}
ROOM = {
    "id": "c",
    "type": "group",
    "title": "Busy",
    "description": "Talk about the trip. " * 10,
    "owned_by": "owner",
}
WORDS = "we could take the early train and then walk up to the lake if it does not rain".split()  # noqa: SIM905


def one_day(seed=1):
    """Bursts, some 15 minutes apart, over 16 hours. Agents write a quarter of the lines, and 1 in 20 calls us."""
    dice, now, day = random.Random(seed), 7 * 3600.0, []
    while now < 23 * 3600:
        for _ in range(1 + int(dice.expovariate(1 / 14))):
            now += dice.expovariate(1 / 6)
            text, calls = " ".join(dice.choices(WORDS, k=dice.randint(2, 20))), dice.random() < 0.05
            message = Message(str(len(day)), "c", dice.choice(list(KINDS)), now, "@Scout " * calls + text)
            day.append(Stored(len(day), message, "mention" if calls else None, now))
        now += dice.expovariate(1 / 900)
    return day


def with_spammer(day):
    """Adds a guest who calls us every 30 s for three hours."""
    calls = (
        Stored(0, Message("", "c", SPAMMER, at, "@Scout say something"), "mention", at)
        for at in range(50_400, 61_200, 30)
    )
    mixed = sorted([*day, *calls], key=lambda stored: stored.arrived_at)
    return [stored._replace(n=n) for n, stored in enumerate(mixed)]


def waking_batches(day, settings, per_guest=0, for_all=0):
    batches, waiting = [], []
    for stored in day:
        if gate.stopped_by(settings, bool(stored.addressed_by)):
            continue
        if waiting:
            called_at = next((earlier.arrived_at for earlier in waiting if earlier.addressed_by), None)
            timing = batch.Timing(waiting[0].arrived_at, waiting[-1].arrived_at, called_at)
            if batch.due_at(timing, settings.batch_delay_seconds) <= stored.arrived_at:
                batches.append(waiting)
                waiting = []
        waiting.append(stored)
    waking, spent = [], Counter()
    for due in filter(None, (*batches, waiting)):
        allowance = Allowance("Person 0", per_guest, for_all, spent, spent.total())
        decision = wake.decide(due, EVERYONE, settings, None, allowance)
        waking += [due] * decision.wake
        spent.update(filter(None, [decision.charge.payer]))
    return waking


def as_line(stored):
    name = stored.message.sender_id
    sender = {"id": name, "name": name, "kind": EVERYONE[name], "is_owner": False}
    said = {
        "id": stored.message.id,
        "sent_at": timestamp(stored.arrived_at),
        "text": stored.message.text,
        "addressed_by": stored.addressed_by,
    }
    return said | {"sender": sender, "mentions": [], "mention_names": [], "reply_to": None, "attachments": []}


def cost_of(day, batches):
    lines = [as_line(stored) for stored in day]
    senders = {line["sender"]["id"]: line["sender"] for line in lines}
    prompts = []
    heard = 0  # how many lines came up to the end of the last turn
    for due in batches:
        first = due[0].n
        size = batch.context_size(None, first - heard)
        reader = prompt.Reader(members=list(senders.values()), left_out=max(0, first - heard - size))
        messages = [lines[stored.n] for stored in due]
        prompts.append(prompt.render(AGENT, ROOM, lines[:first][-size:], messages, (), reader).text)
        heard = due[-1].n + 1
    return f"{len(batches):,} wakes, {sum(map(len, prompts)):,} characters"


def size_of(tools):
    shown = ({key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools)
    return sum(len(json.dumps(tool, ensure_ascii=False, separators=(",", ":"))) for tool in shown)


def added(rules, tools):
    return f"rules {len(rules):,}, tools {tools:,}, together {len(rules) + tools:,}"


def added_to_requests():
    with tempfile.TemporaryDirectory() as folder:
        settings, _ = configuration.load(Home(Path(folder)), {"CLAW_PRESET": "claude"})
    home, cli = Home(Path("/home/olive/claw")), clis.named("claude")

    def rules_for(access):
        place = Workplace(home, settings, "c", access, is_live=access.has_tools)
        is_shared = access is Access.GUEST
        rules = host_rules(place, cli, is_shared=is_shared, owner="Olive", takes_guests=True)
        return prompt.fixed_rules(is_shared, rules)

    tools = size_of(listing(Audience(True, "c", "/project"), None)) + len(SESSION_INSTRUCTIONS)
    yield "Added to a request: the owner's session", added(rules_for(Access.OWNER), tools)

    served = list(guest_tools.SERVED)
    system = guest_system_prompt(Prompt(rules=rules_for(Access.GUEST), guest_tools=served))
    yield "Added: a guest's run in a group", added(system, size_of(map(guest_tools.described, served)))

    errand = prompt.ERRAND.format(leave=prompt.GUESTS_ERRAND, readers="")
    yield "Added: a guest's errand", added(f"{rules_for(Access.ERRAND)}\n\n{errand}", 0)

    session = cli.as_session(
        OpenSession("s", "claude", cli.title, "/project", "1-1"), Program("1-1", "claude", [])
    )
    each_turn = f"{prompt.fixed_rules(False, RELAYED)}\n\n{briefing.how_to_answer(session, '0' * 26)}"
    once = briefing.on_attaching(home, session, cli.before_leaving, has_desk=False, hears_guests=False)
    # The command's path differs between machines.
    each_turn, once = (it.replace(briefing.program(), "claw-bridge") for it in (each_turn, once))
    yield "Added: an attached session, with each turn", added(each_turn, 0)
    yield "Added: an attached session, once as it attaches", added(once, 0)


def measure():
    day = one_day()
    yield "Lines in the day", len(day)
    ways = {
        "A bridge that wakes for every line, with the same prompt": [[stored] for stored in day],
        "Reply mode all, 10 s": waking_batches(day, GroupSettings()),
        "Reply mode all, 60 s": waking_batches(day, GroupSettings(batch_delay_seconds=60)),
        "Reply mode mention": waking_batches(day, GroupSettings(reply_mode="mention")),
    }
    for way, batches in ways.items():
        yield way, cost_of(day, batches)
    spammed, mention = with_spammer(day), GroupSettings(reply_mode="mention")
    yield "Reply mode mention, a spammer, no allowance", cost_of(spammed, waking_batches(spammed, mention))
    yield "The same with a preset's allowance", cost_of(spammed, waking_batches(spammed, mention, 50, 300))
    yield "Fixed part of a prompt, group", len(prompt.GROUP_RULES)
    tools = f"{OUTPUT_RULE} {TOOL_RULES} {LIVE_RULES}"
    yield "Fixed part, direct chat", f"{len(prompt.DIRECT_RULES)}, and {len(tools)} more with a preset"
    yield from added_to_requests()
