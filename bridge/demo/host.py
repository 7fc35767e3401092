"""The tour's example of a host. Like any host, it only reads `inbox/` and writes `outbox/`."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bridge.config.home import Home, json_names

Json = dict[str, Any]


def reply_to(turn: Json, home: Home) -> Json:
    last, count = turn["messages"][-1], len(turn["messages"])
    if "thank" in last["text"].lower():
        return {"action": "react", "emoji": "👍"}
    if "list" in last["text"].lower():
        (home.root / "packing.txt").write_text("boots\nwater\nmap\n")
        return {"text": "Here is the list.", "files": ["packing.txt"]}
    if count > 1:
        return {"text": f"One answer for all {count} of your messages."}
    if turn["chat"]["type"] == "group" and turn["addressed"]:
        return {"text": "I heard you.", "mentions": [last["sender"]["id"]]}
    return {"text": f"You said: {last['text']}"}


@contextmanager
def example_host(home: Home, on_answer: Callable[[Json, Json], None]) -> Iterator[None]:
    stop = threading.Event()

    def work() -> None:
        while not stop.wait(0.05):
            for name in json_names(home.inbox):
                turn = json.loads((home.inbox / name).read_bytes())
                request = {"turn": turn["id"]} | reply_to(turn, home)
                on_answer(turn, request)
                (home.outbox / ".draft").write_text(json.dumps(request))
                (home.outbox / ".draft").rename(home.outbox / name)
                (home.inbox / name).unlink(missing_ok=True)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
