"""CLAW_PRESET=acp with a real agent that has no preset of its own: Qwen Code."""

import pytest

from bridge.turns.states import State
from tests.real_hosts.agent import Agent
from tests.real_hosts.clis import CLIS, Cli, put
from tests.real_hosts.model import Model, Tool
from tests.real_hosts.steps import JOB, jobs
from tests.rig import until

# In its first mode, `auto`, a model would decide in the owner's place.
COMMAND = "qwen --acp --approval-mode default"


def set_up(home, url, trace):
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        # Each of these would call the model after a turn, and take a step of its script.
        "memory": {"enableManagedAutoMemory": False},
        "ui": {"enableFollowupSuggestions": False},
    }
    put(home / ".qwen/settings.json", settings)
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "m"}


QWEN = Cli(
    set_up,
    lambda command: Tool("run_shell_command", {"command": command}),
    lambda path, text: Tool("write_file", {"file_path": str(path), "content": text}),
    ".qwen/projects",
)


@pytest.fixture
def qwen(rig, monkeypatch):
    monkeypatch.setitem(CLIS, "acp", QWEN)
    with Model() as model:
        yield Agent("acp", rig, model)
        model.shutdown()
        print(rig.said())


def test_an_answer_and_a_session_that_outlasts_a_restart(qwen, rig):
    qwen.start(acp_cmd=COMMAND)
    qwen.as_owner("remember the-first-word", "Noted.")
    rig.stop()
    rig.start()
    _, sent = qwen.as_owner("what was it?", "I remember.")
    assert "the-first-word" in sent and "Noted." in sent
    assert rig.said() == ["Noted.", "I remember."]


def test_a_command_is_allowed_and_another_is_refused(qwen, rig):
    qwen.start(acp_cmd=COMMAND)
    state, _ = qwen.as_owner("make one", QWEN.shell("touch wanted"), "It is made.", answer="yes")
    assert (state, rig.said()[-1]) == (State.ANSWERED, "It is made.")
    qwen.as_owner("make another", QWEN.shell("touch unwanted"), "I may not.", answer="no")
    assert [it.split("```")[1].strip() for it in qwen.questions()] == ["touch wanted", "touch unwanted"]
    assert [path.name for path in qwen.workdir.glob("*wanted")] == ["wanted"]
    assert qwen.as_owner("still there?", "Here.")[0] is State.ANSWERED


def test_stop_ends_a_running_command_and_keeps_the_session(qwen, rig):
    put(qwen.workdir / "job.sh", JOB)
    qwen.start(acp_cmd=COMMAND)
    qwen.as_owner("remember the-first-word", "Noted.")
    qwen.model.script = [QWEN.shell("sh job.sh long"), "Too late."]
    order = rig.tell("do the long job")
    try:
        qwen.wait_for((qwen.workdir / "long.began").exists, "yes")
        assert jobs(qwen)
        assert qwen.command("/stop").startswith("Stopped")
        until(lambda: not jobs(qwen))
    finally:
        (qwen.workdir / "long.go").touch()
    rig.expect(order, State.STOPPED)
    state, sent = qwen.as_owner("what was the word?", "That one.")
    assert state is State.ANSWERED and "the-first-word" in sent
    assert "Too late." not in rig.said()


@pytest.mark.parametrize(("flags", "questions"), [("", 1), ("--allowed-tools mcp__clawchat", 0)])
def test_a_typed_tool_is_a_question_unless_a_flag_allows_it(qwen, rig, flags, questions):
    qwen.start(acp_cmd=f"{COMMAND} {flags}")
    search = Tool("tool_search", {"query": "clawchat send"})  # The model is not shown them until it looks.
    send = Tool("tool_call", {"name": "mcp__clawchat__send", "arguments": {"text": "By tool."}})
    qwen.as_owner("send it", search, send, "Done.", answer="yes")
    assert "mcp__clawchat__send" in str(qwen.model.requests[1])
    assert rig.said() == [*qwen.questions(), "By tool.", "Done."]
    assert ["By tool." in question for question in qwen.questions()] == [True] * questions


def test_doctor_makes_the_handshake_and_notices_a_missing_login(qwen, rig):
    rig.pair()
    rig.configure(preset="acp", acp_cmd=COMMAND)
    done = rig.cli("doctor")
    assert done.returncode == 0 and "qwen speaks the Agent Client Protocol." in done.stdout
    assert "cannot load" not in done.stdout and qwen.model.requests == []

    del rig.env["OPENAI_API_KEY"]
    done = rig.cli("doctor")
    assert done.returncode != 0 and "wants a login" in " ".join(done.stdout.split())
