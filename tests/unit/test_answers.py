import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bridge.agents.permissions import Permission, question_for
from bridge.rules import answers
from bridge.rules.answers import Form
from bridge.rules.routing import OpenQuestion, Quoting, Remark, Route, Scene, Shown, To, route
from bridge.rules.showing import visible
from bridge.rules.silence import without_markers
from bridge.rules.splitting import split
from bridge.rules.values import Attachment, Message

PLAIN, FREE = Form(), Form(free_text=True)
TOOL, PLAN = Form(is_permission=True), Form(is_plan=True)
FRUIT = Form(("apple", "Ripe pear"))
SHOWN = Shown(frozenset({"msg-q"}), at=100, lapses_at=200, bare_from=100, interrupted_at=None)
FILE = Attachment("audio", "yes.m4a", "audio/mp4", 1, "")


TERMINALS = FRUIT._replace(free_text=True, terminal="shop")
ERRANDS = Form(is_clis=True, is_aside=True)


def judge(text, form=PLAIN, shown=SHOWN, quoting=Quoting.NO_TERMINAL, unseen=False, **changes):
    message = Message("msg-a", "cnv_own", "usr_own", 150, text)._replace(**changes)
    return route(
        message, text, Scene("usr_own", OpenQuestion("cnv_own", form, shown), quoting, quotes_unseen=unseen)
    )


@pytest.mark.parametrize(
    ("form", "answer", "spellings"),
    [
        (
            PLAIN,
            "yes",
            ["yes", " Y ", "OK!", "allow.", "/approve", "👍", "👍🏽", "是", "好。"],
        ),
        (
            PLAIN,
            "yes",
            [
                "yes go for it",
                "嗯，好啊，继续",
                "沒問題",
                "允許",
                "行吧",
                "はい、お願いします",
                "네",
                "Sí, por favor",
            ],
        ),
        (PLAIN, "no", ["nah", "不用", "別", "不要吧", "no...", "ﾀﾞﾒ", "안 돼", "아니요"]),
        (
            PLAIN,
            "",
            [
                "可以…",
                "好……",
                "go on...",
                "好。。。",
                "没问题吧",
                "可以吧",
                "y si",
                "y gracias",
                "si no",
                "así",
                "别执行",
                "嗯",
            ],
        ),
        (PLAIN, "no", ["No!!", "n", "deny", "/DENY", "👎🏻", "不", "否", "不行。"]),
        (PLAIN, "", ["", "...", "yes but later", "not ok", "yes\nno", "1", "all", "> yes", "👍👎"]),
        (
            PLAIN,
            "yes",
            [
                "Yes please",
                "ok, go ahead 👍",
                "好的，谢谢",
                "好吧",
                "Sure. Do it!",
                "'yes'",
                "ＯＫ",
                "好好",
            ],
        ),
        (PLAIN, "no", ["no thanks", "Nope!", "don’t", "请不要", "不可以", "❌", "不同意。"]),
        (
            PLAIN,
            "",
            [
                "ok?",
                "可以？",
                "yes⁉️",
                "don't do it",
                "thanks",
                "是不是",
                "不好",
                "yesterday",
                "y2",
                "do",
                "n/a",
            ],
        ),
        (TOOL, "always", ["Always.", "yes, always", "好的，总是", "always please"]),
        (TOOL, "all", ["ALL", "allow all", "全部"]),
        (TOOL, "", ["all?", "y'all", "@all", "no, all", "all ok", "always all", "not at all", "that's all"]),
        (FRUIT, "apple", ["1 please", "please, apple", "apple, thanks!"]),
        (FRUIT, "", ["1?", "apple?"]),
        (FRUIT._replace(free_text=True), "apple?", ["apple?"]),
        (PLAN, "", ["all"]),
        (FRUIT, "Ripe pear", ["2", "2.", "2\ufe0f\u20e3", "ripe  PEAR!"]),
        (FRUIT, "", ["0", "3", "-1", "pear", "yes", "1 2"]),
        (FRUIT._replace(free_text=True), "apple", ["1", "Apple"]),
        (FRUIT._replace(free_text=True), "A plum!", [" A plum! "]),
        (Form(("2", "1")), "1", ["1"]),
        (Form(("C", "C#")), "C#", ["c#", "2"]),
        (FREE, "/tmp/x", ["/tmp/x"]),
        (FREE, "", [" ", "/stop", "/STATUS", "／stop now"]),
    ],
)
def test_what_a_text_spells(form, answer, spellings):
    assert {text: judge(text, form).answer for text in spellings} == dict.fromkeys(spellings, answer)


