"""Who may do what, and where its words may go."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.rules import trust
from bridge.rules.silence import answer_text, errand_mark
from bridge.rules.trust import Candidate, ErrandStep, Origin, access_for
from bridge.rules.values import Message, Reason
from bridge.rules.wake import Allowance, charge

origins = st.builds(Origin, st.sampled_from(["direct", "work room", "other"]), *[st.booleans()] * 3)
guests = st.sampled_from(["ada", "bob"])


@given(origins)
def test_no_guests_word_gets_the_owners_set_up_and_only_their_errand_gets_tools(origin):
    if (access := access_for(origin)) and not origin.is_by_owner:
        assert not access.is_owners
        assert access.has_tools == origin.is_errand
        assert not (access.has_tools and access.keeps_session)


@given(origins)
def test_a_run_with_tools_speaks_only_where_the_owner_alone_reads_or_sees_it_first(origin):
    if (access := access_for(origin)) and access.has_tools:
        assert origin.chat != "other"


@given(origins)
def test_a_turn_never_runs_on_the_other_side_of_a_wall(origin):
    if origin.chat != "direct" and origin.came_to_own_chat != (origin.chat == "work room"):
        assert access_for(origin) is None


@given(st.floats(0, 9), st.floats(0, 9))
def test_whatever_the_clock_says_a_rooms_run_never_reaches_the_later_group_nor_a_guests_the_owner(
    written_at, closed_at
):
    for has_tools in (True, False):
        assert (
            trust.is_for_owner_alone(own_run_has_tools=has_tools, written_at=written_at, closed_at=closed_at)
            is has_tools
        )


@given(st.none() | guests, st.booleans(), st.booleans(), st.booleans(), st.lists(guests))
def test_only_words_that_are_all_the_owners_run_unasked(guest, is_plain, fits, takes_guests, shown):
    step = trust.first_step(
        guest, is_plain_order=is_plain, fits=fits, takes_guests=takes_guests, guests_shown=shown
    )
    assert (step is ErrandStep.DUE) == (guest is None and is_plain)
    assert step is not ErrandStep.OFFERED or (guest and fits and takes_guests)
    assert step is not ErrandStep.ASKING or (guest is None and fits)


@given(st.lists(st.integers(0, 12).map(str), max_size=100))
def test_guests_cause_a_bounded_number_of_notices(askers):
    shown = []
    for guest in askers:
        if (
            trust.first_step(guest, is_plain_order=True, fits=True, takes_guests=True, guests_shown=shown)
            is ErrandStep.OFFERED
        ):
            shown.append(guest)
    assert len(shown) == min(20, sum(min(3, askers.count(guest)) for guest in set(askers)))


kinds = st.sampled_from(["human", "agent", "unknown"])
ways = st.sampled_from([None, "all", "mention", "reply", "name"])


@given(st.lists(st.builds(Candidate, st.uuids().map(str), kinds, ways), max_size=6), st.booleans())
def test_an_errand_is_a_humans_unless_an_agent_came_through_the_door(messages, has_door):
    errand = trust.errand_among(messages, has_door=has_door)
    if errand and errand.kind != "human":
        assert has_door and (errand.kind, errand.addressed_by) == ("agent", "mention")
    humans = [it for it in messages if it.kind == "human"]
    assert errand or not humans
    assert not errand or errand.calls_us or not any(it.calls_us for it in humans)


@pytest.mark.parametrize(
    ("speakers", "count", "brought"),
    [
        ("aba-a", None, "24"),
        ("aab", None, ""),
        ("Aa", None, "1"),
        ("ab-", 2, "12"),
        ("ab", 9, "01"),
        ("aa", 0, ""),
    ],
)
def test_which_lines_an_errand_brings(speakers, count, brought):
    """The asker is a, and A is the asker over an hour ago. The agent is a dash."""
    before = [
        Message(str(n), "c", who.lower(), 0 if who == "A" else 5000, "") for n, who in enumerate(speakers)
    ]
    lines = trust.lines_brought(Message("r", "c", "a", 5001, ""), before, "-", count)
    assert "".join(it.id for it in lines) == brought


def test_the_owners_errand_has_their_set_up_and_no_kept_session():
    access = access_for(Origin("direct", is_errand=True))
    assert access.is_owners and access.has_tools and not access.keeps_session


@pytest.mark.parametrize(
    ("printed", "published", "is_marked"),
    [
        ("On it. <clawchat:errand/>", "On it.", True),
        ("On it.\n\n`<ClawChat:errand />`", "On it.", True),
        ("<clawchat:errand>\nOn it.</clawchat:errand>", "On it.", True),
        ("<clawchat:errand/> <clawchat:no-reply/>", "", True),
        ("NO_REPLY\n<clawchat:errand/>", "", True),
        ("<think><clawchat:errand/></think>No.", "No.", False),
        ('On it. <clawchat:errand lines="2"/>', "On it.", True),
        ("On it. <clawchat:errand lines=N />", "On it.", True),
        ("I run no errands.", "I run no errands.", False),
    ],
)
def test_the_marker_is_never_published(printed, published, is_marked):
    assert (answer_text(printed), bool(errand_mark(printed))) == (published, is_marked)


@given(st.integers(1, 30), st.booleans(), st.lists(st.booleans(), max_size=60))
def test_chatter_never_spends_the_last_fifth_and_a_mention_can(limit, is_for_all, calls):
    spent = 0
    for is_call in calls:
        limits = (0, limit) if is_for_all else (limit, 0)
        cost = charge(["ada"], Allowance("owner", *limits, {"ada": spent}, spent, True), ["ada"] * is_call)
        assert bool(cost.payer) == (spent < (limit if is_call else limit - limit // 5))
        assert (cost.refused is Reason.RESERVED) == (not cost.payer and spent < limit)
        spent += bool(cost.payer)
