"""The rule that says who pays for a wake."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.rules.values import Reason
from bridge.rules.wake import Allowance, Charge, charge

FREE = Charge()
ONE_IS_OUT = Charge(refused=Reason.GUEST_OVER_BUDGET)
ALL_ARE_OUT = Charge(refused=Reason.GUESTS_OVER_BUDGET)

guests = st.sampled_from(["ada", "bob", "cy"])
wakers = st.lists(guests, min_size=1, max_size=4)
limits = st.integers(0, 6)
spending = st.dictionaries(guests, st.integers(0, 8))


def allowance(per_guest, for_all, spent):
    return Allowance("owner", per_guest, for_all, spent, sum(spent.values()))


@pytest.mark.parametrize(
    ("senders", "per_guest", "for_all", "spent", "expected"),
    [
        (["ada"], 2, 5, {}, Charge("ada")),
        (["ada"], 2, 5, {"ada": 1, "bob": 3}, Charge("ada")),
        (["ada"], 2, 5, {"ada": 2}, ONE_IS_OUT),
        (["ada"], 2, 5, {"ada": 4}, ONE_IS_OUT),
        (["ada"], 2, 5, {"bob": 5}, ALL_ARE_OUT),
        (["ada"], 2, 2, {"ada": 2}, ONE_IS_OUT),
        (["ada", "bob"], 2, 5, {}, Charge("ada")),
        (["ada", "bob"], 2, 5, {"ada": 2}, Charge("bob")),
        (["ada", "bob"], 2, 2, {"ada": 2}, ALL_ARE_OUT),
        (["ada"], 0, 5, {"ada": 4}, Charge("ada")),
        (["ada"], 2, 0, {"bob": 999}, Charge("ada")),
        (["ada", "owner"], 2, 5, {}, FREE),
    ],
)
def test_who_pays(senders, per_guest, for_all, spent, expected):
    assert charge(senders, allowance(per_guest, for_all, spent)) == expected


@given(st.lists(guests), st.lists(guests), limits, limits, spending)
def test_a_wake_that_the_owner_shares_is_always_free(before, after, per_guest, for_all, spent):
    assert charge([*before, "owner", *after], allowance(per_guest, for_all, spent)) == FREE


@given(wakers, limits, limits, spending)
def test_any_other_wake_is_either_paid_by_a_sender_or_refused(senders, per_guest, for_all, spent):
    payer, refused = charge(senders, allowance(per_guest, for_all, spent))
    assert (payer is None) if refused else (payer in senders)


@given(wakers, spending)
def test_without_limits_nobody_is_refused(senders, spent):
    assert charge(senders, allowance(0, 0, spent)) == Charge(senders[0])


@given(st.lists(wakers, max_size=30), st.integers(1, 4), st.integers(1, 9))
def test_a_day_never_passes_a_limit_and_never_refuses_below_both(batches, per_guest, for_all):
    spent = Counter()
    for senders in batches:
        if payer := charge(senders, allowance(per_guest, for_all, spent)).payer:
            spent[payer] += 1
        else:
            assert spent.total() == for_all or all(spent[guest] == per_guest for guest in senders)
        assert spent.total() <= for_all
        assert max(spent.values()) <= per_guest
