"""A thread that calls back when a folder changes, and follows the folder if it is deleted or replaced."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from bridge.basics.text import one_line

log = logging.getLogger(__name__)

LATENCY = 0.07  # each look costs about 0.1 ms of CPU, all day
CHECK_MS = 2000


class _Pace:
    """Stands in for watchfiles' stop event, which it consults before each look at its queue of changes.

    It reports a change once two looks agree. With its own even steps that takes two sleeps; with a sleep
    before every other look it takes one, which is the same delay for half the wake-ups.
    """

    def __init__(self, stop: threading.Event, on_start: Callable[[], object]) -> None:
        self._stop = stop
        self._on_start: Callable[[], object] | None = on_start
        self.sleeps = False

    def is_set(self) -> bool:
        if self._on_start:  # something may have landed before the watch began
            self._on_start()
            self._on_start = None
        self.sleeps = not self.sleeps
        if self.sleeps:
            time.sleep(LATENCY)
        return self._stop.is_set()


class Watcher:
    """Watches a folder for as long as its `with` block lasts."""

    def __init__(self, folder: Path, on_change: Callable[[], object]) -> None:
        self._folder = folder
        self._on_change = on_change
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_watching, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *raised: object) -> None:
        self._stop.set()
        self._thread.join(2)

    def _keep_watching(self) -> None:
        complained = False
        while not self._stop.is_set():
            try:
                self._watch()
            except FileNotFoundError:
                self._stop.wait(0.2)
            except (OSError, RuntimeError) as error:  # no watches left, or a name that is not Unicode
                if not complained:
                    log.warning(
                        "Cannot watch %s (%s). It is still listed every 5 s.",
                        self._folder,
                        one_line(str(error)),
                    )
                complained = True
                self._stop.wait(2)

    def _watch(self) -> None:
        import watchfiles  # here, so that connecting does not wait for the import

        watched, pace = self._folder.stat(), _Pace(self._stop, self._on_change)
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
            pace.sleeps = False
            if changes:
                self._on_change()
            # A watch on a deleted folder goes silent, and its successor may well have the same inode.
            deleted = (watchfiles.Change.deleted, str(self._folder)) in changes
            if deleted or not os.path.samestat(watched, self._folder.stat()):
                return
