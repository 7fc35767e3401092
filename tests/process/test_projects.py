"""An order belongs to the project that it was given in, whatever happens afterwards."""

import shutil

import pytest

from bridge.turns.states import State
from tests.process.fake_claude import command
from tests.process.phone import NO_PAUSE, heard, open_question, reply
from tests.process.schedules import Clock, agree, hour, listed
from tests.rig import texts, until


@pytest.fixture
def site(rig):
    (folder := rig.folder / "site").mkdir()
    return folder.resolve()


@pytest.fixture
def clock(rig, claude):
    clock = Clock(rig)
    rig.patch(f"{NO_PAUSE}\n{clock.patch}")
    rig.env["CLAW_TIMEZONE"] = "UTC"
    return clock


def fail(rig, claude, words):
    """Has an order fail, and waits until all that the bridge says about it has gone."""
    said = rig.tell(f"{words} do:flaky")
    rig.expect(said, State.FAILED)
    rig.ask(chat_id="owner", text="NO_REPLY")
    until(lambda: rig.said())
    return said


def test_a_schedule_runs_asks_and_answers_in_its_own_project(rig, claude, clock, site):
    rig.start(preset="claude", projects=site)
    agree(rig, "do:run,sweep")
    assert "in work" in heard(rig, "on a schedule") and listed(rig)[0]["project"] == "work"
    command(rig, "/project site")
    clock.set(1)
    claude.asks_about("sweep")
    assert heard(rig, "May I run").startswith("In work:\n")
    reply(rig, "always")
    assert heard(rig, "\nallow") == "In work:\nallow"
    assert claude.noted("start")[-1]["cwd"] == str(rig.home.work)
    assert claude.turn("do:run,sweep", ("sweep", "no")) == "deny"
    assert claude.noted("start")[-1]["cwd"] == str(site)
    assert claude.noted("prompt")[-1].count("do:run,sweep") == 1


@pytest.mark.parametrize("cause", ["is not there", "no longer lists"])
def test_an_order_fails_if_its_project_has_gone(rig, claude, clock, site, cause):
    rig.start(preset="claude", projects=site)
    command(rig, "/project site")
    agree(rig, "do:say,swept")
    command(rig, "/project work")
    rig.stop()
    if cause == "is not there":
        shutil.rmtree(site)
    else:
        rig.configure(preset="claude")
    clock.set(1)
    rig.start()
    assert "site" in heard(rig, cause) and not claude.noted("start")


def test_retry_runs_only_the_current_projects_orders(rig, claude, site):
    rig.start(preset="claude", projects=site)
    here = fail(rig, claude, "drop my changes")
    command(rig, "/project site")
    there = fail(rig, claude, "publish it")
    claude.cue("mended")
    rig.tell("/retry")
    told = heard(rig, "Running 1")
    assert "- publish it" in told and "in work too" in told and "drop my" not in told
    rig.expect(there, State.ANSWERED)
    assert rig.reason(here) is State.FAILED and "drop my changes" not in claude.noted("prompt")[-1]


def test_retry_runs_a_schedule_once_however_often_it_failed(rig, claude, clock):
    rig.start(preset="claude")
    agree(rig, "do:flaky", cron="0 * * * *")
    for count in (1, 2, 3):
        clock.set(count)
        until(lambda count=count: len(rig.turns(rig.home.failed_turns)) == count)
    claude.cue("mended")
    rig.tell("/retry")
    heard(rig, "mended")
    assert [turn["schedule"]["due_at"] for turn in rig.turns(rig.home.failed_turns)] == [hour(1), hour(2)]
    assert (
        command(rig, "/retry") == "Nothing has failed that could be tried again."
        and len(claude.noted("prompt")) == 4
    )


def test_stop_and_later_work_abandon_failed_orders_but_keep_their_files(rig, claude):
    rig.start(preset="claude")
    stopped = fail(rig, claude, "one")
    rig.tell("/stop")
    rig.expect(stopped, State.ABANDONED)
    overtaken = fail(rig, claude, "two")
    claude.turn("do:say,fine")
    assert rig.reason(overtaken) is State.FAILED
    last = fail(rig, claude, "three")
    assert (rig.reason(overtaken), rig.reason(last)) == (State.ABANDONED, State.FAILED)
    assert [texts(turn)[0].split()[0] for turn in rig.turns(rig.home.failed_turns)] == ["one", "two", "three"]


def meet_the_limit(rig, clock):
    said = rig.tell(f"do:flaky,{clock.seconds(2):.0f}")
    until(lambda: "Shall I go on" in open_question(rig))
    assert "09:00 UTC" in heard(rig, "usage limit")
    return said


def test_work_goes_on_once_when_a_limit_ends_even_after_a_restart(rig, claude, clock):
    rig.start(preset="claude")
    said = meet_the_limit(rig, clock)
    reply(rig, "yes")
    until(lambda: listed(rig))
    rig.kill()
    claude.cue("mended")
    rig.start()
    assert rig.reason(said) is State.FAILED
    clock.set(3)
    rig.expect(said, State.ANSWERED)
    assert not listed(rig) and len(claude.noted("prompt")) == 2


