"""REST with our token, off the event loop, and keeping that token fresh.

A refresh token works once, so each step of a refresh is on disk before the next.
"""

import asyncio
import base64
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from bridge.basics.clock import Clock
from bridge.basics.faults import NeedsPerson
from bridge.basics.running import Args, T, ThreadLimit, in_own_thread, log, result_within, until
from bridge.basics.untrusted import Json, json_object, object_in, seconds_in, text_in
from bridge.clawchat.http import TIMEOUT, UNAUTHORIZED, Call, Outage, Refusal, TokenRejected, exchange
from bridge.store import pairing as pairings
from bridge.store.disk import Disk
from bridge.store.pairing import Pairing

EARLY = 7200  # A token is refreshed this many seconds before it expires.
# The server wants at least 30 s between failed refreshes. If the answer to a refresh was lost, the old
# token may work once more, from 2 to 90 s later. This pause fits both rules.
RETRY_SECONDS = 32
# After a restart, a refresh that got no answer is repeated no sooner than this many seconds after it.
SECOND_CHANCE_OPENS = 3

# Two answers to a refresh mean that the agent must be paired again. Any other failure may pass.
INVALID_REFRESH_TOKEN = 10003
BAD_REFRESH_REQUEST = (400, 200)  # This is code 400 in the envelope, at HTTP status 200.

REVOKED = (
    "The server no longer accepts this pairing. Get a new connect code in the app, "
    "then: claw-bridge pair CODE --same-agent"
)

RETRY_PAUSES = (1, 2, 3)
AT_ONCE = 8
SLOW_AT_ONCE = 56  # Each call holds a file descriptor, and macOS allows a process 256.
SLOW_SECONDS = 0.25


