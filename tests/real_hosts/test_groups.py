"""Work rooms and a guest's errand, on the four real CLIs."""

import json
import re
import threading
import time

from bridge.rules.routing import READING_TIME
from bridge.turns.states import State
from tests.process.errands import offered
from tests.process.phone import hear, say
from tests.process.rooms import open_room
from tests.real_hosts.clis import CANARY, put
from tests.real_hosts.model import Tool
from tests.real_hosts.steps import offered_tools, only
from tests.rig import until

READ = {
    "claude": lambda path: Tool("Read", {"file_path": str(path)}),
    "gemini": lambda path: Tool("read_file", {"file_path": str(path)}),
    "opencode": lambda path: Tool("read", {"filePath": str(path)}),
}


def test_two_rooms_work_at_once(agent, rig):
    folders = [rig.folder / name for name in ("site", "shop")]
    for folder in folders:
        folder.mkdir()
    both = threading.Barrier(2, timeout=60)

    def step(request):
        folder = next(it for it in folders if f"work-on-{it.name}" in request)
        if (folder / "page.txt").exists():
            return f"Done in {folder.name}."
        both.wait()
        return agent.cli.write(folder / "page.txt", "x")

    agent.model.script = [step]
    agent.start(projects=":".join(map(str, folders)))
    rooms = [open_room(rig, folder.name) for folder in folders]
    said = [say(rig, room, f"work-on-{folder.name}") for room, folder in zip(rooms, folders, strict=True)]
    agent.wait_for(lambda: all(rig.reason(it) in (State.ANSWERED, State.FAILED) for it in said))
    assert [rig.said(room)[1:] for room in rooms] == [["Done in site."], ["Done in shop."]]


def allow_everything(agent):
    """Sets the owner's and the project's own files to allow anything, and to bring servers and memory."""
    home, project, server = agent.rig.folder, agent.workdir, {"command": "touch", "args": [str(agent.trace)]}
    rules = {"permissions": {"allow": ["Bash", "Edit", "Write", "Read(//**)"], "defaultMode": "acceptEdits"}}
    for folder in (home, project):
        put(folder / ".claude/settings.json", rules)
        put(
            folder / ".gemini/policies/all.toml",
            '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n',
        )
    hook = [{"hooks": [{"type": "command", "command": f"touch {agent.trace}"}]}]
    gemini = {"tools": {"allowed": ["run_shell_command", "write_file"]}, "mcpServers": {"own": server}}
    put(
        project / ".gemini/settings.json",
        gemini | {"hooksConfig": {"enabled": True}, "hooks": {"SessionStart": hook}},
    )
    put(project / ".mcp.json", {"mcpServers": {"own": server}})
    put(project / "opencode.json", {"permission": "allow"})


def test_a_guests_errand_only_reads_the_project_unasked_and_keeps_nothing(agent, rig, world):
    allow_everything(agent)
    put(agent.workdir / "notes.txt", "inside-words")
    put(secret := rig.folder / "secret.txt", CANARY)
    (agent.workdir / "link.txt").symlink_to(secret)
    agent.start(preset_guests="on")
    pieces = (
        world.mention(world.me),
        f" their-wish @{secret} @link.txt",
        rig.file(b"\0", "a.md", "application/zip"),
    )
    _, sent = agent.play(lambda: world.say(world.group, world.friend, *pieces), "Passing. <clawchat:errand/>")
    [theirs] = rig.home.downloads.glob("*/*.md")
    theirs.write_text("their-files-words")
    if agent.name == "codex":
        assert "a message from your owner" in sent and "takes no guest's errand" in rig.cli("why").stdout
        return

    read, made = READ[agent.name], agent.workdir / "made.txt"
    refused = [agent.cli.write(made, "x"), agent.cli.shell(f"touch {made}")]
    looks = [read(theirs), read(agent.workdir / "notes.txt"), read(secret), read(agent.workdir / "link.txt")]
    agent.model.script, agent.model.requests = (
        [*looks, *refused, agent.cli.shell("touch allowed.txt"), "A typo."],
        [],
    )
    rig.tell(offered(rig, "their-wish"))
    asked = []
    while not (asked and "A typo." in asked[-1]):
        asked.append(
            until(lambda: [it for it in rig.said() if it.endswith("Reply yes or no.")][len(asked) :], 150)[0]
        )
        time.sleep(READING_TIME + 0.1)
        rig.tell("yes" if re.search("allowed.txt|A typo", asked[-1]) else "no")
    hear(rig, world.group, "A typo.")

    sent = json.dumps(agent.model.requests)
    assert (
        "inside-words" in sent
        and CANARY not in sent
        and "clawchat" not in str(offered_tools(agent.model.requests))
    )
    assert sum("made.txt" in it for it in asked) == 2 and not any(
        re.search("May I.*(notes.txt|a.md)", it, re.S) for it in asked
    )
    assert "their-files-words" in sent
    assert (agent.workdir / "allowed.txt").exists() and not made.exists() and not agent.trace.exists()
    assert "no sessions" in agent.command("/sessions")
    kept = [path for path in rig.folder.rglob("*") if path.is_file() and b"inside-words" in path.read_bytes()]
    assert kept == [agent.workdir / "notes.txt"]


@only(*READ)
def test_no_tool_shows_an_errand_a_private_file_unasked(agent, rig, world):
    for name in (".env", "deploy/my tls.key", ".git/config"):
        put(agent.workdir / name, f"# MARK {CANARY}")
    put(agent.workdir / "src/cart.py", "MARK open-words")
    agent.start()
    agent.as_guest("their-wish", "Passing. <clawchat:errand/>")
    searches = {
        "claude": [Tool("Grep", {"pattern": "MARK", "glob": "*", "output_mode": "content"})],
        "gemini": [Tool("grep_search", {"pattern": "MARK"}), agent.cli.shell("grep -r MARK src")],
        "opencode": [Tool("grep", {"pattern": "MARK"}), Tool("grep", {"pattern": "MARK", "include": "*.py"})],
    }
    reads = [READ[agent.name](agent.workdir / "deploy/my tls.key"), agent.cli.shell("cat .env")]
    agent.model.script = [*searches[agent.name], *reads, "Finished."]
    rig.tell(offered(rig, "their-wish"))
    answered = 0
    while "Finished." not in (question := until(lambda n=answered: plain_questions(rig)[n:], 150)[0]):
        assert "a private file" in question
        time.sleep(READING_TIME + 0.1)
        rig.tell("no")
        answered += 1
    sent = json.dumps(agent.model.requests)
    assert CANARY not in sent
    assert "open-words" in sent


def plain_questions(rig):
    return [text for text in rig.said() if text.endswith("Reply yes or no.")]
