"""CLAW_PRESET=acp, with a small scripted agent."""

import base64
import json
import os
import shlex
import subprocess

import psutil
import pytest
from dotenv import dotenv_values

from bridge.turns.states import State
from tests.process.phone import NO_PAUSE, heard, reply
from tests.rig import PATIENCE, fragments, until
from tests.transcripts.scenarios import PATIENT

# It logs all that it is sent. It answers a prompt by running TURN, which is a piece of its source.
AGENT = """
def write(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)

def read():
    line = sys.stdin.readline() or sys.exit()
    with open(LOG, "a") as log:
        log.write(line)
    return json.loads(line)

def update(kind, /, **keys):
    write(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind} | keys})

def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})

def ask(call, options):
    params = {"sessionId": session, "toolCall": call, "options": options}
    write(id="asking", method="session/request_permission", params=params)
    outcome = read()["result"]["outcome"]
    return outcome.get("optionId", outcome["outcome"])

while True:
    message = read()
    method, params, result = message["method"], message["params"], {}
    if method in ERRORS:
        write(id=message["id"], error=ERRORS[method])
        continue
    if method == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": OFFERS}
    elif method == "session/new":
        session = f"session-{pathlib.Path(LOG).read_text().count('session/new')}" + ID_ENDING
        result = {"sessionId": session}
    elif method == "session/load":
        session = params["sessionId"]
        say("This is replayed history.")
    elif method == "session/resume":
        session = params["sessionId"]
    elif method == "session/list":
        result = {"sessions": SESSIONS}
    elif method == "session/prompt":
        text, result = params["prompt"][0]["text"], {"stopReason": "end_turn"}
        exec(TURN)
    if "id" in message:
        write(id=message["id"], result=result)
"""
LOADS = {"loadSession": True}
LISTS = LOADS | {"sessionCapabilities": {"list": {}}}
# The ids and the names mislead, and the lasting choices come first.
OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_always"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_always"},
    {"optionId": "third", "name": "Yes", "kind": "reject_once"},
    {"optionId": "fourth", "name": "No", "kind": "allow_once"},
]
SHELL = {"kind": "execute", "title": "List the files", "rawInput": {"command": "rm -r build"}}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
WANTS_LOGIN = {"session/new": {"code": -32000, "message": "Authentication required"}}


def agent(rig, turn="say(f'Hello from {session}.')", offers=LOADS, sessions=(), errors=None, id_ending=""):
    """Returns the command that starts a scripted agent."""
    log = rig.folder / "agent.log"
    log.touch()
    given = {"LOG": str(log), "TURN": turn, "OFFERS": offers, "SESSIONS": sessions, "ERRORS": errors or {}}
    given["ID_ENDING"] = id_ending
    return rig.script("".join(f"{name} = {value!r}\n" for name, value in given.items()) + AGENT)


def start(rig, command, **settings):
    rig.patch(f"{NO_PAUSE}\n{PATIENT}")
    rig.start(preset="acp", acp_cmd=command, progress_seconds=0, **settings)


def received(rig, method):
    lines = (rig.folder / "agent.log").read_text().split("\n")[:-1]
    return [it["params"] for it in map(json.loads, lines) if it.get("method") == method]


def prompts(rig):
    return [it["prompt"][0]["text"] for it in received(rig, "session/prompt")]


def asking(earlier, request, options=OPTIONS):
    """Returns a turn that announces a tool, asks about it, and says which option it was given."""
    announce = f"update('tool_call', toolCallId='c1', **{earlier})\n" if earlier else ""
    return f"{announce}say('Got ' + ask({request | {'toolCallId': 'c1'}}, {options}))"


def restart(rig):
    until(rig.all_acknowledged)
    rig.stop()
    rig.start()