def claims_of(token: str) -> Json:
    """Returns what an access token says of itself: whose it is, and when it is valid."""
    try:
        return json_object(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return {}


def refresh_due_at(token: str) -> float:
    """Returns when to refresh: two hours before expiry, or a quarter of the token's life if that is less."""
    issued_at, expires_at = (seconds_in(claims_of(token).get(key)) for key in ("iat", "exp"))
    if expires_at is None:
        return float("inf")
    return expires_at - min(EARLY, (expires_at - (issued_at or 0)) / 4)


@dataclass(kw_only=True, repr=False, eq=False)
class Tokens:
    """Holds the pairing and refreshes its tokens.

    Only `keep_fresh` calls the server, so two refreshes never compete for the single-use refresh token.
    """

    pairing: Pairing
    clock: Clock
    disk: Disk

    def __post_init__(self) -> None:
        self.device = pairings.device(self.disk.home)
        self._saving = asyncio.Lock()
        self._look_again = asyncio.Event()
        self._rejected = False
        self._rejections: deque[float] = deque(maxlen=3)
        self._backing_off = False
        self._idle = asyncio.Event()
        self._idle.set()

    async def replace(self, rejected: str) -> bool:
        """Asks for a token in place of the rejected one, and returns whether there is one yet.

        Calls that fail together share one refresh.
        """
        if rejected == self.pairing.access_token and not self._backing_off:
            self._rejected = True
            self._idle.clear()
            self._look_again.set()
            await self._idle.wait()
        return rejected != self.pairing.access_token

    async def connected_as(self, device_id: str) -> None:
        """Stores the device id from `hello-ok`, and looks at the token again, as the server's time is now known."""
        self._look_again.set()
        if device_id and device_id != self.pairing.socket_device_id:
            await self._change(socket_device_id=device_id)

    async def finish(self) -> None:
        """Waits up to 5 s for a refresh in progress, so that a clean stop does not lose the new tokens."""
        await until(self._idle, 5)

    async def keep_fresh(self) -> None:
        if sent_at := self.pairing.refresh_sent_at:
            self._idle.clear()
            await asyncio.sleep(min(SECOND_CHANCE_OPENS, sent_at + SECOND_CHANCE_OPENS - time.time()))
        while True:
            self._look_again.clear()
            # Until the server has told us the time, a wrong clock could make every token look expired.
            left = self.clock.seconds_until(refresh_due_at(self.pairing.access_token))
            if left > 0 and not self._rejected and not self.pairing.refresh_sent_at:
                await until(self._look_again, min(left, 600))
                continue
            self._idle.clear()
            refreshed = await self._refresh()
            self._backing_off = not refreshed or self._refreshing_does_not_help()
            self._rejected = False
            self._idle.set()
            if self._backing_off:
                await asyncio.sleep(RETRY_SECONDS)
                self._backing_off = False

    def _refreshing_does_not_help(self) -> bool:
        """Records a rejection, and says whether to pause before the next refresh.

        A pause is needed after three rejections within a minute, or if the new token is already due for a
        refresh.
        """
        if self._rejected:
            self._rejections.append(time.monotonic())
            if len(self._rejections) == 3 and self._rejections[-1] - self._rejections[0] < 60:
                return True
        return self.clock.seconds_until(refresh_due_at(self.pairing.access_token)) <= 0

    async def _refresh(self) -> bool:
        await self._change(refresh_sent_at=time.time())
        call = Call("POST", "/v1/auth/refresh", {"refresh_token": self.pairing.refresh_token})
        try:
            answer = in_own_thread(lambda: exchange(self.pairing.base_url, call, self.device.device_id))
            async with asyncio.timeout(2 * TIMEOUT):
                data = object_in(await answer)
        except (Refusal, Outage, TimeoutError) as error:
            answered = (error.code, error.http_status) if isinstance(error, Refusal) else (0, 0)
            if answered[0] == INVALID_REFRESH_TOKEN or answered == BAD_REFRESH_REQUEST:
                raise NeedsPerson(REVOKED) from None
            log.warning("The token could not be refreshed (%s). Trying again in %d s.", error, RETRY_SECONDS)
            return False
        access = text_in(data, "access_token")
        refresh = text_in(data, "refresh_token")
        if not (access and refresh):
            log.warning("The answer to a refresh had no tokens. Trying again in %d s.", RETRY_SECONDS)
            return False
        await self._change(access_token=access, refresh_token=refresh, refresh_sent_at=None)
        log.info("Refreshed the token.")
        return True

    async def _change(self, **fields: Any) -> None:
        """Saves the changed pairing before using it, so that a crash cannot lose a token that is in use."""
        async with self._saving:
            changed = self.pairing._replace(**fields)
            await self.disk.write(pairings.save, self.disk.home, changed)
            self.pairing = changed


async def with_retries(
    attempt: Callable[[*Args], Awaitable[T]], *arguments: *Args, pauses: Iterable[float] = RETRY_PAUSES
) -> T:
    """Tries again after each outage, until the pauses run out. The attempt must be safe to repeat."""
    for pause in pauses:
        try:
            return await attempt(*arguments)
        except Outage:
            await asyncio.sleep(pause)
    return await attempt(*arguments)


class Rest:
    """Makes REST calls as the agent. Each runs in a thread, so the event loop never waits for one.

    Calls queue only behind others of the same `Rest`, so lookups that guests cause get one of their own.
    """

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._threads = ThreadLimit(SLOW_AT_ONCE)

    async def call(self, call: Call, base_url: str = "") -> Any:
        """Returns the answer's data, or raises Outage or Refusal.

        If the token is rejected, it is refreshed once and the call is repeated once.
        """
        token = self.tokens.pairing.access_token
        with contextlib.suppress(TokenRejected):
            return await self._exchange(call, base_url, token)
        if not await self.tokens.replace(token):
            raise Outage("the token was rejected and could not be refreshed yet", maybe_done=False)
        try:
            return await self._exchange(call, base_url, self.tokens.pairing.access_token)
        except TokenRejected as refusal:
            if refusal.code == UNAUTHORIZED:
                raise Outage("a fresh token was rejected too", maybe_done=False) from None
            raise

    async def get(self, path: str) -> Any:
        return await self.call(Call("GET", path))

    async def _exchange(self, call: Call, base_url: str, token: str) -> Any:
        url = base_url or self.tokens.pairing.base_url
        device_id = self.tokens.device.device_id
        # The slots keep a burst of calls small. A slow call gives its slot up, and only holds its thread.
        async with self._slots:
            answer = await self._threads.start(lambda: exchange(url, call, device_id, token))
            await asyncio.wait([answer], timeout=SLOW_SECONDS)
        try:
            # requests times each read, so an answer that drips would never time out by itself.
            return await result_within(answer, call.seconds)
        except TimeoutError:
            raise Outage(f"no answer in {call.seconds:.0f} s") from None
