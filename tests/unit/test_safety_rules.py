"""The pure functions that decide what is asked, masked, stopped or deleted."""

import json
import re
from collections import Counter
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.agents.commands import to_retry
from bridge.agents.guarding import RUNS_LATER, is_free_to_edit
from bridge.basics.clock import DAY
from bridge.daemon.chores import cutoffs
from bridge.formats.requests import ACTIONS, Request, parse
from bridge.mcp.audience import Audience
from bridge.mcp.tools import for_session
from bridge.rules import masking
from bridge.rules.commands import WITH_PRESET, command_in
from bridge.rules.showing import visible
from bridge.rules.values import Agent, Message
from bridge.turns.turns import TurnRecord

OWN, OTHER, TURN = "cnv_own", "cnv_other", "0" * 26
SPEAKING = {"send", "react", "typing"}
FREE = {"ask", "withdraw", "history", "schedule", "list_scheduled", "cancel_scheduled", "list_conversations"}
FREE |= {"list_friends", "get_conversation", "list_members", "retry"}
FREE |= {
    f"orchestrate.{it}"
    for it in ["list_agents", "get_agent", "list_groups", "get_group", "get_connect_code", "team", "stage"]
}

passed = st.fixed_dictionaries(
    {},
    optional={
        "ask_first": st.just(False),
        "by_model": st.just(False),
        "run_in": st.sampled_from([OWN, OTHER]),
        "approved": st.just([]),
    },
)


@given(st.sampled_from(list(ACTIONS)), passed, st.sampled_from([OWN, OTHER, None]))
def test_whatever_a_model_passes_only_reading_and_its_own_chat_are_free(action, keys, chat_id):
    marked = for_session({"action": action} | keys, Audience(True, OWN, "/project"), TURN)
    request = ACTIONS[marked.pop("action")](**marked | {"text": "hi"})
    assert request.asks_first(chat_id) is not (action in FREE or (action in SPEAKING and chat_id == OWN))


@given(st.sampled_from(list(ACTIONS)), st.booleans(), st.sampled_from([OWN, OTHER]))
def test_a_script_is_asked_about_only_if_it_says_so(action, ask_first, chat_id):
    request = ACTIONS[action](ask_first=ask_first, run_in=OWN, text="hi")
    assert request.asks_first(chat_id) is (ask_first and action not in ("ask", "schedule", "retry"))


def test_a_new_action_asks():
    class Launch(Request):
        action = "launch"

    assert Launch(by_model=True, run_in=OWN).asks_first(OWN)


@pytest.mark.parametrize(
    ("given_", "turn", "target"),
    [
        ({"action": "send", "text": "hi"}, TURN, (TURN, None, None)),
        ({"action": "send", "text": "hi"}, None, (None, OWN, None)),
        ({"action": "send", "text": "hi", "chat_id": OTHER}, TURN, (None, OTHER, None)),
        ({"action": "react", "emoji": "👍", "chat_id": OWN}, TURN, (TURN, OWN, None)),
        ({"action": "history"}, TURN, (None, None, None)),
        ({"action": "orchestrate.list_agents", "purpose": "p"}, TURN, (TURN, None, None)),
    ],
)
def test_a_session_acts_on_its_own_chat_and_turn(given_, turn, target):
    assert parse(json.dumps(for_session(given_, Audience(True, OWN, "/p"), turn)).encode()).target == target


values = st.text("abcXYZ019_-+/=. ;$'\n", min_size=16, max_size=24).filter(lambda it: it == it.strip())


@given(st.lists(values, min_size=1, max_size=3), st.text("abc \n<>$", max_size=6))
def test_no_secret_is_left_whole(secrets, gap):
    named = masking.secrets_in({f"KEY_{n}": value for n, value in enumerate(secrets)})
    hidden = masking.masked(gap.join([gap, *secrets, gap]), named)
    assert not any(secret in hidden for secret in secrets) and "<$KEY_" in hidden


@given(values, st.text("rm -f;$|`'\n", max_size=10))
def test_a_mask_in_a_question_hides_no_shell_syntax(secret, command):
    text = f"{command} {secret} {command}"
    hidden = masking.masked(text, {secret: masking.Secret("KEY")}, in_question=True).replace("<$KEY>", "")
    assert re.sub(r"[\w+/=.-]", "", hidden) == re.sub(r"[\w+/=.-]", "", text)


def test_only_a_long_value_under_a_secrets_name_is_masked():
    variables = {"DB_PASSWORD": "postgres", "EDITOR": "a" * 20, "api_key": "b" * 16, "KEY>; x": "c" * 16}
    hidden = masking.masked(" ".join(variables.values()), masking.secrets_in(variables))
    assert hidden == f"postgres {'a' * 20} <$api_key> <$SECRET>"


