"""A host in Python. Run it in the agent's home, beside `claw-bridge run`."""

import json
import os
import signal
import time
from pathlib import Path
from typing import Any

home = Path(os.environ.get("CLAW_HOME", "."))
signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it quietly. A turn that it has not answered stays.


def answer(turn: dict[str, Any]) -> str:
    """For a real agent, give it turn["prompt"]. An empty answer stays silent."""
    return f"You said: {turn['messages'][-1]['text']}"


while True:
    for path in sorted((home / "inbox").glob("*.json")):
        turn = json.loads(path.read_bytes())
        # Write under a dot name, then rename, so that the bridge never sees half a file.
        draft = home / "outbox" / ".draft"
        draft.write_text(json.dumps({"turn": turn["id"], "text": answer(turn)}))
        draft.rename(home / "outbox" / path.name)
        path.unlink(missing_ok=True)
    time.sleep(0.2)
