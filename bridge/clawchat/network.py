"""Chooses the proxy and the certificate authorities in one place, so that every kind of connection agrees."""

import os
import ssl
from typing import Any
from urllib.parse import quote, unquote, urlsplit

# A SOCKS proxy is always asked for the name, since the network behind it may be the only one that knows it.
SCHEMES = {"http": "http", "https": "https", "socks4": "socks4", "socks4a": "socks4a"}
SCHEMES |= {"socks": "socks5h", "socks5": "socks5h", "socks5h": "socks5h"}
DEFAULT_PORTS = {"http": 80, "https": 443}
SOCKS_PORT = 1080
BAD_PROXY = (
    "the proxy's address cannot be read. Write it as http://HOST:PORT or socks5://HOST:PORT, "
    "and percent-encode any password"
)


def ca_bundle() -> str:
    """Returns the path of the certificate authorities to trust.

    By default requests reads only the first of these variables and websockets only the second, so the two
    could disagree.
    """
    import certifi

    return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or certifi.where()


def proxy_for(url: str) -> str | None:
    """Returns the proxy to reach an address through, or None. It raises ValueError if that cannot be read.

    Unencrypted loopback is a sandbox, and is never proxied.
    """
    target = urlsplit(url)
    is_plain = target.scheme in ("http", "ws")
    if is_plain and _is_loopback(target.hostname or ""):
        return None

    from urllib.request import getproxies

    known = getproxies()  # These are the environment's, or else the system's.
    kind = next((it for it in (*["http"] * is_plain, "https", "all", "socks") if known.get(it)), None)
    if kind is None:
        return None

    from requests.utils import should_bypass_proxies  # Only with a proxy does connecting wait for this.

    if should_bypass_proxies(target._replace(scheme="http" if is_plain else "https").geturl(), None):
        return None
    return _tidy(known[kind].strip(), is_socks=kind == "socks")


def _is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdecimal())


def _tidy(proxy: str, *, is_socks: bool) -> str:
    """Spells a proxy as both libraries read it. No error quotes it, since it may hold a password."""
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        scheme = SCHEMES["socks" if is_socks and parts.scheme == "http" else parts.scheme]
        (parts.hostname or "").encode("idna")
        port = parts.port or DEFAULT_PORTS.get(scheme, SOCKS_PORT)
    except (ValueError, KeyError):
        raise ValueError(BAD_PROXY) from None
    if not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError(BAD_PROXY)
    name, password = (quote(unquote(it or ""), safe="") for it in (parts.username, parts.password))
    login = f"{name}:{password}@" if name else ""
    return f"{scheme}://{login}{f'[{parts.hostname}]' if ':' in parts.hostname else parts.hostname}:{port}"


def without_login(proxy: str) -> str:
    return f"{proxy.partition('://')[0]}://{urlsplit(proxy).netloc.rpartition('@')[2]}"


def request_options(url: str) -> dict[str, Any]:
    proxies = dict.fromkeys(("http", "https", "all"), proxy_for(url))  # None overrides the environment too.
    return {"verify": ca_bundle(), "proxies": proxies, "allow_redirects": False}


def socket_options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = {"proxy": proxy_for(url)}
    if url.startswith("wss:"):
        options["ssl"] = _trusting_our_bundle()
    if (options["proxy"] or "").startswith("https:"):
        options["proxy_ssl"] = _trusting_our_bundle()
    return options


def _trusting_our_bundle() -> ssl.SSLContext:
    bundle = ca_bundle()
    file, folder = (None, bundle) if os.path.isdir(bundle) else (bundle, None)
    return ssl.create_default_context(cafile=file, capath=folder)
