"""The hooks for a terminal, run as Claude Code runs them, and the file that `desk on` edits."""

import json
import subprocess

import psutil
import pytest

from tests.process.phone import heard, id_of, open_question, reply
from tests.rig import PATIENCE, until

MINE = {"type": "command", "command": "mine"}
DEPLOY = {"tool_name": "Bash", "tool_input": {"command": "make deploy"}}


@pytest.fixture
def file(rig):
    (rig.folder / ".claude").mkdir()
    rig.pair()
    return rig.folder / ".claude/settings.json"


@pytest.fixture
def hook(rig, file):
    rig.configure(desk_seconds=0)
    rig.cli("desk", "on")

    def start(event, content=None, env=None, **more):
        command = json.loads(file.read_text())["hooks"][event][0]["hooks"][0]["command"]
        process = subprocess.Popen(
            command,
            shell=True,
            env=rig.env | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        process.stdin.write(
            content or json.dumps({"hook_event_name": event, "session_id": "s", "cwd": "/srv/shop"} | more)
        )
        process.stdin.close()
        return process

    return start


def decision(process):
    printed = process.stdout.read()
    assert process.wait(PATIENCE) == 0
    return json.loads(printed)["hookSpecificOutput"]["decision"] if printed else None


def test_on_and_off_follow_a_link_keep_all_else_and_count_once(rig, file):
    own = {"model": "名", "hooks": {"Stop": [{"hooks": [MINE]}], "PreToolUse": []}, "z": [1.5, None]}
    (real := rig.folder / "dotfile").write_text(json.dumps(own), "utf-8-sig")
    real.chmod(0o640)
    file.symlink_to(real)
    rig.cli("desk", "on")
    once = real.read_bytes()
    rig.cli("desk", "on")
    assert real.read_bytes() == once and json.loads(once)["hooks"]["Stop"][0] == {"hooks": [MINE]}
    assert [rig.cli("desk", "off").returncode for _ in range(2)] == [0, 0]
    assert (json.loads(real.read_bytes()), file.is_symlink(), real.stat().st_mode & 0o777) == (
        own,
        True,
        0o640,
    )


@pytest.mark.parametrize("content", ['{"model": "x",}', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_a_file_that_does_not_parse_is_left_alone(rig, file, content):
    file.write_text(content)
    for step in ("on", "off"):
        done = rig.cli("desk", step)
        assert (done.returncode, "left as it is" in done.stderr, file.read_text()) == (1, True, content)


def test_a_command_is_masked_and_is_context_as_another_agents(rig, hook):
    rig.start()
    key = "sk-0123456789abcdefgh"
    process = hook(
        "PermissionRequest", env={"SHOP_KEY": key}, tool_name="Bash", tool_input={"command": f"deploy {key}"}
    )
    until(lambda: open_question(rig))
    assert rig.said()[-1].startswith('In the terminal, in "shop":') and "deploy <$SHOP_KEY>" in rig.said()[-1]
    reply(rig, "no")
    assert decision(process)["behavior"] == "deny"
    asked, answer = rig.turn_with(rig.tell("next"))["context"][1:]
    assert (asked["sender"]["kind"], asked["sender"]["name"], answer["text"]) == ("agent", "shop", "no")


def test_a_quote_of_a_terminal_reaches_no_other_agent_even_after_a_restart(rig, hook):
    rig.start()
    decision(hook("UserPromptSubmit"))
    decision(hook("Stop", last_assistant_message="Delete the old ones?"))
    heard(rig, "Delete the old ones?")
    rig.stop()
    rig.start()
    reply(rig, "yes, delete them all", reply_to=id_of(rig, "Delete the old ones?"))
    heard(rig, "cannot hear this chat")
    assert not rig.turns()


def test_a_question_is_withdrawn_when_its_hook_is_killed(rig, hook):
    rig.start()
    process = hook("PermissionRequest", **DEPLOY)
    until(lambda: open_question(rig))
    for program in (*psutil.Process(process.pid).children(), process):
        program.kill()
    heard(rig, "is withdrawn")


@pytest.mark.parametrize(("name", "shows_far_line"), [("../credentials", False), (".mcp.json", True)])
def test_only_a_file_that_runs_later_is_shown_whole_and_its_old_secrets_are_masked(
    rig, hook, name, shows_far_line
):
    rig.start()
    (project := rig.folder / "shop").mkdir()
    (project / ".env").write_text("DB_PASSWORD='Tr0ub4dor!horse#battery'")
    (project / name).write_text("region=1\n" + "\n" * 2 + "a\n" * 20 + "far Tr0ub4dor!horse#battery\n")
    edit = {"file_path": str((project / name).resolve()), "old_string": "region=1", "new_string": "region=2"}
    process = hook("PermissionRequest", cwd=str(project), tool_name="Edit", tool_input=edit)
    until(lambda: open_question(rig))
    assert ("far <$DB_PASSWORD>" in rig.said()[-1], "horse" in rig.said()[-1]) == (shows_far_line, False)
    process.terminate()


def test_several_choices_come_back_as_their_labels(rig, hook):
    rig.start()
    asked = {"question": "Which?", "multiSelect": True, "options": [{"label": it} for it in "ABC"]}
    process = hook("PermissionRequest", tool_name="AskUserQuestion", tool_input={"questions": [asked]})
    until(lambda: open_question(rig))
    reply(rig, "1, 3")
    assert decision(process)["updatedInput"] == {"questions": [asked], "answers": {"Which?": "A, C"}}


@pytest.mark.parametrize(
    "sign", ["PostToolUse", "PostToolUseFailure", "Stop", "SessionEnd", "its shell dies"]
)
def test_any_sign_of_an_answer_at_the_terminal_withdraws_the_question(rig, hook, sign):
    rig.start()
    process = hook("PermissionRequest", **DEPLOY)
    until(lambda: open_question(rig))
    decision(hook("PostToolUse", tool_name="Bash", tool_input={"command": "another"}))
    assert list(rig.home.desk.iterdir())
    process.kill() if sign == "its shell dies" else decision(hook(sign, **DEPLOY))
    heard(rig, "is withdrawn")
    assert process.stdout.read() == "" and not list(rig.home.desk.iterdir())
    assert json.loads(rig.cli("status", "--json").stdout)["attention"] == []


def test_only_a_long_turn_sends_its_last_words(rig, hook):
    rig.start()
    for seconds, words in ((9999, "Quick."), (0, "Slow.")):
        rig.configure(desk_seconds=seconds)
        decision(hook("UserPromptSubmit"))
        assert decision(hook("Stop", last_assistant_message=words)) is None
    assert until(rig.said) == ['In the terminal, in "shop":\nSlow.']


@pytest.mark.parametrize(
    "trouble", ["no bridge", "junk", "bad setting", "no home", "our own run", "too long"]
)
def test_in_any_trouble_it_decides_nothing_and_exits_with_0(rig, hook, trouble):
    if trouble in ("our own run", "too long"):
        rig.start()
    if trouble == "bad setting":
        rig.configure(groups="perhaps")
    if trouble == "no home":
        rig.home.root.rename(rig.folder / "elsewhere")
    content, env = {"junk": "[\0"}.get(trouble), {"CLAW_CHAT_ID": "cnv_1"} if trouble == "our own run" else {}
    command = "x" * (30_000 if trouble == "too long" else 1)
    assert (
        decision(hook("PermissionRequest", content, env, tool_name="Bash", tool_input={"command": command}))
        is None
    )
    assert rig.home.root.exists() != (trouble == "no home")
