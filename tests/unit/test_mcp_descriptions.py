import json
from zoneinfo import ZoneInfo

from bridge.mcp.audience import Audience
from bridge.mcp.meanings import MEANINGS
from bridge.mcp.results import brief_history, local_time
from bridge.mcp.tools import listing

TOKYO = ZoneInfo("Asia/Tokyo")


def test_each_parameter_is_described_by_its_meaning():
    described = {
        tool["name"]: {key: it["description"] for key, it in tool["inputSchema"]["properties"].items()}
        for tool in listing(Audience(False), None)
    }
    assert described == MEANINGS
    assert "in quotes" not in json.dumps(described)


def test_a_schedule_is_described_with_the_owners_zone_and_no_host():
    [about] = [it["description"] for it in listing(Audience(True, "c", "/p"), TOKYO) if it["name"] == "do"]
    assert "Asia/Tokyo" in about and "host" not in about


def test_a_time_that_cannot_be_converted_stays_as_it_is():
    for written in ("soon", "9999-12-31T23:59:59-12:00"):
        assert local_time(written, TOKYO, "seconds") == written


def test_a_brief_history_keeps_files_quotes_and_who_spoke():
    line = {
        "chat_id": "c",
        "chat_title": "Trip",
        "id": "m",
        "sent_at": "2030-01-01T00:00:00.000Z",
        "sender": {"name": "owner", "kind": "human", "is_owner": False},
        "text": "hi",
        "reply_to": {"id": "q", "text": "so?"},
        "attachments": [{"name": "a.ogg", "path": None, "url": "u", "transcript": "buy milk"}],
        "truncated": True,
    }
    files = [{"name": "a.ogg", "transcript": "buy milk"}]
    more = {"reply_to": line["reply_to"], "files": files, "truncated": True}
    row = ["m", "2030-01-01T09:00", "human", "owner", "hi", more]
    assert brief_history([line], TOKYO)["chats"] == [
        {"chat_id": "c", "chat_title": "Trip", "messages": [row]}
    ]


def test_a_time_from_before_the_clocks_changed_keeps_its_offset():
    lines = [{"sent_at": "2030-01-01T00:00:00Z"}, {"sent_at": "2030-07-01T00:00:00Z"}]
    found = brief_history(lines, ZoneInfo("Europe/Berlin"))
    times = [row[1] for row in found["chats"][0]["messages"]]
    assert (found["utc_offset"], times) == ("+02:00", ["2030-01-01T01:00+01:00", "2030-07-01T02:00"])
