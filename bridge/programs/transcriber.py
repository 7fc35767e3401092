"""Running CLAW_TRANSCRIBE_CMD."""

import asyncio
import os
from collections.abc import Sequence

from bridge.basics.running import log
from bridge.basics.untrusted import one_line, storable
from bridge.config.home import OWN_PROGRAM, Home
from bridge.programs import process
from bridge.programs.process import HostFailed, TimedOut
from bridge.store.history import Transcript

SECONDS = 120
OUTPUT_LIMIT = 64 << 10


class Transcriber:
    """Runs the command on one of the owner's notes and one of everyone else's at a time."""

    def __init__(self, home: Home, command: Sequence[str]) -> None:
        self._home = home
        # Under a service manager our own command is often not on PATH.
        is_ours = command[0] == "claw-bridge"
        self._argv = [*OWN_PROGRAM, *command[1:]] if is_ours else command
        self._queues = {True: asyncio.Lock(), False: asyncio.Lock()}

    async def transcribe(self, path: str, for_owner: bool) -> Transcript:
        lock = self._home.private / "runs" / ("owners-note" if for_owner else "guests-note")
        command = process.Startup([*self._argv, path], self._home.root, os.environ, lock)
        async with self._queues[for_owner]:
            if not os.path.isfile(path):  # Its message was recalled while it waited.
                return Transcript(error="the file is gone", is_final=False)
            try:
                ended = await process.collect(command, "", OUTPUT_LIMIT, SECONDS)
            except TimedOut:
                return _error(HostFailed(f"it took more than {SECONDS} s"), for_owner)
            except HostFailed as failure:
                return _error(failure, for_owner)
        words = Transcript(storable(ended.stdout.strip()))
        return _error(ended.failure(), for_owner) if ended.status else words


def _error(failure: HostFailed, for_owner: bool) -> Transcript:
    """Describes a failure. What the command printed may name this computer's files, so guests do not see it."""
    log.warning("CLAW_TRANSCRIBE_CMD failed: %s.", one_line(str(failure)))
    last_line = one_line(failure.detail.strip().rpartition("\n")[2], 200)
    cause = ": ".join(filter(None, [str(failure), last_line]))
    error = f"CLAW_TRANSCRIBE_CMD failed: {cause}" if for_owner else "the transcription failed"
    return Transcript(error=error)
