"""Schedules that follow a clock which the test sets."""

from datetime import UTC, datetime, timedelta

from tests.process.phone import reply

START = datetime(2090, 5, 1, 7, tzinfo=UTC)
DAILY = "0 8 * * *"
SET_CLOCK = """
import os
from bridge.basics import clock
from bridge.inbound import scheduler
from bridge.outbound.actions import scheduling

class SetClock(clock.Clock):
    def server(self):
        return float(os.readlink({link!r}))

def with_set_clock(kind, build):
    def built(self, **parts):
        build(self, **parts | {{"clock": SetClock()}})
        self.clock.set_server(None)
    kind.__init__ = built

for kind in (scheduler.Scheduler, scheduling.Scheduling):
    with_set_clock(kind, kind.__init__)
scheduler.LOOK_SECONDS = 0.02
"""


def hour(number):
    return (START + timedelta(hours=number)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Clock:
    """Stands still, at some hours after START."""

    def __init__(self, rig):
        self._link = rig.folder / "clock"
        self.patch = SET_CLOCK.format(link=str(self._link))
        self.set(0)

    def seconds(self, hours):
        return START.timestamp() + hours * 3600

    def set(self, hours):
        draft = self._link.with_suffix(".new")
        draft.symlink_to(str(self.seconds(hours)))
        draft.rename(self._link)


def agree(rig, text="Check CI.", **when):
    name = propose(rig, text, **when)
    reply(rig, "yes")
    return rig.receipt(name, "done")["result"]


def listed(rig):
    return rig.ask(action="list_scheduled")["result"]


def propose(rig, text="Check CI.", **when):
    name = rig.drop({"action": "schedule", "text": text} | (when or {"cron": DAILY}))
    rig.receipt(name, "pending_answer")
    return name
