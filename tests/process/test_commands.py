import json
import plistlib
import shutil
import subprocess

import pexpect
import pytest

from bridge.rules.values import Reason
from tests.rig import PATIENCE, PROGRAM, texts, until


def test_send_and_do(rig, world):
    rig.start(groups="on")
    (rig.home.root / "a.txt").write_text("a")
    assert json.loads(rig.cli("send", "--file", "home/a.txt", stdin="piped\n").stdout)["status"] == "sent"
    assert rig.cli("send", "hi", "--chat", "cnv_nowhere").returncode == 1
    assert rig.cli("do", "list_friends", "{not json").returncode == 2
    pending = rig.cli(
        "do", "create_group", json.dumps({"title": "T", "member_ids": [world.friend]}), "--wait", "0"
    )
    assert pending.returncode == 4
    until(lambda: json.loads(rig.cli("status", "--json").stdout)["queues"]["approvals"] == 1)
    rig.stop()
    queued = rig.cli("send", "queued", "--wait", "0")
    assert (queued.returncode, "No bridge is running" in queued.stderr) == (4, True)
    rig.start()
    until(lambda: rig.said() == ["piped", "queued"])


def test_send_in_the_wrong_folder_says_so(rig):
    done = rig.cli("send", "hi", "--home", str(rig.folder))
    assert (done.returncode, "CLAW_HOME" in done.stderr) == (3, True)


def test_why_shows_the_first_words_of_what_is_kept(rig, world):
    rig.start()
    rig.turn_with(rig.tell("Plums\x1b[2J are\nripe. " + "And so on. " * 9 + "The end."))
    rig.turn_with(recalled := rig.tell("taken back"))
    world.recall(world.direct, recalled)
    rig.expect(recalled, Reason.RECALLED)
    kept, forgotten = [row["first_words"] for row in json.loads(rig.cli("why", "--json").stdout)]
    assert kept.startswith("Plums\ufffd[2J are ripe.") and (len(kept), forgotten) == (40, None)
    table = rig.cli("why").stdout
    assert kept in table and not any(it in table for it in ("\x1b", "The end.", "taken back"))


def test_wait_why_status_and_doctor(rig, world):
    rig.start()
    assert rig.cli("wait", "--timeout", "0").returncode == 4
    rig.turn_with(world.say(world.direct_with(world.friend), world.friend, "first"))
    rig.turn_with(rig.tell("second"))
    rig.expect(rig.call_out(world.friend, "third"), Reason.GROUPS_OFF)
    assert [texts(json.loads(rig.cli("wait", *flags).stdout)) for flags in ([], ["--owner-only"])] == [
        ["first"],
        ["second"],
    ]
    assert rig.cli("doctor").returncode == 0
    rig.kill()
    assert [row["outcome"] for row in json.loads(rig.cli("why", "--json").stdout)] == [
        "woke",
        "woke",
        "groups_off",
    ]
    plain = rig.cli("why", "--chat", world.group).stdout
    assert (
        "CLAW_GROUPS=on" in plain and "not running" in plain and "woke" not in plain and "\x1b" not in plain
    )
    status = json.loads(rig.cli("status", "--json").stdout)
    assert (status["running"], status["connected"], status["queues"]["inbox"], world.dials) == (
        False,
        False,
        2,
        1,
    )


ODD_HOME = 'a b%h$HOME"c\\d--e'


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_systemd_unit_is_valid(rig):
    unit = rig.folder / "claw.service"
    unit.write_text(rig.cli("service", "--systemd", "--home", ODD_HOME).stdout)
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, "claw.service" in verdict.stderr) == (0, False)
    assert (
        r'/a b%%h$$HOME\"c\\d--e"' in unit.read_text() and "RestartPreventExitStatus=2 3" in unit.read_text()
    )


def test_the_launchd_job_runs_and_hides_the_statuses_that_must_not_restart(rig):
    job = plistlib.loads(rig.cli("service", "--launchd", "--home", ODD_HOME).stdout.encode())
    done = subprocess.run(
        job["ProgramArguments"], env=job["EnvironmentVariables"], capture_output=True, text=True
    )
    assert (done.returncode, f"{ODD_HOME} is not paired" in done.stderr) == (0, True)
    assert job["KeepAlive"] == {"SuccessfulExit": False}


def test_on_a_terminal_the_demo_shows_the_agent_and_then_takes_commands(rig):
    before = set(rig.folder.rglob("*"))
    demo = pexpect.spawn(PROGRAM[0], [*PROGRAM[1:], "demo"], env=rig.env, cwd=rig.folder, timeout=PATIENCE)
    demo.expect("owner in direct> ")
    for line, awaited in [
        ("/help", "Put those files back"),
        ("/狀態", "Project: work"),
        ("/group Site", "owner in site> "),
        ("/project work", "now a work room"),
        ("/as friend", "friend in site> "),
        ("/join", "closed the work room"),
        ("/quit", pexpect.EOF),
    ]:
        demo.sendline(line)
        demo.expect(awaited)
    assert (demo.wait(), set(rig.folder.rglob("*"))) == (0, before)


def test_the_tour_shows_each_message_in_its_place_and_ignores_the_users_settings(rig, world):
    rig.env["CLAW_WS_URL"] = rig.sandbox.url.replace("http", "ws") + "/ws"
    done = rig.cli("demo")
    assert (done.returncode, world.dials) == (0, 0)
    rest = done.stdout
    for shown in (
        "You said: Are you there?",
        "groups_off",
        "@Friend I heard you.",
        "agent_sender",
        '"Robo" called me',
        "7. ",
        "[file packing.txt",
        "Friend: @Scout thanks!",
        "reacts with",
        "8. ",
        "Scout: Deploy to production?",
        "Owner: yes",
        "This agent is a script",
        "May I run this command?",
        "Put back packing.txt",
        "Reminder: book the ferry",
        "Scout: The list has: boots, map, water.",
    ):
        _, found, rest = rest.partition(shown)
        assert found, shown


def test_the_sandbox_prompt_drives_a_real_bridge(rig):
    command = [*rig.program, "sandbox", "--home", str(rig.home.root)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as prompt:

        def line_with(text):
            return next(line for line in prompt.stdout if text in line)

        rig.env["CLAW_BASE_URL"] = line_with("CLAW_BASE_URL").split()[1].partition("=")[2]
        assert rig.cli("pair", line_with("claw-bridge pair").split()[2]).returncode == 0
        rig.launch()
        line_with("Scout: Hello")
        prompt.stdin.write("/groups on\n/in group\n/mode mention\n/as friend\nchatter\n")
        assert line_with("bridge: not_addressed")
        prompt.stdin.write("/mute\n@Scout hello\n")
        assert line_with("bridge: muted")
    assert prompt.returncode == 0
