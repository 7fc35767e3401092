"""Asking each CLI for a project's sessions, those begun in a terminal too. Each list is newest first."""

import contextlib
import json
import re
from itertools import islice
from pathlib import Path

from bridge.basics.json_lines import JsonLines, json_object
from bridge.basics.loose import Json, list_in, object_in, text_in
from bridge.basics.waiting import in_own_thread
from bridge.hosts import process
from bridge.hosts.live.codex import HELLO
from bridge.hosts.presets import claude, gemini
from bridge.hosts.presets.recipe import Listed, session_id
from bridge.hosts.workplace import Workplace, failed

MOST = 20
LINES_READ = 400

_GEMINI_ROW = re.compile(r"^ *\d+\. (.*) \([^()]*\) \[([\w-]+)\]$", re.MULTILINE)


async def of_claude(place: Workplace) -> list[Listed]:
    folder = claude.config_folder(place) / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(place.folder))

    def read() -> list[Listed]:
        newest = sorted(folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime, reverse=True)[:MOST]
        return _listed([(path.stem, title) for path in newest if (title := _claude_title(path))])

    return await in_own_thread(read)


async def of_codex(place: Workplace) -> list[Listed]:
    answers: dict[object, Json] = {}
    query = {
        "cwd": str(place.folder),
        "sourceKinds": ["cli", "vscode", "exec"],
        "sortKey": "updated_at",
        "limit": MOST,
    }
    calls = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "initialized"},
        {"id": 2, "method": "thread/list", "params": query},
    ]

    def keep(message: Json) -> None:
        if message.get("id") == 2:
            answers[2] = object_in(message.get("result"))
            program.over.set()

    async with process.started(place.command(["codex", "app-server"]), JsonLines(keep).feed) as program:
        program.write("".join(json.dumps(call) + "\n" for call in calls))
        await program.over.wait()
    if not answers:
        raise failed(program.ended)
    threads = map(object_in, list_in(answers[2].get("data")))
    return _listed([(it.get("id"), text_in(it.get("name") or it.get("preview"))) for it in threads])


async def of_gemini(place: Workplace) -> list[Listed]:
    ended = await place.run(["gemini", "--skip-trust", "--list-sessions"], gemini.for_owner(place)[1])
    if ended.status:
        raise failed(ended)
    return _listed(
        [(found, title) for title, found in reversed(_GEMINI_ROW.findall(ended.stdout + ended.stderr))]
    )


async def of_opencode(place: Workplace) -> list[Listed]:
    ended = await place.run(["opencode", "session", "list", "--format", "json"])
    if ended.status:
        raise failed(ended)
    rows = map(object_in, list_in(json_object(f'{{"rows": {ended.stdout}}}').get("rows")))
    return _listed(
        [(it.get("id"), text_in(it.get("title"))) for it in rows if it.get("directory") == str(place.folder)]
    )


def _listed(rows: list[tuple[object, str]]) -> list[Listed]:
    return [Listed(found, _owners_words(title)) for given, title in rows if (found := session_id(given))]


def _owners_words(title: str) -> str:
    """Returns the owner's first line if the title is a whole prompt of ours, as for an old session."""
    if not title.startswith("You are an agent in a ClawChat"):
        return title
    said = re.search(r"(?m)^> (.+)", title.partition("\n# New (")[2])
    return said[1] if said else "begun in this chat"


def _claude_title(transcript: Path) -> str:
    title = first_words = ""
    with contextlib.suppress(OSError), transcript.open("rb") as lines:
        for entry in map(json_object, islice(lines, LINES_READ)):
            title = text_in(entry.get("customTitle") or entry.get("aiTitle") or entry.get("summary")) or title
            if entry.get("type") == "user" and not (
                first_words or entry.get("isMeta") or entry.get("isSidechain")
            ):
                content = object_in(entry.get("message")).get("content")
                texts = [
                    text_in(content),
                    *(text_in(object_in(block).get("text")) for block in list_in(content)),
                ]
                first_words = next((text for text in texts if text and not text.startswith("<")), "")
    return title or first_words
