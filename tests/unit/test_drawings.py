"""The pictures that an agent answers with."""

import asyncio
import base64

import pytest

from bridge.agents import drawings
from bridge.config.home import Home

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    home.create()
    return home


def requests_for(home, *given):
    drawn = []
    for it in given:
        drawings.add(drawn, it if isinstance(it, str) else base64.encodebytes(it).decode())
    return asyncio.run(drawings.as_requests(drawn, home))


@pytest.mark.parametrize(
    ("given", "cause"),
    [(b"<svg/>", "no PNG"), ("é!", "no PNG"), ("", "no PNG"), (PNG + bytes(99), "is over")],
)
def test_what_cannot_be_sent_is_explained_and_costs_no_other_picture(home, monkeypatch, given, cause):
    monkeypatch.setattr(drawings, "MOST_BYTES", 100)
    sending, note = requests_for(home, given, PNG)
    assert [(home.root / it).read_bytes() for it in sending["files"]] == [PNG] and cause in note["text"]
    assert len(list(home.drawings.iterdir())) == 1


def test_an_answer_has_ten_pictures_at_most(home):
    sending, note = requests_for(home, *(PNG + bytes(n) for n in range(15)))
    assert (len(sending["files"]), note["text"].count("only 10")) == (10, 1)


def test_a_picture_that_cannot_be_stored_is_explained(home):
    home.drawings.touch()
    [note] = requests_for(home, PNG)
    assert "could not be stored" in note["text"]
