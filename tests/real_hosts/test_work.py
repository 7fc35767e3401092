"""Real work with each CLI, by chat messages alone."""

import json
import re
import shlex
import subprocess
import sys
import threading
import time

import psutil
import pytest

from bridge.rules.routing import READING_TIME
from bridge.turns.states import State
from tests.real_hosts.clis import codex_shell, put
from tests.real_hosts.model import READ, WRITTEN, Tool
from tests.real_hosts.steps import JOB, PNG, has_picture, jobs, needing_permission, only
from tests.rig import until

CHECK = """from sums import add
assert add(2, 3) == 5
print("sums", "are", "right")
"""
OWN_SETTINGS = {
    "claude": (".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    "codex": (".codex/config.toml",),
    "gemini": (".gemini/settings.json",),
    "opencode": ("opencode.json", ".opencode/opencode.jsonc"),
}
IN_BACKGROUND = {
    "claude": lambda command: Tool("Bash", {"command": command, "run_in_background": True}),
    "codex": lambda command: codex_shell(command, yield_time_ms=250),
    "gemini": lambda command: Tool("run_shell_command", {"command": command, "is_background": True}),
    "opencode": lambda command: Tool(
        "bash", {"command": f"{command} >/dev/null 2>&1 &", "description": "go"}
    ),
}
AT_THE_DESK = {
    "claude": ("claude", "-p"),
    "codex": ("codex", "exec", "--skip-git-repo-check", "-c", "analytics.enabled=false"),
    "gemini": ("gemini", "--skip-trust", "-m", "flash", "-p"),
    "opencode": ("opencode", "run", "--title", "words-at-the-desk"),
}


def git(agent, *words):
    return subprocess.check_output(["git", *words], cwd=agent.workdir, env=agent.rig.env, text=True)


@pytest.fixture
def job(agent):
    """Gives the path of one of a job's marks, and lets no job outlast the test."""
    put(agent.workdir / "job.sh", JOB)
    yield agent.workdir.joinpath
    for began in agent.workdir.glob("*.began"):
        began.with_suffix(".go").touch()


def test_a_bug_is_fixed_its_tests_are_run_and_a_commit_is_made(agent, rig):
    put(rig.folder / ".gitconfig", "[user]\nname = Owner\nemail = owner@example.invalid\n")
    put(agent.workdir / "sums.py", "def add(a, b): return a - b\n")
    put(agent.workdir / "check.py", CHECK)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        git(agent, *words)
    rig.start(preset=agent.name, preset_model=agent.cli.model)

    check, commit = f"{shlex.quote(sys.executable)} -B check.py", "git commit -am 'Fix the sum'"
    state, sent = agent.as_owner(
        "fix the bug, run the tests and commit",
        agent.cli.shell(check),
        agent.cli.shell("cat sums.py"),
        agent.cli.write(agent.workdir / "sums.py", "def add(a, b): return a + b"),
        agent.cli.shell(check),
        needing_permission(agent, commit),
        "Fixed and committed.",
        answer="always",
    )
    assert (state, rig.said()[-1]) == (State.ANSWERED, "Fixed and committed.")
    assert "AssertionError" in sent and "sums are right" in sent
    assert git(agent, "log", "--format=%s").splitlines() == ["Fix the sum", "Begin"]
    assert "a + b" in git(agent, "show", "HEAD:sums.py")
    assert git(agent, "status", "--porcelain") == ""  # so `always` left no rule in the project
    asked = [question.split("```")[1].strip() for question in agent.questions()]
    assert [it for it in asked if it != "cat sums.py"] == [check] * (agent.name != "codex") + [commit]


def test_editing_its_own_settings_is_a_question(agent):
    agent.start()
    paths = [agent.workdir / name for name in OWN_SETTINGS[agent.name]]
    agent.as_owner("edit them", *(agent.cli.write(path, "{}") for path in paths), "I may not.", answer="no")
    assert not any(path.exists() for path in paths)
    assert len(agent.questions()) == len(paths)
    assert all(str(path) in question for path, question in zip(paths, agent.questions(), strict=True))

    agent.as_owner("try again", agent.cli.write(paths[0], "{}"), "Done.", answer="yes")
    assert (paths[0].read_text().strip(), len(agent.questions())) == ("{}", len(paths) + 1)


def test_editing_its_own_settings_is_refused_in_a_single_run(agent, rig):
    agent.start(preset_live="off")
    paths = [agent.workdir / name for name in (*OWN_SETTINGS[agent.name], "ordinary.json")]
    agent.as_owner("edit them", *(agent.cli.write(path, "{}") for path in paths), "Only one.")
    assert [path.name for path in paths if path.exists()] == ["ordinary.json"]
    until(lambda: any("CLAW_PRESET_ARGS" in text for text in rig.said()))


def test_a_run_is_steered_and_another_is_stopped_with_its_command(agent, rig, world, job):
    announced = []
    world.announce = announced.append
    agent.start()
    # The model takes steps until it hears the steering, so the run ends only if the steering joins it.
    agent.model.script = [
        lambda request: "In blue." if "make-it-blue" in request else agent.cli.shell("sh job.sh first")
    ]
    first = rig.tell("paint the-first-thing")
    agent.wait_for(job("first.began").exists, "always")
    steering = rig.tell("make-it-blue")
    [reaction] = until(lambda: [it["payload"] for it in announced if it["event"] == "message.reaction"])
    assert (reaction["target_message_id"], reaction["emoji"]) == (steering, "👀")
    job("first.go").touch()
    rig.expect(first, State.ANSWERED)
    rig.expect(steering, State.ANSWERED)
    assert [text for text in rig.said() if text.startswith("In ")] == ["In blue."]
    until(job("first.ended").exists)  # Codex can answer while the command is still running.
    latest = json.dumps(agent.model.requests[-1])
    assert "the-first-thing" in latest and "job.sh first" in latest  # It still knows its task and its steps.

    agent.model.script = [agent.cli.shell("sh job.sh second"), "Too late."]
    second = rig.tell("paint another")
    agent.wait_for(job("second.began").exists, "yes")
    assert jobs(agent)
    assert agent.command("/stop").startswith("Stopped")
    until(lambda: not jobs(agent))
    rig.expect(second, State.STOPPED)

    state, sent = agent.as_owner("what did you paint?", "That one.")
    assert state is State.ANSWERED and "the-first-thing" in sent
    assert "Too late." not in rig.said()


def test_steering_that_comes_as_the_model_finishes_gets_an_answer_of_its_own(agent, rig, world):
    announced, may_finish = [], threading.Event()
    world.announce = announced.append
    agent.start()

    def finish_late(request):
        may_finish.wait(60)
        return "In red."

    agent.model.script = [finish_late, "In blue."]
    rig.tell("paint it")
    agent.wait_for(lambda: agent.model.requests)
    steering = rig.tell("make-it-blue")
    until(lambda: any(it["event"] == "message.reaction" for it in announced))
    time.sleep(1)  # The CLI usually has the steering by then. The answers must be right either way.
    may_finish.set()
    rig.expect(steering, State.ANSWERED)
    until(lambda: "In blue." in str(rig.said()))
    assert rig.said() in (["In red.", "In blue."], ["In blue."])  # A CLI may drop the first by interrupting.


def test_other_words_refuse_a_tool_and_reach_the_model_with_the_task(agent, rig, outside):
    agent.start()
    command = f"touch {outside}/unwanted"
    harmless_step = agent.own("history")  # A slow CLI may need one to hear the words.
    agent.model.script = [
        needing_permission(agent, command),
        lambda request: "In green." if "rather-green" in request else harmless_step,
    ]
    rig.tell("paint the-first-thing")
    until(agent.questions)
    rig.expect(rig.tell("rather-green"), State.ANSWERED)
    question, notice, answer = rig.said()
    assert (agent.questions(), "I did not allow it" in notice, answer) == ([question], True, "In green.")
    assert "the-first-thing" in json.dumps(agent.model.requests[-1])
    assert not (outside / "unwanted").exists()


@only("claude", "gemini")
def test_other_words_refuse_the_whole_step_and_the_task_keeps_its_picture(agent, rig, world, outside):
    agent.start()
    harmless_step = agent.own("history")
    agent.model.script = [
        [agent.cli.shell(f"touch {outside}/{name}") for name in ("one", "two")],
        lambda request: "In green." if "rather-green" in request else harmless_step,
    ]
    world.say(world.direct, world.owner, "paint this", rig.file(PNG, "photo", "image/png"))
    until(agent.questions)
    rig.expect(rig.tell("rather-green"), State.ANSWERED)
    latest = json.dumps(agent.model.requests[-1])
    assert (len(agent.questions()), list(outside.iterdir())) == (1, [])
    assert has_picture(latest) and "you may ask again" in latest


@only("claude")
def test_a_plan_is_put_to_the_owner_and_approving_it_allows_no_command(agent, rig, outside):
    agent.start()
    steps = [Tool("EnterPlanMode", {}), Tool("ExitPlanMode", {}), agent.cli.shell(f"touch {outside}/unasked")]
    agent.model.script = [*steps, "Done."]
    said = rig.tell("plan it first")
    until(lambda: "Shall I go ahead?" in str(rig.said()))
    time.sleep(READING_TIME + 0.1)
    rig.tell("yes")
    agent.wait_for(lambda: rig.reason(said) is State.ANSWERED, "no")
    assert (len(agent.questions()), list(outside.iterdir())) == (1, [])


def test_a_background_job_outlives_the_answer_the_idle_time_and_the_next_turn(agent, rig, job):
    agent.start(preset_idle=1)
    agent.as_owner("start it", IN_BACKGROUND[agent.name]("sh job.sh server"), "Started.", answer="yes")
    until(job("server.began").exists)
    time.sleep(3)  # The idle time passes.
    agent.as_owner("still there?", "Here.", "It has ended.")
    assert rig.said()[-2:] == ["Started.", "Here."]
    job("server.go").touch()
    until(job("server.ended").exists)
    if agent.name == "claude":  # The others say nothing unasked.
        until(lambda: "It has ended." in rig.said())
    until(lambda: not psutil.Process(rig.process.pid).children())


def test_sessions_go_from_the_desk_to_the_chat_and_back_and_use_is_counted(agent, rig):
    agent.workdir.mkdir(exist_ok=True)
    agent.model.script = ["Heard at the desk."]
    subprocess.run(
        [*AT_THE_DESK[agent.name], "words-at-the-desk"],
        cwd=agent.workdir,
        env=rig.env,
        stdin=subprocess.DEVNULL,
        check=True,
    )
    agent.start()
    assert "words-at-the-desk" not in agent.as_owner("words-in-the-chat", "One.")[1]
    rows = re.findall(r"(?m)^\d+\. (.*)", agent.command("/sessions"))
    assert rows == ["words-in-the-chat (current)", "words-at-the-desk"]

    assert "words-at-the-desk" in agent.command("/resume 2")
    _, sent = agent.as_owner("words-after-resuming", "Two.")
    assert "Heard at the desk." in sent and "words-in-the-chat" not in sent

    used = f"2 runs, {2 * READ:,} tokens in, {2 * WRITTEN} out"
    until(lambda: [row["runs"] for row in json.loads(rig.cli("usage", "--json").stdout)] == [2])
    assert agent.command("/usage").count(used) == 2

    command = agent.command("/handoff").split("```")[1]
    assert not psutil.Process(rig.process.pid).children()
    _, folder, _, program, *resuming = shlex.split(command)
    assert program == agent.name
    agent.model.requests = []
    *headless, last = AT_THE_DESK[agent.name]
    # The terminal's own screen cannot be driven here, so its arguments go to the CLI's headless form.
    words = [*headless, *resuming, last] if last == "-p" else [*headless, last, *resuming]
    subprocess.run([*words, "back again"], cwd=folder, env=rig.env, stdin=subprocess.DEVNULL, check=True)
    assert "words-after-resuming" in json.dumps(agent.model.requests)
