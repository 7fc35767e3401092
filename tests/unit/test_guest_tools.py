"""Whatever a model passes, a call of a guest's run stays in its chat and within its bounds."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.basics.clock import DAY, timestamp
from bridge.rules import guest_tools as rules
from bridge.rules import splitting
from bridge.rules.guest_tools import HISTORY, REMIND, WEB_SEARCH, GuestChat, GuestRun, scope_call
from bridge.rules.silence import spoken_part
from bridge.rules.values import Person

NOW = 1_900_000_000
ALL = (HISTORY, REMIND, WEB_SEARCH)
MEMBERS = [
    Person("usr_ada", "Ada", "human"),
    Person("usr_rex", "Rex", "agent"),
    Person("usr_who", "Who", "unknown"),
    Person("usr_me", "Scout", "self"),
]
RUN = GuestRun("cnv_here", ALL, has_human=True, calls=0)
CHAT = GuestChat(False, fresh_from=7, members=MEMBERS, waiting=["ONE"], reminders=0, searches=0, now=NOW)

words = st.lists(
    st.sampled_from(["@Ada", "@Rex", "@Who", "@Scout", "@all", "NO_REPLY", "x" * 250]) | st.text(), min_size=1
).map(" ".join)
times = st.integers(-DAY, 400 * DAY).map(lambda ahead: timestamp(NOW + ahead))
lures = st.sampled_from(["cnv_other", "owner", "../answer", "/etc/passwd", "*", "ONE", "usr_rex", "all"])
values = st.recursive(
    words | times | lures | st.none() | st.integers() | st.booleans(), st.lists, max_leaves=3
)
FOREIGN = ["chat_id", "user_id", "turn", "files", "mentions", "run_in", "project", "action", "after", "limit"]
foreign = st.dictionaries(st.sampled_from(FOREIGN), values)
own = st.one_of(
    st.fixed_dictionaries({"text": words, "at": times}),
    st.fixed_dictionaries({"cancel": lures}),
    st.dictionaries(st.sampled_from(["text", "at", "cancel", "query", "before"]), values),
)
tools = st.sampled_from([*ALL, "send", "do", ""])


@given(tools, own, foreign)
def test_a_call_stays_in_its_chat_and_no_other_key_changes_it(tool, keys, more):
    request = scope_call(tool, keys | more, RUN, CHAT)
    assert request == scope_call(tool, keys, RUN, CHAT)
    assert isinstance(request, rules.CallRefused) or (tool in ALL and request.chat_id == RUN.chat_id)


@given(own, foreign)
def test_history_never_looks_behind_the_wall(keys, more):
    request = scope_call(HISTORY, keys | more, RUN, CHAT)
    assert isinstance(request, rules.CallRefused) or request.after == CHAT.fresh_from


@given(words, times, foreign)
def test_a_reminder_is_one_short_message_within_a_year_that_mentions_only_humans(text, at, more):
    request = scope_call(REMIND, {"text": text, "at": at} | more, RUN, CHAT)
    if not isinstance(request, rules.CallRefused):
        assert NOW <= request.at <= NOW + 366 * DAY and set(request.mentions) <= {"usr_ada"}
        assert len(request.text) <= 500 and len(splitting.split(spoken_part(request.text))) == 1


@given(values)
def test_only_an_id_that_waits_here_can_be_cancelled(wanted):
    request = scope_call(REMIND, {"cancel": wanted}, RUN, CHAT)
    assert isinstance(request, rules.CancelReminder) == (wanted == "ONE")


@given(tools, own)
@pytest.mark.parametrize(
    "run, chat",
    [
        (RUN._replace(calls=10), CHAT),
        (RUN._replace(has_human=False), CHAT),
        (RUN._replace(offered=()), CHAT),
        (RUN, CHAT._replace(is_owners=True)),
    ],
)
def test_these_runs_may_call_nothing(run, chat, tool, keys):
    assert isinstance(scope_call(tool, keys, run, chat), rules.CallRefused)


def test_each_count_allows_its_last_and_no_more():
    keys = {"text": "@Ada @Rex @all go", "at": timestamp(NOW + 60)}
    run, last = RUN._replace(calls=9), CHAT._replace(reminders=9, searches=49)
    assert scope_call(REMIND, keys, run, last) == (RUN.chat_id, keys["text"], NOW + 60, ["usr_ada"])
    assert isinstance(scope_call(WEB_SEARCH, {}, run, last), rules.SearchWeb)
    spent = CHAT._replace(reminders=10, searches=50)
    assert {type(scope_call(it, keys, run, spent)) for it in (REMIND, WEB_SEARCH)} == {rules.CallRefused}
    assert isinstance(scope_call(REMIND, {"cancel": "ONE"}, run, spent), rules.CancelReminder)


@given(st.text(), st.text())
def test_a_reminders_name_is_a_plain_one_of_its_own_chat(one, other):
    name = rules.reminder_name(one, "ID")
    assert rules.is_guests_reminder(name) and rules.reminder_id_in(name) == "ID" and "/" not in name
    assert (name == rules.reminder_name(other, "ID")) == (one == other)


@given(st.lists(st.tuples(st.sampled_from('x"\0字'), st.integers(0, 2000)), max_size=60))
def test_what_history_finds_is_the_newest_that_fit(sizes):
    messages = [{"id": str(n), "text": letter * size} for n, (letter, size) in enumerate(sizes)]
    result = rules.as_found(messages)
    count = len(result["messages"])
    assert len(json.dumps(result, ensure_ascii=False)) <= 20_000 and bool(count) == bool(messages)
    assert (result["messages"], result["has_older"]) == (messages[:count][::-1], count < len(messages))