@pytest.mark.parametrize(
    ("earlier", "request_", "heading", "shown"),
    [
        (SHELL, {}, "May I run this command?", "rm -r build"),
        (SHELL, {"title": "List the files"}, "May I run this command?", "rm -r build"),
        ({}, SHELL, "May I run this command?", "rm -r build"),
        (SHELL, {"rawInput": {"command": "rm -r src"}}, "May I run this command?", "rm -r src"),
        (
            {"kind": "edit", "title": "List the files", "rawInput": {"file_path": "notes.txt"}},
            {},
            "May I change this file?",
            "{project}/notes.txt",
        ),
        ({"kind": "execute", "title": "make clean"}, {}, "May I run this command?", "make clean"),
        ({}, {"kind": "other", "title": "Open the door"}, "May I use this tool?", "Open the door"),
    ],
    ids=["only an id", "a title", "no earlier call", "changed", "a path", "no command", "only a title"],
)
def test_a_question_shows_the_command_or_path_and_else_the_title(rig, earlier, request_, heading, shown):
    start(rig, agent(rig, asking(earlier, request_)))
    rig.tell("tidy up")
    question = heard(rig, "May I")
    assert question.startswith(heading) and "List the files" not in question
    assert question.split("```")[1].strip() == shown.format(project=rig.home.work)


@pytest.mark.parametrize(
    ("word", "options", "chosen"),
    [
        ("yes", OPTIONS, "fourth"),
        ("always", OPTIONS, "fourth"),
        ("no", OPTIONS, "third"),
        ("yes", OPTIONS[1:3], "cancelled"),
        ("no", [OPTIONS[0], OPTIONS[3]], "cancelled"),
    ],
    ids=["yes", "always", "no", "no way to allow", "no way to refuse"],
)
def test_an_option_is_chosen_by_its_kind_and_not_a_lasting_one(rig, word, options, chosen):
    start(rig, agent(rig, asking(SHELL, {}, options)))
    rig.tell("tidy up")
    heard(rig, "May I")
    reply(rig, word)
    assert heard(rig, "Got ") == f"Got {chosen}"


def test_a_yes_that_the_agent_would_remember_is_asked_for_each_time_even_to_look(rig):
    look = {"toolCallId": "c2", "kind": "execute", "rawInput": {"command": "ls"}}
    turn = f"""
ask({SHELL}, {OPTIONS})
for number in range(3):
    say(f"Got {{ask({look}, {OPTIONS[:3]})}}. ")
say("That is all of them.")
"""
    start(rig, agent(rig, turn))
    rig.tell("look around")
    for number, word in enumerate(["all", "yes", "yes", "no"]):
        [question] = until(lambda n=number: [it for it in rig.said() if it.startswith("May I")][n:])
        assert ("will remember a yes" in question) is (number > 0)
        reply(rig, word, after=1 + number)
    heard(rig, "That is all of them.")
    sent = [json.loads(line) for line in (rig.folder / "agent.log").read_text().splitlines()]
    chosen = [it["result"]["outcome"]["optionId"] for it in sent if "result" in it]
    assert chosen == ["fourth", "allow", "allow", "third"]


def test_an_unknown_tools_arguments_come_as_lines_apart_from_its_title(rig):
    start(rig, agent(rig, asking({}, {"kind": "other", "title": "Open it", "rawInput": {"door": "front"}})))
    rig.tell("let me in")
    assert "```\nOpen it\n```\nWith these arguments:\n```\ndoor: front\n```" in heard(rig, "May I")


def test_a_session_with_any_id_is_resumed_where_it_cannot_be_loaded(rig):
    ending = ":main/ç ==```" + "x" * 200
    start(rig, agent(rig, "say('Hello.')", {"sessionCapabilities": {"resume": {}}}, id_ending=ending))
    rig.expect(rig.tell("first"), State.ANSWERED)
    restart(rig)
    rig.expect(rig.tell("second"), State.ANSWERED)
    assert [it["sessionId"] for it in received(rig, "session/resume")] == [f"session-1{ending}"]
    assert (len(received(rig, "session/new")), received(rig, "session/load")) == (1, [])
    rig.tell("/handoff")
    assert heard(rig, "I have closed").endswith(f"````\nsession-1{ending}\n````")


