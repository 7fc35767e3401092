import json
import os
import sqlite3
import threading
from contextlib import closing

import jsonschema

from bridge.formats.schemas import schema
from bridge.turns.states import State
from tests.rig import fragments, until


def test_an_answer_finishes_its_turn_and_silence_sends_nothing(rig):
    rig.start()
    for text, status, reason in (("pong", "sent", State.ANSWERED), ("NO_REPLY", "silent", State.SILENT)):
        said = rig.tell("ping")
        receipt = rig.ask(turn=rig.turn_with(said)["id"], text=text)
        jsonschema.validate(receipt, schema("receipt"))
        assert (receipt["status"], rig.reason(said), rig.turns()) == (status, reason, [])
    assert rig.said() == ["pong"]
    until(lambda: not os.listdir(rig.home.claims))


def test_requests_go_in_the_order_written(rig):
    for n in range(10):
        os.utime(rig.home.outbox / rig.drop({"chat_id": "owner", "text": str(n)}, f"{9 - n}.JSON"), (n, n))
    rig.start()
    rig.receipt("0.JSON")
    assert rig.said() == list("0123456789")


def test_a_failed_request_is_kept_and_never_overwritten(rig):
    rig.start()
    name = "n" * 250 + ".json"
    for n in range(2):
        rig.drop({"chat_id": "owner", f"text{n}": "hi"}, name)
        until(lambda n=n: len(os.listdir(rig.home.failed_requests)) > n)
    assert 'Did you mean "text"' in rig.receipt(name)["error"]["message"]
    assert sorted(max(json.loads(path.read_bytes())) for path in rig.home.failed_requests.iterdir()) == [
        "text0",
        "text1",
    ]


def test_only_the_newest_request_of_a_name_writes_a_receipt(rig, world):
    rig.start()
    rig.drop(
        {"action": "orchestrate.list_agents", "turn": rig.turn_with(rig.tell("go"))["id"], "purpose": "p"},
        "a.json",
    )
    request_id = rig.receipt("a.json")["request_id"]
    rig.receipt(rig.drop({"chat_id": "owner", "text": "newer"}, "a.json"), "sent")
    rig.kill()
    rig.start()
    world.settle(request_id, "denied")
    until(lambda: not os.listdir(rig.home.claims))
    assert rig.receipt("a.json")["status"] == "sent"


def test_half_written_and_odd_entries_block_nothing(rig):
    rig.patch(
        "from bridge.outbound import outbox; outbox.HALF_WRITTEN_SECONDS = 0.1; outbox.EMPTY_SECONDS = 600"
    )
    (rig.home.outbox / "slow.json").touch()
    (rig.home.outbox / "folder.json").mkdir()
    (rig.home.outbox / "link.json").symlink_to(rig.home.pairing)
    os.mkfifo(rig.home.outbox / "pipe.json")
    rig.start()
    assert "JSON" in rig.receipt(rig.drop(b'{"cut off'))["error"]["message"]
    rig.drop({"chat_id": "owner", "text": "at last"}, "slow.json")
    assert rig.receipt("slow.json")["status"] == "sent"
    assert {"folder.json", "link.json", "pipe.json"} < set(os.listdir(rig.home.outbox))


def test_a_reminder_waits_in_the_outbox_and_holds_up_nothing(rig):
    rig.start()
    later = rig.drop(
        {"turn": rig.turn_with(rig.tell("remind me"))["id"], "text": "later", "at": "2999-01-01T00:00Z"}
    )
    rig.ask(chat_id="owner", text="now")
    assert ((rig.home.outbox / later).exists(), rig.turns()) == (True, [])
    rig.receipt(rig.drop({"chat_id": "owner", "text": "due", "at": "2020-01-01T00:00+01:00"}, later))
    assert rig.said() == ["now", "due"]


def test_mentions_quotes_and_reactions(rig, world):
    rig.start(groups="on")
    said = rig.call_out(world.friend, "x" * 300)
    turn = rig.turn_with(said)["id"]
    assert world.friend in rig.ask(turn=turn, text="hi", mentions=["@frie"])["error"]["message"]
    rig.ask(turn=turn, text="ask @Friend", mentions=[world.friend, "all"], reply_to=said)
    [frame] = rig.frames()
    context = frame["payload"]["message"]["context"]
    assert (rig.said(), frame["event"]) == (["@all ask @Friend"], "message.reply")
    assert context["mentions"] == [part for part in fragments(frame) if part["kind"] == "mention"]
    assert len(context["reply"]["reply_preview"]["fragments"][0]["text"]) == 200
    assert rig.ask(action="react", turn=turn, emoji="👍", removed=True)["status"] == "sent"
    assert {"target_message_id": said, "emoji": "👍", "removed": True} in [
        sent["payload"] for sent in world.uplinks
    ]


def test_a_late_answer_quotes_and_a_late_word_orchestrates_nothing(rig):
    rig.start()
    turn = rig.turn_with(said := rig.tell("slow question"))["id"]
    with closing(sqlite3.connect(rig.home.database)) as sql, sql:
        sql.execute("UPDATE turns SET made_at = made_at - 3601")
    rig.ask(turn=turn, text="slow answer")
    assert rig.frames()[0]["payload"]["message"]["context"]["reply"]["reply_to_msg_id"] == said
    assert (
        rig.ask(action="orchestrate.list_agents", turn=turn, purpose="p")["error"]["code"]
        == "owner_turn_only"
    )


def typing(world):
    return [frame["payload"]["is_typing"] for frame in world.uplinks if frame["event"] == "typing.update"]


