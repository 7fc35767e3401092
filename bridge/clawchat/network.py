"""Proxies and certificate authorities, decided once so that REST and the socket agree."""

import os
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import certifi


class Bundle(NamedTuple):
    path: str

    def as_ssl_arguments(self) -> dict[str, Any]:
        return {"capath" if os.path.isdir(self.path) else "cafile": self.path}


def ca_bundle() -> Bundle:
    """Left alone, requests reads the first variable and websockets the second."""
    return Bundle(os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or certifi.where())


def is_local(url: str) -> bool:
    """A sandbox on this machine is never reached through a proxy."""
    parts = urlsplit(url)
    return parts.scheme in ("http", "ws") and parts.hostname in ("127.0.0.1", "localhost", "::1")


def request_options(url: str) -> dict[str, Any]:
    direct = {"no_proxy": urlsplit(url).hostname, "http": None, "all": None} if is_local(url) else None
    return {"verify": ca_bundle().path, "proxies": direct, "allow_redirects": False}
