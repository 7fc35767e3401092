"""Fetches an attachment. The sender chooses its address, so the address is checked and is sent no token."""

import contextlib
import ipaddress
import socket
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import SplitResult, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from bridge.clawchat.http import TIMEOUT, USER_AGENT, bearer, request_options
from bridge.clawchat.media import SIZE_LIMIT, TOO_LARGE, TOO_SLOW, NotFetched, Unavailable

REDIRECTS = 5
MOST_ADDRESSES = 4
# The live service serves its files from here. Its address is not checked, because behind a proxy or a VPN the
# name may not resolve to a real one.
PRODUCTION_FILES = "https://media.clawling.chat"
NAT64 = ipaddress.ip_network("64:ff9b::/96")

Write = Callable[[bytes], object]
OnSize = Callable[[int], object]


def fetch(url: str, media_url: str, write: Write, deadline: float, expect: OnSize = int) -> None:
    """Downloads in pieces to `write`. `expect` is first told the size, if the server gives one."""
    try:
        url = urljoin(f"{media_url}/", url)
        for _ in range(REDIRECTS + 1):
            with requests.Session() as session, _open(session, url, media_url) as response:
                if not response.is_redirect:
                    return _copy(response, write, expect, deadline)
                url = urljoin(url, response.headers["Location"])
    except (requests.RequestException, socket.gaierror, ValueError, urllib3.exceptions.HTTPError) as error:
        # Only the error's class is reported, because its message would repeat the sender's address.
        may_pass = not isinstance(error, ValueError | requests.exceptions.SSLError)
        kind = Unavailable if may_pass else NotFetched
        raise kind(f"the download failed ({type(error).__name__})") from None
    raise NotFetched("it was redirected more than 5 times")


def is_public(address: str) -> bool:
    """Says whether an IP address is public. An IPv6 address that wraps an IPv4 one is judged by that."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in NAT64 else None
        if inner := ip.ipv4_mapped or ip.sixtofour or translated:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def _open(session: requests.Session, url: str, media_url: str) -> requests.Response:
    # The media server refuses Python's own user agent.
    headers = {"Accept-Encoding": "identity", "User-Agent": USER_AGENT}
    # The address is checked as requests will read it, since two parsers can disagree about the host.
    request = requests.Request("GET", url, headers, auth=bearer(None)).prepare()
    target = urlsplit(request.url or "")
    ours = request_options(target.geturl())
    proxies = ours["proxies"]
    verify = ours["verify"]
    options: Any = session.merge_environment_settings(request.url, proxies, True, verify, None)
    if _origin(target) in (_origin(urlsplit(media_url)), _origin(urlsplit(PRODUCTION_FILES))):
        return session.get_adapter(target.geturl()).send(request, timeout=TIMEOUT, **options)
    if target.scheme != "https" or not target.hostname:
        raise NotFetched("its address is not HTTPS")
    found = socket.getaddrinfo(target.hostname, target.port or 443, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    if not all(map(is_public, addresses)):
        raise NotFetched("its address is not public")
    request.headers["Host"] = target.netloc.rpartition("@")[2]

    def send_to(address: str) -> requests.Response:
        session.mount("https://", adapter := _Pinned(address))
        return adapter.send(request, timeout=TIMEOUT, **options)

    *others, last = list(dict.fromkeys(addresses))[:MOST_ADDRESSES]
    for address in others:
        with contextlib.suppress(requests.ConnectionError):
            return send_to(address)
    return send_to(last)


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


class _Pinned(HTTPAdapter):
    """Connects to the IP address that was checked, so that a second DNS answer cannot replace it."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return {**host, "host": self._address}, {**pool, "server_hostname": host["host"]}


def _copy(response: requests.Response, write: Write, expect: OnSize, deadline: float) -> None:
    if response.status_code != 200:
        may_pass = response.status_code in (408, 429) or response.status_code >= 500
        raise (Unavailable if may_pass else NotFetched)(f"the server answered HTTP {response.status_code}")
    if (response.raw.length_remaining or 0) > SIZE_LIMIT:
        raise NotFetched(TOO_LARGE)
    expect(response.raw.length_remaining or 0)
    size = 0
    while chunk := response.raw.read1(1 << 18, decode_content=True):
        size += len(chunk)
        if size > SIZE_LIMIT:
            raise NotFetched(TOO_LARGE)
        if time.monotonic() > deadline:
            raise NotFetched(TOO_SLOW)
        write(chunk)
