import asyncio
import base64
import json
import mimetypes
import time
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from bridge.basics import ids, media_types
from bridge.basics.clock import Clock
from bridge.basics.faults import NeedsPerson
from bridge.clawchat import downloads, http, lookups
from bridge.clawchat.acknowledging import Acknowledgements
from bridge.clawchat.frames import Frame
from bridge.clawchat.redialling import Redial
from bridge.clawchat.rest import refresh_due_at


def test_each_mode_acknowledges_only_what_is_committed():
    for epoch, frame, payload in (
        ("e", Frame(None, dseq=1), {"dseq": 1, "epoch": "e"}),
        (None, Frame(None, seq=40), {"seq": 40}),
    ):
        acks = Acknowledgements(epoch)
        assert not acks.is_gap(frame)
        acks.count(frame)
        assert acks.acknowledgement() is None
        acks.committed = acks.received
        assert acks.acknowledgement().payload == payload
    assert Acknowledgements("e").is_gap(Frame(None, dseq=2))


def test_backoff_grows_until_a_healthy_spell():
    redial = Redial()
    pauses = [redial.pause_after(1006, "", connected_for=1) for _ in range(9)]
    assert 0.5 <= pauses[0] < 1 and pauses[:7] == sorted(pauses[:7]) and 24 <= pauses[-1] <= 30
    assert redial.pause_after(1006, "", connected_for=61) < 1


def test_each_close_code():
    redial = Redial()
    assert [redial.pause_after(4001, "", 120) for _ in range(6)] == [60, 120, 240, 480, 600, 600]
    assert Redial().pause_after(4002, '{"retry_after_ms": 9000}', 0) == 9
    assert Redial().pause_after(4002, "busy", 0) == 60
    with pytest.raises(NeedsPerson):
        redial.pause_after(4010, "", 0)


@pytest.mark.parametrize(("life", "early"), [(86_400, 7200), (3600, 900)])
def test_a_token_is_refreshed_early(life, early):
    claims = (
        base64.urlsafe_b64encode(json.dumps({"iat": 1000, "exp": 1000 + life}).encode()).decode().rstrip("=")
    )
    assert refresh_due_at(f"h.{claims}.s") == 1000 + life - early
    assert refresh_due_at("opaque") == float("inf")


@pytest.mark.parametrize(
    ("status", "content", "fault"),
    [
        (200, b'{"code": 401}', http.TokenRejected),
        (403, b"<html>", http.TokenRejected),
        (403, b'{"code": 21001}', http.Refusal),
        (404, b'{"code": 19001}', http.Refusal),
        (200, b"<html>", http.Outage),
        (200, b'{"code": 500}', http.Outage),
        (200, b'{"code": 1}', http.Outage),
        (503, b'{"code": 1}', http.Outage),
    ],
)
def test_the_envelope_decides_what_went_wrong(status, content, fault):
    with pytest.raises(fault) as raised:
        http._data(status, content)
    assert raised.type is fault


def test_an_id_cannot_leave_its_route():
    assert http.route("users", "../a b?", "..") == "/v1/users/..%2Fa%20b%3F/_"


class Canned:
    def __init__(self, answers):
        self.answers = answers

    async def get(self, path):
        if path not in self.answers:
            raise http.Refusal(404, "not found", {}, 200)
        return self.answers[path]


ADA = {"nickname": "Ada", "type": "user"}


@pytest.mark.parametrize(
    "shape",
    [{"users": [ADA | {"id": "u"}]}, {"members": [ADA | {"user_id": "u"}]}, [ADA | {"id": "u"}], {"odd": 1}],
)
def test_every_shape_of_a_member_list(shape):
    rest = Canned(
        {
            "/v1/conversations/c/users": shape,
            "/v1/conversations/c": {"participants": [{"user_id": "u"}]},
            "/v1/users/u": ADA,
        }
    )
    assert [*map(lookups.as_person, asyncio.run(lookups.members(rest, "c")))] == [("u", "Ada", "human")]


def test_only_a_complete_list_shows_a_removal():
    first = {"/v1/conversations?limit=100": {"conversations": [], "next_before": "a b"}}
    with pytest.raises(http.Outage):
        asyncio.run(lookups.chat(Canned(first), "c", "me", None))
    for listed, is_member in (([{"id": "c", "type": "group"}], True), ([], False)):
        rest = Canned(first | {"/v1/conversations?limit=100&before=a+b": {"conversations": listed}})
        assert bool(asyncio.run(lookups.chat(rest, "c", "me", None))) is is_member


def test_which_addresses_are_public():
    """Judged as text. Nothing is dialled."""
    private = "127.0.0.1 10.0.0.1 169.254.0.1 100.64.0.1 224.0.0.1 0.0.0.0 "
    private += "::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1"
    assert not any(map(downloads.is_public, private.split()))
    assert downloads.is_public("1.2.3.4") and downloads.is_public("2a00::1")


def test_ids_keep_their_order_when_the_clock_goes_back():
    with freeze_time("2030-01-01"):
        later = ids.new_id()
    with freeze_time("2020-01-01"):
        assert ids.new_id(after=later) > later
    assert ids.message_id(later, 0) == ids.message_id(later, 0) != ids.message_id(later, 1)


def test_a_jump_of_the_wall_clock_is_noticed_and_moves_no_deadline(monkeypatch):
    with freeze_time("2030-01-01"):
        clock = Clock()
        server_now = datetime(2029, 6, 1, tzinfo=UTC).timestamp()
        clock.set_server(server_now)
        steady, wall = clock.steady(), time.time()
        assert not clock.jumped()
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: wall + 3600)
            assert (clock.jumped(), clock.jumped()) == (True, False)
            assert (clock.steady(), clock.server()) == (steady, server_now)


@pytest.mark.parametrize(
    ("name", "mime"),
    [
        ("a.WAV", "audio/wav"),
        ("a.m4a", "audio/mp4"),
        ("a.webp", "image/webp"),
        ("a.png", "image/png"),
        ("a.ts", "application/octet-stream"),
        ("a.svg.gz", "application/octet-stream"),
    ],
)
def test_a_content_type_does_not_depend_on_the_machine(name, mime):
    mimetypes.add_type("video/mp2t", ".ts")
    assert media_types.of_name(name) == mime
