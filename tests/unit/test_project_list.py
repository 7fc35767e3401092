"""What CLAW_PROJECTS and an attached folder mean for the projects, the secrets and the file roots."""

import asyncio
import os

import pytest

from bridge.config import projects, settings
from bridge.config.home import Home
from bridge.formats.requests import Send
from bridge.outbound.secrets import Secrets

SECRET = "kq83hd72jf94ks61mz05"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "code").mkdir()
    return Home(tmp_path.resolve())


def live_with(home, **environment):
    return settings.LiveSettings(settings.load(home, environment)[0])


def project(folder):
    folder.mkdir(exist_ok=True)
    (folder / ".env").write_text(f"API_KEY={SECRET}\n")
    return folder


def test_a_star_stands_for_each_plain_folder_and_for_new_ones(home):
    live = live_with(home, CLAW_PROJECTS="code/*:code/b:gone/*")
    code = home.root / "code"
    hidden, b = project(code / ".hidden"), project(code / "b")
    (code / "file").touch()
    (link := code / "link").symlink_to(home.root)
    assert live.projects() == [home.work, b]
    a = project(code / "a")
    assert live.file_roots(home) == (home.root, home.work, a, b)
    assert list(filter(live.now.has_project, (a, hidden, link, code, a / "deep"))) == [a]
    assert projects.missing(live.now.projects) == [home.root / "gone"]


def test_a_hundred_projects_are_not_listed_again_for_a_message(home, monkeypatch):
    for n in range(100):
        project(home.root / f"code/{n}")
    for module in ("config.projects", "outbound.env_files"):
        monkeypatch.setattr(f"bridge.{module}.SETTLING_NS", 0)
    secrets = Secrets(home, live_with(home, CLAW_PROJECTS="code/*"), lambda: None)
    asyncio.run(secrets.look_in_new_projects())
    listed = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", listed.append)
        asyncio.run(secrets.look_in("code/7"))
    assert not listed and SECRET not in secrets.in_words(SECRET)


def test_an_attached_folder_counts_for_secrets_and_the_default_roots_only(home):
    live = live_with(home)
    secrets = Secrets(home, live, lambda: None)
    request = Send(chat_id="owner", text="hi")
    assert not secrets.is_from_a_run(request)
    live.attached_folder = folder = home.root / "code"
    asyncio.run(secrets.look_in(None))
    project(folder)
    asyncio.run(secrets.look_in(None))
    assert secrets.is_from_a_run(request) and SECRET not in secrets.in_words(SECRET)
    assert folder in live.file_roots(home) and live.projects() == [home.work]
    live.now = live_with(home, CLAW_FILE_ROOTS="reports").now
    assert live.file_roots(home) == (home.root / "reports",)
