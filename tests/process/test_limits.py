"""Nothing that a guest can use up takes the bridge, or the owner's chat, down with it."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from bridge.rules.values import Reason
from bridge.sandbox.routes import store_file
from bridge.sandbox.world import frame
from tests.rig import PATIENCE, PROGRAM, until


def send_file(rig, chat, sender, size):
    file = store_file(rig.world, rig.sandbox.url, "a.bin", "application/octet-stream", b"x" * size) | {
        "size": 1
    }
    turn = rig.turn_with(rig.world.say(chat, sender, file))
    return turn["messages"][-1]["attachments"][0]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_replies_to_a_paste_and_huge_lists_make_small_turns_under_a_memory_cap(rig, world):
    rig.env["MALLOC_ARENA_MAX"] = "1"
    rig.patch("import resource; resource.setrlimit(resource.RLIMIT_DATA, (256 << 20,) * 2)")
    rig.pair()
    paste = world.say(world.group, world.friend, "😀" + "x" * 700_000)
    for _ in range(198):
        world.say(world.group, world.friend, "+1", reply_to=paste)
    said = rig.call_out(world.friend, "well?")
    rig.start(groups="on")
    turn = rig.turn_with(said)
    assert len(turn["messages"][0]["text"]) == 700_001 and turn["messages"][1]["reply_to"]["truncated"]
    assert (rig.home.inbox / f"{turn['id']}.json").stat().st_size < 3 << 20
    [line] = rig.turn_with(world.say(world.direct, world.owner, *[{"kind": "file"}] * 50_000))["messages"]
    assert (len(line["attachments"]), line["truncated"]) == (100, True)


def test_the_oldest_unneeded_download_makes_room_and_a_waiting_turn_keeps_its_own(rig, world):
    rig.start(downloads_mb=1, context_messages=0)
    first, second, refused = (send_file(rig, world.direct, world.owner, 400_000) for _ in range(3))
    assert "CLAW_DOWNLOADS_MB" in refused["error"]
    (rig.home.inbox / f"{rig.turns()[1]['id']}.json").unlink()
    assert send_file(rig, world.direct, world.owner, 2 << 20)["error"] and os.path.exists(second["path"])
    assert send_file(rig, world.direct, world.owner, 400_000)["path"]
    assert (os.path.exists(first["path"]), os.path.exists(second["path"])) == (True, False)


def test_the_owners_files_go_last_and_never_for_a_guests(rig, world):
    rig.start(downloads_mb=1, context_messages=0)

    def answered(chat, sender, size):
        file = send_file(rig, chat, sender, size)
        (rig.home.inbox / f"{rig.turns()[0]['id']}.json").unlink()
        return file

    owner, guest = (world.direct, world.owner), (world.direct_with(world.friend), world.friend)
    oldest = answered(*owner, 400_000)
    assert "CLAW_DOWNLOADS_MB" in answered(*guest, 800_000)["error"]
    files = [oldest, answered(*guest, 400_000), answered(*guest, 400_000), answered(*owner, 400_000)]
    assert [os.path.exists(it["path"]) for it in files] == [True, False, False, True]


def test_no_download_takes_the_last_of_the_disk(rig, world):
    rig.patch("from bridge.inbound import attachments; attachments.LEAST_FREE = 1 << 60")
    rig.start()
    assert "200 MiB" in send_file(rig, world.direct, world.owner, 10)["error"]


def test_a_bug_in_a_download_costs_that_file_and_nothing_else(rig, world):
    rig.patch("from bridge.clawchat import downloads; downloads.fetch = None")
    rig.start()
    assert "TypeError" in send_file(rig, world.direct, world.owner, 10)["error"]


def test_hundreds_of_stuck_lookups_and_downloads_leave_the_owner_room(rig, world):
    rig.patch("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))")
    stuck = threading.Event()
    rig.start()
    for n in range(300):
        guest = world.add_person(f"Guest {n}")
        files = [
            store_file(world, rig.sandbox.url, "a", "image/png", b"x") for _ in range(9 if n < 20 else 0)
        ]
        endings = [file["url"][-26:] for file in files] or [guest]
        world.mischief.rest_stalls |= dict.fromkeys(endings, stuck)
        world.say(world.direct_with(guest), guest, "hi", *files)
    until(lambda: len(world.calls) > 90)
    assert Path(send_file(rig, world.direct, world.owner, 10)["path"]).exists()
    (rig.home.root / "a.txt").write_text("x")
    assert rig.ask(chat_id="owner", files=["a.txt"])["status"] == "sent"
    assert len(rig.turns()) == 1 and "Cannot save" not in rig.log


def test_among_many_reminders_each_can_still_be_edited_and_requests_keep_their_order(rig):
    names = [rig.drop({"chat_id": "owner", "text": "later", "at": "2999-01-01T00:00Z"}) for _ in range(300)]
    rig.start()
    rig.ask(turn=rig.turn_with(rig.tell("hello"))["id"], text="answer")
    (rig.home.outbox / names[7]).write_text('{"chat_id": "owner", "text": "edited"}')
    rig.receipt(names[7])
    rig.receipt([rig.drop({"chat_id": "owner", "text": str(n)}) for n in range(30)][-1])
    assert rig.said() == ["answer", "edited", *map(str, range(30))]


def test_recalled_text_leaves_the_log_once_another_reader_has_gone(rig, world):
    rig.patch("from bridge.daemon import chores; chores.FOLDERS_EVERY = 0.05")
    world.configure(world.group, reply_mode="mention")
    rig.start(groups="on")
    rig.expect(said := world.say(world.group, world.friend, "my-pin-is-4711"), Reason.NOT_ADDRESSED)
    with closing(sqlite3.connect(rig.home.database)) as reader:
        reader.executescript("BEGIN; SELECT * FROM messages")
        world.recall(world.group, said)
        rig.turn_with(rig.tell("meanwhile"))
    until(lambda: not rig.on_disk("my-pin-is-4711"))


def test_only_a_new_devices_first_connection_takes_a_truncation_for_no_loss(rig, world):
    rig.pair()
    world.push(frame("history.truncated", {"reason": "cursor_started_above_zero"}))
    rig.start()
    rig.turn_with(rig.tell("hello"))
    rig.stop()
    assert rig.said() == []
    world.push(frame("history.truncated", {"reason": "cursor_started_above_zero"}))
    rig.start()
    assert "discarded" in until(rig.said)[0]


def test_a_final_rate_limit_fails_and_a_renamed_friend_is_read_again(rig, world):
    direct = world.direct_with(world.friend)
    rig.start()
    rig.turn_with(world.say(direct, world.friend, "one"))
    world.mischief.send_errors.append({"code": "send_rate_limited", "retryable": False})
    assert rig.ask(chat_id="owner", text="x")["error"]["code"] == "send_rate_limited"
    world.signal("friend.profile_updated", world.friend)
    until(lambda: len(rig.calls(world.friend)) == 2)


def test_a_failed_verdict_says_how_far_the_server_got(rig, world):
    rig.start(groups="on")
    name = rig.drop({"action": "create_group", "title": "T", "member_ids": [world.friend]})
    verdict = world.message(world.direct, "system")
    result = {"applied": 1, "total": 3, "problems": ["no such member"]}
    metadata = {"kind": "permission_result", "outcome": "failed", "result": result}
    verdict["payload"]["metadata"] = metadata | {"request_id": rig.receipt(name)["request_id"]}
    world.push(verdict)
    message = rig.receipt(name, "failed")["error"]["message"]
    assert "1 of 3" in message and "no such member" in message


def test_git_sees_no_token_and_a_closed_log_does_not_change_the_exit_status(rig, world):
    rig.pair()
    subprocess.run(["git", "init", "-q", rig.home.root], check=True)
    assert b".claw" not in subprocess.check_output(["git", "add", "-An"], cwd=rig.home.root)
    rig.process = subprocess.Popen([*PROGRAM, "run"], env=rig.env, stderr=subprocess.PIPE)
    until(lambda: world.sent)
    rig.process.stderr.close()
    rig.process.terminate()
    assert rig.process.wait(PATIENCE) == 0
