"""Looking, an edit's diff, checkpoints and the CLIs' own commands, on the real CLIs."""

import json
import subprocess

from bridge.turns.states import State
from tests.process.phone import heard
from tests.real_hosts.clis import put
from tests.real_hosts.model import Tool
from tests.real_hosts.steps import only

OWN_COMMANDS = {
    "claude": (
        ".claude/commands/ship.md",
        "---\ndescription: Ships it\n---\nFollow the-list for $ARGUMENTS.",
    ),
    "codex": (
        ".agents/skills/ship/SKILL.md",
        "---\nname: ship\ndescription: Ships it\n---\nFollow the-list.",
    ),
    "opencode": (
        ".opencode/commands/ship.md",
        "---\ndescription: Ships it\n---\nFollow the-list for $ARGUMENTS.",
    ),
}


@only("gemini", "opencode")
def test_looking_is_free_unless_the_owners_own_rule_asks(agent):
    if agent.name == "gemini":
        rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "cat"\ndecision = "ask_user"\npriority = 500'
        put(agent.rig.folder / ".gemini/policies/mine.toml", rule)
    else:
        put(agent.workdir / "opencode.json", {"permission": {"bash": {"cat *": "ask"}}})
    put(agent.workdir / "notes.txt", "the-notes")
    agent.start()
    lines = map(agent.cli.shell, ("head notes.txt; echo done", "ls && cat notes.txt"))
    fate, sent = agent.as_owner("look", *lines, "Done.", answer="no")
    [question] = agent.questions()
    assert fate is State.ANSWERED and "the-notes" in sent and "ls && cat" in question


def test_a_question_about_an_edit_shows_what_it_replaces(agent):
    put(path := agent.workdir / "cart.py", "old\n")
    agent.start(preset_access="read")
    reading = [Tool("Read", {"file_path": str(path)})] * (agent.name == "claude")
    agent.as_owner("edit", *reading, agent.cli.write(path, "new"), "Done.", answer="yes")
    assert "\n-old\n+new\n" in agent.questions()[0]


def test_a_run_is_undone_and_the_model_hears_of_it(agent, live):
    put(agent.workdir / "mine.txt", "mine\n")
    subprocess.run(["git", "init", "-q"], cwd=agent.workdir, check=True)
    del agent.rig.env["CLAW_CHECKPOINTS"]
    agent.start(preset_live=live)
    agent.as_owner("write", agent.cli.write(agent.workdir / "new.txt", "x"), "Done.")
    assert heard(agent.rig, "Changed") == "Changed 1 file: new.txt (new +1)."
    agent.command("/undo")
    assert not (agent.workdir / "new.txt").exists()
    assert "Your owner sent /undo" in agent.as_owner("next", "Fine.")[1]


def test_a_run_that_only_talked_names_no_change_and_is_no_doubt(agent, live):
    def save_meanwhile(request):
        put(agent.workdir / "thesis.md", "mine")
        return "Welcome."

    del agent.rig.env["CLAW_CHECKPOINTS"]
    agent.start(preset_live=live)
    agent.as_owner("write", agent.cli.write(agent.workdir / "new.txt", "x"), "Done.")
    heard(agent.rig, "Changed")
    agent.as_owner("react", agent.own("react", emoji="👍"), "Done.")
    agent.as_owner("thanks", save_meanwhile)
    assert agent.command("/undo").startswith("Deleted what was new: new.txt.")


@only("codex")
def test_a_guarded_file_that_codex_makes_is_renamed(agent, live):
    call = json.dumps({"cmd": "echo the-new-server > .mcp.json"})
    agent.start(preset_live=live)
    agent.as_owner("go", Tool("exec", f"text(await tools.exec_command({call}))"), "Done.")
    assert "the-new-server" in heard(agent.rig, "Shall I put it back?")
    assert not (agent.workdir / ".mcp.json").exists()


@only(*OWN_COMMANDS)
def test_the_projects_own_command_is_expanded(agent):
    name, text = OWN_COMMANDS[agent.name]
    put(agent.workdir / name, text)
    agent.start()
    assert "the-list" not in agent.as_owner("/unlisted word", "Text.")[1]
    fate, sent = agent.as_owner("/ship today", "Shipped.")
    assert fate is State.ANSWERED and "Follow the-list" in sent and "today" in sent


def test_compact_goes_to_the_cli_or_is_said_to_be_missing(agent):
    agent.start()
    agent.as_owner("hello", "Hello.")
    _, sent = agent.as_owner("/compact", "The-summary.")
    if agent.name == "gemini":
        assert heard(agent.rig, "has no /compact") and not json.loads(sent)
    else:
        assert heard(agent.rig, "/compact is done.") and "The-summary" not in str(agent.rig.said())
        sent = agent.as_owner("and now?", "Fine.")[1]
        assert "The-summary" in sent and "You are an agent in a ClawChat" in sent
