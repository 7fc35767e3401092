"""Noticing that a folder has changed, soon and at little cost."""

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bridge.basics.text import one_line

log = logging.getLogger(__name__)

LATENCY = 0.08  # Each look costs about 0.1 ms of CPU, all day.
CHECK_MS = 2000
FIRST_LOOKS = 12

OnChange = Callable[[set[str]], object]


class Watcher:
    """Watches a folder with watchfiles, and follows it if it is deleted or replaced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stop = threading.Event()
        self._wake = threading.Event()
        self._hurried_at = -math.inf

    @contextlib.contextmanager
    def watching(self, on_change: OnChange) -> Iterator[None]:
        """Calls `on_change` from another thread, with the names that changed, until the block ends."""
        thread = threading.Thread(target=self._keep_watching, args=(on_change,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            self._wake.set()
            thread.join(2)

    def hurry(self) -> None:
        """Looks very often now, and less and less often until it is back at its usual pace."""
        self._hurried_at = time.monotonic()
        self._wake.set()

    def _pause(self) -> None:
        if self._wake.wait(min(LATENCY, max((time.monotonic() - self._hurried_at) / 20, 0.001))):
            self._wake.clear()

    def _keep_watching(self, on_change: OnChange) -> None:
        # Loading watchfiles would slow the connect and its replay, so at first the folder is simply said to change.
        for _ in range(FIRST_LOOKS):
            if self._stop.wait(LATENCY):
                return
            on_change(set())
        complained = False
        while not self._stop.is_set():
            try:
                self._watch(on_change)
            except FileNotFoundError:
                self._stop.wait(0.2)
            except (OSError, RuntimeError) as error:  # No watches are left, or a name is not Unicode.
                if not complained:
                    cause = one_line(str(error))
                    log.warning("Cannot watch %s (%s). It is still listed every 5 s.", self._folder, cause)
                complained = True
                self._stop.wait(2)

    def _watch(self, on_change: OnChange) -> None:
        import watchfiles

        watched = self._folder.stat()
        # Something may have landed before the watch began.
        pace = _Pace(self._stop, self._pause, on_start=lambda: on_change(set()))
        for changes in watchfiles.watch(
            self._folder,
            watch_filter=None,
            recursive=False,
            debounce=1,
            step=0,
            stop_event=pace,
            rust_timeout=CHECK_MS,
            yield_on_timeout=True,
        ):
            pace.pauses = False
            if changes:
                on_change({os.path.basename(path) for _, path in changes})
            # A watch on a deleted folder goes silent, and its successor may well have the same inode.
            deleted = (watchfiles.Change.deleted, str(self._folder)) in changes
            if deleted or not os.path.samestat(watched, self._folder.stat()):
                return


class _Pace:
    """Stands in for watchfiles' stop event, which it consults before each look at its queue of changes.

    It reports a change once two looks agree. With its own even steps that takes two pauses. With a pause before
    every other look it takes one, which is the same delay for half the wake-ups.
    """

    def __init__(
        self, stop: threading.Event, pause: Callable[[], None], on_start: Callable[[], object]
    ) -> None:
        self._stop = stop
        self._pause = pause
        self._on_start: Callable[[], object] | None = on_start
        self.pauses = False

    def is_set(self) -> bool:
        if self._on_start:
            self._on_start()
            self._on_start = None
        self.pauses = not self.pauses
        if self.pauses:
            self._pause()
        return self._stop.is_set()