def drawing(content):
    picture = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(content).decode()}
    return f"update('agent_message_chunk', content={picture})\n"


@pytest.mark.parametrize(
    ("turn", "kinds"),
    [
        (drawing(PNG), ["image"]),
        (drawing(PNG) + "update('tool_call', toolCallId='c1'); say('Here.')", ["text", "image"]),
        (
            drawing(PNG + b"1") + "update('agent_message_chunk', _meta={'reset': True})\n" + drawing(PNG),
            ["image"],
        ),
        (drawing(b"no picture"), ["text"]),
    ],
    ids=["alone", "before a tool and words", "begun again", "no picture"],
)
def test_a_picture_in_an_answer_arrives_as_an_image(rig, turn, kinds):
    start(rig, agent(rig, turn))
    rig.expect(rig.tell("draw it"), State.ANSWERED)
    until(lambda: not os.listdir(rig.home.claims))
    assert [part["kind"] for frame in rig.frames() for part in fragments(frame)] == kinds
    assert [it.read_bytes() for it in rig.home.drawings.glob("*.png")] == [PNG] * kinds.count("image")


def test_only_an_answers_picture_gets_past_the_file_roots_and_it_expires(rig, world):
    start(rig, agent(rig, drawing(PNG)), file_roots=rig.home.work)
    rig.expect(rig.tell("draw it"), State.ANSWERED)
    assert [part["kind"] for part in fragments(rig.frames()[-1])] == ["image"]
    [picture] = rig.home.drawings.iterdir()
    (other := rig.home.downloads / "other.png").write_bytes(PNG)
    (link := rig.home.drawings / "link.png").symlink_to(other)
    for path, run_in in ((other, world.direct), (link, world.direct), (picture, None)):
        assert rig.ask(chat_id="owner", files=[str(path)], run_in=run_in)["error"]["code"] == "file_refused"
    os.utime(picture, (0, 0))
    restart(rig)
    until(lambda: not picture.exists())


def test_the_typing_sign_ends_while_a_long_run_goes_on(rig, world):
    rig.patch(f"{NO_PAUSE}\nfrom bridge.outbound import typing_signal\ntyping_signal.LONGEST_SECONDS = 0.5")
    rig.start(preset="acp", acp_cmd=agent(rig, "read()"), progress_seconds=0)
    order = rig.tell("take your time")
    until(lambda: prompts(rig) and {"is_typing": False} in [it["payload"] for it in world.uplinks])
    assert rig.reason(order) is State.RUNNING


@pytest.mark.parametrize("can_load", [True, False])
def test_a_restart_loads_the_session_or_else_sends_a_new_one_the_context(rig, can_load):
    start(rig, agent(rig, offers={"loadSession": can_load}))
    for text in ("first-words", "second-words"):
        rig.expect(rig.tell(text), State.ANSWERED)
    restart(rig)
    rig.expect(rig.tell("third-words"), State.ANSWERED)

    assert rig.said() == [f"Hello from session-{number}." for number in (1, 1, 1 if can_load else 2)]
    assert [it["sessionId"] for it in received(rig, "session/load")] == ["session-1"] * can_load
    first, second, third = prompts(rig)
    rules = first.splitlines()[0]
    assert rules not in second and "first-words" not in second
    assert [words in third for words in (rules, "first-words", "second-words")] == [not can_load] * 3


def test_guests_are_refused_whatever_the_setting(rig, world):
    start(rig, agent(rig), groups="on", preset_guests="on")
    rig.expect(rig.call_out(world.friend, "guests-words"), State.FAILED)
    assert "CLAW_PRESET_GUESTS" not in heard(rig, "answers only your direct chat")
    assert (received(rig, "initialize"), rig.said(world.group)) == ([], [])
    rig.expect(rig.tell("owners-words"), State.ANSWERED)
    [prompt] = prompts(rig)
    assert "guests-words" not in prompt