def test_typing_repeats_and_always_ends(rig, world):
    rig.patch("from bridge.outbound import typing_signal; typing_signal.REPEAT_SECONDS = 0.05")
    rig.start()
    for end in (
        lambda: rig.ask(chat_id="owner", text="done"),
        lambda: rig.ask(action="typing", chat_id="owner", on=False),
        rig.stop,
    ):
        rig.ask(action="typing", chat_id="owner")
        until(lambda: typing(world)[-2:] == [True, True])
        end()
        until(lambda: not typing(world)[-1])


def test_a_paced_request_waits_over_a_restart_and_then_meets_the_mute(rig, world):
    rig.start(groups="on", group_sends_per_minute=1)
    rig.patch("from bridge.rules import gate; gate.WINDOW = 3600")
    rig.ask(chat_id=world.group, text="first")
    rig.stop()
    rig.start()
    paced = rig.drop({"chat_id": world.group, "text": "second"})
    rig.ask(chat_id="owner", text="meanwhile")
    world.configure(world.group, muted=True)
    assert (rig.receipt(paced)["error"]["code"], rig.said(world.group)) == ("muted", ["first"])


def test_with_groups_off_we_may_read_and_leave_but_not_speak(rig, world):
    rig.start()
    for request in (
        {"text": "hi"},
        {"action": "typing"},
        {"action": "react", "emoji": "x", "message_id": "m"},
        {"action": "add_member", "member_id": world.friend},
    ):
        assert rig.ask(chat_id=world.group, **request)["error"]["code"] == "groups_off"
    assert len(rig.ask(action="list_members", chat_id=world.group)["result"]["users"]) == 4
    assert rig.ask(action="leave_group", chat_id=world.group)["status"] == "done"
    assert not world.has_us_in(world.group)


def test_friends_and_every_page_of_conversations(rig, world):
    for _ in range(120):
        world.add_group("More", world.owner, world.me)
    rig.start()
    assert rig.ask(user_id=world.friend, text="hello")["chat_id"] == world.direct_with(world.friend)
    assert rig.ask(user_id=world.add_person("Stranger"), text="hello")["error"]["code"] == "not_friend"
    assert rig.ask(user_id=world.friend, chat_id="owner", text="hello")["error"]["code"] == "invalid_request"
    assert [chat["id"] for chat in rig.ask(action="list_conversations")["result"]] == list(world.rooms)


def test_a_file_goes_out_with_its_type_and_private_ones_never_do(rig, world):
    rig.start(groups="off")
    root, turn = rig.home.root, rig.turn_with(rig.tell("hi"))["id"]
    (root / "link").symlink_to(rig.home.pairing)
    os.link(rig.home.pairing, root / "hard-link")
    (root / "empty").touch()
    (root / "Grüße.png").write_bytes(b"\x89PNG\r\n")
    for name in (".env.local", ".ENV.production", ".env.example"):
        (root / name).write_text("KEY=value")
    private = (".env", ".env.local", ".ENV.production", "link", "hard-link", f"inbox/{turn}.json")
    for name in (*private, "empty", "missing", "outbox", "../log"):
        assert (
            rig.ask(chat_id="owner", text="here", files=["Grüße.png", name])["error"]["code"]
            == "file_refused"
        )
    assert not rig.calls("/upload")
    rig.ask(chat_id="owner", text="<clawchat:no-reply/>", files=["Grüße.png"])
    [image] = fragments(rig.frames()[0])
    assert (image["kind"], image["name"], list(world.media.values())) == (
        "image",
        "Grüße.png",
        [b"\x89PNG\r\n"],
    )
    assert rig.ask(chat_id="owner", files=[".env.example"])["status"] == "sent"


def test_a_loop_of_links_leads_nowhere(rig):
    rig.start()
    (rig.home.root / "loop").symlink_to("loop")
    (rig.home.root / "out").symlink_to(rig.folder)
    assert rig.ask(chat_id="owner", files=["loop/../out/log"])["error"]["code"] == "file_refused"


def test_one_chat_under_two_names_keeps_its_order(rig, world):
    slow = world.mischief.rest_stalls["/direct"] = threading.Event()
    chat = world.direct_with(world.friend)
    rig.start()
    rig.drop({"user_id": world.friend, "text": "one"})
    second = rig.drop({"chat_id": chat, "text": "two"})
    until(lambda: rig.calls(chat))
    rig.ask(chat_id="owner", text="elsewhere")
    slow.set()
    rig.receipt(second)
    assert rig.said(chat) == ["one", "two"]


def test_after_leaving_requests_fail_until_we_are_added_again(rig, world):
    rig.start()
    rig.ask(action="leave_group", chat_id=world.group)
    calls = len(rig.calls(world.group))
    assert rig.ask(action="get_conversation", chat_id=world.group)["error"]["code"] == "not_member"
    assert len(rig.calls(world.group)) == calls
    rig.stop()
    world.rooms[world.group].members.append(world.me)
    rig.start(groups="on")
    assert rig.ask(chat_id=world.group, text="back")["status"] == "sent"


def test_a_reminder_keeps_its_turn_on_record(rig):
    rig.start()
    turns = [rig.turn_with(rig.tell(text))["id"] for text in ("remind me", "never mind")]
    rig.drop({"turn": turns[0], "text": "later", "at": "2999-01-01T00:00Z"})
    rig.ask(turn=turns[1], text="ok")
    rig.stop()
    with closing(sqlite3.connect(rig.home.database)) as sql:
        with sql:
            sql.execute("UPDATE turns SET made_at = 1")
        rig.start()
        until(lambda: sql.execute("SELECT id FROM turns").fetchall() == [(turns[0],)])
