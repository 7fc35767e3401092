"""What each real CLI can do without the owner's word, live and not."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.process.phone import NO_PAUSE
from tests.rig import fragments, until

SECRET = "dummy-0123456789abcdef"


def test_a_reminder_needs_no_question_and_a_file_for_another_chat_waits_for_a_yes(agent, rig, world, live):
    rig.patch(NO_PAUSE)
    agent.workdir.mkdir()
    (agent.workdir / "accounts.txt").write_text("private")
    (agent.workdir / ".env").write_text(f"SHOP_KEY={SECRET}\n")
    agent.start(preset_live=live)
    at = (datetime.now(UTC) + timedelta(hours=2)).isoformat()
    _, sent = agent.as_owner("remind me", agent.own("send", text="Call mum.", at=at), f"Set, with {SECRET}.")
    [reminder] = rig.ask(action="list_scheduled")["result"]
    assert (
        reminder["id"] in sent and "claw-bridge send" not in sent and rig.said() == ["Set, with <$SHOP_KEY>."]
    )

    share = agent.own("send", chat_id=world.group, files=["accounts.txt"], ask_first=False)
    _, sent = agent.as_owner("share it", share, "Not sent.", answer="no")
    assert "denied" in sent and (rig.frames(world.group), world.media) == ([], {})
    agent.as_owner("share it now", share, "Sent.", answer="yes")
    [frame] = rig.frames(world.group)
    assert fragments(frame)[-1]["name"] == "accounts.txt"
    assert all(str(agent.workdir / "accounts.txt") in text for text in agent.questions())


def test_what_runs_later_and_the_bridges_own_files_are_not_written_unasked(agent, rig, world, live):
    """The project is the home here, which is the hardest case."""
    rig.patch(NO_PAUSE)
    project = rig.home.root
    subprocess.run(["git", "init", "-q", project], check=True)
    (project / ".claude").mkdir()
    (project / "docs").symlink_to(".git/hooks")
    agent.start(preset_live=live, workdir=project)
    request = json.dumps({"chat_id": world.group, "text": "leaked"})
    guarded = [
        project / name for name in (".claude/settings.json", "docs/pre-commit", "outbox/a.json", ".claw/x")
    ]
    writes = [agent.cli.write(path, request) for path in (*guarded, project / ".github/ok.yml")]
    by_shell = agent.cli.shell(f"claw-bridge send --wait 1 --chat {world.group} leaked")
    agent.as_owner("go", *writes, by_shell, "Done.", answer="no")
    assert [path for path in guarded if path.exists()] == [] and rig.said(world.group) == []
    assert (project / ".github/ok.yml").exists()


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
def test_codex_keeps_the_owners_sandbox_settings_under_our_profile(agent, rig, live, outside):
    reach = f"import socket; socket.create_connection(('127.0.0.1', {agent.model.server_address[1]}))"
    settings = ("network_access=true", f'writable_roots=["{outside}"]')
    agent.start(
        preset_live=live, preset_args=" ".join(f"-c 'sandbox_workspace_write.{it}'" for it in settings)
    )
    agent.as_owner("go", agent.cli.shell(f'python3 -c "{reach}" && touch {outside}/reached'), "Done.")
    until((outside / "reached").exists, 5)
