"""What each cue does in each phase of a run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.agents.run.phases import Cue, Duty, Phase, on

ENDS_THE_WORK = {
    Phase.PREPARING: (Phase.CALLED_OFF, Duty.DISCARD),
    Phase.WORKING: (Phase.STOPPING, Duty.DISCARD),
    Phase.TIMED_OUT: (Phase.STOPPING, Duty.DISCARD),
    Phase.CONCLUDING: (Phase.CALLED_OFF, Duty.DISCARD),
}
WITH_A_PROMPT_TO_GIVE = (Phase.PREPARING, Phase.WORKING)
each_phase = pytest.mark.parametrize("phase", Phase)


@each_phase
@pytest.mark.parametrize("cue", [Cue.STOP, Cue.RECALL])
def test_a_stop_or_a_recall_ends_the_work_until_the_turns_have_their_fate(phase, cue):
    assert on(phase, cue) == ENDS_THE_WORK.get(phase, (phase, Duty.NOTHING))


@each_phase
def test_only_a_cli_at_work_times_out(phase):
    expected = (Phase.TIMED_OUT, Duty.INTERRUPT) if phase is Phase.WORKING else (phase, Duty.NOTHING)
    assert on(phase, Cue.TIME_OUT) == expected


@each_phase
def test_steering_waits_for_the_work_and_is_left_for_the_next_run_after_it(phase):
    duty = {Phase.PREPARING: Duty.WAIT, Phase.WORKING: Duty.PASS_ON}.get(phase, Duty.NEXT_RUN)
    assert on(phase, Cue.STEERING) == (phase, duty)


@each_phase
def test_an_answer_is_sent_dropped_or_left_to_the_background(phase):
    duties = {Phase.WORKING: Duty.SEND, Phase.TIMED_OUT: Duty.DROP, Phase.STOPPING: Duty.DROP}
    assert on(phase, Cue.ANSWER) == (phase, duties.get(phase, Duty.NOT_OURS))


@each_phase
def test_a_failure_fails_only_a_run_that_has_no_other_end(phase):
    can_fail = phase in (*WITH_A_PROMPT_TO_GIVE, Phase.TIMED_OUT)
    assert on(phase, Cue.FAILURE) == ((Phase.CONCLUDING, Duty.FAIL) if can_fail else (phase, Duty.NOTHING))


@each_phase
@pytest.mark.parametrize(
    ("cue", "sources", "target"),
    [
        (Cue.PROMPT, WITH_A_PROMPT_TO_GIVE, Phase.WORKING),
        (Cue.SUCCESS, WITH_A_PROMPT_TO_GIVE, Phase.CONCLUDING),
        (Cue.SETTLE, (Phase.CONCLUDING, Phase.STOPPING, Phase.CALLED_OFF), Phase.CLEARING_UP),
        (Cue.END, (Phase.CLEARING_UP,), Phase.OVER),
    ],
)
def test_a_run_goes_on_only_in_order(phase, cue, sources, target):
    assert on(phase, cue) == ((target, Duty.GO_ON) if phase in sources else (phase, Duty.NOTHING))


@given(st.lists(st.sampled_from(Cue), max_size=20))
def test_once_discarded_a_run_sends_fails_and_prompts_no_more(cues):
    phase, is_discarded = Phase.PREPARING, False
    for cue in cues:
        phase, duty = on(phase, cue)
        if is_discarded:
            assert duty not in (Duty.SEND, Duty.FAIL, Duty.PASS_ON, Duty.DISCARD)
            assert phase is not Phase.WORKING
        is_discarded |= duty is Duty.DISCARD
