"""When a schedule is due, and how to say that to the owner."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, tzinfo

from cronsim import CronSim, CronSimError

from bridge.basics.clock import DAY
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


def question_for_once(text: str, at: float, zone: tzinfo | None, where: str = "") -> str:
    when = time_in_words(at, zone)
    return f"Shall I run this once{where}, on {when}, as if you had sent it?\n{code_block(text)}"


def question_for(text: str, cron: str, now: float, zone: tzinfo | None, where: str = "") -> str:
    """Shows all that the owner would agree to. It counts the runs, since each one may cost money."""
    times = list(itertools.islice(times_after(cron, now, zone), TIMES_SHOWN))
    # Whole days are counted, in UTC, so that neither the hour of asking nor a change of the clocks matters.
    start = datetime.combine(datetime.fromtimestamp(times[0], zone), time(), UTC).timestamp()

    def runs_within(days: int) -> int:
        end = start + days * DAY
        return sum(1 for _ in itertools.takewhile(lambda due: due < end, times_after(cron, start - 1, UTC)))

    periods = ((1, "a day"), (7, "a week"), (28, "in four weeks"), (365, "a year"))
    counts = ((runs_within(days), period) for days, period in periods)
    count, period = next((it for it in counts if it[0] > 1), (1, "a year, or less"))
    often = f"{count:,} times {period}" if count > 1 else f"once {period}"
    explained = CronSim(_with_sunday_last(cron), datetime.fromtimestamp(now)).explain()
    lines = [
        f"Shall I run this on a schedule{where}, as if you had sent it?",
        code_block(text),
        f"When: {explained}. That is about {often}. The next times:",
        *(f"- {time_in_words(due, zone)}" for due in times),
    ]
    return "\n".join(lines)
