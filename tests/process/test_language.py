"""The bridge speaks the language of its owner's app."""

import re

from tests.process import orders
from tests.process.fake_claude import command
from tests.process.phone import ending, open_question, pose, reply
from tests.rig import text_of, until

HAN = re.compile("[\u4e00-\u9fff]")


def english_in(text):
    """Returns any three English words in a row, outside code."""
    return re.findall(r"[A-Za-z]{2,} [a-z]{2,} [a-z]{2,}", re.sub(r"(?s)```.*?```|`[^`]*`", "", text))


def test_the_greeting_follows_the_app_and_the_locale_is_remembered(rig, world):
    world.locale = "zh-TW"
    rig.start(answer_cmd="true")
    assert "連線" in text_of(next(iter(world.sent.values())))
    until(lambda: rig.query("SELECT 1 FROM facts WHERE name = 'locale'"))
    assert HAN.search(command(rig, "/status")) and not HAN.search(rig.log + rig.cli("why").stdout)


def test_the_setting_wins_and_an_open_question_outlasts_its_change(rig, world):
    world.locale = "zh"
    rig.start(answer_cmd="true", language="en")
    name = pose(rig)
    assert not HAN.search(rig.said()[-1])
    rig.configure(answer_cmd="true")
    until(lambda: HAN.search(command(rig, "/status")))
    reply(rig, "是")
    assert ending(rig, name) == "yes"


def test_no_english_is_left_in_a_session(rig, claude):
    rig.start(preset="claude", language="zh")
    rig.tell(orders.ask_to_run("deploy"))
    until(lambda: open_question(rig))
    assert all(word in rig.said()[-1] for word in ("是", "总是", "全部", "否"))
    reply(rig, "总是")
    until(lambda: "allow" in rig.said())
    for line in dict.fromkeys(re.findall(r"(?a)(?<![\w./])/[a-z]+", command(rig, "/帮助"))):
        command(rig, line)
    assert [words for text in rig.said() for words in english_in(text)] == []
