"""REST with our token, off the event loop."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from bridge.basics.waiting import ThreadLimit, result_within
from bridge.clawchat.http import UNAUTHORIZED, Call, Outage, TokenRejected, exchange
from bridge.clawchat.tokens import Tokens

T = TypeVar("T")

RETRY_PAUSES = (1, 2, 3)
AT_ONCE = 8
SLOW_AT_ONCE = 56  # Each call holds a file descriptor, and macOS allows a process 256.
SLOW_SECONDS = 0.25


async def with_retries(attempt: Callable[[], Awaitable[T]], pauses: Iterable[float] = RETRY_PAUSES) -> T:
    """Tries again after each outage, until the pauses run out. The attempt must be safe to repeat."""
    for pause in pauses:
        try:
            return await attempt()
        except Outage:
            await asyncio.sleep(pause)
    return await attempt()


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
        url, device_id = base_url or self.tokens.pairing.base_url, self.tokens.device.device_id
        # The slots keep a burst of calls small. A slow call gives its slot up, and only holds its thread.
        async with self._slots:
            answer = await self._threads.start(lambda: exchange(url, call, device_id, token))
            await asyncio.wait([answer], timeout=SLOW_SECONDS)
        try:
            # requests times each read, so an answer that drips would never time out by itself.
            return await result_within(answer, call.seconds)
        except TimeoutError:
            raise Outage(f"no answer in {call.seconds:.0f} s") from None