@pytest.mark.parametrize("line", ["/stop", "/retry"])
def test_the_wait_for_a_limit_can_be_cancelled(rig, claude, clock, line):
    rig.start(preset="claude")
    meet_the_limit(rig, clock)
    reply(rig, "yes")
    until(lambda: listed(rig))
    claude.cue("mended")
    rig.tell(line)
    until(lambda: not listed(rig))


def test_the_question_about_a_limit_gives_way_to_any_other(rig, claude, clock):
    rig.start(preset="claude")
    meet_the_limit(rig, clock)
    name = rig.drop({"action": "ask", "text": "Deploy?"})
    rig.receipt(name, "pending_answer")
    reply(rig, "yes")
    assert rig.receipt(name, "done")["result"]["answer"] == "yes" and not listed(rig)


def test_a_schedule_that_keeps_meeting_one_limit_is_told_and_run_once(rig, claude, clock):
    rig.start(preset="claude")
    agree(rig, f"do:flaky,{clock.seconds(3.5):.0f}", cron="0 * * * *")
    for count in (1, 2, 3):
        clock.set(count)
        until(lambda count=count: len(rig.turns(rig.home.failed_turns)) == count)
        until(lambda: "Shall I go on" in open_question(rig))
    reply(rig, "yes")
    until(lambda: len(listed(rig)) == 2)
    claude.cue("mended")
    clock.set(3.6)
    heard(rig, "mended")
    assert len(rig.turns(rig.home.failed_turns)) == 2 and sum("usage limit" in it for it in rig.said()) == 1


def test_a_backlog_is_split_where_its_project_changes(rig, world, claude, site):
    rig.start(preset="claude", projects=site)
    rig.stop()
    until(lambda: not world.connection)
    said = [rig.tell(text) for text in ("do:where,1", "do:where,2")]
    by_text = f"Projects.of_message = lambda self, it: {str(site)!r} if it == {said[1]!r} else 'work'"
    rig.patch(f"from bridge.store.projects import Projects\n{by_text}")
    rig.start()
    rig.expect(said[1], State.ANSWERED)
    assert claude.noted("where") == [[1, str(rig.home.work)], [2, str(site)]]


def test_a_run_that_a_crash_cuts_off_abandons_as_any_failure_does(rig, claude):
    rig.start(preset="claude")
    stale = fail(rig, claude, "one")
    claude.turn("do:say,fine")
    rig.tell("do:work,make")
    until(lambda: claude.noted("child"))
    rig.kill()
    rig.start()
    rig.expect(stale, State.ABANDONED)


def relist(rig, projects):
    """Edits CLAW_PROJECTS under the running bridge, and waits until that is in force."""
    before = rig.log.count("CLAW_PROJECTS changed, and is in force")
    rig.configure(preset="claude", projects=projects)
    until(lambda: rig.log.count("CLAW_PROJECTS changed, and is in force") > before)


def test_a_project_comes_and_goes_without_a_restart_and_loses_nothing(rig, world, claude, site):
    secret = "kq83hd72jf94ks61mz05"
    (site / ".env").write_text(f"API_KEY={secret}\n")
    (site / "report.txt").write_text("fine")
    sending = {"chat_id": "owner", "files": [str(site / "report.txt")]}
    rig.start(preset="claude")
    assert rig.ask(**sending)["status"] == "failed"
    relist(rig, site)
    assert rig.ask(**sending)["status"] == "sent"
    assert "Now working in site" in command(rig, "/project site")
    rig.tell("do:edit,new.txt,words")
    heard(rig, "Changed")
    relist(rig, "")
    assert rig.ask(**sending)["status"] == "failed" and str(site) not in command(rig, "/project")
    assert rig.ask(chat_id="owner", text=secret, run_in=world.direct) and secret not in rig.said()[-1]
    assert "checkpoints are kept" in command(rig, "/undo all")
    rig.tell("do:say,hello")
    heard(rig, "Put it back in CLAW_PROJECTS")
    relist(rig, site)
    assert (site / "new.txt").exists()
    rig.tell("/undo all")
    until(lambda: not (site / "new.txt").exists())


def test_a_new_folder_under_a_star_is_a_project_at_once(rig, claude, site):
    rig.start(preset="claude", projects=site / "*")
    (site / "blog").mkdir()
    command(rig, "/project blog")
    assert claude.turn("do:say,hello") == "hello" and claude.noted("start")[-1]["cwd"] == str(site / "blog")


def test_doctor_warns_of_a_missing_project(rig, site):
    rig.pair()
    rig.configure(projects=f"{site}:{site}/*:{site}-typo")
    done = rig.cli("doctor")
    assert done.returncode == 0 and done.stdout.count("CLAW_PROJECTS") == 1 and "site-typo" in done.stdout
