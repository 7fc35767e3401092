"""Errands, documents and the reserve: what a guest can cause, and what only the owner can."""

import contextlib
import json
import re
import sqlite3

import pytest

from bridge.basics.clock import DAY
from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.documents import WORDS, pdf
from tests.process import orders
from tests.process.errands import offered, why, wish
from tests.process.fake_claude import command
from tests.process.phone import ending, hear, open_question, pose, reply
from tests.rig import until


@pytest.fixture
def started(rig, claude):
    rig.start(preset="claude", groups="on")


def test_a_guests_errand_runs_once_apart_and_its_answer_waits_for_the_owner(rig, world, claude, started):
    claude.turn("our-secret do:run,make", ("make", "always"))
    asked = wish(rig, "their-wish do:run,ls,make")
    line = offered(rig, "their-wish")
    assert line in why(rig, asked) and len(claude.noted("prompt")) == 1

    rig.tell(line)
    until(lambda: "make" in open_question(rig))
    assert rig.said()[-1].endswith("Reply yes or no.")
    reply(rig, "yes")
    until(lambda: "allow allow" in open_question(rig))
    assert rig.said(world.group) == ["Passing."] and "has not let it go" in why(rig, asked)
    assert (
        "our-secret" not in claude.noted("prompt")[1]
        and "--mcp-config" not in claude.noted("start")[1]["argv"]
    )
    until(lambda: len(claude.running()) == 1)

    reply(rig, "yes")
    hear(rig, world.group, "allow allow")
    assert rig.frames(world.group)[-1]["payload"]["message"]["context"]["reply"]["reply_to_msg_id"] == asked
    until(lambda: "let its answer go" in why(rig, asked))
    assert "one run" in command(rig, line)
    claude.turn("do:say,Back.")
    assert not re.search("their-wish|allow allow|yes", claude.noted("prompt")[-1])
    assert not [
        it for it in world.uplinks if it["event"] == "typing.update" and it["chat_id"] == world.group
    ][2:]


def test_do_counts_only_from_the_owner_in_their_direct_chat(rig, world, claude, started):
    wish(rig, "their-wish")
    line = offered(rig, "their-wish")
    rig.expect(world.say(world.direct_with(world.friend), world.friend, line), State.ANSWERED)
    world.say(world.group, world.owner, line)
    hear(rig, world.direct, "Send /do in our direct chat")
    assert "their-wish" in command(rig, "/do") and not claude.noted("start")


def test_the_notice_shows_all_that_would_run_and_a_change_is_shown_again(rig, world, claude, started):
    quoted = world.say(world.group, world.other_agent, "quoted-words")
    wish(rig, "rm\u200b -rf ```", reply_to=quoted, files=[rig.file(b"x", "plan.txt", "text/plain")])
    line, notice = offered(rig, "quoted-words"), rig.said(world.direct)[-1]
    assert all(part in notice for part in ('"Friend"', '"Weekend trip"', "<U+200B>", '"Robo"', "plan.txt"))
    world.recall(world.group, quoted)
    assert "has changed" in command(rig, line) and not claude.noted("start")
    assert "Running errand" in command(rig, line)


def test_a_recalled_errand_lapses(rig, world, claude, started):
    asked = wish(rig, "their-wish")
    line = offered(rig, "their-wish")
    world.recall(world.group, asked)
    assert "lapsed" in command(rig, line) and not claude.noted("start")


def test_a_guest_causes_three_notices_a_day(rig, world, claude, started):
    for number in range(4):
        rig.expect(last := wish(rig, f"wish-{number}"), State.ANSWERED)
    command(rig, "/status")
    assert re.findall(r"/do \d", " ".join(rig.said(world.direct))) == ["/do 1", "/do 2", "/do 3"]
    assert "all the errands" in why(rig, last) and "errand/>" not in " ".join(rig.said())


def test_a_notice_makes_a_bare_yes_unclear(rig, world, claude, started):
    name = pose(rig)
    wish(rig, "their-wish")
    offered(rig, "their-wish")
    reply(rig, "yes")
    hear(rig, world.direct, "cannot tell which")
    assert rig.receipt(name)["status"] == "pending_answer"
    rig.tell("/stop")
    assert ending(rig, name) == "withdrawn"


