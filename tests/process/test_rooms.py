"""Work rooms, and above all the moment at which one stops being private."""

import threading

import pytest

from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process import orders
from tests.process.fake_claude import command
from tests.process.phone import ending, hear, heard, open_question, reply, say
from tests.process.rooms import NAMES, open_room, slip_in, start
from tests.process.schedules import Clock, hour
from tests.rig import until


@pytest.fixture
def room(rig, claude):
    start(rig)
    return open_room(rig)


def test_a_room_has_its_own_project_session_model_and_replies(rig, world, claude, room):
    world.configure(room, batch_delay_seconds=3600)
    say(rig, room, "/model tiny")
    hear(rig, room, "tiny")
    rig.expect(say(rig, room, "do:say,In,the,room."), State.ANSWERED)
    assert claude.turn("do:say,Direct.") == "Direct."
    in_room, direct = claude.noted("start")
    assert (in_room["cwd"], direct["cwd"]) == (str(rig.folder / "site"), str(rig.home.work))
    assert "tiny" in in_room["argv"] and "tiny" not in direct["argv"]
    assert rig.said(room)[-1] == "In the room." and rig.said(world.direct) == ["Direct."]
    assert "direct chat" in claude.noted("prompt")[0] and "room" not in claude.noted("prompt")[1]


def test_nothing_from_before_reaches_a_room_or_from_a_room_the_later_group(rig, world, claude):
    start(rig)
    room = world.add_group("Site", world.owner, world.me, world.friend)
    world.rooms[room].description = "their-description"
    old = rig.call_out(world.friend, "their-words", room)
    hear(rig, room, "Hello.")
    world.set_member(room, world.friend, False)
    open_room(rig, room=room)
    private = say(rig, room, "our-words do:say,our-answer", reply_to=old)
    hear(rig, room, "our-answer")
    assert "their-" not in claude.noted("prompt")[0]

    say(rig, room, "/close")
    hear(rig, world.direct, "closed the work room")
    world.set_member(room, world.friend, True)
    world.say(room, world.friend, world.mention(world.me), " guest:Later.", reply_to=private)
    hear(rig, room, "Later.")
    assert "our-" not in claude.noted("guest")[-1] and "their-words" not in claude.noted("guest")[-1]
    until(lambda: not claude.running())


def test_in_a_group_with_anyone_else_project_moves_the_direct_chat(rig, world, claude):
    start(rig)
    say(rig, world.group, "/project site")
    hear(rig, world.direct, "Now working in site")
    rig.expect(rig.call_out(world.owner, "do:say,x"), State.ANSWERED)
    assert not claude.noted("start")


def test_if_the_members_cannot_be_read_project_changes_nothing(rig, world, claude):
    start(rig)
    room = world.add_group("Site", world.owner, world.me)
    world.mischief.rest_down.add("/users")
    say(rig, room, "/project site")
    hear(rig, world.direct, "nothing has changed")
    assert "Project: work" in command(rig, "/status")


def test_each_chat_has_its_own_question_and_a_room_needs_no_mention_for_it(rig, world, claude, room):
    world.configure(room, reply_mode="mention")
    rig.expect(say(rig, room, "only chatter"), Reason.NOT_ADDRESSED)
    rig.call_out(world.owner, "do:run,make", room)
    until(lambda: "make" in open_question(rig))
    direct = rig.drop({"action": "ask", "text": "Deploy?"})
    rig.receipt(direct, "pending_answer")
    reply(rig, "no")
    assert ending(rig, direct) == "no" and not claude.noted("verdict")
    reply(rig, "yes", chat=room)
    hear(rig, room, "allow")


def test_ask_takes_a_rooms_id_and_a_mute_withdraws_it(rig, world, room):
    name = rig.drop({"action": "ask", "text": "Deploy?", "chat_id": room})
    rig.receipt(name, "pending_answer")
    assert "Deploy?" in rig.said(room)[-1]
    world.configure(room, muted=True)
    assert ending(rig, name) == "withdrawn"
    hear(rig, world.direct, "is withdrawn")
    assert rig.ask(action="ask", text="Hm?", chat_id=world.group)["error"]["code"] == "invalid_request"


