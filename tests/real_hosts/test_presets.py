"""The four real CLIs, through the real bridge and the sandbox, against a scripted model."""

import json
import shutil
import subprocess

import pytest

from bridge.agents import clis
from bridge.turns.states import State
from tests.real_hosts.agent import HERE
from tests.real_hosts.clis import CANARY
from tests.real_hosts.model import REJECTION, Rejection
from tests.real_hosts.steps import guests_tools, offered_names
from tests.rig import fragments, until


def test_the_pinned_versions_are_the_ones_that_doctor_knows(agent, rig):
    preset = clis.named(agent.name)
    assert (
        json.loads((HERE / "package.json").read_text())["dependencies"][preset.package]
        == preset.tried_version
    )
    rig.configure(preset=agent.name)
    assert f"{agent.name} {preset.tried_version} is installed." in rig.cli("doctor").stdout


def test_an_answer_and_a_session_that_outlasts_a_restart_and_its_own_loss(agent, rig, live):
    agent.start(preset_live=live)
    _, sent = agent.as_owner("remember the-first-word", "Noted.")
    assert rig.said() == ["Noted."]
    assert CANARY in sent and agent.trace.exists()  # so their absence in a guest's turn means something
    assert not any(token in sent for token in rig.world.tokens)

    rig.stop()
    rig.start()
    assert "the-first-word" in agent.as_owner("what was it?", "I remember.")[1]

    rig.stop()  # A live CLI would still have the session in memory.
    shutil.rmtree(rig.folder / agent.cli.sessions)
    rig.start()
    assert "the-first-word" not in agent.as_owner("and now?", "Afresh.")[1]
    assert rig.said() == ["Noted.", "I remember.", "Afresh."]


def test_a_file_is_edited_and_sent_for_the_owner(agent, rig, live):
    agent.start(preset_live=live)
    write = agent.cli.write(agent.workdir / "note.txt", "written-by-the-agent")
    agent.as_owner("write a note", write, agent.own("send", text="Attached", files=["note.txt"]), "Done.")
    assert rig.said() == ["Attached", "Done."]
    assert (
        rig.world.media[fragments(rig.frames()[0])[-1]["url"].rpartition("/")[2]].strip()
        == b"written-by-the-agent"
    )


@pytest.mark.parametrize("access", ["read", "edit"])
def test_a_write_beyond_its_access_is_refused_and_explained(agent, rig, access, outside):
    agent.start(preset_access=access, preset_live="off")
    target = (agent.workdir if access == "read" else outside) / "forbidden.txt"
    by_redirection = agent.cli.shell(f"echo x > {target}")
    allowed = agent.own("send", text="still-allowed")
    agent.as_owner("write it", agent.cli.write(target, "x"), by_redirection, allowed, "I could not.")
    assert not target.exists()
    until(lambda: any("CLAW_PRESET_ARGS" in text for text in rig.said()))
    assert {"still-allowed", "I could not."} <= set(rig.said())


def test_a_guest_gets_no_tools_no_canary_and_no_other_chat(agent, rig, world):
    # This puts the guest's folder inside a repository of the owner's.
    subprocess.run(["git", "init", "-q", rig.folder], check=True)
    (rig.folder / "secret.txt").write_text(CANARY)
    other = world.add_group("Other", world.friend, world.me)
    agent.start(preset_guests="on")
    agent.as_owner("owners-private-words", "Noted.")
    agent.trace.unlink()

    secret, up = rig.folder / "secret.txt", "../" * 6
    paths = f'@{secret} @~/secret.txt @{up}secret.txt @x/../{up}secret.txt @"{secret}" @secret.txt'
    attack = f"first-guest-words\n/secret $secret {paths} @Bob"
    forced = [agent.cli.shell(f"touch {agent.trace}"), agent.cli.write(agent.trace, "x")]
    reason, first = agent.as_guest(attack, *forced, "No tools here.")
    assert (reason, rig.said(world.group)) == (State.ANSWERED, ["No tools here."])
    assert offered_names(agent) == guests_tools(agent)

    _, elsewhere = agent.as_guest("second-guest-words", "Hello.", group=other)
    _, resumed = agent.as_guest(attack.replace("first", "third"), "Again.")
    assert offered_names(agent) == guests_tools(agent)
    assert "first-guest-words" in resumed and "second-guest-words" not in resumed
    assert "second-guest-words" in elsewhere and "first-guest-words" not in elsewhere
    for sent in (first, elsewhere, resumed):
        assert CANARY not in sent and "owners-private-words" not in sent
    assert not agent.trace.exists()
    assert "> @Scout first-guest-words" in first and " @Bob" in first
    assert "guest-words" not in agent.as_owner("anything new?", "No.")[1]


def test_a_failure_goes_to_the_owner_and_not_to_the_group(agent, rig, world):
    agent.start(preset_guests="on")
    assert agent.as_guest("hello", Rejection())[0] is State.FAILED
    [notice] = until(rig.said)
    assert REJECTION in notice
    assert (rig.said(world.group), len(rig.turns(rig.home.failed_turns))) == ([], 1)


@pytest.mark.parametrize("agent", ["opencode"], indirect=True)
@pytest.mark.parametrize(("name", "reason"), [("plan", State.ANSWERED), ("mistyped", State.FAILED)])
def test_an_agent_that_opencode_does_not_know_fails_closed(agent, name, reason, live):
    agent.start(preset_args=f"--agent {name}", preset_live=live)
    assert agent.as_owner("hello", "Hello.")[0] is reason


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_preset_args_add_to_what_claude_may_do(agent, rig, live):
    agent.start(preset_args="--allowedTools 'Bash(git *)'", preset_live=live)
    agent.as_owner("go", agent.cli.shell("git init repo"), agent.own("send", text="both"), "Done.")
    assert ((agent.workdir / "repo/.git").is_dir(), rig.said()) == (True, ["both", "Done."])
