import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.agents.clis.guests import inert_prompt
from bridge.agents.events import Prompt
from bridge.agents.workplace import Workplace
from bridge.basics import ids
from bridge.inbound.attachments import safe_name
from bridge.rules import masking, mentions, splitting, teams
from bridge.rules.batch import share_out
from bridge.rules.silence import answer_text, is_marker, spoken_part, without_markers
from bridge.rules.values import Message, Person

FAMILY = "👨‍👩‍👧‍👦"
ANN, ANN_LEE, BO, OTHER_BO = (
    Person(f"usr_{n}", name, "human") for n, name in enumerate(["Ann", "Ann Lee", "Bo", "bo"])
)


@pytest.mark.parametrize(
    "text",
    [
        "<clawchat:no-reply/>",
        "Well. [ClawChat : no_reply]",
        "Nothing to add.\n`<clawchat:no-reply/>`",
        "Nothing to add. `[ClawChat : no_reply]`",
        "`<clawchat:no-reply/>` Nothing to add.",
        "ClawChat: no reply.",
        "clawchat:SILENT.",
        "clawchat:noreply好",
        " NO_REPLY\n",
        "NO REPLY",
        "[silent]",
        "SILENT",
        " \n",
    ],
)
def test_silence(text):
    assert spoken_part(text) == ""


@pytest.mark.parametrize(
    "text", ["I got NO_REPLY from them.", "clawchat:silently", "Silent", "NO_REPLY\nis what it said", " hi "]
)
def test_what_only_looks_like_silence(text):
    assert spoken_part(text) == text


@pytest.mark.parametrize("text", ["ClawChat: no reply yet", "Email: agreed.\nClawChat: no reply."])
def test_a_marker_with_spaces_and_no_brackets_is_prose(text):
    assert spoken_part(text) == answer_text(text) == text


@pytest.mark.parametrize("marker", ["<clawchat:no-reply/>", "[ClawChat : no reply]", "clawchat:silent"])
def test_a_marker_inside_a_text_is_made_harmless(marker):
    assert spoken_part(f"Print {marker} to pass.") == "Print (silence marker) to pass."
    assert spoken_part(f"`{marker}` is how to pass.") == "`(silence marker)` is how to pass."
    assert spoken_part(f"To pass, print `{marker}`.") == "To pass, print `(silence marker)`."


def test_a_marker_after_prose_is_cut_off():
    assert spoken_part("Done.\r\n\r\nNO_REPLY\r\n") == "Done."


def test_a_notice_that_quotes_a_marker_still_speaks():
    assert "stderr" in spoken_part(without_markers("stderr: <clawchat:no-reply/>"))


def test_a_cut_prefers_a_paragraph_then_a_line_then_a_word():
    assert splitting.split("aa\n\nbb\ncc dd", 10) == ["aa", "bb\ncc dd"]
    assert splitting.split("aa bb\ncc dd ee", 10) == ["aa bb", "cc dd ee"]
    assert splitting.split("aa bb cc dd", 10) == ["aa bb cc", "dd"]


def test_the_limit_counts_utf16_units():
    assert [len(splitting.split(text)) for text in ("x" * 4000, "x" * 4001, "🦀" * 2000, "🦀" * 2001)] == [
        1,
        2,
        1,
        2,
    ]


@pytest.mark.parametrize("emoji", [FAMILY, "🇩🇪", "👍🏽", "1️⃣"])
def test_no_cut_falls_inside_an_emoji(emoji):
    parts = splitting.split("x" + emoji * 2500)
    assert [part.replace(emoji, "") for part in parts] == ["x"] + [""] * (len(parts) - 1)
    assert splitting.is_lone_emoji(emoji) and not splitting.is_lone_emoji(emoji * 2)


