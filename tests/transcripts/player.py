"""Stands in for a CLI by playing its side of a transcript, and reports how the bridge's side compares.

Its arguments are the transcript, the file for the report, and then the CLI's own.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

ANY = "…"
CHANNEL_WORDS = {"--input-format", "app-server", "--acp", "acp"}
# These calls only read, so the bridge may make them at any time. Each gets this result.
HARMLESS = {
    "thread/backgroundTerminals/list": {"data": []},
    "account/rateLimits/read": {},
    "config/read": {"config": {}},
    "model/list": {"data": []},
    "mcp_status": {"mcpServers": []},
}


class Mismatch(Exception):
    pass


def method_of(message):
    """Returns the name of a call or a notification in any of the protocols, or None for a reply."""
    if message.get("type") == "control_request":
        return message["request"]["subtype"]
    return "user" if message.get("type") == "user" else message.get("method")


def fits(actual, wanted, may_have_more=False):
    if isinstance(wanted, dict) and isinstance(actual, dict):
        has_keys = wanted.keys() <= actual.keys() if may_have_more else wanted.keys() == actual.keys()
        return has_keys and all(fits(actual[key], value, may_have_more) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list) and may_have_more:
        return all(any(fits(entry, it, may_have_more) for entry in actual) for it in wanted)
    if isinstance(wanted, str) and isinstance(actual, str):
        return bool(re.fullmatch(".*".join(map(re.escape, wanted.split(ANY))), actual, re.DOTALL))
    return actual == wanted


def replaced(value, change):
    """Returns a copy of some JSON in which that function has changed each string."""
    if isinstance(value, dict):
        return {key: replaced(entry, change) for key, entry in value.items()}
    if isinstance(value, list):
        return [replaced(entry, change) for entry in value]
    return change(value) if isinstance(value, str) else value


def read_lines(path):
    """Returns the whole lines of a file, which another process may still be writing."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def append(path, entry):
    with path.open("ab", buffering=0) as file:
        file.write(f"{json.dumps(entry)}\n".encode())


class Player:
    def __init__(self, transcript, report, arguments):
        self.report, self.arguments = report, arguments
        self.lines = replaced(
            [json.loads(line) for line in transcript.read_bytes().splitlines()],
            lambda text: text.replace("$PROJECT", os.getcwd()).replace("$HOME", os.environ["HOME"]),
        )
        self.ids = {}  # the bridge's own, by those in the transcript

    def play(self):
        for number, line in self.own_part():
            if "start" in line:
                self.compare(number, " ".join(self.arguments), line["start"])
            elif "bridge" in line:
                self.expect(number, line["bridge"])
            elif "cli" in line:
                self.say(line["cli"])
            elif "mark" in line:
                Path(line["mark"]).touch()
            elif "cue" in line:
                while not Path(line["cue"]).exists():
                    time.sleep(0.01)
            elif "exit" in line:
                print(line.get("stderr", ""), file=sys.stderr)
                sys.exit(line["exit"])
        if extra := self.hear():
            raise Mismatch(f"After its last line, the bridge wrote {json.dumps(extra)}")

    def own_part(self):
        """Returns the numbered lines of the first process that has not been played."""
        played = {entry.get("met") for entry in read_lines(self.report)}
        numbered = list(enumerate(self.lines, 1))
        starts = [number for number, line in numbered if "start" in line and number not in played]
        if not starts:
            raise Mismatch("The bridge started the CLI once too often.")
        return numbered[starts[0] - 1 : starts[1] - 1 if starts[1:] else None]

    def expect(self, number, wanted):
        method = method_of(wanted)
        actual = self.hear(method)
        if method and actual:
            for key in wanted.keys() & actual.keys() & {"id", "uuid", "request_id"}:
                self.ids[wanted[key]] = wanted[key] = actual[key]
        self.compare(number, actual, wanted, may_have_more=bool(method))

    def compare(self, number, actual, wanted, may_have_more=False):
        if not fits(actual, wanted, may_have_more):
            wanted, actual = (json.dumps(it, ensure_ascii=False) for it in (wanted, actual))
            raise Mismatch(f"Line {number} wants {wanted}, but the bridge gave {actual}")
        append(self.report, {"met": number})

    def hear(self, awaited=None):
        """Returns the bridge's next message, after answering any harmless ones, or None if there are no more."""
        for message in map(json.loads, sys.stdin):
            method = method_of(message)
            if method == awaited or method not in HARMLESS:
                return message
            reply = {"id": message.get("id"), "result": HARMLESS[method]}
            if request_id := message.get("request_id"):
                response = {"subtype": "success", "request_id": request_id, "response": HARMLESS[method]}
                reply = {"type": "control_response", "response": response}
            print(json.dumps(reply), flush=True)
        return None

    def say(self, message):
        said = replaced(message, lambda text: self.ids.get(text, text))
        if "id" in message and "method" not in message:
            said["id"] = self.ids[message["id"]]
        print(json.dumps(said), flush=True)


def main(transcript, report, *arguments):
    if CHANNEL_WORDS.isdisjoint(arguments):  # It is a side question, such as `auth status`.
        print("{}")
        return
    try:
        Player(Path(transcript), Path(report), arguments).play()
    except Mismatch as mismatch:
        append(Path(report), {"fault": str(mismatch)})
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
