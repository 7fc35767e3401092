"""When a schedule is due, and how to say that to the owner."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, tzinfo

from cronsim import CronSim, CronSimError

from bridge.basics.clock import DAY
from bridge.basics.language import ENGLISH, in_force, sentences, tr
from bridge.rules.showing import code_block, time_in_words

TIMES_SHOWN = 3


def times_after(cron: str, moment: float, zone: tzinfo | None) -> Iterator[float]:
    """Yields the times at which it is due. A zone of None is the machine's.

    A time of day that the clocks skip or repeat comes once. Nothing is yielded for a bad expression.
    """
    if len(cron.split()) != 5:  # cronsim would take a sixth field for seconds.
        return
    with contextlib.suppress(CronSimError):
        for due in CronSim(_with_sunday_last(cron), datetime.fromtimestamp(moment, zone)):
            if due.timestamp() > moment:
                yield (moment := due.timestamp())


def _with_sunday_last(cron: str) -> str:
    """Numbers Sunday 7 where it ends a range, as in MON-SUN. cronsim takes it for 0, which comes first."""
    *times, weekdays = cron.split()
    return " ".join([*times, re.sub(r"(?i)(?<!SUN)(?<!0)-(SUN|0)\b", "-7", weekdays)])


def next_after(cron: str, moment: float, zone: tzinfo | None) -> float | None:
    return next(times_after(cron, moment, zone), None)


def question_for_once(text: str, at: float, zone: tzinfo | None, project: str = "") -> str:
    when = time_in_words(at, zone)
    question = (
        tr(
            "Shall I run this once in {project}, on {when}, as if you had sent it?",
            project=project,
            when=when,
        )
        if project
        else tr("Shall I run this once, on {when}, as if you had sent it?", when=when)
    )
    return f"{question}\n{code_block(text)}"


def question_for(text: str, cron: str, now: float, zone: tzinfo | None, project: str = "") -> str:
    """Shows all that the owner would agree to. It counts the runs, since each one may cost money."""
    times = list(itertools.islice(times_after(cron, now, zone), TIMES_SHOWN))
    # Whole days are counted, in UTC, so that neither the hour of asking nor a change of the clocks matters.
    start = datetime.combine(datetime.fromtimestamp(times[0], zone), time(), UTC).timestamp()

    def runs_within(days: int) -> int:
        end = start + days * DAY
        return sum(1 for _ in itertools.takewhile(lambda due: due < end, times_after(cron, start - 1, UTC)))

    counts = ((runs_within(days), days) for days in (1, 7, 28, 365))
    often = _how_often(*next((it for it in counts if it[0] > 1), (1, 365)))
    when = f"`{' '.join(cron.split())}`"
    if in_force() == ENGLISH:  # cronsim explains in no other language.
        when = CronSim(_with_sunday_last(cron), datetime.fromtimestamp(now)).explain()
    lines = [
        tr("Shall I run this on a schedule in {project}, as if you had sent it?", project=project)
        if project
        else tr("Shall I run this on a schedule, as if you had sent it?"),
        code_block(text),
        sentences(tr("When: {when}.", when=when), often, tr("The next times:")),
        *(f"- {time_in_words(due, zone)}" for due in times),
    ]
    return "\n".join(lines)


def _how_often(runs: int, days: int) -> str:
    count = f"{runs:,}"
    if runs == 1:
        return tr("That is about once a year, or less.")
    return {
        1: tr("That is about {count} times a day.", count=count),
        7: tr("That is about {count} times a week.", count=count),
        28: tr("That is about {count} times in four weeks.", count=count),
        365: tr("That is about {count} times a year.", count=count),
    }[days]