@given(st.lists(st.sampled_from(["word", " ", "\n", "\n\n", FAMILY, "é", "x" * 70]), max_size=80))
def test_split_text_joins_back(pieces):
    text = "".join(pieces)
    parts = splitting.split(text, 60)
    assert all(splitting.units(part) <= 60 for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


@given(
    st.lists(
        st.lists(st.sampled_from(["a = 1", "", "    b()", "y" * 90]), min_size=1, max_size=30), max_size=4
    )
)
def test_every_part_has_whole_code_fences(blocks):
    text = "\n".join("prose\n```python\n" + "\n".join(block) + "\n```" for block in blocks)
    parts = splitting.split(text, 60)
    assert all(splitting.units(part) <= 60 and part.count("```") % 2 == 0 for part in parts)
    without_fences = [
        "".join(whole.replace("```python", "").replace("```", "").split())
        for whole in ("\n".join(parts), text)
    ]
    assert without_fences[0] == without_fences[1]


def test_only_an_unambiguous_name_outside_code_is_a_mention():
    assert mentions.named_in("@Ann Lee, @Bo and `@Ann`", [ANN, ANN_LEE, BO, OTHER_BO]) == [ANN_LEE]


def test_a_mention_stands_where_its_name_does_or_else_first():
    assert mentions.weave(["one", "ask @ann now"], [ANN, BO]) == [[BO, " ", "one"], ["ask ", ANN, " now"]]


@pytest.mark.parametrize("pattern", teams.PATTERNS)
def test_every_team_pattern_keeps_the_rules_that_stop_it(pattern):
    text = teams.describe(pattern, owner="OWNER", lead="LEAD", workers=["W1", "W2"], checker="CHECK")
    assert text.splitlines()[-1].startswith("Stop:") and "real @-mention" in text
    assert ("only the verdict" in text) == teams.PATTERNS[pattern].needs_checker


def test_a_stage_line_is_added_once_and_deletes_nothing():
    once = teams.with_line("Be  kind. ", "Join in.")
    assert (once, teams.with_line(once, "Join in.")) == ("Be  kind. \nJoin in.", once)


@given(st.text() | st.sampled_from(["..", "../../x", "C:\\a\\b.txt", "\U00020000" * 300]))
def test_an_attachments_name_is_one_harmless_path_part(name):
    safe = safe_name(1, name)
    assert safe.startswith("1-") and safe.isprintable() and "/" not in safe and len(safe.encode()) < 255


@pytest.mark.parametrize(
    ("printed", "published"),
    [
        ("**NO_REPLY**", ""),
        ("`[SILENT]`.", ""),
        ("```\nNO_REPLY\n```", ""),
        ("Done.\n\n_NO_REPLY_", "Done."),
        ("<think>clawchat:no-reply, or not?</think>\n\nSunday.", "Sunday."),
        ("<think>Hm.</think>NO_REPLY", ""),
        ("The <think> tag ends with </think>.", "The <think> tag ends with </think>."),
        ("Silent.", "Silent."),
    ],
)
def test_what_is_published_of_a_models_answer(printed, published):
    assert (answer_text(printed), is_marker(printed)) == (published, not published)


def test_reasoning_alone_is_an_empty_answer_and_not_chosen_silence():
    assert (answer_text("<think>Hm.</think>"), is_marker("<think>Hm.</think>")) == ("", False)


@pytest.mark.parametrize(
    "text",
    [
        "https://blog.example/@ann/notes",
        "https://a.example/?u=x,@ann",
        "node_modules/@ann",
        "npm i @ann/tools",
        "bo@ann.example",
        "@ann@social.example",
        "@ann.example",
        "~~~\n@Ann\n~~~",
        "``@Ann``",
        "``a ` @Ann``",
        "[@Ann](https://social.example/ann)",
        "C:\\scopes\\@ann",
        "Write:\n\n    import ann\n    @Ann\n    def go(): ...",
    ],
)
def test_a_name_in_a_link_a_path_an_address_or_code_is_plain_text(text):
    assert mentions.named_in(text, [ANN]) == []
    assert mentions.weave([text], [ANN])[0][-1] == text


@pytest.mark.parametrize(
    "text",
    [
        "[@Ann] hi",
        "1. Jobs\n\n    - @Ann",
        "Jobs\n\n    code\n@Ann",
        "@Ann.",
        "(@Ann)",
        "**@Ann**",
        "ask @Ann's dog",
        "＠Ann 你好",
        "@Ann Leeway",
        "İ @Ann",
    ],
)
def test_a_name_in_prose_is_a_mention(text):
    assert mentions.named_in(text, [ANN, ANN_LEE]) == [ANN]


@given(st.integers(1, 40), st.integers(0, 70), st.sampled_from(["\n", "\r\n"]))
def test_each_part_of_a_table_has_its_header_and_no_other_part_has(rows, lead, newline):
    head = f"| a | b |{newline}|---|:-:|{newline}"
    text = "w " * lead + "\n\n" + head + newline.join(f"| r{n} | x |" for n in range(rows)) + "\nafter" * 30
    parts = splitting.split(text, 80)
    assert all(splitting.units(part) <= 80 and (head in part) == ("| r" in part) for part in parts)
    assert sum(part.count("| r") for part in parts) == rows


def test_a_secret_is_masked_even_where_the_text_begins_inside_it():
    secrets = masking.secrets_in(
        {"my_api_key": "sk-0123456789abcdef", "KEYBOARD": "us", "PATH": "/usr/local/bin"}
    )
    assert (
        masking.masked_failure("456789abcdef us /usr/local/bin sk-0123456789abcdef", secrets)
        == "*** us /usr/local/bin ***"
    )


@pytest.mark.parametrize(
    ("typed", "escaped"),
    [
        ("@Bob and a@b.example/@c", False),
        ("@好", False),
        ("@/etc/passwd", True),
        ("@~/x", True),
        ("@a/../../x", True),
        ('@"/a b"', True),
        ("@a\\ ../x", True),
    ],
)
def test_only_an_at_sign_that_could_leave_a_guests_folder_is_escaped(typed, escaped):
    place = Workplace(None, None, "chat")
    assert inert_prompt(place, Prompt(typed, None, "guest")) == ("\\" + typed if escaped else typed)


@given(st.lists(st.tuples(st.integers(0, 50_000), st.integers(1, 5)), max_size=12), st.integers(0, 100_000))
def test_quotes_and_context_share_what_is_left_and_keep_their_least(entries, spare):
    messages = [
        (Message(str(n), "c", "u", 0, "x" * size), copies) for n, (size, copies) in enumerate(entries)
    ]
    kept = share_out(messages, spare)
    for whole, _ in messages:
        assert len(kept[whole.id].text) >= min(len(whole.text), 2000)
        assert kept[whole.id].truncated == (kept[whole.id].text != whole.text)
    total = sum(len(kept[whole.id].text) * copies for whole, copies in messages)
    assert total <= max(spare, 2000 * sum(copies for _, copies in messages))


def test_ids_are_ulids_and_follow_from_a_seed_as_in_earlier_releases():
    """A claim that an upgrade finds unfinished must keep its message ids, or the server would keep two copies."""
    assert ids.message_id("01KDB3Q7R2M8X4T6V9W1Y5Z0AC", 1) == "msg-01KDB3Q7R274JV3AG9W1Y7YZH4"
    assert ids.id_at(1_469_918_176_385_000_000, "x").startswith("01ARYZ6S41")  # the specification's example
    assert re.fullmatch("[0-7][0-9A-HJKMNP-TV-Z]{25}", ids.new_id())
    assert ids.new_id(after="7ZZZZZZZZZ000000000000000Z") == "7ZZZZZZZZZ0000000000000010"