def test_four_projects_run_at_once_and_each_has_one_run(rig, world, claude):
    start(rig)
    rooms = [open_room(rig, name) for name in (*NAMES, "site")]
    busy = [say(rig, room, "do:wait,go") for room in rooms[:4]]
    until(lambda: len(claude.noted("prompt")) == 4)
    waiting = [say(rig, room, "do:say,Done.") for room in rooms[4:]]
    assert "the limit" in hear(rig, rooms[4], "wait") and '"Site"' in hear(rig, rooms[5], "wait")
    say(rig, rooms[5], "/undo")
    hear(rig, rooms[5], "at work")
    assert len(claude.noted("prompt")) == 4
    claude.cue("go")
    for message_id in (*busy, *waiting):
        rig.expect(message_id, State.ANSWERED)


def test_a_project_inside_another_waits_for_it_and_so_does_its_undo(rig, world, claude):
    (inner := rig.home.work / "web").mkdir(parents=True)
    rig.start(preset="claude", groups="on", projects=inner)
    room = open_room(rig, "web")
    rig.tell(orders.wait_for("go"))
    until(lambda: claude.noted("prompt"))
    say(rig, room, "/undo")
    hear(rig, room, "at work on these files")
    waiting = say(rig, room, orders.say("Done."))
    hear(rig, room, "has to wait")
    assert len(claude.noted("prompt")) == 1
    claude.cue("go")
    rig.expect(waiting, State.ANSWERED)


def test_undo_touches_nothing_during_another_chats_run_in_that_project(rig, world, claude):
    start(rig)
    room = open_room(rig, "work")
    rig.tell(orders.edit("page", "new"))
    hear(rig, world.direct, "Changed")
    say(rig, room, orders.wait_for("go"))
    until(lambda: len(claude.noted("prompt")) == 2)
    assert "at work on these files" in command(rig, "/undo")
    assert (rig.home.work / "page").exists()


def test_diff_and_undo_cover_only_this_chats_runs(rig, world, claude, room):
    other = open_room(rig)
    for chat, name in ((room, "first"), (other, "second")):
        claude.cue("sh", f"echo 1 > {name}")
        say(rig, chat, "do:sh,done")
        hear(rig, chat, f"file: {name}")
    say(rig, room, "/undo all")
    hear(rig, room, "Deleted what was new: first")
    assert [path.name for path in (rig.folder / "site").iterdir()] == ["second"]


def test_an_answer_for_a_room_that_someone_joined_unseen_goes_to_the_direct_chat(rig, world, claude, room):
    say(rig, room, "do:wait,go")
    until(lambda: claude.noted("prompt"))
    slip_in(world, room)
    claude.cue("go")
    hear(rig, world.direct, "go")
    assert "closed the work room" in rig.said(world.direct)[0] and len(rig.said(room)) == 1


def test_someone_who_joins_between_two_parts_gets_no_second_and_none_is_lost(rig, world, claude, room):
    world.announce = lambda frame: frame["chat_id"] == room and slip_in(world, room)
    say(rig, room, "do:long,one,two,three")
    hear(rig, world.direct, "three")
    assert [text.split()[0] for text in rig.said(room)[1:]] == ["one"]
    assert [text.split()[0] for text in rig.said(world.direct)[1:]] == ["two", "three"]


@pytest.mark.parametrize("how", ["joins", "speaks", "/close", "removes us", "dissolves", "groups off"])
def test_however_it_closes_the_work_stops_and_the_owner_is_told(rig, world, claude, room, how):
    failed = say(rig, room, "do:logout")
    rig.expect(failed, State.FAILED)
    running = say(rig, room, "do:run,make")
    until(lambda: "make" in open_question(rig))
    before = len(rig.said(room))
    {
        "joins": lambda: world.set_member(room, world.friend, True),
        "speaks": lambda: world.say(room, world.other_agent, "yes"),
        "/close": lambda: say(rig, room, "/close"),
        "removes us": lambda: world.set_member(room, world.me, False),
        "dissolves": lambda: world.signal("conversation.dissolved", room),
        "groups off": lambda: rig.configure(preset="claude", groups="off"),
    }[how]()
    hear(rig, world.direct, "closed the work room")
    hear(rig, world.direct, "is withdrawn")
    hear(rig, world.direct, "was dropped")
    for message_id in (failed, running):
        rig.expect(message_id, State.ABANDONED)
    until(lambda: not claude.running())
    assert "Nothing has failed" in command(rig, "/retry")
    assert len(rig.said(room)) == before and "allow" not in claude.noted("verdict")