@pytest.mark.parametrize(("choice", "text"), [("C", "C#"), ("C#", "C"), ("other", "2%"), ("rm a", "rm a*")])
def test_a_sign_that_changes_the_meaning_is_not_closing_punctuation(choice, text):
    assert judge(text, Form(("Rust", choice), free_text=True)).answer == text


@pytest.mark.parametrize(
    ("sent_at", "counts"), [(99, False), (100.99, False), (101, True), (200, True), (200.01, False)]
)
@pytest.mark.parametrize("reply_to", [None, "msg-q"])
def test_when_an_answer_counts(sent_at, counts, reply_to):
    assert (judge("yes", sent_at=sent_at, reply_to=reply_to).to is To.QUESTION) == counts


def test_after_we_said_something_else_only_a_quote_answers():
    shown = SHOWN._replace(interrupted_at=120)
    assert judge("yes", shown=shown) == Route(To.NOBODY, remark=Remark.UNCLEAR)
    assert judge("yes", shown=shown, reply_to="msg-q").answer == "yes"
    assert judge("yes", shown=shown, sent_at=119).answer == "yes"
    assert judge("hello", shown=shown) == Route(To.AGENT)


def test_a_question_that_is_shown_again_needs_reading_again():
    shown = SHOWN._replace(bare_from=150)
    assert [judge("yes", shown=shown, sent_at=at).answer for at in (140, 150.5, 151)] == ["", "", "yes"]


@pytest.mark.parametrize("form", [TOOL, PLAN])
def test_other_words_refuse_what_holds_up_the_agent(form):
    for judged in (
        judge("use make", form),
        judge("yes", form, attachments=(FILE,)),
        judge("yes", form, reply_to="msg-other"),
    ):
        assert judged == Route(To.AGENT, remark=Remark.NOT_ALLOWED)
    assert judge("/status", form) == judge("use make", form, sent_at=99) == Route(To.AGENT)


@pytest.mark.parametrize(
    ("text", "form", "changes", "routed"),
    [
        ("always", PLAIN, {}, Route(To.QUESTION, "yes", Remark.ONLY_ONCE)),
        ("all", PLAN, {}, Route(To.NOBODY, remark=Remark.DOES_NOT_FIT)),
        ("yes", FRUIT, {}, Route(To.NOBODY, remark=Remark.DOES_NOT_FIT)),
        ("yes", PLAIN, {"sent_at": 100.5}, Route(To.NOBODY, remark=Remark.TOO_SOON)),
        ("yes", PLAIN, {"shown": None}, Route(To.NOBODY, remark=Remark.TOO_SOON)),
        ("yes", PLAIN, {"reply_to": "msg-other"}, Route(To.AGENT)),
        ("add tests", FREE, {"sent_at": 100.5}, Route(To.AGENT, remark=Remark.TOO_SOON)),
        ("yes, and more", ERRANDS, {}, Route(To.NOBODY, remark=Remark.ERRAND_REFUSED)),
        ("yes", ERRANDS, {"reply_to": "msg-other"}, Route(To.AGENT)),
        ("yes", TOOL._replace(is_apart=True), {"reply_to": "msg-other"}, Route(To.AGENT)),
        (
            "yes",
            TOOL,
            {"reply_to": "msg-old", "unseen": True},
            Route(To.NOBODY, remark=Remark.NOTHING_TO_ANSWER),
        ),
        ("yes", TOOL, {"reply_to": "msg-q", "unseen": True}, Route(To.QUESTION, "yes")),
        ("1...", FRUIT, {}, Route(To.AGENT)),
        ("2", TERMINALS, {}, Route(To.QUESTION, "Ripe pear")),
        ("prune the blog", TERMINALS, {}, Route(To.AGENT)),
        (
            "a plum",
            TERMINALS,
            {"reply_to": "msg-q", "quoting": Quoting.A_TERMINAL},
            Route(To.QUESTION, "a plum"),
        ),
        (
            "yes",
            TOOL,
            {"reply_to": "msg-t", "quoting": Quoting.A_TERMINAL},
            Route(To.NOBODY, remark=Remark.TERMINAL_IS_DEAF),
        ),
        ("yes", TOOL, {"reply_to": "msg-t", "quoting": Quoting.THE_ATTACHED_TERMINAL}, Route(To.TERMINAL)),
    ],
)
def test_who_gets_it(text, form, changes, routed):
    assert judge(text, form, **changes) == routed


