"""The catalogs cover the source, and a locale finds its own."""

import ast
import re
import string

import polib
import pytest

from bridge.basics import language
from bridge.basics.language import CATALOGS, local, phrase, sentences, tr
from tests import catalogs


def placeholders(text):
    return {(name, form) for _, name, form, _ in string.Formatter().parse(text) if name is not None}


@pytest.fixture
def chinese():
    language.use("zh")
    yield
    language.use("en")


def test_each_message_is_a_literal_that_is_given_its_values():
    for call in catalogs.marked():
        assert call.texts and all(isinstance(text, str) for text in call.texts), call.place
        assert {name for text in call.texts for name, _ in placeholders(text)} <= call.values, call.place


def test_nothing_is_translated_at_import():
    """The language is live, so that would stay English. A `phrase` serves there."""
    for path in catalogs.SOURCE.rglob("*.py"):
        nodes = [ast.parse(path.read_text())]
        for node in nodes:
            assert not (
                isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("tr", "trn", "local")
            ), path
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                nodes += ast.iter_child_nodes(node)


@pytest.mark.parametrize("name", language.available())
def test_a_catalog_has_each_message_with_its_placeholders_and_commands(name):
    entries = polib.pofile(str(CATALOGS / f"{name}.po")).translated_entries()
    assert {it.msgid for it in entries} == {it.msgid for it in catalogs.template()}, "Run: make catalogs"
    for entry in entries:
        english = entry.msgid_plural or entry.msgid
        for translated in entry.msgstr_plural.values() or [entry.msgstr]:
            assert placeholders(translated) == placeholders(english), english
            assert all(it in translated for it in re.findall(r"(?<![\w/])/[a-z]+|CLAW_\w+", english)), english


@pytest.mark.parametrize(("name", "encoding"), [("zh", "gb2312"), ("zh_Hant", "big5")])
def test_each_chinese_catalog_keeps_to_its_script(name, encoding):
    text = (CATALOGS / f"{name}.po").read_text()
    assert {it for it in re.findall("[\u4e00-\u9fff]", text) if not it.encode(encoding, "ignore")} == set()


@pytest.mark.parametrize(
    ("tags", "chosen"),
    [
        (["zh", "zh-CN", "ZH_hans", "zh-Hans-HK", "zh-SG"], "zh"),
        (["zh-Hant", "zh_TW", "zh-hk", "zh-MO", "zh-Hant-CN"], "zh_Hant"),
        (["en", "en_GB"], "en"),
        (["", "ja", "zhx", "../zh"], None),
    ],
)
def test_a_tag_chooses_a_catalog(tags, chosen):
    assert {language.language_for(tag) for tag in tags} == {chosen}


def test_a_phrase_is_english_until_it_goes_to_a_chat(chinese):
    monday = phrase("Mon")
    assert (monday, local(monday), local("Mon")) == ("Mon", "周一", "Mon")
    assert tr("{weekday} {date} {time}", weekday=monday, date="{0}", time="t") == "{0} 周一 t"
    assert sentences("好。", "", "A.", "B.") == "好。A. B."
