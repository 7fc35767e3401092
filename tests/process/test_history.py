"""The action that searches the stored messages."""

import pytest

from bridge.rules.batch import TURN_CHARACTERS
from tests.rig import until


def history(rig, **keys):
    receipt = rig.ask(action="history", **keys)
    assert receipt["status"] == "done", receipt
    return receipt["result"]


def found(rig, **keys):
    return [line["text"] for line in history(rig, **keys)]


def store(rig, *said):
    """Has a friend say these things, and returns their ids once the bridge has stored them."""
    world = rig.world
    ids = [world.say(world.direct_with(world.friend), world.friend, text) for text in said]
    rig.turn_with(ids[-1])
    return ids


def test_a_result_is_shaped_as_in_a_turn_and_can_be_kept_to_one_chat(rig, world):
    rig.start(groups="on")
    turns = [rig.turn_with(rig.call_out(world.friend, "door 4711")), rig.turn_with(rig.tell("which door?"))]
    in_group, in_direct = (
        {"chat_id": turn["chat"]["id"], "chat_title": title, **turn["messages"][0]}
        for turn, title in zip(
            turns, ("Weekend trip", turns[1]["messages"][0]["sender"]["name"]), strict=True
        )
    )
    assert history(rig, query="door") == [in_group, in_direct]
    assert history(rig, query="door", chat_id=world.group) == [in_group]
    assert history(rig, query="door", chat_id="owner") == [in_direct]
    assert history(rig, user_id=world.friend) == []
    rig.ask(chat_id=world.group, text="the door is noted")
    assert history(rig, query="noted")[0]["sender"]["kind"] == "self"


@pytest.mark.parametrize(
    "pairs",
    [
        {
            "Door CODE is red": "code DOOR",
            "Привет, МИР": "мир привет",
            "Die Straße": "STRASSE",
            "ΟΔΌΣ": "οδός",
            "明天在东京见面": "东京",
            "cafe\u0301 au lait": "CAFÉ",
            "naïve Tulip": "tulip",
            "🎉party": "🎉",
            "\u0417\u0410\u0418\u0306\u041a\u0410": "зайка",
            "λόγος": "ΛΌΓΟΣ",
            "Մեծ Քաղաք": "քաղաք",
            "5 \u00b5m": "\u03bcm",
        },
        {
            "\u1112\u1161\u11ab\u1100\u1173\u11af": "한글",
            "the o\ufb00er": "offer",
            "Երևան": "ԵՐԵՒԱՆ",
            "τ\u1fc7 πόλει": "τ\u1fc7",
            "a \u212aelv": "kelv",
        },
        {"İstanbul": "istanbul", "k\u0131rm\u0131z\u0131": "KIRMIZI", "izmir": "İZMİR"},
    ],
    ids=["many", "other spellings", "turkish"],
)
def test_every_word_must_be_there_in_any_case_and_script(rig, pairs):
    rig.start()
    store(rig, *pairs, "a door alone")
    assert {query: found(rig, query=query) for query in pairs.values()} == {
        query: [text] for text, query in pairs.items()
    }


def test_no_character_of_a_query_is_special(rig):
    odd = ["100%", "a_c", "a*", "a.c", '"abc"', "it's", "[abc]", "a\\c", "-abc", "a?c", "NOT", ":limit"]
    rig.start()
    store(rig, "abc 1000", *odd)
    assert [found(rig, query=query) for query in odd] == [[text] for text in odd]
    for query in ("abc OR 1000", "abc\0", "abc\ud800"):
        receipt = rig.ask(action="history", query=query)
        assert receipt.get("result") == [] or receipt["error"]["code"] == "invalid_request"


def test_pages_go_back_from_the_newest_and_leave_nothing_out(rig):
    said = [f"item {n}" for n in range(205)]
    rig.start()
    store(rig, *said)
    assert found(rig, query="item") == said[-50:]
    page = history(rig, query="item", limit=200)
    assert [line["text"] for line in page] == said[5:]
    rest = history(rig, query="item", before=page[0]["id"])
    assert [line["text"] for line in rest] == said[:5]
    assert history(rig, query="item", before=rest[0]["id"]) == []


def test_a_bad_limit_or_an_unknown_place_to_start_is_refused(rig):
    rig.start()
    for key, value in [("before", "msg-unheard-of"), ("limit", 0), ("limit", 201), ("query", ["door"])]:
        receipt = rig.ask(action="history", **{key: value})
        assert receipt["status"] == "failed"
        assert key in receipt["error"]["message"]


def test_a_recalled_message_is_neither_found_nor_quoted(rig, world):
    rig.start()
    rig.tell("first")
    secret = rig.tell("pin 9182")
    rig.turn_with(world.say(world.direct, world.owner, "forget that", reply_to=secret))
    assert history(rig, query="forget")[0]["reply_to"]["text"] == "pin 9182"
    world.recall(world.direct, secret)
    rig.turn_with(rig.tell("last"))
    assert history(rig, query="pin") == []
    assert history(rig, query="forget")[0]["reply_to"] == {"id": secret, "text": None}
    assert found(rig, limit=3) == ["first", "forget that", "last"]
    assert found(rig, before=secret, limit=1) == ["first"]


def test_a_quote_brings_in_nothing_from_another_chat(rig, world):
    rig.start()
    private = rig.tell("between us")
    chat = world.direct_with(world.friend)
    rig.turn_with(world.say(chat, world.friend, "what was this?", reply_to=private))
    assert history(rig, chat_id=chat)[0]["reply_to"]["text"] is None


def test_a_group_is_hidden_while_groups_are_off(rig, world):
    rig.start(groups="on")
    rig.turn_with(rig.tell("plum jam"))
    rig.turn_with(rig.call_out(world.friend, "plum pie"))
    assert found(rig, query="plum", limit=1) == ["@Scout plum pie"]
    rig.configure(groups="off")
    until(lambda: found(rig, query="plum", limit=1) == ["plum jam"], pause=0.2)
    assert not rig.ask(action="history", chat_id=world.group).get("result")


def test_it_needs_no_connection(rig, world):
    rig.start()
    store(rig, "remember the milk")
    rig.stop()
    world.mischief.deaf = True
    rig.launch()
    waiting = rig.drop({"chat_id": "owner", "text": "this one has to wait"})
    assert found(rig, query="milk", chat_id=world.direct_with(world.friend)) == ["remember the milk"]
    assert not (rig.home.receipts / waiting).exists()


def test_huge_messages_are_searched_whole_and_cut_to_fit(rig):
    rig.start()
    ids = store(rig, *(f"{n} {'x' * 600_000} needle" for n in range(5)), "a short needle")
    result = history(rig, query="needle")
    assert [line["id"] for line in result] == ids
    assert [line.get("truncated", False) for line in result] == [True] * 5 + [False]
    assert sum(len(line["text"]) for line in result) <= TURN_CHARACTERS
    assert found(rig, query="needle", before=ids[1])[0].endswith("needle")
