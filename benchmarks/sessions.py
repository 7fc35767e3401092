"""How much twelve mentions in one group add to a resumed session, on the real CLIs with a scripted model."""

import json

from benchmarks.bench import fresh_rig
from tests.real_hosts.agent import Agent
from tests.real_hosts.clis import CLIS
from tests.real_hosts.model import Model

MENTIONS = 12
# With this, every prompt is whole: the rules, the description and all of the context.
NOTHING_SEEN = "from bridge.agents import memory; memory.Session.seen = memory.Seen()"


def growth(name, patch=None):
    """Returns how many bytes larger the request is after twelve more mentions, each behind one other line."""
    with fresh_rig() as rig, Model() as model:
        agent, world, sizes = Agent(name, rig, model), rig.world, []
        if patch:
            rig.patch(patch)
        world.configure(world.group, reply_mode="mention")
        agent.start(preset_guests="on", context_messages=10)
        for number in range(1 + MENTIONS):
            world.say(world.group, world.owner, f"an aside, number {number}")
            agent.as_guest(f"a question, number {number}", f"An answer, number {number}.")
            sizes.append(len(json.dumps(model.requests[-1])))
        rig.stop()
        model.shutdown()
    return sizes[-1] - sizes[0]


def measure():
    for name in CLIS:
        lean, whole = growth(name), growth(name, NOTHING_SEEN)
        yield f"{name}: growth, beside whole prompts", f"{lean:,} and {whole:,} bytes, {lean / whole:.0%}"