forms = st.sampled_from([PLAIN, FREE, TOOL, PLAN, FRUIT, FRUIT._replace(free_text=True), TERMINALS, ERRANDS])
words = st.sampled_from(
    [*answers.PHRASES["yes"], *answers.PHRASES["no"], "always", "all", "1", "apple"]
) | st.text(max_size=8)
quotes = st.sampled_from([None, "msg-q"])
in_time = st.floats(101, 200)


@given(words, forms, quotes, st.sampled_from([{"sender_id": "usr_other"}, {"chat_id": "cnv_other"}]))
def test_nobody_else_and_no_other_chat_has_any_effect(text, form, reply_to, elsewhere):
    assert judge(text, form, reply_to=reply_to, **elsewhere) == Route(To.AGENT)


@given(
    words,
    forms,
    quotes,
    st.one_of(
        st.just({"attachments": (FILE,)}),
        st.just({"reply_to": "msg-other"}),
        st.floats(0, 100.999).map(lambda at: {"sent_at": at}),
        st.floats(200.001, 1e10).map(lambda at: {"sent_at": at}),
    ),
)
def test_one_flaw_is_enough_to_spoil_an_answer(text, form, reply_to, flaw):
    judged = judge(text, form, **{"reply_to": reply_to} | flaw)
    assert judged.to is not To.QUESTION and not judged.answer


@given(words, forms, in_time, in_time)
def test_a_bare_message_never_answers_across_something_else_we_said(text, form, one, other):
    shown = SHOWN._replace(interrupted_at=min(one, other))
    assert judge(text, form, shown, sent_at=max(one, other)).to is not To.QUESTION


@given(st.sampled_from(answers.PHRASES["yes"]), st.text(max_size=5), st.sampled_from("aZ7不"), st.booleans())
def test_a_yes_among_other_words_allows_nothing(word, filler, letter, comes_first):
    text = f"{word} {filler}{letter}" if comes_first else f"{letter}{filler} {word}"
    assert judge(text, TOOL).refuses


showings = st.builds(
    Shown, st.just(SHOWN.message_ids), st.just(100), st.just(200), st.floats(100, 199), st.none() | in_time
)
any_quote = st.sampled_from([None, "msg-q", "msg-other"])
short = st.sampled_from([it for row in answers.PHRASES.values() for it in row])


@given(words, forms, showings, any_quote, st.floats(0, 300))
def test_only_a_question_gets_an_answer_and_nothing_is_dropped_in_silence(
    text, form, shown, reply_to, sent_at
):
    routed = judge(text, form, shown, reply_to=reply_to, sent_at=sent_at)
    assert bool(routed.answer) == (routed.to is To.QUESTION)
    assert routed.remark or routed.to is not To.NOBODY


@given(short, forms, st.none() | showings, st.floats(100, 200))
def test_a_bare_answer_is_never_an_order_nor_a_refusal(text, form, shown, sent_at):
    routed = judge(text, form, shown, sent_at=sent_at)
    assert routed.to in (To.QUESTION, To.NOBODY) and not routed.refuses


@given(words, forms, showings, in_time)
def test_what_quotes_a_terminal_never_reaches_the_agent_or_refuses_its_request(text, form, shown, sent_at):
    routed = judge(text, form, shown, Quoting.A_TERMINAL, reply_to="msg-t", sent_at=sent_at)
    assert routed.to is To.NOBODY and not routed.refuses


@given(forms, showings, in_time)
def test_from_any_state_two_messages_reach_the_question_and_one_the_agent(form, shown, sent_at):
    answer = "1" if form.choices else "yes"
    first = judge(answer, form, shown, sent_at=sent_at)
    assert first.to is To.QUESTION or first.remark.repeats_the_question
    shown_again = shown._replace(bare_from=150, interrupted_at=None)
    assert judge(answer, form, shown_again, sent_at=160).to is To.QUESTION
    assert judge("yes", form, shown, reply_to="msg-other", sent_at=sent_at).to is To.AGENT


@given(st.lists(st.text(min_size=1, max_size=4), min_size=2, max_size=9), words)
def test_only_a_choice_answers_a_question_with_choices(choices, text):
    assert judge(text, Form(tuple(choices))).answer in ("", *choices)


phrases = st.lists(
    st.sampled_from([it for row in answers.PHRASES.values() for it in row]), min_size=1, max_size=4
)


