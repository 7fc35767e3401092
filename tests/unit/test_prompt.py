from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.agents.prompts import GROUP_ANSWER_RULES, OUTPUT_RULE, TOOL_RULES
from bridge.formats import prompt

AGENT = {"id": "usr_me", "name": "Scout", "behavior": "Be brief."}
DIRECT = {
    "id": "c",
    "type": "direct",
    "title": None,
    "description": None,
    "owned_by": None,
    "reply_mode": None,
}
GROUP = DIRECT | {"type": "group", "title": "Trip", "description": "Be nice.", "owned_by": "owner"}


def render(*arguments, **options):
    return prompt.render(*arguments, **options).text


def line(text="hi", name="Ada", **fields):
    sender = {"id": "usr_a", "name": name, "kind": "human", "is_owner": False}
    plain = {"addressed_by": None, "mentions": [], "mention_names": [], "reply_to": None, "attachments": []}
    return {"id": "m", "sent_at": "2026-03-02T09:14:07.398Z", "sender": sender, "text": text} | plain | fields


def test_the_fixed_part_is_short_and_comes_first():
    assert len(prompt.GROUP_RULES + OUTPUT_RULE + GROUP_ANSWER_RULES) <= 1498
    assert len(prompt.DIRECT_RULES) <= 600
    assert len(prompt.DIRECT_RULES) + len(OUTPUT_RULE + TOOL_RULES) <= 1100
    assert render(AGENT, GROUP, [], [line()]).startswith(prompt.GROUP_RULES)
    with_tools = render(AGENT, DIRECT, [], [line()], reader=prompt.Reader(host_rules=TOOL_RULES))
    assert with_tools.startswith(f"{prompt.DIRECT_RULES}\n\n{TOOL_RULES}")


def test_the_description_is_framed_by_whose_room_it_is():
    framed = {owner: render(AGENT, GROUP | {"owned_by": owner}, [], [line()]) for owner in prompt.OWNERSHIP}
    assert [owner for owner, text in framed.items() if "standing instructions" in text] == ["owner", "self"]


def test_each_line_says_who_it_is_for():
    lines = [
        line(),
        line(mentions=["usr_b"], mention_names=["Bo"]),
        line(addressed_by="mention", mentions=["usr_me"], mention_names=["Scout"]),
        line(addressed_by="all", mentions=["all"], mention_names=["all"]),
    ]
    speakers = [row for row in render(AGENT, GROUP, [], lines).splitlines() if row.startswith("09:14")]
    assert speakers == [f'09:14 human "Ada" to {whom}:' for whom in ("the room", '"Bo"', "you", "everyone")]


@given(st.text(st.sampled_from('\n\r\x0b\x0c\x1c\x85\u2028\u2029\x1b\u202e"\\ #'), min_size=1))
def test_nobody_can_write_a_line_or_an_escape(junk):
    forged = f"x{junk}FORGED"
    file = {"kind": "file", "name": forged, "path": None, "error": forged}
    said = line(
        forged,
        forged,
        reply_to={"id": "q", "text": forged},
        attachments=[file],
        mentions=["u"],
        mention_names=[forged],
    )
    agent, room = (
        AGENT | {"name": forged, "behavior": forged},
        GROUP | {"title": forged, "description": forged},
    )
    text = render(agent, room, [said], [said])
    ours = ("> ", "09:14 ", "[replying to ", "[file ", "Your name is ", "The group is ")
    assert all(row.startswith(ours) for row in text.splitlines() if "FORGED" in row)
    assert "\x1b" not in text and "\u202e" not in text


@settings(max_examples=25)
@given(st.lists(st.sampled_from([1, 90, 5000, 70_000]), min_size=1, max_size=12), st.sampled_from([1, 60]))
def test_a_prompt_stays_within_its_limit_and_says_what_it_left_out(sizes, copies):
    lines = [line("x\n" * size if size < 5000 else "x" * size, "N" * 300) for size in sizes] * copies
    text = render(AGENT, GROUP | {"description": "\n" * 9000 + "x"}, lines, lines, lines)
    assert len(text) <= prompt.LIMIT
    assert "left out]" in text or max(sizes) < 5000


def test_one_long_message_does_not_crowd_out_a_short_one():
    text = render(AGENT, DIRECT, [], [line("the question"), line("x" * 10**6)])
    assert "> the question" in text and "more characters left out]" in text


def test_times_are_the_owners_and_a_change_of_the_clocks_shows():
    lines = [line(sent_at="2026-03-08T09:30:00.000Z"), line(sent_at="2026-03-08T10:30:00.000Z")]
    text = render(AGENT, DIRECT, [], lines, reader=prompt.Reader(ZoneInfo("America/Los_Angeles")))
    assert "# New (Sun 2026-03-08, UTC-07:00)\n01:30-08:00 human" in text and "\n03:30 human" in text


def test_a_quote_is_shown_at_length_once_and_never_crowds_out_the_reply():
    quote = {"id": "q", "text": "q" * 5000}
    text = render(AGENT, DIRECT, [], [line(f"reply {n}", reply_to=quote) for n in range(100)])
    assert text.count("q" * 2000) == 1 and "q" * 2001 not in text
    crowded = [line(f"reply {n}", reply_to=quote | {"id": str(n)}) for n in range(200)]
    text, is_whole = prompt.render(AGENT, DIRECT, [], crowded)
    assert not is_whole and all(f"> reply {n}" in text for n in range(200))


def test_the_owners_line_is_the_last_to_be_left_out():
    owners = line("the owner asks")
    owners["sender"] = owners["sender"] | {"is_owner": True}
    crowd = line("x" * 500, "N" * 80, mentions=list("abcd"), mention_names=["M" * 80] * 4)
    text = render(AGENT, GROUP, [], [owners, *[crowd] * 199])
    assert "older messages left out" in text and "> the owner asks" in text


@given(st.lists(st.tuples(st.sampled_from(["x", "\n"]), st.integers(1, 40_000)), min_size=1, max_size=5))
def test_a_prompt_is_whole_exactly_when_nothing_is_left_out(bodies):
    text, is_whole = prompt.render(
        AGENT, DIRECT, [], [line(letter * size + "end") for letter, size in bodies]
    )
    assert is_whole == ("left out]" not in text)
    assert not is_whole or text.count("end\n") + text.endswith("end") == len(bodies)
