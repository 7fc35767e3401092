"""When a schedule fires, on a clock that the test sets."""

import asyncio
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from freezegun import freeze_time

from bridge.basics.running import Tasks
from bridge.config import settings
from bridge.daemon.lifetime import Bridge
from bridge.rules import cron
from bridge.rules.values import Chat
from bridge.store import pairing
from bridge.store.database import Database
from bridge.store.schedules import Schedule
from bridge.store.status import Status

BERLIN = "Europe/Berlin"  # In 2030 its clocks go forward on 31 March and back on 27 October, at 01:00 UTC.


def utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


class Timetable:
    """The parts of a bridge that is never started, with one schedule."""

    def __init__(self, rig, runner):
        rig.pair()
        self._rig, self._runner = rig, runner
        self.database, self.tasks = Database(rig.home.database), Tasks()

    def _settings(self, zone):
        return settings.load(self._rig.home, self._rig.env | {"CLAW_TIMEZONE": zone})[0]

    def begin(self, moment, expression=None, zone="UTC", at=None):
        home = self._rig.home
        self.bridge = Bridge(
            home=home,
            first_settings=self._settings(zone),
            pairing=pairing.load(home),
            status=Status(home),
            database=self.database,
            tasks=self.tasks,
        )
        self.bridge.clock.set_server(None)  # The frozen clock stands for the server's.
        schedule = Schedule(
            "one", "Check CI.", expression, at and utc(at), utc(moment), chat_id=self._rig.world.direct
        )
        self.database.commit(
            lambda: self.bridge.directory.chats.put(Chat(schedule.chat_id, False, self._rig.world.owner))
        )
        self.database.commit(lambda: self.bridge.store.schedules.add(schedule))
        assert self.look(moment) == []

    def move_to(self, zone):
        self.bridge.settings.now = self._settings(zone)

    def look(self, *moments):
        """Looks at each of these times in UTC, takes the turns as a host would, and returns when they were due."""
        due = []
        for moment in moments:
            with freeze_time(moment, real_asyncio=True):
                self.pause = self._runner.run(self.bridge.scheduler.make_due_turns())
            for turn in self._rig.turns():
                self.bridge.turns.path(turn["id"]).unlink()
                due.append(turn["schedule"]["due_at"][:16].replace("T", " "))
        return due


@pytest.fixture
def table(rig):
    with asyncio.Runner() as runner:
        table = Timetable(rig, runner)
        yield table
        runner.run(table.tasks.cancel_all(60))
    table.database.close()