def test_someone_who_joins_while_the_bridge_is_down_gets_nothing(rig, world, claude, room):
    rig.stop()
    waiting = say(rig, room, "do:say,Private.")
    name = rig.drop({"chat_id": room, "text": "From a script."})
    slip_in(world, room)
    rig.start()
    assert rig.receipt(name)["chat_id"] == world.direct
    until(lambda: rig.reason(waiting) in (State.ABANDONED, Reason.ROOM_CLOSED))
    assert len(rig.said(room)) == 1 and not claude.noted("start")
    assert rig.ask(chat_id=room, text="For the group.")["chat_id"] == room


def test_words_for_a_room_that_arrive_after_it_has_closed_reach_no_guests_run(rig, world, claude, room):
    late = world.message(room, world.owner, world.mention(world.me), " private-words")
    world.set_member(room, world.friend, True)
    hear(rig, world.direct, "closed the work room")
    late["emitted_at"] -= 1000
    world.push(late)
    rig.expect(late["payload"]["message_id"], Reason.ROOM_CLOSED)
    rig.expect(rig.call_out(world.friend, "hello", room), State.ANSWERED)
    assert "private-words" not in claude.noted("guest")[-1]


@pytest.mark.parametrize("is_mention", [True, False])
def test_an_order_just_behind_project_runs_in_the_room_at_once(rig, world, claude, is_mention):
    start(rig)
    room = world.add_group("Site", world.owner, world.me)
    world.configure(room, batch_delay_seconds=3600)
    lines = (["hello"], ["/project site"], [*[world.mention(world.me)] * is_mention, " do:say,Done."])
    world.mischief.rest_stalls["/users"] = release = threading.Event()
    world.push(*(world.message(room, world.owner, *pieces) for pieces in lines))
    until(rig.all_acknowledged)
    release.set()
    hear(rig, room, "Done.")
    assert "hello" not in claude.noted("prompt")[0]


def test_a_muted_rooms_notices_say_where_they_are_from(rig, world, room):
    world.configure(room, muted=True)
    say(rig, room, "/stop")
    assert hear(rig, world.direct, "Nothing was running").startswith('In the group "Site":')


def test_while_the_members_cannot_be_read_a_room_waits_and_no_other_chat_does(rig, world, claude, room):
    world.mischief.rest_down.add("/users")
    waiting, name = say(rig, room, "do:say,Later."), rig.drop({"chat_id": room, "text": "Held."})
    until(lambda: len(rig.calls("/users")) > 6)
    assert claude.turn("do:say,Now.") == "Now."
    assert len(rig.said(room)) == 1 and len(claude.noted("prompt")) == 1
    world.mischief.rest_down.clear()
    rig.expect(waiting, State.ANSWERED)
    assert rig.receipt(name)["chat_id"] == room and rig.said(room)[1:] == ["Held.", "Later."]


def test_a_rooms_schedules_run_there_and_move_with_its_reminders(rig, world, claude):
    clock = Clock(rig)
    rig.patch(clock.patch)
    start(rig)
    room = open_room(rig)
    origin = {"run_in": room, "project": str(rig.folder / "site")}
    name = rig.drop({"action": "schedule", "text": "do:where,1", "cron": "0 8 * * *"} | origin)
    rig.receipt(name, "pending_answer")
    reply(rig, "yes", chat=room)
    rig.receipt(name, "done")
    reminder = rig.drop({"chat_id": room, "text": "Stretch.", "at": hour(99)})
    clock.set(2)
    until(lambda: rig.said(room)[-1] == "1")
    assert command(rig, "/schedules") == "Nothing is scheduled."

    say(rig, room, "/close")
    heard(rig, "closed the work room")
    assert "Stretch." in command(rig, "/schedules")
    clock.set(26)
    assert hear(rig, world.direct, "In site") == "In site:\n1"
    assert claude.noted("where") == [[1, str(rig.folder / "site")]] * 2
    assert (rig.home.outbox / reminder).exists()


def test_a_room_closes_when_the_preset_is_taken_away(rig, world, room):
    rig.stop()
    rig.start(groups="on")
    hear(rig, world.direct, "needs a preset")
