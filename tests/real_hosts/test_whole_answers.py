"""What a real CLI says reaches the chat whole, and a session never fails for ever."""

from bridge.turns.states import State
from tests.real_hosts.model import Cut, Rejection, Tool
from tests.real_hosts.steps import only
from tests.rig import until

TOO_LONG = {
    "codex": Rejection("Your input exceeds the context window of this model.", "context_length_exceeded"),
    "gemini": Rejection(
        "The input token count (3000000) exceeds the maximum number of tokens allowed (1048576)."
    ),
    "opencode": Rejection("Your input exceeds the context window of this model.", "context_length_exceeded"),
}


def test_long_prose_before_a_last_tool_call_is_sent_and_a_short_aside_is_not(agent, rig, live):
    agent.start(preset_live=live)
    agent.as_owner(
        "which gate?", ["It leaves from gate 14.", agent.cli.write(agent.workdir / "a", "x")], "Noted."
    )
    agent.as_owner("again", ["Wait.", agent.cli.write(agent.workdir / "b", "x")], "That is in the notes.")
    assert rig.said() == ["It leaves from gate 14.", "Noted.", "That is in the notes."]


@only("claude", "gemini", "opencode")
def test_an_answer_cut_at_the_output_limit_keeps_its_beginning(agent, rig, live):
    agent.start(preset_live=live)
    agent.as_owner("write a lot", Cut("Chapter one"), "ends here.")
    assert rig.said()[0].startswith("Chapter one")


@only("claude")
def test_both_results_of_a_background_job_are_sent(agent, rig, live):
    agent.start(preset_args="--allowedTools Bash", preset_live=live)
    job = Tool("Bash", {"command": "while [ ! -e go ]; do sleep 0.1; done", "run_in_background": True})
    agent.model.script = [job, "Started.", "Built."]
    rig.tell("build")
    agent.wait_for(lambda: len(agent.model.requests) > 1)
    (agent.workdir / "go").touch()
    until(lambda: rig.said() == ["Started.", "Built."])


@only("codex", "gemini", "opencode")  # Claude Code compacts the session itself.
def test_a_session_that_has_outgrown_the_model_is_replaced_and_the_owner_told(agent, rig, live):
    agent.start(preset_live=live)
    agent.as_owner("bulky-history", "Noted.")
    state, _ = agent.as_owner(
        "next", lambda request: TOO_LONG[agent.name] if "bulky-history" in request else "Fine."
    )
    assert state is State.ANSWERED
    until(lambda: any("outgrown" in text for text in rig.said()))


@only("codex", "opencode")
def test_after_a_tool_call_it_fails_and_the_next_turn_starts_afresh(agent, rig, live):
    agent.start(preset_live=live)
    agent.as_owner("bulky-history", "Noted.")
    state, _ = agent.as_owner("next", agent.cli.write(agent.workdir / "a", "x"), TOO_LONG[agent.name])
    assert state is State.FAILED
    assert "bulky-history" not in agent.as_owner("and now?", "Fine.")[1]
    assert any("outgrown" in text for text in rig.said())


@only("claude", "codex", "opencode")
def test_a_model_that_was_removed_from_the_settings_is_not_used_again(agent, rig, live):
    agent.start(
        preset_model="mock/chosen-model" if agent.name == "opencode" else "chosen-model", preset_live=live
    )
    agent.as_owner("the-first-word", "One.")
    assert agent.model.requests[-1]["model"] == "chosen-model"
    rig.stop()
    agent.start(preset_live=live)
    assert "the-first-word" in agent.as_owner("next", "Two.")[1]
    assert agent.model.requests[-1]["model"] != "chosen-model"


def test_words_that_got_an_empty_reply_are_still_known_in_the_next_turn(agent, live):
    agent.start(preset_live=live, context_messages=10)
    agent.as_owner("hello", "Hi.")
    agent.as_owner("the-unanswered-words", "")
    assert "the-unanswered-words" in agent.as_owner("did you get that?", "Yes.")[1]