@pytest.fixture(params=["named", "machine"])
def berlin(request):
    """Gives the zone by its name, or makes it the machine's. Freezegun would hide the machine's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3" if request.param == "machine" else "UTC0")
        time.tzset()
        yield None if request.param == "machine" else ZoneInfo(BERLIN)
    time.tzset()


def half_hours(day):
    return [f"{day} {hour:02}:{minute}" for hour in range(4) for minute in ("00", "30")]


def test_it_fires_at_its_time_and_not_before(table):
    table.begin("2030-05-03 05:00", "0 8 * * 1-5", BERLIN)
    assert (table.look("2030-05-03 05:59:58"), table.pause) == ([], 2)
    assert table.look("2030-05-03 06:00", "2030-05-03 06:00", "2030-05-04 06:00") == ["2030-05-03 06:00"]
    assert table.look("2030-05-06 06:00") == ["2030-05-06 06:00"]


@pytest.mark.parametrize(("day", "due"), [("2030-03-31", "01:00"), ("2030-10-27", "00:30")])
def test_a_time_that_the_clocks_skip_or_repeat_fires_once(table, day, due):
    table.begin(f"{day} 00:00", "30 2 * * *", BERLIN)
    assert table.look(*half_hours(day)) == [f"{day} {due}"]


@pytest.mark.parametrize("day", ["2030-03-31", "2030-10-27"])
def test_that_night_has_one_due_time_from_wherever_it_is_seen(berlin, day):
    first = cron.next_after("30 2 * * *", utc(f"{day} 00:00"), berlin)
    assert first < utc(f"{day} 02:00")
    later = {cron.next_after("30 2 * * *", first + minutes * 60, berlin) for minutes in range(0, 180, 10)}
    assert len(later) == 1 and later.pop() - first >= 23 * 3600


@pytest.mark.parametrize(
    ("before", "after"), [("2030-03-30 07:00", "2030-03-31 06:00"), ("2030-10-26 06:00", "2030-10-27 07:00")]
)
def test_eight_stays_eight_when_the_clocks_change(berlin, before, after):
    assert cron.next_after("0 8 * * *", utc(before), berlin) == utc(after)


def test_a_long_sleep_makes_one_late_turn(table):
    table.begin("2030-05-01 07:00", "0 8 * * *")
    assert table.look("2030-05-09 12:00", "2030-05-09 12:01") == ["2030-05-01 08:00"]
    assert table.look("2030-05-10 08:00") == ["2030-05-10 08:00"]


@pytest.mark.parametrize("set_to", ["2030-05-02 07:50", "2030-05-02 02:00", "2030-04-30 07:00"])
def test_a_clock_that_is_set_back_repeats_nothing(table, set_to):
    table.begin("2030-05-01 07:00", "0 8 * * *")
    assert len(table.look("2030-05-01 08:00", "2030-05-02 08:00")) == 2
    assert table.look(set_to, "2030-05-02 08:00", "2030-05-03 08:00") == ["2030-05-03 08:00"]


def test_a_clock_that_was_far_ahead_does_not_silence_it(table):
    table.begin("2030-05-01 07:00", "0 8 * * *")
    assert table.look("2041-01-01 12:00") == ["2030-05-01 08:00"]
    assert table.look("2030-05-01 07:05", "2030-05-01 08:00", "2030-05-02 08:00") == ["2030-05-02 08:00"]


@pytest.mark.parametrize("machines", ["2001-01-01 00:00", "2041-01-01 00:00"])
def test_the_machines_clock_neither_brings_a_turn_nor_holds_one_back(table, machines):
    table.begin("2030-05-01 07:00", "0 8 * * *")
    table.bridge.clock.server = lambda: utc("2030-05-01 07:01")
    assert table.look(machines) == []
    table.bridge.clock.server = lambda: utc("2030-05-01 08:01")
    assert table.look(machines) == ["2030-05-01 08:00"]


def test_a_single_time_fires_once_whatever_the_clock_does(table):
    table.begin("2030-05-01 07:00", at="2030-05-01 09:00")
    moments = ("2030-05-01 08:59", "2030-05-03 00:00", "2030-04-01 00:00", "2030-05-01 09:00")
    assert table.look(*moments) == ["2030-05-01 09:00"]
    assert table.bridge.store.schedules.active() == []


@pytest.mark.parametrize(
    ("zone", "due"), [("Asia/Tokyo", "2030-05-01 23:00"), ("America/New_York", "2030-05-01 12:00")]
)
def test_a_new_zone_moves_the_next_time_and_brings_no_past_one(table, zone, due):
    table.begin("2030-04-30 22:00", "0 8 * * *", BERLIN)
    table.look("2030-05-01 05:00")
    table.move_to(zone)
    assert table.look("2030-05-01 05:01", "2030-05-01 06:00") == []
    assert table.look(due) == [due]


def test_the_question_has_the_whole_text_and_the_next_times(berlin):
    text = "Check CI.\n```\n" + "word " * 500 + "The end."
    question = cron.question_for(text, "0 8 * * 1-5", utc("2030-03-29 06:00"), berlin)
    assert f"````\n{text}\n````" in question and "Monday through Friday" in question
    assert question.splitlines()[-3:] == [
        "- Fri 2030-03-29 08:00 CET",
        "- Mon 2030-04-01 08:00 CEST",
        "- Tue 2030-04-02 08:00 CEST",
    ]
    assert "once, on Sun 2030-10-27 02:30 CET" in cron.question_for_once("x", utc("2030-10-27 01:30"), berlin)


@pytest.mark.parametrize(
    ("expression", "asked", "often"),
    [
        ("* * * * *", "2030-05-01 12:00", "1,440 times a day"),
        ("0 8 * * 1-5", "2030-05-01 12:00", "5 times a week"),
        ("0 8 * * 1", "2030-05-01 12:00", "4 times in four weeks"),
        ("0 8 1 * *", "2030-05-01 12:00", "12 times a year"),
        ("0 8 29 2 *", "2030-05-01 12:00", "once a year, or less"),
        ("0 8 * * *", "2030-03-30 05:00", "7 times a week"),  # The next day is an hour short.
        ("0 8 * * 1", "2030-03-24 12:00", "4 times in four weeks"),
        ("*/5 9-17 * * 1-5", "2030-05-03 15:47", "108 times a day"),  # It is late on a Friday.
    ],
)
def test_the_question_says_how_often(berlin, expression, asked, often):
    assert f"about {often}." in cron.question_for("x", expression, utc(asked), berlin)


@pytest.mark.parametrize("expression", ["", "daily", "* * * *", "* * * * * *", "60 * * * *", "0 0 30 2 *"])
def test_a_bad_expression_has_no_times(expression):
    assert cron.next_after(expression, utc("2030-05-01 12:00"), None) is None


@pytest.mark.parametrize(
    ("days", "first"), [("MON-SUN", "05-02"), ("sat-sun", "05-04"), ("6-0", "05-04"), ("SUN-MON", "05-05")]
)
def test_a_range_of_weekdays_may_end_on_sunday(days, first):
    assert cron.next_after(f"0 8 * * {days}", utc("2030-05-01 12:00"), ZoneInfo("UTC")) == utc(
        f"2030-{first} 08:00"
    )
