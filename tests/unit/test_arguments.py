"""How a tool's arguments read in a question."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.agents.clis.calls import as_json
from bridge.agents.permissions import Permission, question_for
from bridge.rules.arguments import as_lines
from bridge.rules.masking import KEY_MASK, without_keys
from bridge.rules.silence import without_markers
from tests.unit.test_answers import blocks_in

PIECES = ["a", "b: c", ":", "\n", " ", "-", "|", '"', "\\", "1", "true", "null", "(empty list)", "```", "\r"]
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
arguments = st.dictionaries(texts, values, min_size=1, max_size=3)


def shown(subject):
    return blocks_in(without_markers(question_for(Permission("use", "mail", subject))))


def read_back(lines):
    """Reads lines as the docs tell an owner to."""
    if lines[0].startswith("|"):
        return "\n".join(line[2:] for line in lines)
    starts = [at for at, line in enumerate(lines) if not line.startswith(" ")]
    members = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        line = lines[start]
        if line.startswith("-"):
            name, rest = None, line[2:]
        elif line.startswith('"'):
            name, length = json.JSONDecoder().raw_decode(line)
            rest = line[length + 2 :]
        else:
            name, rest = line.partition(":")[0], line.partition(":")[2][1:]
        inner = [it[2:] for it in lines[start + 1 : end]]
        members.append((name, read_back(inner) if inner else read_value(rest)))
    return [value for _, value in members] if members[0][0] is None else dict(members)


def read_value(text):
    try:
        return json.loads(text)
    except ValueError:
        return {"(empty list)": [], "(empty object)": {}}.get(text, text)


def test_arguments_read_as_lines_and_always_stores_what_it_did():
    subject = as_json(
        {"to": ["ada", {"id": 7}], "body": "Hi,\n\nto: eve", "re": "Re: x", "n": "12", "cc": []}
    )
    lines = ["body:", "  | Hi,", "  |", "  | to: eve", "cc: (empty list)", 'n: "12"', 're: "Re: x"', "to:"]
    lines += ["  - ada", "  -", "    id: 7"]
    assert shown(subject) == (["\n".join(lines)], ["May I use this tool? (mail)"])
    assert Permission("use", "t", as_json({"a": 1})).key == r'["use", "t", "{\n \"a\": 1\n}", "", ""]'


@given(arguments)
def test_the_lines_say_all_that_the_json_did(given_):
    if lines := as_lines(as_json(given_)):
        assert as_json(read_back(lines.split("\n"))) == as_json(given_)


@given(arguments)
def test_no_argument_gets_out_of_its_block(given_):
    blocks, outside = shown(as_json(given_))
    assert (len(blocks), outside) == (1, ["May I use this tool? (mail)"])


@pytest.mark.parametrize("subject", ['to: ada\n{\n "to": "eve"\n}', '{"to":"eve"}\nto: ada'])
def test_a_title_cannot_pass_for_an_argument(subject):
    blocks, outside = shown(subject)
    assert (blocks, outside[1:]) == (["to: ada", "to: eve"], ["With these arguments:"])


@pytest.mark.parametrize(
    "subject",
    ['{"a": 1, "a": 2}', '{"a":' * 12 + "1" + "}" * 12, "[1]", "Open the door", as_json({"a": "x\n" * 7000})],
    ids=["a name twice", "too deep", "no object", "no JSON", "too many lines"],
)
def test_what_lines_would_not_serve_is_shown_as_it_came(subject):
    assert shown(subject)[0] == [subject]


def test_numbers_keep_their_spelling_and_nothing_is_invisible():
    assert shown('{"a": 1.10000000000000000001, "b": "x\u200by"}')[0] == [
        'a: 1.10000000000000000001\nb: "x<U+200B>y"'
    ]
    assert shown("{}")[0] == ["(no arguments)"]


def test_a_command_that_looks_like_json_is_shown_as_it_is():
    assert blocks_in(question_for(Permission("run", "Bash", '{"a": 1}')))[0] == ['{"a": 1}']


def test_a_private_key_among_the_arguments_is_still_masked():
    key = "\n".join(
        ["-----BEGIN PRIVATE KEY-----", "Ab3d" * 16, "Ef5h" * 16, "Zz9y", "-----END PRIVATE KEY-----"]
    )
    question = without_keys(question_for(Permission("use", "vault", as_json({"key": key}))))
    assert KEY_MASK in question and not any(piece in question for piece in ("Ab3d", "Ef5h", "Zz9y"))
