"""The MCP server, with the official SDK as its client."""

import contextlib
import json
import os

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client

from bridge.config.home import json_names
from tests.process.phone import heard, reply
from tests.rig import PATIENCE, texts, until


class Agent:
    """Calls the tools from a test that is not async."""

    def __init__(self, portal, session):
        self.portal, self.session = portal, session

    def begin(self, tool, /, **arguments):
        return self.portal.start_task_soon(self.session.call_tool, tool, arguments)

    def end(self, call):
        result = call.result(PATIENCE)
        [content] = result.content
        answer = json.loads(content.text)
        assert result.is_error == (answer.get("status") == "failed")
        return answer

    def call(self, tool, /, **arguments):
        return self.end(self.begin(tool, **arguments))


@pytest.fixture
def connect(rig):
    @contextlib.asynccontextmanager
    async def session(flags, log):
        command, *words = [*rig.program, "mcp", *flags]
        server = StdioServerParameters(command=command, args=words, env=rig.env, cwd=rig.folder)
        async with stdio_client(server, log) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session

    with rig.log_file.open("a") as log, start_blocking_portal() as portal, contextlib.ExitStack() as stack:
        yield lambda *flags: Agent(
            portal, stack.enter_context(portal.wrap_async_context_manager(session(flags, log)))
        )


def test_the_tools_take_the_keys_of_their_requests(connect):
    agent = connect()
    tools = {tool.name: tool for tool in agent.portal.call(agent.session.list_tools).tools}
    assert tools.keys() == {"wait", "send", "react", "ask", "history", "receipt", "do"}
    assert tools["send"].input_schema["properties"].keys() >= {"turn", "chat_id", "text", "files", "at"}
    assert tools["ask"].input_schema["required"] == ["text"]
    assert "cancel_scheduled(id)" in tools["do"].description
    with pytest.raises(MCPError, match="Unknown tool"):
        agent.call("dance")


def test_a_conversation(rig, world, connect):
    rig.start()
    agent = connect()
    assert agent.call("wait", timeout=0) == {"turn": None}
    rig.tell("Grüße 👋")
    turn = agent.call("wait")["turn"]
    assert texts(turn) == ["Grüße 👋"] and agent.call("wait")["turn"] == turn
    sent = agent.call("send", turn=turn["id"], text="Hello.")
    assert (sent["status"], agent.call("receipt", name=sent["name"])) == ("sent", sent)
    assert agent.call("wait", timeout=0) == {"turn": None}
    agent.call("react", turn=turn["id"], emoji="👍")
    until(lambda: [frame for frame in world.uplinks if frame["payload"].get("emoji") == "👍"])
    agent.call("send", text="To the owner.", turn=None)
    assert rig.said(world.direct) == ["Hello.", "To the owner."]
    assert texts(agent.call("history", query="Grüße"), "result") == ["Grüße 👋"]
    assert world.friend in json.dumps(agent.call("do", action="list_friends")["result"])


def test_it_answers_while_other_calls_wait(rig, connect):
    rig.start()
    agent = connect()
    waiting, asking = agent.begin("wait"), agent.begin("ask", text="Which?", choices=["red", "blue"])
    heard(rig, "Which?")
    agent.portal.call(agent.session.send_ping)
    assert agent.call("do", action="list_scheduled")["result"] == []
    assert not (waiting.done() or asking.done())
    reply(rig, "2")
    assert agent.end(asking)["result"] == {"answer": "blue"}
    rig.tell("now")
    assert texts(agent.end(waiting)["turn"]) == ["now"]


def test_a_slow_answer_is_followed_with_receipt(rig, connect):
    rig.start()
    rig.patch("from bridge.mcp import tools\ntools.MOST_SECONDS = 0.05")
    agent = connect()
    assert agent.call("wait", timeout=1e9) == {"turn": None}
    asked = agent.call("ask", text="Deploy?")
    assert asked["status"] in ("queued", "pending_answer")
    rig.receipt(asked["name"], "pending_answer")
    reply(rig, "yes")
    assert until(lambda: agent.call("receipt", name=asked["name"]).get("result")) == {"answer": "yes"}


def test_with_no_bridge_a_request_is_queued(rig, connect):
    rig.pair()
    rig.patch("from bridge import client\nclient.GRACE = 0")
    agent = connect()
    queued = agent.call("send", text="Later.")
    assert (queued["status"], json_names(rig.home.outbox)) == ("queued", [queued["name"]])
    assert agent.call("receipt", name=queued["name"]) == queued
    rig.start()
    rig.receipt(queued["name"])
    assert (agent.call("receipt", name=queued["name"])["status"], rig.said()) == ("sent", ["Later."])