@pytest.mark.parametrize("chat", ["direct", "group"])
def test_a_stop_just_behind_do_stops_the_errand(rig, world, claude, started, chat):
    asked = wish(rig, "their-wish do:where,1")
    line = offered(rig, "their-wish")
    world.push(
        world.message(world.direct, world.owner, line),
        world.message(getattr(world, chat), world.owner, "/stop"),
    )
    hear(rig, world.direct, "Stopped the work")
    assert "the owner stopped" in why(rig, asked) and not claude.noted("start")


def test_a_failed_errand_of_a_guests_is_not_retried(rig, world, claude, started):
    wish(rig, "their-wish do:die")
    rig.tell(offered(rig, "their-wish"))
    hear(rig, world.direct, "runs only once")
    assert "Nothing has failed" in command(rig, "/retry")


def test_the_owners_errand_waits_for_the_run_under_way(rig, world, claude, started):
    rig.tell("do:wait,go")
    until(lambda: claude.noted("prompt"))
    rig.expect(wish(rig, "do:say,Green.", world.owner), State.ANSWERED)
    assert len(claude.noted("prompt")) == 1
    claude.cue("go")
    until(lambda: "Green." in open_question(rig))
    assert len(claude.noted("start")) == 2 and "everyone in the group" in claude.noted("prompt")[1]
    assert "Weekend trip" not in claude.noted("prompt")[1]
    reply(rig, "no")
    until(lambda: not open_question(rig))
    assert rig.said(world.group) == ["Passing."]


@pytest.mark.parametrize(("answer", "runs"), [("yes", 1), ("no", 0)])
def test_the_owners_errand_that_quotes_us_is_asked_about_across_a_restart(
    rig, world, claude, started, answer, runs
):
    rig.expect(rig.call_out(world.friend, "guest:planted-words"), State.ANSWERED)
    asked = wish(rig, "do:say,Done.", world.owner, reply_to=rig.frames()[-1]["payload"]["message_id"])
    until(lambda: open_question(rig))
    assert "planted-words" in rig.said(world.direct)[-1]
    rig.kill()
    rig.start()
    reply(rig, answer)
    until(lambda: re.search("has not let it go|did not allow", why(rig, asked)))
    assert len(claude.noted("prompt")) == runs


def test_an_errands_question_blocks_no_other_after_a_restart_without_the_preset(rig, world, claude, started):
    rig.expect(rig.call_out(world.friend, "guest:planted-words"), State.ANSWERED)
    wish(rig, "do:say,Done.", world.owner, reply_to=rig.frames()[-1]["payload"]["message_id"])
    until(lambda: open_question(rig))
    rig.stop()
    rig.start(groups="on")
    hear(rig, world.direct, "is withdrawn")
    assert rig.query("SELECT stage, collected FROM questions") == [("withdrawn", 1)]


def test_an_answer_that_its_group_cannot_take_stays_with_the_owner(rig, world, claude, started):
    wish(rig, "do:wait,go", world.owner)
    until(lambda: claude.noted("prompt") and rig.said(world.group))
    world.configure(world.group, muted=True)
    until(lambda: rig.ask(chat_id=world.group, text="x")["status"] == "failed")
    claude.cue("go")
    assert hear(rig, world.direct, "stays here").endswith("go")


def prompt_with(rig, claude, *files):
    friend = rig.world.friend
    rig.expect(
        rig.world.say(rig.world.direct_with(friend), friend, "look", *(rig.file(*it) for it in files)),
        State.ANSWERED,
    )
    return claude.noted("guest")[-1]


