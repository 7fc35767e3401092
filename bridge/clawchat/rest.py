"""REST with our token, off the event loop."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from bridge.basics.waiting import in_own_thread
from bridge.clawchat.http import UNAUTHORIZED, Call, Outage, TokenRejected, exchange
from bridge.clawchat.tokens import Tokens

T = TypeVar("T")

RETRY_PAUSES = (1, 2, 3)
AT_ONCE = 8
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
    """Makes REST calls as the agent. Each runs in a thread, so the event loop never waits for one."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def call(self, call: Call, base_url: str = "") -> Any:
        """Returns the answer's data, or raises Outage or Refusal.

        If the token is rejected, it is refreshed once and the call is repeated once.
        """
        token = self._tokens.pairing.access_token
        with contextlib.suppress(TokenRejected):
            return await self._exchange(call, base_url, token)
        if not await self._tokens.replace(token):
            raise Outage("the token was rejected and could not be refreshed yet", maybe_done=False)
        try:
            return await self._exchange(call, base_url, self._tokens.pairing.access_token)
        except TokenRejected as refusal:
            if refusal.code == UNAUTHORIZED:
                raise Outage("a fresh token was rejected too", maybe_done=False) from None
            raise

    async def get(self, path: str) -> Any:
        return await self.call(Call("GET", path))

    async def _exchange(self, call: Call, base_url: str, token: str) -> Any:
        url, device_id = base_url or self._tokens.pairing.base_url, self._tokens.device.device_id
        # The slots keep a burst of lookups small. A slow call gives its slot up, so it delays nobody.
        await self._slots.acquire()
        answer = in_own_thread(lambda: exchange(url, call, device_id, token))
        try:
            try:
                await asyncio.wait([answer], timeout=SLOW_SECONDS)
            finally:
                self._slots.release()
            # requests times each read, so an answer that drips would never time out by itself.
            async with asyncio.timeout(call.seconds):
                return await answer
        except TimeoutError:
            raise Outage(f"no answer in {call.seconds:.0f} s") from None
        finally:
            if not answer.cancel() and not answer.cancelled():
                answer.exception()  # Reading the error stops asyncio from logging it as forgotten.
