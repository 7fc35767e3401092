"""Chooses proxies and certificate authorities in one place, so that REST and the socket agree."""

import os
import ssl
from typing import Any
from urllib.parse import urlsplit


def ca_bundle() -> str:
    """Returns the path of the certificate authorities to trust.

    By default requests reads only the first of these variables and websockets only the second, so the two
    could disagree.
    """
    import certifi

    return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or certifi.where()


def is_local(url: str) -> bool:
    """Says whether the URL is an unencrypted loopback address. That is a sandbox, which needs no proxy."""
    parts = urlsplit(url)
    return parts.scheme in ("http", "ws") and parts.hostname in ("127.0.0.1", "localhost", "::1")


def request_options(url: str) -> dict[str, Any]:
    direct = {"no_proxy": urlsplit(url).hostname, "http": None, "all": None} if is_local(url) else {}
    return {"verify": ca_bundle(), "proxies": direct, "allow_redirects": False}


def socket_options(url: str) -> dict[str, Any]:
    if url.startswith("wss:"):
        bundle = ca_bundle()
        file, folder = (None, bundle) if os.path.isdir(bundle) else (bundle, None)
        return {"ssl": ssl.create_default_context(cafile=file, capath=folder)}
    return {"proxy": None} if is_local(url) else {}
