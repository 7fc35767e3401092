"""The Chinese names of commands, and what the replies to commands need of a catalog."""

import pytest

from bridge.agents.commands import OUTCOMES
from bridge.basics import language
from bridge.rules.commands import COMMANDS, DROPPED, WITH_PRESET, Command, help_row, parse
from bridge.rules.undoing import Scope, Wish, wish_in
from bridge.rules.values import STANDINGS
from bridge.turns.states import State


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("/帮助", Command("/help")),
        ("/幫助", Command("/help")),
        ("／状态。", Command("/status")),
        ("/狀態", Command("/status")),
        ("/停止", Command("/stop")),
        ("/停止吧", Command("/stop", DROPPED)),
        ("/撤销", Command("/undo")),
        ("/撤銷 全部", Command("/undo", "全部")),
        ("/状态怎么样", None),
        ("/帮助/a.md", None),
        ("/重做", None),
        ("状态", None),
    ],
)
def test_a_second_name_is_read_as_the_first(line, command):
    assert parse(line, WITH_PRESET) == command


def test_a_second_name_counts_only_where_the_first_does():
    assert parse("/撤销", COMMANDS) is None


@pytest.mark.parametrize("argument", ["all", "全部", "全部。", "请全部吧"])
def test_undo_takes_all_in_chinese(argument):
    assert wish_in(argument) == Wish(Scope.ALL)


@pytest.mark.parametrize("path", ["./全部", ".全部", "全部.txt", "全部文件"])
def test_undo_keeps_a_path_with_that_word(path):
    assert wish_in(path) == Wish(Scope.PATH, path)


def test_help_in_english_has_no_second_name():
    assert help_row("/undo") == "/undo [all|edits|PATH]: Put those files back; again goes further"


@pytest.mark.parametrize(
    ("catalog", "names"), [("zh", "/帮助 /状态 /停止 /撤销"), ("zh_Hant", "/幫助 /狀態 /停止 /撤銷")]
)
def test_help_in_chinese_shows_both_names(monkeypatch, catalog, names):
    monkeypatch.setattr(language, "_in_force", catalog)
    for first, second in zip(("/help", "/status", "/stop", "/undo"), names.split(), strict=True):
        assert first in help_row(first) and second in help_row(first)


def test_why_has_a_word_for_every_outcome():
    assert {it.outcome for it in (*STANDINGS.values(), *State)} - {"own"} == set(OUTCOMES)
