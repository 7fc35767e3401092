"""The files of a `send`."""

from collections.abc import Sequence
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
        open_file = partial(open_sendable, home=self._home, roots=settings.file_roots)
        for name in names:
            open_file(name).close()
        uploaded = []
        for name in names:  # They are opened one at a time, to spare file descriptors.
            with open_file(name) as file:
                upload = partial(uploads.upload, self._rest, settings.media_url, file, Path(name).name)
                uploaded.append(await with_retries(upload))
        return uploaded
