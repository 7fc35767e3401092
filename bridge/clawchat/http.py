"""Makes one blocking REST call. It fails with an `Outage`, a `Refusal` or a `TokenRejected`.

The proxy and the certificate authorities are chosen here for the socket too, so that every kind of connection agrees.
"""

import os
import ssl
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from bridge import __version__
from bridge.basics.untrusted import Json, json_object, object_in, one_line, text_in

# A SOCKS proxy is always asked for the name, since the network behind it may be the only one that knows it.
SCHEMES = {"http": "http", "https": "https", "socks4": "socks4", "socks4a": "socks4a"}
SCHEMES |= {"socks": "socks5h", "socks5": "socks5h", "socks5h": "socks5h"}
DEFAULT_PORTS = {"http": 80, "https": 443}
SOCKS_PORT = 1080
BAD_PROXY = (
    "the proxy's address cannot be read. Write it as http://HOST:PORT or socks5://HOST:PORT, "
    "and percent-encode any password"
)

if TYPE_CHECKING:
    from requests import PreparedRequest, Response

USER_AGENT = f"claw-bridge/{__version__}"
TIMEOUT = 15
ANSWER_LIMIT = 8 << 20

# The `code` in an answer's envelope says whether the call worked, whatever the HTTP status is.
SUCCESS = 0
INTERNAL_ERROR = 1  # This passes, even at HTTP 200, so it is an outage and never an answer to keep.
UNAUTHORIZED = 401
TOO_MANY_REQUESTS = 429
TOO_MANY_ATTEMPTS = 16025  # This is the rate limit on pairing. It is a refusal that says how long to wait.
PERMISSION_CODES = range(21000, 30000)  # These are about the owner's approval and about orchestration.
SERVER_FAULT_CODES = (range(500, 600), range(50000, 60000))

# A rejected token can also show as one of these HTTP statuses.
TOKEN_REJECTED_STATUSES = (401, 403)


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
    kinds = ("http", "https", "all", "socks") if is_plain else ("https", "all", "socks")
    kind = next((it for it in kinds if known.get(it)), None)
    if kind is None:
        return None

    # Only with a proxy does dialling wait for this. Naming a submodule could deadlock with the thread that loads it.
    import requests

    as_http = target._replace(scheme="http" if is_plain else "https").geturl()
    if requests.utils.should_bypass_proxies(as_http, None):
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


class Call(NamedTuple):
    """Describes one REST request. `seconds` is how long to wait for its answer."""

    method: str
    path: str
    body: Json | Iterable[bytes] | None = None
    headers: Mapping[str, str] = {}
    seconds: float = TIMEOUT


class Outage(Exception):
    """The call got no usable answer, because of the network, a proxy or a fault in the server.

    It is never a "no". `maybe_done` is true if the server may have carried the call out all the same.
    """

    def __init__(self, cause: str, *, maybe_done: bool = True, http_status: int | None = None) -> None:
        super().__init__(cause)
        self.maybe_done = maybe_done
        self.http_status = http_status


class Refusal(Exception):
    """The server answered the call with an error code."""

    def __init__(self, code: int, msg: str, data: Json, http_status: int) -> None:
        super().__init__(f"{msg} (code {code})")
        self.code = code
        self.data = data
        self.http_status = http_status


class TokenRejected(Refusal):
    """The server did not accept the access token. The call may work after a refresh."""


def route(*segments: str) -> str:
    """Builds a path under /v1 from percent-encoded segments.

    A segment of only dots becomes "_", because ".." would lead to another route.
    """
    return "/v1/" + "/".join(quote(part, safe="") if part.strip(".") else "_" for part in segments)


def bearer(token: str | None) -> Callable[["PreparedRequest"], "PreparedRequest"]:
    """Returns the `auth=` argument that puts the token in a request.

    Pass it even with no token, or requests would take an Authorization header from ~/.netrc.
    """

    def authorize(request: "PreparedRequest") -> "PreparedRequest":
        if token:
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    return authorize


def exchange(base_url: str, call: Call, device_id: str, token: str | None = None) -> Any:
    """Makes the call and returns the `data` of its answer.

    Each call has its own requests Session, because a Session is not thread-safe. requests is imported late, so
    that dialling does not wait for it.
    """
    import requests
    from urllib3.exceptions import MaxRetryError

    headers = {"X-Device-Id": device_id, "User-Agent": USER_AGENT, **call.headers}
    try:
        options = request_options(base_url)
    except ValueError as error:
        raise Outage(str(error), maybe_done=False) from None
    options["json" if isinstance(call.body, dict) else "data"] = call.body
    options |= {"headers": headers, "auth": bearer(token), "timeout": (TIMEOUT, call.seconds)}
    try:
        with requests.request(call.method, base_url + call.path, stream=True, **options) as response:
            return _data(response.status_code, _content(response))
    except (OSError, ValueError) as error:
        # urllib3 wraps a failure to connect in MaxRetryError, and a failure after that in others.
        cause = error.args[0] if error.args else None
        if isinstance(cause, MaxRetryError):
            unsent = not isinstance(error, requests.exceptions.SSLError) or "CERTIFICATE" in str(error)
            raise Outage(one_line(str(cause.reason).rpartition(">: ")[2]), maybe_done=not unsent) from None
        raise Outage(one_line(str(error) or type(error).__name__)) from None


def _content(response: "Response") -> bytes:
    content = bytearray()
    for chunk in response.iter_content(1 << 16):
        content += chunk
        if len(content) > ANSWER_LIMIT:
            raise Outage("the answer was over 8 MiB")
    return bytes(content)


def _data(status: int, content: bytes) -> Any:
    envelope = json_object(content)
    code = envelope.get("code")
    msg = one_line(text_in(envelope.get("msg")))
    if type(code) is not int:
        if status in TOKEN_REJECTED_STATUSES:
            raise TokenRejected(UNAUTHORIZED, f"HTTP {status}", {}, status)
        raise Outage(f"HTTP {status} without a ClawChat answer", http_status=status)
    if code == SUCCESS:
        return envelope.get("data")
    details = (code, msg, object_in(envelope.get("data")), status)
    # A permission code is never taken for a rejected token. The call would be repeated after the refresh,
    # and that would send the owner a second approval card.
    about_permission = code in PERMISSION_CODES
    if code == UNAUTHORIZED or (status in TOKEN_REJECTED_STATUSES and not about_permission):
        raise TokenRejected(*details)
    if status >= 500 or code == INTERNAL_ERROR or any(code in codes for codes in SERVER_FAULT_CODES):
        raise Outage(f"server fault: {msg} (code {code})")
    if TOO_MANY_REQUESTS in (status, code) and code != TOO_MANY_ATTEMPTS:
        raise Outage(f"rate limited: {msg}", maybe_done=False)
    raise Refusal(*details)