@given(phrases, st.sampled_from([" ", ", ", "! ", " please "]), st.booleans())
def test_phrases_grant_only_if_none_of_them_refuses_or_asks(said, gap, asks):
    judged = judge(gap.join(said) + "?" * asks, TOOL).answer
    if asks or (set(said) & set(answers.PHRASES["no"]) and set(said) - set(answers.PHRASES["no"])):
        assert judged == ""
    for answer in ("yes", "no"):
        if set(said) <= set(answers.PHRASES[answer]) and not asks:
            assert judged == answer
    assert judged not in answers.WIDER or said[-1] in answers.PHRASES[judged]


AWKWARD = ["`", "```", "`" * 25, "\n", "\n```\n", "~~~", " ", "\t", "\r", "\u202e", "\u200b", "\u3164"]
AWKWARD += ["\n" * 9, " " * 50, "NO_REPLY", "[clawchat:no-reply]", "<clawchat : silent/>", "rm -rf x", "é"]
awkward = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=12).map("".join)


def blocks_in(text):
    """Reads Markdown as an app would, and returns what is in its code blocks and what is outside."""
    blocks, outside, fence = [], [], None
    for line in text.split("\n"):
        run = re.match(r" {0,3}(`{3,}|~{3,})(.*)", line)
        if fence and run and run[1].startswith(fence) and not run[2].strip():
            fence = None
        elif fence:
            blocks[-1].append(line)
        elif run:
            fence = run[1]
            blocks.append([])
        else:
            outside.append(line)
    assert fence is None
    return ["\n".join(block) for block in blocks], outside


def ink(text):
    return re.sub(r"[ \t\n]", "", text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("make test &&\n    echo '好 é'", "make test &&\n    echo '好 é'"),
        ("a\u202eb\rc\x1b\u00a0\u3164\ufe0f", "a<U+202E>b<U+000D>c<U+001B><U+00A0><U+3164><U+FE0F>"),
        ("ls" + "\n" * 80 + "rm x", "ls\n<80 line breaks>\nrm x"),
        ("ls;" + " " * 300 + "rm x", "ls; <300 spaces> rm x"),
    ],
)
def test_what_would_not_show_is_spelled_out(text, shown):
    assert visible(text) == shown


@given(awkward)
def test_every_character_of_a_subject_can_be_read_back(subject):
    shown = visible(subject)
    assert ink(shown).isprintable() and "\n" * 6 not in shown and " " * 40 not in shown
    shown = re.sub(r"<\d+ (line breaks|spaces)>", "", shown)
    shown = re.sub(r"<(\d+) backticks>", lambda run: "`" * int(run[1]), shown)
    assert ink(re.sub(r"<U\+(\w+)>", lambda code: chr(int(code[1], 16)), shown)) == ink(subject)


@given(awkward, awkward, awkward)
def test_nothing_closes_its_block_or_is_taken_out_on_the_way(subject, folder, note):
    question = question_for(Permission("run", "Bash", subject, f"/{folder}", f"-{note}"))
    blocks, outside = blocks_in(without_markers(question))
    assert blocks == [visible(subject), visible(f"/{folder}"), visible(f"-{note}")]
    assert outside == ["May I run this command? (Bash)", "In this folder:", "It also asks for:"]


@given(awkward)
@example("x\n```\nls")
def test_the_name_of_a_tool_cannot_change_how_its_subject_is_shown(tool):
    blocks, outside = blocks_in(question_for(Permission("use", tool, "rm -rf x")))
    assert (blocks, len(outside)) == (["rm -rf x"], 1)


@given(awkward, st.sampled_from(["echo a; ", "echo a\n", "a"]))
def test_a_subject_too_long_for_one_message_is_whole_and_still_in_blocks(piece, filler):
    subject = (filler * 150 + piece) * (6000 // (len(filler) * 150))
    parts = split(question_for(Permission("run", "Bash", subject)))
    assert len(parts) > 1
    assert ink("".join(block for part in parts for block in blocks_in(part)[0])) == ink(visible(subject))


def test_always_covers_only_the_very_same_request():
    first = Permission("read", "Tool", "a")
    changes = [{}, {"does": "write"}, {"tool": "T"}, {"subject": "a "}, {"folder": "/b"}, {"note": "/b"}]
    assert len({first._replace(**change).key for change in changes}) == len(changes)
    assert first.key == Permission("read", "Tool", "a").key
