"""No words are lost on the way to the host or back, and none that should stay private get out."""

import json
import re
import sqlite3
from contextlib import closing

from bridge.rules.values import Reason
from bridge.sandbox.routes import store_file
from bridge.turns.states import State
from tests.process.stand_ins import Blocker, fake_cli
from tests.rig import texts, until


def reactions(world):
    sent = [frame["payload"] for frame in world.uplinks if frame["event"] == "message.reaction"]
    return [(payload["target_message_id"], payload["emoji"]) for payload in sent]


def test_turns_that_do_not_fit_one_prompt_wait_for_the_next_run(rig):
    seen = rig.folder / "seen"
    rig.start()
    said = [rig.turn_with(rig.tell(f"begin{n} {'x' * 9000} end{n}"))["messages"][0]["id"] for n in range(20)]
    rig.stop()
    rig.start(
        answer_cmd=rig.script(
            f"print(sys.stdin.read().rpartition('# New')[2], 'RUN', file=open({str(seen)!r}, 'a'))"
        )
    )
    rig.expect(said[-1], State.SILENT)
    assert re.findall(r"end(\d+)", seen.read_text()) == [str(n) for n in range(20)]
    assert 3 < seen.read_text().count("RUN") < 10


def test_a_reply_brings_an_old_messages_text_and_file(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on", context_messages=0)
    old = world.say(
        world.group, world.friend, "y" * 1500, store_file(world, rig.sandbox.url, "", "image/png", b"png")
    )
    turn = rig.turn_with(world.say(world.group, world.owner, world.mention(world.me), "this?", reply_to=old))
    [file] = turn["messages"][0]["reply_to"]["attachments"]
    assert (
        file["path"].endswith("1-file.png")
        and file["path"] in turn["prompt"]
        and "y" * 1500 in turn["prompt"]
    )


def test_new_leaves_the_past_behind_even_for_a_message_in_the_same_burst(rig, world):
    rig.start(
        answer_cmd=rig.script("print('pirate' in sys.stdin.read() + open(os.environ['CLAW_TURN']).read())")
    )
    rig.expect(old := rig.tell("talk like a pirate"), State.ANSWERED)
    world.push(*(world.message(world.direct, world.owner, text) for text in ("/new", "hello")))
    until(lambda: "False" in rig.said())
    rig.expect(world.say(world.direct, world.owner, "this", reply_to=old), State.ANSWERED)
    assert rig.said()[-1] == "True"


def test_new_drops_the_chatter_that_waits_but_not_a_mention(rig, world):
    world.configure(world.group, reply_mode="all", batch_delay_seconds=3600)
    rig.start(
        groups="on", answer_cmd=rig.script("print(*set(sys.stdin.read().split()) & {'pirate', 'parrot'})")
    )
    chatter = world.message(world.group, world.friend, "talk like a pirate")
    mention = world.message(world.group, world.friend, world.mention(world.me), " a parrot")
    world.push(chatter, mention, world.message(world.group, world.owner, "/new"))
    assert until(lambda: rig.said(world.group)) == ["parrot"]
    assert rig.reason(chatter["payload"]["message_id"]) is Reason.STOPPED


def test_the_answer_to_a_message_that_was_recalled_meanwhile_is_not_sent(rig, world):
    blocker = Blocker(rig)
    rig.start(answer_cmd=blocker.command)
    said = rig.tell("block k1")
    blocker.started()
    world.recall(world.direct, said)
    rig.expect(said, Reason.RECALLED)
    blocker.release()
    rig.expect(rig.tell("k2"), State.ANSWERED)
    assert rig.said()[1:] == ["saw k2"]


def test_a_scripts_send_is_not_the_answer_of_a_silent_run_but_its_own_is(rig):
    gate = rig.folder / "gate"
    own = "if sys.stdin.read().endswith('speak'): os.system('claw-bridge send mine >&2')"
    rig.start(answer_cmd=rig.script(f"while not os.path.exists({str(gate)!r}): time.sleep(0.01)\n{own}"))
    rig.expect(said := rig.tell("hello"), State.RUNNING)
    rig.cli("send", "the build is green")
    gate.touch()
    rig.expect(said, State.SILENT)
    rig.expect(rig.tell("speak"), State.ANSWERED)


def test_a_failure_notice_masks_a_key_and_a_repeat_gets_a_reaction(rig, world):
    rig.env["SOME_TOKEN"] = key = "0123456789" * 5
    rig.start(
        answer_cmd=rig.script("print(os.environ['SOME_TOKEN'], 'no credit'.ljust(680, '!')); sys.exit(1)")
    )
    rig.tell("hello")
    [notice] = until(rig.said)
    again = rig.tell("hello?")
    assert until(lambda: reactions(world)) == [(again, "⚠️")]
    assert "no credit" in notice and key[-10:] not in notice and len(rig.turns(rig.home.failed_turns)) == 2


def test_a_presets_tool_output_has_no_limit_and_its_empty_answer_is_explained(rig):
    flood = "for size in (20 << 20, *[1 << 20] * 20): print(json.dumps({'type': 'user', 'text': 'x' * size}))"
    fake_cli(rig, "claude", f"{flood}\nprint(json.dumps({{'type': 'result', 'result': ''}}), end='')")
    rig.start(preset="claude", preset_live="off")
    rig.expect(rig.tell("hello"), State.SILENT)
    assert "without saying anything" in until(rig.said)[0]


def test_a_session_of_the_first_release_belongs_to_the_workdir_and_no_other_folder(rig, world):
    fake_cli(rig, "claude", "print(json.dumps({'type': 'result', 'result': str('old-session' in sys.argv)}))")
    rig.start()
    rig.stop()
    with closing(sqlite3.connect(rig.home.database)) as sql, sql:
        sql.execute(
            "INSERT INTO facts VALUES (?, ?)", (f"session claude {world.direct}", json.dumps("old-session"))
        )
    (rig.home.root / "other").mkdir()
    for workdir in ("work", "other", "work"):
        rig.start(preset="claude", preset_live="off", workdir=workdir)
        rig.expect(rig.tell("hello"), State.ANSWERED)
        rig.stop()
    assert rig.said() == ["True", "False", "True"]


def test_a_command_is_not_taken_from_our_own_name(rig, world):
    world.people[world.me]["nickname"] = world.agents[world.agent_id]["nickname"] = "Tech/News"
    rig.start(groups="on", answer_cmd="true")
    rig.call_out(world.owner, "/status")
    assert until(rig.said)[0].startswith("Connected")


def test_a_direct_chat_that_was_dissolved_before_we_saw_it_still_works(rig, world):
    direct = world.direct_with(world.friend)
    rig.start()
    world.signal("conversation.dissolved", direct)
    assert texts(rig.turn_with(world.say(direct, world.friend, "friends again"))) == ["friends again"]
