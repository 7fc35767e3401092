"""The files of a `send`."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bridge.clawchat import uploads
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.home import Home
from bridge.config.live import LiveSettings
from bridge.outbound.actions.sendable import open_sendable
from bridge.rules.values import Attachment


class Uploader:
    """Uploads a request's files. It checks them all first, so that a refused one leaves nothing half sent."""

    def __init__(self, home: Home, settings: LiveSettings, rest: Rest) -> None:
        self._home = home
        self._settings = settings
        self._rest = rest

    async def upload(self, names: Sequence[str]) -> list[Attachment]:
        settings = self._settings.now
        with ExitStack() as stack:
            opened = [
                stack.enter_context(open_sendable(name, self._home, settings.file_roots)) for name in names
            ]
            upload = partial(uploads.upload, self._rest, settings.media_url)
            return [
                await with_retries(partial(upload, file, Path(name).name))
                for file, name in zip(opened, names, strict=True)
            ]
