import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.rules import batch, commands, gate, wake
from bridge.rules.values import Agent, Chat, GroupSettings, Message, Reason, Stored, Waiting
from bridge.turns.states import State

US = Agent("usr_me", "Scout", "")
ALL_WAYS = {"mention", "reply", "name"}
KINDS = {"human": "human", "agent": "agent", "unknown": "unknown"}
OPEN_DOOR = wake.Door({"agent"}, 0)


def message(text="hi", sender="human", **fields):
    return Message("msg-1", "cnv_1", sender, 0, text, **fields)


def stored(n, sender="human", addressed_by=None, arrived_at=100, text="hi"):
    return Stored(n, message(text, sender), addressed_by, arrived_at)


@pytest.mark.parametrize(
    ("said", "by_default", "opted_in"),
    [
        (message(mentions=("usr_other", "usr_me")), "mention", "mention"),
        (message(mentions=("all",)), "all", "all"),
        (message(mentions=("usr_other",)), None, None),
        (message(reply_to="ours"), None, "reply"),
        (message(reply_to="theirs"), None, None),
        (message("hey @scout, look"), None, "name"),
        (message("你好@Scout你在吗"), None, "name"),
        (message("＠Scout 在吗"), None, "name"),
        (message("see https://blog.example/@scout"), None, None),
        (message("@Scouting is fun"), None, None),
        (message("mail a@Scout.example"), None, None),
        (message("did @Scout say so?", mentions=("usr_other",)), None, None),
    ],
)
def test_what_addresses_us(said, by_default, opted_in):
    assert gate.addressed_in_group(said, US, {"mention"}, "ours".__eq__) == by_default
    assert gate.addressed_in_group(said, US, ALL_WAYS, "ours".__eq__) == opted_in


@pytest.mark.parametrize(
    ("words", "mentions", "command"),
    [
        (" /Stop ", ("usr_me",), "/stop"),
        ("@Scout /new", (), "/new"),
        ("please /stop", (), None),
        ("/new plan", (), None),
        (" /stop", ("usr_other",), None),
    ],
)
def test_a_command_is_the_whole_message(words, mentions, command):
    found = commands.command_in(message(mentions=mentions), words, US)
    assert (found and found.name) == command


def test_our_name_is_found_without_its_emoji_and_holds_no_command():
    agent = US._replace(name="🦊 Tech/News ✨")
    assert gate.addressed_in_group(message("@tech/news hi"), agent, ALL_WAYS, bool) == "name"
    assert commands.command_in(message(), "＠Tech/News /status", agent) == ("/status", "")


def test_mute_beats_a_mention_and_mention_mode_needs_one():
    assert gate.stopped_by(GroupSettings(muted=True), addressed=True) is Reason.MUTED
    assert gate.stopped_by(GroupSettings(reply_mode="mention"), addressed=False) is Reason.NOT_ADDRESSED
    assert gate.stopped_by(GroupSettings(reply_mode="mention"), addressed=True) is None
    assert gate.stopped_by(GroupSettings(), addressed=False) is None


def test_only_a_group_can_be_closed_to_us():
    muted = GroupSettings(muted=True)
    assert gate.closed_to_us(Chat("c", False), muted, groups_on=False) is None
    assert gate.closed_to_us(Chat("c", True), muted, groups_on=False) is Reason.GROUPS_OFF
    assert gate.closed_to_us(Chat("c", True, gone="left"), muted, groups_on=True) is Reason.LEFT_GROUP


def test_age():
    assert gate.too_old(999, True, now=1001, paired_at=1000) is Reason.BEFORE_PAIRING
    assert gate.too_old(1000, False, now=4601, paired_at=1000) is Reason.OLD_CHATTER
    assert gate.too_old(1000, False, now=4600, paired_at=1000) is None
    assert gate.too_old(1000, True, now=10**6, paired_at=1000) is None


@pytest.mark.parametrize(
    ("timing", "delay", "due"),
    [((0, 4, None), 10, 14), ((0, 29, None), 10, 30), ((0, 50, None), 60, 60), ((0, 9, 5), 600, 5)],
)
def test_when_a_batch_is_due(timing, delay, due):
    assert batch.due_at(batch.Timing(*timing), delay) == due


def test_a_live_mention_ends_its_turn_and_a_backlog_shares_one():
    waiting = [stored(1), stored(2, addressed_by="mention"), stored(3, addressed_by="mention")]
    assert batch.next_turn(waiting, now=100, live_since=0) == waiting[:2]
    assert batch.next_turn(waiting, now=100, live_since=100.1) == waiting
    assert batch.next_turn(waiting, now=130, live_since=0) == waiting


def test_a_turn_is_bounded_in_count_and_size():
    assert len(batch.next_turn((stored(n) for n in range(500)), now=100, live_since=0)) == 200
    assert len(batch.next_turn((stored(n, text="x" * 10**6) for n in range(9)), now=100, live_since=0)) == 2


senders = st.sampled_from(list(KINDS))
ways = st.sampled_from([None, "mention", "all", "reply", "name"])
group_settings = st.builds(GroupSettings, st.booleans(), st.sampled_from(["all", "mention"]), st.just(10))


@given(st.lists(st.tuples(senders, ways), min_size=1), group_settings)
def test_a_wake_needs_a_human_who_passes_the_gate(lines, settings):
    decision = wake.decide([stored(n, *line) for n, line in enumerate(lines, 1)], KINDS, settings, None)
    passes = [
        sender == "human" and not settings.muted and (way or settings.reply_mode == "all")
        for sender, way in lines
    ]
    assert decision.wake == any(passes)


@given(st.lists(st.tuples(senders, ways)))
def test_the_door_admits_one_agent_turn_for_each_human_line(lines):
    used_at, humans, allowance = None, [], 1
    for n, (sender, way) in enumerate(lines, 1):
        if sender == "human":
            humans.append(n)
            allowance = 1
            continue
        door = wake.Door({"agent"}, wake.door_opens_after(used_at, [h for h in humans if h > (used_at or 0)]))
        decision = wake.decide([stored(n, sender, way)], KINDS, GroupSettings(), door)
        assert decision.wake == (sender == "agent" and way == "mention" and allowance == 1)
        allowance -= decision.wake
        used_at = decision.door_used_at or used_at


def test_the_door_is_for_listed_members_of_an_unmuted_group():
    knock = [stored(1, "agent", "mention")]
    assert wake.decide(knock, KINDS, GroupSettings(), OPEN_DOOR).wake
    assert not wake.decide(knock, KINDS, GroupSettings(muted=True), OPEN_DOOR).wake
    assert not wake.decide(knock, KINDS, GroupSettings(), wake.Door(set(), 0)).wake


def test_a_human_line_opens_the_door_only_for_mentions_that_follow_it():
    door = wake.Door({"agent"}, open_after=5)
    before, after = (
        wake.decide([stored(n, "agent", "mention")], KINDS, GroupSettings(), door) for n in (4, 6)
    )
    assert (before.reasons, after.reasons) == ([Reason.DOOR_SHUT], [Reason.WOKE])


def test_pacing_ignores_sends_from_before_the_clock_was_set_back():
    assert [gate.pause_before_sending(oldest, 100) for oldest in (None, 30, 70, 10**6)] == [0, 0, 30, 0]


def test_every_reason_but_our_own_can_be_explained():
    fates = [fate for fate in (*Waiting, *Reason, *State) if fate is not Reason.OWN]
    assert all(fate.outcome and fate.sentence.endswith(".") for fate in fates)
