from hypothesis import given
from hypothesis import strategies as st

from bridge.rules.takers import Taker, Takers, Waiter, taker_of

terminals = st.sampled_from(["shop", "site"])
flags = [st.booleans()] * 4
turns = st.builds(Waiter, *flags, st.frozensets(terminals))
takers = st.builds(Takers, st.none() | terminals, st.booleans(), st.booleans())


@given(turns, takers)
def test_a_turn_goes_only_to_a_taker_that_is_there(turn, there):
    present = {
        Taker.SESSION: there.session,
        Taker.OWN_HOST: there.runs_a_host,
        Taker.FOLDERS: not there.runs_a_host,
    }
    assert present.get(taker_of(turn, there), turn.quoted_terminals)


@given(turns, takers)
def test_what_quotes_a_terminal_reaches_that_one_or_nobody(turn, there):
    if turn.quoted_terminals - {there.session}:
        assert taker_of(turn, there) is Taker.NOBODY


@given(turns, takers)
def test_another_chat_reaches_a_session_only_with_groups_on_and_no_host(turn, there):
    taker = taker_of(turn._replace(is_direct=False, quoted_terminals=frozenset()), there)
    assert (taker is Taker.SESSION) == bool(there.session and there.groups and not there.runs_a_host)


def test_beside_a_host_it_takes_only_the_owners_new_words():
    there = Takers("shop", runs_a_host=True, groups=True)
    assert taker_of(Waiter(is_direct=True), there) is Taker.SESSION
    for change in ({"is_written": False}, {"is_new": False}, {"refuses_a_run": True}):
        assert taker_of(Waiter(is_direct=True, **change), there) is Taker.OWN_HOST
