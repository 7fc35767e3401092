import threading

import jsonschema
import pytest

from bridge.formats.schemas import schema
from bridge.rules.values import Reason, Waiting
from bridge.sandbox.routes import store_file
from tests.rig import texts, until


@pytest.mark.parametrize("mode", ["dseq", "seq", "legacy"])
def test_a_direct_message_is_a_turn_in_every_mode(rig, world, mode):
    world.mischief.ack_mode = mode
    rig.start()
    turn = rig.turn_with(rig.tell("Grüße 🦀"))
    jsonschema.validate(turn, schema("turn"))
    assert (turn["trust"], turn["messages"][0]["sender"]["kind"], texts(turn)) == (
        "owner",
        "human",
        ["Grüße 🦀"],
    )
    until(rig.all_acknowledged)
    assert "Grüße" not in rig.log


def test_with_groups_off_nothing_is_kept_or_looked_up_until_the_switch(rig, world):
    rig.start()
    rig.expect(rig.call_out(world.friend, "said-while-off"), Reason.GROUPS_OFF)
    assert not rig.on_disk("said-while-off") and not rig.calls(world.group)
    for switch, logged in (("on", "CLAW_GROUPS changed"), ("onn", "last good settings")):
        rig.configure(groups=switch)
        until(lambda logged=logged: logged in rig.log)
        assert rig.turn_with(rig.call_out(world.friend, switch))["wake"]


def test_a_mention_runs_the_batch_with_its_context(rig, world):
    world.configure(world.group, reply_mode="mention", batch_delay_seconds=3600)
    rig.start(groups="on", context_messages=2)
    for text in ("one", "two", "three"):
        rig.expect(world.say(world.group, world.friend, text), Reason.NOT_ADDRESSED)
    world.configure(world.group, reply_mode="all")
    rig.expect(world.say(world.group, world.other_agent, "beep"), Waiting.BATCHED)
    rig.ask(chat_id=world.group, text="our line")
    turn = rig.turn_with(rig.call_out(world.friend, "well?"))
    assert (texts(turn, "context"), texts(turn)) == (["two", "three"], ["beep", "@Scout well?"])
    assert "> our line" in turn["prompt"]


def test_a_shorter_delay_applies_to_a_batch_that_is_waiting(rig, world):
    world.configure(world.group, batch_delay_seconds=3600)
    rig.start(groups="on")
    rig.expect(said := world.say(world.group, world.friend, "chatter"), Waiting.BATCHED)
    world.configure(world.group, batch_delay_seconds=1)
    assert not rig.turn_with(said)["addressed"]


@pytest.mark.parametrize(
    ("change", "reason"), [({"muted": True}, Reason.MUTED), ({"reply_mode": "mention"}, Reason.NOT_ADDRESSED)]
)
def test_the_gate_is_checked_again_when_the_batch_runs(rig, world, change, reason):
    world.configure(world.group, batch_delay_seconds=3600)
    rig.start(groups="on")
    rig.expect(said := world.say(world.group, world.friend, "chatter"), Waiting.BATCHED)
    world.configure(world.group, batch_delay_seconds=1, **change)
    rig.expect(said, reason)


def test_a_message_waits_for_the_settings_and_an_old_answer_never_wins(rig, world):
    rig.patch("from bridge.rules import gate; gate.SETTINGS_WAIT = 600")
    old = world.mischief.rest_stalls["/group-settings"] = threading.Event()
    rig.start(groups="on")
    until(lambda: rig.calls("/group-settings"))
    rig.expect(said := rig.call_out(world.owner, "hello"), Waiting.HELD)
    world.mischief.rest_stalls.clear()
    world.configure(world.group, muted=True)
    rig.expect(said, Reason.MUTED)
    old.set()
    rig.expect(rig.call_out(world.owner, "still?"), Reason.MUTED)


def test_a_read_of_the_settings_that_hangs_is_not_waited_for(rig, world):
    rig.patch("from bridge.rules import gate; gate.SETTINGS_WAIT = 0.1")
    world.mischief.rest_stalls["/group-settings"] = threading.Event()
    rig.start(groups="on")
    assert rig.turn_with(rig.call_out(world.friend, "hello"))["wake"]