def test_the_typed_tools_are_handed_over_and_work(rig):
    start(rig, agent(rig))
    rig.expect(rig.tell("hello"), State.ANSWERED)
    restart(rig)
    rig.expect(rig.tell("hello again"), State.ANSWERED)
    [new], [loaded] = received(rig, "session/new"), received(rig, "session/load")
    [server] = new["mcpServers"]
    assert (server["name"], new["cwd"], loaded["mcpServers"]) == ("clawchat", str(rig.home.work), [server])

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    calls = {"initialize": hello, "tools/call": {"name": "send", "arguments": {"text": "Through the tool."}}}
    env = {it["name"]: it["value"] for it in server["env"]}
    with subprocess.Popen(
        [server["command"], *server["args"]],
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as tools:
        for number, (method, params) in enumerate(calls.items()):
            call = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            tools.stdin.write(f"{json.dumps(call)}\n".encode())
            assert "result" in json.loads(tools.stdout.readline())
        tools.communicate(timeout=PATIENCE)
    assert rig.said(rig.world.direct)[-1] == "Through the tool."


def test_stop_cancels_the_turn_and_its_question_and_keeps_the_session(rig):
    turn = f"""
if "long-job" in text and "what now" not in text:
    params = {{"sessionId": session, "toolCall": {SHELL}, "options": {OPTIONS}}}
    write(id="asking", method="session/request_permission", params=params)
    read(), read()
    say("Too late.")
    result = {{"stopReason": "cancelled"}}
else:
    say(f"Still in {{session}}.")
"""
    start(rig, agent(rig, turn))
    order = rig.tell("long-job")
    heard(rig, "May I")
    rig.tell("/stop")
    heard(rig, "Stopped the work")
    rig.expect(order, State.STOPPED)
    until(lambda: not psutil.Process(rig.process.pid).children())
    sent = [json.loads(line) for line in (rig.folder / "agent.log").read_text().splitlines()]
    assert received(rig, "session/cancel") == [{"sessionId": "session-1"}]
    [outcome] = [it["result"]["outcome"] for it in sent if "result" in it]
    assert outcome.get("optionId", outcome["outcome"]) in ("third", "cancelled")  # Neither allows it.

    rig.expect(rig.tell("what now"), State.ANSWERED)
    assert rig.said()[-1] == "Still in session-1." and "Too late." not in str(rig.said())


def test_a_message_during_a_run_reaches_the_agent_before_the_run_ends(rig, world):
    announced = []
    world.announce = announced.append
    turn = """
colour = "blue" if "make-it-blue" in text else "red"
while not os.path.exists(colour):
    time.sleep(0.01)
say(f"In {colour}.")
"""
    start(rig, agent(rig, turn))
    first = rig.tell("paint it")
    until(lambda: prompts(rig))
    second = rig.tell("make-it-blue")
    [reaction] = until(lambda: [it["payload"] for it in announced if it["event"] == "message.reaction"])
    assert (reaction["target_message_id"], reaction["emoji"]) == (second, "👀")

    (rig.home.work / "red").touch()
    until(lambda: "make-it-blue" in prompts(rig)[-1])
    heard(rig, "In red.")
    assert (rig.reason(first), rig.reason(second)) == (State.RUNNING, State.RUNNING)
    (rig.home.work / "blue").touch()
    rig.expect(first, State.ANSWERED)
    rig.expect(second, State.ANSWERED)
    assert (rig.said(), len(prompts(rig))) == (["In red.", "In blue."], 2)


def test_sessions_are_listed_newest_first_and_one_is_resumed(rig):
    sessions = [
        {"sessionId": "--older/1", "title": "At the desk", "updatedAt": "2026-01-01T09:00:00Z"},
        {"sessionId": 7, "title": "No id", "updatedAt": "2026-01-02T09:00:00Z"},
        {"sessionId": "session-1", "title": "Its own title", "updatedAt": "2026-01-03T09:00:00Z"},
    ]
    start(rig, agent(rig, offers=LISTS, sessions=sessions))
    rig.expect(rig.tell("in the chat"), State.ANSWERED)
    rig.tell("/sessions")
    assert heard(rig, "Sessions in").splitlines()[1:-1] == ["1. in the chat (current)", "2. At the desk"]
    assert received(rig, "session/list") == [{"cwd": str(rig.home.work)}]
    rig.tell("/resume 2")
    heard(rig, 'goes on with "At the desk"')
    rig.expect(rig.tell("go on"), State.ANSWERED)
    assert rig.said()[-1] == "Hello from --older/1."


def test_an_agent_with_no_list_of_sessions_is_not_asked_for_one(rig):
    start(rig, agent(rig))
    rig.tell("/sessions")
    assert "offers no list" in heard(rig, "did not list its sessions")
    assert received(rig, "session/list") == []


OTHER_PROTOCOL = """
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "result": {"protocolVersion": "2025-06-18"}}), flush=True)
"""
NOT_ACP = "CLAW_ACP_CMD does not speak the Agent Client Protocol"
BROKEN = {
    "missing": (lambda rig: "no-such-agent --acp", "no-such-agent"),
    "prints its usage": (lambda rig: rig.script("print('usage: agent [--acp]'); sys.exit(2)"), NOT_ACP),
    "speaks another protocol": (lambda rig: rig.script(OTHER_PROTOCOL), NOT_ACP),
    "echoes": (lambda rig: "cat", NOT_ACP),
    "wants a login": (lambda rig: agent(rig, errors=WANTS_LOGIN), "wants a login"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_command_that_cannot_work_gets_a_clear_word_from_doctor_and_in_the_chat(rig, kind):
    command, words = BROKEN[kind]
    start(rig, command(rig))
    rig.expect(rig.tell("hello"), State.FAILED)
    [notice] = until(rig.said)
    assert words in notice
    done = rig.cli("doctor")
    assert done.returncode != 0 and words in " ".join(done.stdout.partition("FAIL")[2].split())


@pytest.mark.parametrize("can_load", [True, False])
def test_init_sets_it_up_and_makes_the_handshake_without_a_prompt(rig, world, can_load):
    command = f"{agent(rig, offers={'loadSession': can_load})} --name {shlex.quote('two words')}"
    done = rig.cli("init", world.code, "--preset", "acp", "--acp-cmd", command)
    said = " ".join(done.stdout.split())
    assert done.returncode == 0 and "speaks the Agent Client Protocol" in said
    assert ("a restart begins a new one" in said) is not can_load
    saved = dotenv_values(rig.home.env_file)
    assert (saved["CLAW_PRESET"], saved["CLAW_ACP_CMD"], prompts(rig)) == ("acp", command, [])
    rig.start()
    rig.expect(rig.tell("hello"), State.ANSWERED)
    assert rig.said()[-1].startswith("Hello from session-")


def test_init_spends_no_code_on_an_agent_that_wants_a_login(rig, world):
    done = rig.cli("init", world.code, "--preset", "acp", "--acp-cmd", agent(rig, errors=WANTS_LOGIN))
    assert done.returncode != 0 and "wants a login" in done.stderr
    assert not rig.home.pairing.exists()
    assert rig.cli("init", world.code, "--preset", "acp", "--acp-cmd", agent(rig)).returncode == 0


def test_the_preset_without_its_command_is_bad_usage(rig, world):
    setting_up = rig.cli("init", world.code, "--preset", "acp")
    rig.pair()
    rig.configure(preset="acp")
    for done in (setting_up, rig.cli("run"), rig.cli("doctor")):
        assert done.returncode == 2 and "CLAW_ACP_CMD" in done.stdout + done.stderr
