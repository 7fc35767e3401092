"""A guarded file that a run has made unasked is renamed, and only the owner's yes puts it back."""

import asyncio
from types import SimpleNamespace

import pytest

from bridge.agents.memory import Memory
from bridge.agents.new_guarded import NewGuardedFiles
from bridge.basics.running import Tasks
from bridge.config.home import Home
from bridge.store.database import Database
from bridge.store.disk import Disk


class Phone:
    def __init__(self, answer):
        self.answer, self.notices, self.questions = answer, [], []

    def notice(self, text, chat_id):
        self.notices.append(text)

    async def ask(self, question, shows_command):
        self.questions.append(question.text)
        return SimpleNamespace(answer=self.answer(), showings=1)


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


def run(shop, files, answer=lambda: "no", agreed_to=(), may_ask=True):
    """Plays a run that writes those files, and returns what reached the owner."""
    phone, disk = Phone(answer), Disk(Home(shop.parent), Database(shop.parent / "db"), None, Tasks())
    memory = Memory("codex", "cnv_owner", disk.database.sql)
    watch = NewGuardedFiles(
        project=shop, project_key="shop", chat_id="cnv_owner", voice=phone, memory=memory, disk=disk
    )
    asyncio.run(watch.before_run())
    for name, content in files.items():
        (shop / name).parent.mkdir(parents=True, exist_ok=True)
        (shop / name).write_text(content)
    asyncio.run(watch.after_run(agreed_to.__contains__, may_ask=may_ask))
    return phone


def names_in(shop):
    return sorted(str(path.relative_to(shop)) for path in shop.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("answer", "kept_as"), [("yes", ".vscode/tasks.json"), ("no", ".vscode/tasks.json.held")]
)
def test_it_is_shown_whole_and_only_a_yes_puts_it_back(shop, answer, kept_as):
    phone = run(shop, {".vscode/tasks.json": "the-task"}, lambda: answer)
    assert "the-task" in phone.questions[0]
    assert names_in(shop) == [kept_as]


def test_a_stopped_run_only_tells(shop):
    phone = run(shop, {".claude/settings.json": "the-hook"}, may_ask=False)
    assert (len(phone.notices), phone.questions) == (1, [])
    assert names_in(shop) == [".claude.held/settings.json"]


def test_a_yes_does_not_cover_what_was_written_after_the_question(shop):
    def rewrite_and_agree():
        (shop / ".envrc.held").write_text("something else")
        return "yes"

    run(shop, {".envrc": "harmless"}, rewrite_and_agree)
    assert names_in(shop) == [".envrc.held"]


def test_what_was_there_or_was_agreed_to_stays_and_so_does_git(shop):
    (shop / ".envrc").touch()
    files = {".envrc": "x", ".git/config": "x", ".mcp.json": "x"}
    run(shop, files, agreed_to=[".mcp.json"])
    assert names_in(shop) == list(files)