def test_a_mistake_is_an_error_result_and_needs_no_attention(rig, connect):
    rig.start()
    agent = connect()
    for tool, arguments in [
        ("send", {}),
        ("send", {"txet": "hi"}),
        ("react", {"emoji": "👍"}),
        ("ask", {"text": "Which?", "choices": ["one"]}),
        ("history", {"chat_id": ["owner"]}),
        ("wait", {"timeout": "soon"}),
        ("receipt", {}),
        ("receipt", {"name": "../../.claw/pairing.json"}),
        ("do", {"action": "dance"}),
        ("do", {"action": "send", "text": "hi"}),
        ("do", {"action": "send", "keys": "hi"}),
    ]:
        assert agent.call(tool, **arguments)["error"]["code"] == "invalid_request", (tool, arguments)
    assert (rig.said(), json.loads(rig.cli("status", "--json").stdout)["attention"]) == ([], [])


def test_wait_fails_while_the_bridge_runs_a_host(rig, connect):
    rig.start(answer_cmd="true")
    assert "CLAW_ANSWER_CMD" in connect().call("wait")["error"]["message"]


def test_with_no_home_it_says_so_and_leaves_nothing_behind(rig, connect):
    empty = rig.folder / "empty"
    empty.mkdir()
    agent = connect("--home", str(empty))
    for answer in (agent.call("send", text="hi"), agent.call("wait")):
        assert "not paired" in answer["error"]["message"]
    assert os.listdir(empty) == []


def test_other_chats_are_shown_only_with_guests(rig, world, connect):
    rig.start(groups="on")
    chat = world.direct_with(world.friend)
    guests = rig.turn_with(world.say(chat, world.friend, "kiwi from a friend"))
    owners_in_group = rig.turn_with(rig.call_out(world.owner, "kiwi in a group"))
    agent = connect()
    assert agent.call("wait", timeout=0) == {"turn": None}
    rig.turn_with(rig.tell("kiwi from the owner"))
    assert texts(agent.call("wait")["turn"]) == ["kiwi from the owner"]

    for keys in ({}, {"chat_id": None}, {"chat_id": world.direct}, {"user_id": world.owner}):
        for answer in (agent.call("history", **keys), agent.call("do", action=" History", keys=keys)):
            assert texts(answer, "result")[1:] == ["kiwi from the owner"]  # The first is the greeting.
    anothers_search = rig.drop({"action": "history"})
    rig.receipt(anothers_search)
    answers = [agent.call("receipt", name=anothers_search)]
    for keys in (
        {"chat_id": chat},
        {"chat_id": world.group},
        {"user_id": world.friend},
        {"turn": guests["id"]},
        {"turn": owners_in_group["id"], "chat_id": "owner"},
        {"chat_id": ""},
    ):
        answers += [agent.call("history", **keys), agent.call("do", action="HISTORY", keys=keys)]
    answers.append(agent.call("do", action="list_friends", keys={"action": "history", "query": "kiwi"}))
    assert {answer["status"] for answer in answers} == {"failed"} and "kiwi" not in json.dumps(answers)

    wider = connect("--guests")
    assert wider.call("wait")["turn"] == guests
    assert len(wider.call("history", query="kiwi")["result"]) == 3


def test_a_sessions_history_is_at_most_four_times_its_words(rig, world, connect):
    rig.start()
    said = [f"The ferry number {n} leaves at nine." for n in range(10)]
    for words in said:
        rig.turn_with(rig.tell(words))
    agent = connect("--session", world.direct, str(rig.folder))
    call = agent.begin("history", query="ferry")
    found = agent.end(call)
    [chat] = found["result"]["chats"]
    assert [row[4] for row in chat["messages"]] == said
    assert len(call.result().content[0].text) <= 4 * len("".join(said))
    assert agent.call("receipt", name=found["name"]) == found
    assert texts(rig.receipt(found["name"]), "result") == said


def test_a_reminders_result_has_its_time_in_the_owners_zone(rig, connect):
    rig.start()
    with rig.home.env_file.open("a") as settings:
        settings.write("\nCLAW_TIMEZONE=Asia/Tokyo\n")
    rig.env.pop("CLAW_TIMEZONE", None)
    agent = connect()
    assert agent.call("send", text="Go.", at="2099-01-01T00:00:00Z")["at"] == "2099-01-01T09:00:00+09:00"
    assert "at" not in agent.call("send", text="Go.", at="soon")


def test_orchestration_is_described_on_request(connect):
    agent = connect()
    [about] = [it.description for it in agent.portal.call(agent.session.list_tools).tools if it.name == "do"]
    assert "orchestrate.help()" in about and about.count("orchestrate.") == 1
    actions = agent.call("do", action="orchestrate.help")["result"]["actions"]
    assert "- orchestrate.list_agents(turn purpose): List the owner's agents" in actions
