"""The limits of the media server, and the ways in which a download can fail."""

SIZE_LIMIT = 100 << 20
TOO_LARGE = "it is over 100 MiB"
TOO_SLOW = "it took too long"


class NotFetched(Exception):
    """An attachment was not downloaded. The message says why, and is safe to show in a turn."""


class Unavailable(NotFetched):
    """The download failed in a way that may pass, so it is worth another try."""
