"""One blocking REST exchange, and the three ways that it can fail."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import requests
from urllib3.exceptions import MaxRetryError

from bridge import __version__
from bridge.basics.loose import Json, object_in, text_in
from bridge.basics.text import one_line
from bridge.clawchat.network import request_options

TIMEOUT = 15
ANSWER_LIMIT = 8 << 20


class Call(NamedTuple):
    method: str
    path: str
    body: Json | Iterable[bytes] | None = None
    headers: Mapping[str, str] = {}
    seconds: float = TIMEOUT


class Outage(Exception):
    """No answer: the network, a proxy or a server fault. It says nothing about what was asked."""

    def __init__(self, cause: str, *, maybe_done: bool = True, http_status: int | None = None) -> None:
        super().__init__(cause)
        self.maybe_done = maybe_done
        self.http_status = http_status


class Refusal(Exception):
    """The server's own no."""

    def __init__(self, code: int, msg: str, data: Json, http_status: int) -> None:
        super().__init__(f"{msg} (code {code})")
        self.code = code
        self.data = data
        self.http_status = http_status


class TokenRejected(Refusal):
    pass


def route(*segments: str) -> str:
    # An id of only dots would otherwise climb out of its route.
    return "/v1/" + "/".join(quote(part, safe="") if part.strip(".") else "_" for part in segments)


def bearer(token: str | None) -> Callable[[requests.PreparedRequest], requests.PreparedRequest]:
    """Given as `auth=`, even with no token, or ~/.netrc would supply an Authorization header."""

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if token:
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    return authorize


def exchange(base_url: str, call: Call, device_id: str, token: str | None = None) -> Any:
    """Returns the envelope's `data`. A Session is not thread-safe, so each call has its own."""
    headers = {"X-Device-Id": device_id, "User-Agent": f"claw-bridge/{__version__}", **call.headers}
    options = request_options(base_url)
    options["json" if isinstance(call.body, dict) else "data"] = call.body
    try:
        with requests.request(
            call.method,
            base_url + call.path,
            headers=headers,
            auth=bearer(token),
            timeout=(TIMEOUT, call.seconds),
            stream=True,
            **options,
        ) as response:
            return _data(response.status_code, _content(response))
    except (OSError, ValueError) as error:
        # urllib3 wraps a failure to connect in MaxRetryError, and a failure after that in others.
        cause = error.args[0] if error.args else None
        if isinstance(cause, MaxRetryError):
            unsent = not isinstance(error, requests.exceptions.SSLError) or "CERTIFICATE" in str(error)
            raise Outage(one_line(str(cause.reason).rpartition(">: ")[2]), maybe_done=not unsent) from None
        raise Outage(one_line(str(error) or type(error).__name__)) from None


def _content(response: requests.Response) -> bytes:
    content = bytearray()
    for chunk in response.iter_content(1 << 16):
        content += chunk
        if len(content) > ANSWER_LIMIT:
            raise Outage("the answer was over 8 MiB")
    return bytes(content)


def _data(status: int, content: bytes) -> Any:
    try:
        envelope = object_in(json.loads(content))
    except (ValueError, RecursionError):
        envelope = {}
    code, msg = envelope.get("code"), one_line(text_in(envelope.get("msg")))
    if type(code) is not int:
        if status in (401, 403):
            raise TokenRejected(401, f"HTTP {status}", {}, status)
        raise Outage(f"HTTP {status} without a ClawChat answer", http_status=status)
    if code == 0:
        return envelope.get("data")
    details = (code, msg, object_in(envelope.get("data")), status)
    about_permission = 21000 <= code < 30000  # repeating one of those would send the owner a second card
    if code == 401 or (status in (401, 403) and not about_permission):
        raise TokenRejected(*details)
    if status >= 500 or 500 <= code < 600 or 50000 <= code < 60000:
        raise Outage(f"server fault: {msg} (code {code})")
    if 429 in (status, code) and code != 16025:
        raise Outage(f"rate limited: {msg}", maybe_done=False)
    raise Refusal(*details)
