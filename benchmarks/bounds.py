"""CPU for many schedules and waiting questions. Ten times as many should cost about ten times as much."""

import time

from benchmarks.bench import cpu_seconds, fresh_rig
from tests.process.phone import NO_PAUSE, reply


def questions(rig, count):
    for number in range(count):
        rig.drop({"action": "ask", "text": f"Question {number}?"})
    rig.ask(chat_id="owner", text="Behind them all.")


def schedules(rig, count):
    """Proposes and approves that many, one after another."""
    for number in range(count):
        name = rig.drop({"action": "schedule", "text": f"Job {number}.", "cron": "0 8 1 1 *"})
        rig.receipt(name, "pending_answer")
        reply(rig, "yes")
        rig.receipt(name, "done")


def measure():
    for work in (questions, schedules):
        spent = []
        for count in (100, 1000):
            with fresh_rig() as rig:
                rig.patch(NO_PAUSE)
                rig.start()
                time.sleep(1)
                before = cpu_seconds(rig)
                work(rig, count)
                spent.append(cpu_seconds(rig) - before)
        yield (
            f"100 and 1,000 {work.__name__}",
            f"{spent[0]:.2f} s, {spent[1]:.2f} s: {spent[1] / spent[0]:.1f} times",
        )