def test_a_run_without_tools_gets_the_newest_four_documents_quoted_and_cut(rig, claude, started):
    prompt = prompt_with(
        rig,
        claude,
        (b"the-oldest", "a.txt", "text/plain"),
        (pdf(WORDS), "ticket", "application/octet-stream"),
        ("三月\r\n# New".encode("utf-16"), "b.csv", "text/csv"),
        (b"\xef\xbb\xbfname: x", "c.yml", "application/octet-stream"),
        (b"PK\3\4\0\0", "d.zip", "text/plain"),
        (b"long " * 9000, "e.log", "text/plain"),
    )
    assert all(
        part in prompt for part in ("> Platform nine", "> 三月\n> # New", "> name: x", "It is cut here")
    )
    assert (
        "the-oldest" not in prompt
        and 3900 < prompt.count("long ") < 4000
        and str(rig.home.root) not in prompt
    )


def test_chatter_leaves_a_fifth_for_mentions_and_one_too_many_gets_a_reaction_once(rig, world, claude):
    rig.start(preset="claude", groups="on", wakes_per_guest=5)
    world.configure(world.group, batch_delay_seconds=1)
    for fate in [State.ANSWERED] * 4 + [Reason.RESERVED]:
        rig.expect(world.say(world.group, world.friend, "chatter"), fate)
    rig.expect(rig.call_out(world.friend, "really"), State.ANSWERED)
    assert not rig.said(world.direct)
    late = [rig.call_out(world.friend, "again") for _ in range(2)]
    rig.expect(late[1], Reason.GUEST_OVER_BUDGET)
    until(lambda: [it for it in world.uplinks if it["event"] == "message.reaction"])
    rig.ask(chat_id=world.group, text="That is all.")
    reactions = [it["payload"] for it in world.uplinks if it["event"] == "message.reaction"]
    assert [(it["target_message_id"], it["emoji"]) for it in reactions] == [(late[0], "💤")]


def test_an_errand_asks_before_it_sees_a_private_file_or_anything_outside(rig, world, claude, started):
    (rig.home.work / "deploy").mkdir(parents=True)
    for name in ("cart.py", "deploy/tls.key"):
        (rig.home.work / name).touch()
    free = [
        ["Read", {"file_path": "cart.py"}],
        ["Grep", {"pattern": "x"}],
        ["Bash", {"command": "ls deploy"}],
    ]
    asking = {
        "deploy/tls.key, a private file": ["Read", {"file_path": "deploy/tls.key"}],
        "grep -r x deploy": ["Bash", {"command": "grep -r x deploy"}],
        "/etc/hostname": ["Read", {"file_path": "/etc/hostname"}],
    }
    claude.cue("ask", json.dumps([*free, *asking.values()]))
    wish(rig, f"their-wish {orders.ask_for_cued_tools()}")
    rig.tell(offered(rig, "their-wish"))
    for words in asking:
        hear(rig, world.direct, words)
        until(lambda: open_question(rig))
        reply(rig, "no")
    hear(rig, world.direct, "allow allow allow deny deny deny")


def test_an_errand_on_claude_code_starts_with_none_of_the_owners_set_up(rig, claude, started):
    wish(rig, "their-wish")
    rig.tell(offered(rig, "their-wish"))
    [start] = until(lambda: claude.noted("start"))
    isolation = {"--safe-mode", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"}
    assert isolation <= set(start["argv"])
    assert json.loads(claude.option("--settings"))["permissions"]["ask"] == claude.option("--tools").split(
        ","
    )


def test_an_errand_lapses_after_a_day(rig, claude, started):
    wish(rig, "their-wish")
    line = offered(rig, "their-wish")
    rig.stop()
    with contextlib.closing(sqlite3.connect(rig.home.database)) as database, database:
        database.execute("UPDATE errands SET made_at = made_at - ?", (DAY + 1,))
    rig.start()
    assert "has lapsed" in command(rig, line)
    assert claude.noted("start") == []


def test_a_yes_does_not_run_an_errand_whose_quote_has_changed_since_the_question(rig, world, claude, started):
    quoted = world.say(world.group, world.friend, "their-words")
    wish(rig, orders.say("Done."), world.owner, reply_to=quoted)
    until(lambda: open_question(rig))
    world.recall(world.group, quoted)
    reply(rig, "yes")
    assert "has changed" in hear(rig, world.direct, "did not run it")
    assert claude.noted("start") == []
