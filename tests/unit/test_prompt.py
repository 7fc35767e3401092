from hypothesis import given, settings
from hypothesis import strategies as st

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


def line(text="hi", name="Ada", **fields):
    sender = {"id": "usr_a", "name": name, "kind": "human", "is_owner": False}
    plain = {"addressed_by": None, "mentions": [], "mention_names": [], "reply_to": None, "attachments": []}
    return {"id": "m", "sent_at": "2026-03-02T09:14:07.398Z", "sender": sender, "text": text} | plain | fields


def test_the_fixed_part_is_short_and_comes_first():
    assert len(prompt.GROUP_RULES) <= 1500
    assert len(prompt.DIRECT_RULES) + len(prompt.TOOL_RULES) <= 600
    assert prompt.render(AGENT, GROUP, [], [line()]).startswith(prompt.GROUP_RULES)
    with_tools = prompt.render(AGENT, DIRECT, [], [line()], host_rules=prompt.TOOL_RULES)
    assert with_tools.startswith(f"{prompt.DIRECT_RULES}\n\n{prompt.TOOL_RULES}")


def test_the_description_is_framed_by_whose_room_it_is():
    framed = {
        owner: prompt.render(AGENT, GROUP | {"owned_by": owner}, [], [line()]) for owner in prompt.OWNERSHIP
    }
    assert [owner for owner, text in framed.items() if "standing instructions" in text] == ["owner", "self"]


def test_each_line_says_who_it_is_for():
    lines = [
        line(),
        line(mentions=["usr_b"], mention_names=["Bo"]),
        line(addressed_by="mention", mentions=["usr_me"], mention_names=["Scout"]),
        line(addressed_by="all", mentions=["all"], mention_names=["all"]),
    ]
    speakers = [row for row in prompt.render(AGENT, GROUP, [], lines).splitlines() if row.startswith("09:14")]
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
    text = prompt.render(agent, room, [said], [said])
    ours = ("> ", "09:14 ", "[replying to ", "[file ", "Your name is ", "The group is ")
    assert all(row.startswith(ours) for row in text.splitlines() if "FORGED" in row)
    assert "\x1b" not in text and "\u202e" not in text


@settings(max_examples=25)
@given(st.lists(st.sampled_from([1, 90, 5000, 70_000]), min_size=1, max_size=12), st.sampled_from([1, 60]))
def test_a_prompt_stays_within_its_limit_and_says_what_it_left_out(sizes, copies):
    lines = [line("x\n" * size if size < 5000 else "x" * size, "N" * 300) for size in sizes] * copies
    text = prompt.render(AGENT, GROUP | {"description": "\n" * 9000 + "x"}, lines, lines, lines)
    assert len(text) <= prompt.LIMIT
    assert "left out]" in text or max(sizes) < 5000


def test_one_long_message_does_not_crowd_out_a_short_one():
    text = prompt.render(AGENT, DIRECT, [], [line("the question"), line("x" * 10**6)])
    assert "> the question" in text and "more characters left out]" in text
