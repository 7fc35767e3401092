"""The owner hears why a run is slow, why it was ended, and why something that was promised will not come."""

import json
import os
import time

from bridge.turns.states import State
from tests.process.fake_claude import command
from tests.process.phone import NO_PAUSE, heard, open_question, pose, reply
from tests.process.schedules import Clock, agree
from tests.process.stand_ins import fake_cli
from tests.rig import until

TIMEOUT = 3


def test_a_busy_run_outlasts_the_timeout(rig, claude):
    rig.start(preset="claude", host_timeout=TIMEOUT)
    said = rig.tell("do:busy,done")
    until(lambda: claude.noted("step"))
    time.sleep(TIMEOUT + 1)
    claude.cue("rest")
    rig.expect(said, State.ANSWERED)


def test_retries_do_not_break_a_silence_and_are_named(rig, claude):
    rig.start(preset="claude", host_timeout=TIMEOUT)
    rig.expect(rig.tell("do:retry"), State.FAILED)
    assert "partly done" not in heard(rig, "the provider is overloaded")


def test_a_scheduled_run_ends_however_busy_it_is_and_sends_no_progress(rig, claude):
    clock = Clock(rig)
    rig.patch(
        f"{NO_PAUSE}\n{clock.patch}\nfrom bridge.agents.run import attempts\nattempts.SCHEDULED_TIMEOUTS = 0.05"
    )
    rig.start(preset="claude", host_timeout=60, progress_seconds=1, timezone="UTC")
    agree(rig, "do:busy")
    clock.set(1)
    notice = heard(rig, "did not answer")
    assert rig.said()[1:] == [notice]


def test_a_silent_cli_is_not_called_thinking(rig, claude):
    rig.start(preset="claude", progress_seconds=1)
    rig.tell("do:hang")
    assert heard(rig, "Still working").endswith("no word from the model")


def test_a_file_withdraws_the_clis_question_but_not_an_ask(rig, claude):
    rig.start(preset="claude")
    rig.tell("do:run,make")
    claude.asks_about("make")
    reply(rig, "do:say,seen", rig.file(b"notes", "notes.txt", "text/plain"))
    until(lambda: claude.noted("verdict") == ["deny"])
    heard(rig, "seen")
    assert "notes.txt" in claude.noted("prompt")[-1]
    pose(rig)
    rig.expect(reply(rig, "do:say,again", rig.file(b"more", "more.txt", "text/plain")), State.ANSWERED)
    assert "Deploy?" in open_question(rig)


def test_background_work_that_a_crash_ends_is_reported_once(rig, claude):
    rig.start(preset="claude")
    claude.turn("do:job,building")
    until(lambda: rig.on_disk("background_in"))
    rig.kill()
    rig.start()
    heard(rig, "ended the agent's background work in work")
    rig.stop()
    rig.start()
    command(rig, "/status")
    assert sum("background work" in text for text in rig.said()) == 1


def test_a_change_of_project_says_what_it_ends(rig, claude):
    (site := rig.folder / "site").mkdir()
    rig.start(preset="claude", projects=site)
    claude.turn("do:job,building")
    assert "ended its background work" in command(rig, "/project site")
    command(rig, "/status")
    assert sum("background work" in text for text in rig.said()) == 1


def test_what_a_stopped_run_was_sent_is_not_sent_again(rig, claude):
    rig.start(preset="claude")
    rig.tell("the first order do:work,make")
    until(lambda: claude.noted("child"))
    command(rig, "/stop")
    claude.turn("do:say,next")
    assert "the first order" not in claude.noted("prompt")[-1]


def test_a_start_with_no_host_finishes_a_run_whose_answer_was_written(rig):
    stall = "import time\nfrom bridge.turns.turns import Turns\nmove = Turns.move_each\n"
    stall += "Turns.move_each = lambda self, moves, *a, **k: time.sleep(200) if a and a[0] else move(self, moves, **k)"
    plain = rig.program
    rig.patch(stall)
    rig.start(answer_cmd="echo done")
    said = rig.tell("hello")
    until(lambda: rig.said() or list(rig.home.outbox.glob("answer-*.json")))
    rig.kill()
    rig.program = plain
    rig.start(answer_cmd="")
    rig.expect(said, State.ANSWERED)
    assert until(rig.said) == ["done"] and not rig.turns(rig.home.failed_turns)


def test_the_owners_plan_mode_is_kept(rig, claude):
    (rig.folder / ".claude").mkdir()
    (rig.folder / ".claude/settings.json").write_text(json.dumps({"permissions": {"defaultMode": "plan"}}))
    rig.start(preset="claude")
    assert claude.turn("do:tool,Edit,notes.txt", ("May I change", "no")) == "deny"
    assert (
        claude.option("--permission-mode") == "plan" and "Edit(/**)" not in claude.noted("start")[0]["argv"]
    )
    claude.turn("do:plan", ("Paint it red", "yes"))
    assert claude.turn("do:tool,Edit,notes.txt") == "allow"


def test_sessions_are_found_in_any_folder_and_by_the_name_that_they_were_given(rig, claude):
    (project := rig.folder / "🌱").mkdir()
    name = "".join(it if it.isascii() and it.isalnum() else "-" for it in str(project.resolve())) + "-"
    (sessions := rig.folder / ".claude/projects" / name).mkdir(parents=True)
    first = {"type": "user", "message": {"content": "first words"}}
    lines = [first, *[{}] * 1000, {"customTitle": "The garden"}, {}]
    (sessions / "one.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (sessions / "unreadable.jsonl").mkdir()
    rig.env["CLAW_WORKDIR"] = str(project)
    rig.start(preset="claude")
    assert command(rig, "/sessions").splitlines()[1:-1] == ["1. The garden"]


def test_geminis_sessions_are_in_the_order_of_last_use(rig):
    fake_cli(rig, "gemini", "print('1. Old (1 day ago) [aaaaaaaa-1]\\n2. New (1 hour ago) [bbbbbbbb-2]')")
    (chats := rig.folder / ".gemini/tmp/work/chats").mkdir(parents=True)
    for name, used in (("aaaaaaaa", 200), ("bbbbbbbb", 100)):
        (path := chats / f"session-2026-{name}.jsonl").touch()
        os.utime(path, (used, used))
    rig.start(preset="gemini")
    assert command(rig, "/sessions").splitlines()[1:-1] == ["1. Old", "2. New"]


def test_a_guests_gemini_gets_the_key_that_is_kept_in_a_file(rig, world):
    key = "pathlib.Path(os.environ['GEMINI_CLI_HOME'], '.gemini/gemini-credentials.json')"
    fake_cli(rig, "gemini", f"sys.exit('It has ' + {key}.read_text())")

    (rig.folder / ".gemini").mkdir()
    (rig.folder / ".gemini/gemini-credentials.json").write_text("a key")
    rig.start(preset="gemini")
    world.say(world.direct_with(world.friend), world.friend, "hello")
    heard(rig, "It has a key")


def test_an_order_that_was_answered_does_not_fail_with_a_later_one(rig, claude):
    rig.start(preset="claude")
    deploy = rig.tell("do:late,deployed")
    until(lambda: claude.noted("prompt"))
    rig.expect(later := rig.tell("do:flaky"), State.FAILED)
    assert rig.reason(deploy) is State.ANSWERED and heard(rig, "deployed")
    rig.ask(chat_id="owner", text="Behind that answer.")
    assert rig.reason(later) is State.FAILED
