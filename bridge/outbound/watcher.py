"""Hearing of changes in a folder."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from bridge.basics.running import log
from bridge.basics.untrusted import one_line

STEP_MS = 45  # watchfiles looks at its queue this often, and reports a change at the second look that has it.
CHECK_MS = 1000


class Watcher:
    """Watches a folder with watchfiles, and follows it if it is deleted or replaced."""

    def __init__(self, folder: Path, on_change: Callable[[set[str]], object]) -> None:
        self._folder = folder
        self._on_change = on_change
        self._stop = threading.Event()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Has the event loop call `on_change` with the names that changed, until the block ends."""
        self._loop = asyncio.get_running_loop()
        thread = threading.Thread(target=self._keep_watching, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join(2)

    def _keep_watching(self) -> None:
        complained = False
        while not self._stop.is_set():
            try:
                self._watch()
            except FileNotFoundError:
                self._stop.wait(0.2)
            except (OSError, RuntimeError) as error:  # No watches are left, or a name is not Unicode.
                if not complained:
                    cause = one_line(str(error))
                    log.warning("Cannot watch %s (%s). It is still listed every 5 s.", self._folder, cause)
                complained = True
                self._stop.wait(2)

    def _watch(self) -> None:
        import watchfiles

        watched = self._folder.stat()
        reports = watchfiles.watch(
            self._folder,
            watch_filter=None,
            recursive=False,
            debounce=1,
            step=STEP_MS,
            stop_event=self._stop,
            rust_timeout=CHECK_MS,
            yield_on_timeout=True,
        )
        self._loop.call_soon_threadsafe(self._on_change, set())
        for number, changes in enumerate(reports):
            names = {os.path.basename(path) for _, path in changes}
            if names or number == 0:  # Something may have landed just as the watch began.
                self._loop.call_soon_threadsafe(self._on_change, names)
            # A watch on a deleted folder goes silent, and its successor may well have the same inode.
            deleted = (watchfiles.Change.deleted, str(self._folder)) in changes
            if deleted or not os.path.samestat(watched, self._folder.stat()):
                return