def test_agents_and_strangers_wake_nobody_and_the_door_stays_shut_over_a_restart(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on", agent_door="on")
    rig.expect(world.say(world.direct_with(world.other_agent), world.other_agent, "hi"), Reason.AGENT_SENDER)
    for _ in range(3):
        rig.expect(rig.call_out("usr_nobody", "boo"), Reason.UNKNOWN_SENDER)
    assert len(rig.calls("/users")) == 1
    rig.expect(rig.call_out(world.other_agent, "one"), Reason.WOKE)
    rig.kill()
    rig.start()
    rig.expect(rig.call_out(world.other_agent, "two"), Reason.DOOR_SHUT)
    world.rooms[world.group].members.append(newcomer := world.add_person("Newcomer"))
    world.say(world.group, newcomer, "carry on")
    rig.expect(rig.call_out(world.other_agent, "three"), Reason.WOKE)
    until(lambda: len(rig.turns()) == 2)


def test_removal_drops_the_batch_and_being_added_again_resumes(rig, world):
    world.configure(world.group, batch_delay_seconds=3600)
    rig.start(groups="on")
    rig.expect(said := world.say(world.group, world.friend, "chatter"), Waiting.BATCHED)
    world.set_member(world.group, world.me, False)
    rig.expect(said, Reason.LEFT_GROUP)
    assert rig.ask(chat_id=world.group, text="hello?")["error"]["code"] == "not_member"
    world.set_member(world.group, world.me, True)
    turn = rig.turn_with(rig.call_out(world.friend, "welcome back"))
    assert rig.ask(turn=turn["id"], text="thanks")["status"] == "sent"


def test_a_dissolved_group_is_forgotten(rig, world):
    world.configure(world.group, batch_delay_seconds=3600)
    rig.start(groups="on")
    rig.expect(said := world.say(world.group, world.friend, "last-words"), Waiting.BATCHED)
    world.signal("conversation.dissolved", world.group)
    rig.expect(said, Reason.LEFT_GROUP)
    until(lambda: not rig.on_disk("last-words"))


def test_changes_to_the_room_and_the_behavior_reach_the_next_turn(rig, world):
    rig.start(groups="on")
    assert rig.turn_with(rig.call_out(world.friend, "one"))["chat"]["owned_by"] == "owner"
    world.agents[world.agent_id]["behavior"] = "Rhyme."
    world.rooms[world.group].description = "No rhymes."
    world.rooms[world.group].members.remove(world.owner)
    world.hang_up()  # nothing signals these changes
    until(lambda: world.dials == 2 and world.connection)
    turn = rig.turn_with(rig.call_out(world.friend, "two"))
    assert (turn["agent"]["behavior"], turn["chat"]["description"], turn["chat"]["owned_by"]) == (
        "Rhyme.",
        "No rhymes.",
        "other",
    )


def test_a_backlog_is_one_turn_for_each_chat_even_without_replay_done(rig, world):
    rig.patch("from bridge.clawchat import link; link.REPLAY_SILENCE = 1")
    rig.pair()
    world.mischief.omits_replay_done = True
    world.push(world.message(world.direct, world.owner, "before pairing") | {"emitted_at": 1_700_000_000_000})
    said = [rig.tell(f"line {n}") for n in range(250)]
    rig.start(keep_days=100_000)
    rig.turn_with(said[-1])
    assert [[line["id"] for line in turn["messages"]] for turn in rig.turns()] == [said[:200], said[200:]]


def test_a_streamed_copy_gives_way_to_the_real_message(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on")
    real = world.message(world.group, world.friend, world.mention(world.me), " real")
    copy = world.message(world.group, world.friend, "copy")
    copy["payload"] |= {"message_id": real["payload"]["message_id"], "stream_merged": True}
    world.push(copy, real, copy, real)
    assert texts(rig.turn_with(rig.call_out(world.friend, "next")), "context") in ([], ["@Scout real"])
    assert [text for turn in rig.turns() for text in texts(turn)] == ["@Scout real", "@Scout next"]


def test_a_recalled_message_is_gone_in_either_order(rig, world):
    world.configure(world.group, batch_delay_seconds=3600)
    rig.start(groups="on")
    rig.expect(first := world.say(world.group, world.friend, "regretted"), Waiting.BATCHED)
    late = world.message(world.group, world.friend, "regretted early")
    world.recall(world.group, first)
    world.recall(world.group, late["payload"]["message_id"])
    world.push(late)
    turn = rig.turn_with(world.say(world.group, world.friend, world.mention(world.me), reply_to=first))
    assert turn["messages"][0]["reply_to"] == {"id": first, "text": None}
    until(lambda: not rig.on_disk("regretted"))


def test_a_quote_carries_nothing_over_from_another_chat(rig, world):
    rig.start(groups="on")
    private = rig.tell("private-words")
    turn = rig.turn_with(world.say(world.group, world.friend, world.mention(world.me), reply_to=private))
    rig.ask(turn=turn["id"], text="no", reply_to=private)
    assert "private-words" not in str(turn) + str(rig.frames())


def test_files_are_fetched_for_a_waking_turn_only_and_delay_no_other_chat(rig, world):
    file = store_file(world, rig.sandbox.url, "../plan.pdf", "application/pdf", b"%PDF")
    elsewhere = [
        file | {"url": url}
        for url in (
            file["url"] + "x",
            "",
            *(
                file["url"].replace("http://127.0.0.1", start)
                for start in ("http://localhost", "https://localhost")
            ),
        )
    ]
    rig.start(groups="on")
    rig.expect(world.say(world.group, world.other_agent, world.mention(world.me), file), Reason.AGENT_SENDER)
    assert not rig.calls(file["url"][-20:])

    slow = world.mischief.rest_stalls[file["url"][-20:]] = threading.Event()
    said = world.say(world.group, world.friend, world.mention(world.me), *elsewhere)
    [download] = until(lambda: rig.calls(file["url"][-20:]))
    rig.turn_with(rig.tell("meanwhile"))
    slow.set()
    turn = rig.turn_with(said)
    path = turn["context"][0]["attachments"][0]["path"]
    assert (
        path.startswith(str(rig.home.downloads)) and path.endswith("/1-plan.pdf") and path in turn["prompt"]
    )
    assert "authorization" not in download["headers"]
    errors = [attachment["error"] for attachment in turn["messages"][0]["attachments"]]
    assert all(
        hint in error for hint, error in zip(("404", "address", "HTTPS", "public"), errors, strict=True)
    )


def test_a_download_past_the_cap_is_dropped(rig, world):
    rig.patch("from bridge.clawchat import media; media.SIZE_LIMIT = 10")
    rig.start()
    lying = store_file(world, rig.sandbox.url, "big", "text/plain", b"x" * 11) | {"size": 1}
    [file] = rig.turn_with(world.say(world.direct, world.owner, lying))["messages"][0]["attachments"]
    assert (file["path"], "over" in file["error"], list(rig.home.downloads.iterdir())) == (None, True, [])


def test_a_recall_during_a_lookup_stalls_nothing_and_takes_back_the_hurry(rig, world):
    world.configure(world.group, batch_delay_seconds=3600)
    slow = world.mischief.rest_stalls["/users"] = threading.Event()
    rig.start(groups="on")
    rig.turn_with(rig.tell("ready"))
    first = world.say(world.group, world.friend, "chatter")
    call = rig.call_out(world.friend, "never mind")
    world.say(world.group, world.friend, "more chatter")
    until(lambda: rig.calls("/users"))
    world.recall(world.group, call)
    rig.turn_with(rig.tell("meanwhile"))
    slow.set()
    rig.ask(action="list_members", chat_id=world.group)
    assert rig.reason(first) in (Waiting.BATCHED, Waiting.HELD) and "Cannot save" not in rig.log


def test_what_is_stored_makes_its_turn_though_the_server_stays_away(rig, world):
    rig.patch(
        "from bridge.clawchat import link; link.REPLAY_SILENCE = 600\n"
        "from bridge.clawchat import catching_up; catching_up.OFFLINE_SECONDS = 1"
    )
    world.mischief.omits_replay_done = True
    rig.start()
    rig.expect(said := rig.tell("hello"), Waiting.BATCHED)
    world.mischief.hello_failure = "overloaded"
    world.hang_up()
    rig.turn_with(said)


def test_a_backlog_of_chatter_keeps_its_order_through_repeats_copies_and_recalls(rig, world):
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on", context_messages=1000)
    rig.turn_with(rig.call_out(world.friend, "first"))
    rig.stop()
    frames = [world.message(world.group, world.friend, str(n)) for n in range(1100)]
    copy = world.message(world.group, world.friend, "half a sen")
    copy["payload"] |= {"message_id": frames[260]["payload"]["message_id"], "stream_merged": True}
    world.push(*frames[:70], frames[3], *frames[70:130], frames[125], *frames[130:260], copy, *frames[260:])
    world.recall(world.group, frames[-1]["payload"]["message_id"])
    last = rig.call_out(world.friend, "last")
    rig.start()
    rig.turn_with(last)
    stored = rig.query("SELECT text FROM messages WHERE reason = 'not_addressed' ORDER BY n")
    assert stored == [(str(n),) for n in range(1099)]
