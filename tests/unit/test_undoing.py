"""What is in doubt before an `/undo`, and what a run's tools could have written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.agents.deeds import Deeds, Ending, ToolUse
from bridge.rules.undoing import Scope, Situation, Wish, Wrote, doubts_in, files_for, wish_in

FILES = ["a", "web/b", "web/c", "webs"]
some_files = st.lists(st.sampled_from(FILES), unique=True)
branches = st.sampled_from([None, "", "main", "coupons"])
situations = st.builds(
    Situation, some_files, some_files, some_files, some_files, branches, branches, st.booleans()
)


@given(some_files, branches)
def test_a_run_of_edits_alone_is_in_no_doubt(files, branch):
    assert not doubts_in(Situation(files, FILES, [], [], branch, branch, False))


@given(situations)
def test_undo_acts_at_once_only_on_the_agents_untouched_edits(situation):
    is_sure = (
        set(situation.files) <= set(situation.edited) - set(situation.changed_since)
        and not situation.beyond_reach
        and situation.began_on in (None, situation.is_now_on)
        and not situation.skips_a_run
    )
    assert bool(doubts_in(situation)) is not is_sure


@given(situations)
def test_a_doubt_names_only_the_runs_own_files(situation):
    doubts = doubts_in(situation)
    assert {*doubts.not_edited, *doubts.changed_since} <= set(situation.files)


@given(st.text(max_size=8) | st.sampled_from(["all", "edits", *FILES]), some_files, some_files)
def test_no_form_reaches_past_the_run(argument, files, edited):
    assert set(files_for(wish_in(argument), files, edited)) <= set(files)


@pytest.mark.parametrize(
    ("typed", "scope"),
    [
        *[(it, Scope.IF_SURE) for it in ("", "please", ".", "。")],
        *[(it, Scope.ALL) for it in ("all", "All.", "all, please")],
        ("EDITS!", Scope.EDITS),
        *[(it, Scope.PATH) for it in ("./all", ".all", "all/", "all the rest", "*", "-", "_all")],
    ],
)
def test_the_forms_as_people_type_them(typed, scope):
    assert wish_in(typed).scope is scope


def test_a_path_matches_however_its_letters_are_composed():
    assert files_for(Wish(Scope.PATH, "caf\u00e9"), ["cafe\u0301/menu"], []) == ["cafe\u0301/menu"]


@pytest.mark.parametrize(
    ("call", "wrote"),
    [
        (ToolUse("1", "looks"), Wrote.NOTHING),
        (ToolUse("1", "runs", "grep -n x /etc/hosts | head"), Wrote.NOTHING),
        (ToolUse("1", "runs", "pytest -q && git commit -am x"), Wrote.PERHAPS),
        (ToolUse("1", "runs", "echo x > made"), Wrote.ANYTHING),
        (ToolUse("1", "runs", ""), Wrote.ANYTHING),
        (ToolUse("1", "other"), Wrote.ANYTHING),
    ],
)
def test_a_tool_can_write_unless_it_is_known_not_to(tmp_path, call, wrote):
    deeds = Deeds(tmp_path)
    deeds.note(call)
    assert deeds.wrote() is wrote


def test_a_refused_command_is_no_reason_to_doubt_an_earlier_run(tmp_path):
    deeds = Deeds(tmp_path)
    deeds.note(ToolUse("1", "runs", "rm -r src"))
    deeds.note_end("1", Ending.REFUSED)
    assert deeds.wrote() is Wrote.PERHAPS


def test_only_an_edit_that_worked_counts_and_it_counts_where_its_link_leads(tmp_path):
    (tmp_path / "link").symlink_to("target")
    deeds = Deeds(tmp_path)
    for name, ending in (("link", Ending.WORKED), ("other", Ending.FAILED)):
        deeds.note(ToolUse(name, "edits", paths=[name]))
        deeds.note_end(name, ending)
    assert deeds.edited == {str(tmp_path.resolve() / "target")}