def test_the_password_in_an_address_is_a_secret_under_any_name():
    variables = {
        "DATABASE_URL": f"postgres://shop:{'p@' * 8}@db:5432/shop",
        "SITE": "https://shop.test:8443/a@b",
    }
    hidden = masking.masked(" ".join(variables.values()), masking.secrets_in(variables))
    assert hidden == "postgres://shop:<$DATABASE_URL>@db:5432/shop https://shop.test:8443/a@b"


@given(st.integers(1, 400), st.floats(0, 4e9), st.floats(0, 4e9), st.floats(0, 4e9))
def test_a_file_goes_only_when_it_is_old_by_both_clocks(days, server, machine, modified):
    rows_before, files_before = cutoffs(days, server, machine)
    assert (modified < files_before) is (modified < server - days * DAY and modified < machine - days * DAY)
    assert rows_before == server - days * DAY


@pytest.mark.parametrize(
    ("command", "spellings"),
    [
        (
            "/stop",
            [
                "/stop",
                "／stop",
                "/STOP!",
                "/stop。",
                "@Scout /stop.",
                "Stop!",
                "停止",
                "please stop",
                "stop stop",
            ],
        ),
        (
            "/stop (and more)",
            ["/stop now", "/stop, wrong file\nsorry", "/stop现在", "/stop (and more)", "/stop " + "x" * 5000],
        ),
        ("/status", ["/status?", "／Status！", "/status ."]),
        ("/project a.b.", ["/project a.b.", "/project: a.b."]),
        (
            "None",
            [
                "/stopwatch",
                "/stop-server",
                "/stop/x",
                "/stop.sh",
                "stop the server",
                "/new plan",
                "don't stop",
            ],
        ),
    ],
)
def test_commands_as_people_type_them(command, spellings):
    def read(text):
        return str(
            command_in(
                Message("m", OWN, "usr_o", 0, text), text, Agent("usr_me", "Scout", ""), WITH_PRESET, True
            )
        )

    assert {text: read(text) for text in spellings} == dict.fromkeys(spellings, command)


def test_a_bare_stop_is_only_a_word_when_no_live_run_is_under_way():
    assert command_in(Message("m", OWN, "usr_o", 0, "stop"), "stop", Agent("usr_me", "Scout", "")) is None


def test_an_emoji_is_shown_as_it_is_but_hides_nothing():
    assert visible("❤️ 👨‍👩‍👧 👍🏽") == "❤️ 👨‍👩‍👧 👍🏽"
    assert visible("a\ufe0f ❤\ufe0f\ufe0f x\u200dy") == "a<U+FE0F> ❤\ufe0f<U+FE0F> x<U+200D>y"


parts = st.lists(
    st.sampled_from(["src", ".github", ".gitignore", "..", "home", "outbox", *RUNS_LATER, ".GIT"]),
    max_size=4,
)


@given(st.sampled_from(["/project", "/project2", "/"]), parts)
def test_an_edit_is_free_only_inside_the_project_and_away_from_what_runs_later(root, inner):
    is_plain = not {".GIT", "..", *RUNS_LATER} & set(inner) and inner[:2] != ["home", "outbox"]
    is_free = is_free_to_edit(
        PurePath(root, *inner), [PurePath("/project")], [PurePath("/project/home/OUTBOX")]
    )
    assert is_free is (root == "/project" and is_plain)


@pytest.mark.parametrize("hook", [".git/hooks/pre-commit", ".husky/pre-commit", "web/.githooks/pre-push"])
def test_a_hook_is_guarded_in_its_usual_folders(hook):
    assert not is_free_to_edit(PurePath("/project", hook), [PurePath("/project")], [])


@given(
    st.lists(st.tuples(st.sampled_from([None, "shop", "site"]), st.sampled_from([None, "daily", "weekly"])))
)
def test_retry_never_leaves_its_project_or_runs_a_schedule_twice(failures):
    failed = [
        TurnRecord(f"{n:03}", OWN, 0, "owner", n, n, "m", project) for n, (project, _) in enumerate(failures)
    ]
    schedules = {record.id: schedule for record, (_, schedule) in zip(failed, failures, strict=True)}
    again, replaced = to_retry(failed, schedules, "shop")
    ran = [record.id for record in again]
    assert sorted(ran + replaced) == [record.id for record in failed if record.project != "site"]
    assert all(count == 1 for schedule, count in Counter(map(schedules.get, ran)).items() if schedule)
    for old in replaced:
        assert schedules[old] and any(new > old and schedules[new] == schedules[old] for new in ran)
