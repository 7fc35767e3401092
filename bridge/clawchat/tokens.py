"""Keeping the access token fresh. A refresh token works once, so every step is on disk before the next."""

import asyncio
import base64
import json
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from bridge.basics.clock import Clock
from bridge.basics.faults import NeedsPerson
from bridge.basics.loose import id_in, object_in, seconds_in, text_in
from bridge.basics.waiting import in_own_thread, until
from bridge.clawchat.http import TIMEOUT, Call, Outage, Refusal, exchange
from bridge.store.pairing import Device, Pairing

log = logging.getLogger(__name__)

EARLY = 7200
# Over the 30 s that the server wants between failures, and within the 2 to 90 s in which a token whose
# answer was lost works once more.
RETRY_SECONDS = 32
SECOND_CHANCE_OPENS = 3


class TokenPayload(NamedTuple):
    user_id: str
    owner_id: str
    issued_at: float | None
    expires_at: float | None


def payload_of(token: str) -> TokenPayload:
    try:
        payload = object_in(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
    except (IndexError, ValueError):
        payload = {}
    times = seconds_in(payload.get("iat")), seconds_in(payload.get("exp"))
    return TokenPayload(id_in(payload.get("sub")), id_in(payload.get("oid")), *times)


def refresh_due_at(token: str) -> float:
    _, _, issued_at, expires_at = payload_of(token)
    if expires_at is None:
        return float("inf")
    return expires_at - min(EARLY, (expires_at - (issued_at or 0)) / 4)


class Tokens:
    def __init__(
        self, pairing: Pairing, device: Device, clock: Clock, save: Callable[[Pairing], Awaitable[None]]
    ) -> None:
        self.pairing = pairing
        self.device = device
        self._clock = clock
        self._save = save
        self._saving = asyncio.Lock()
        self._look_again = asyncio.Event()
        self._rejected = False
        self._rejections: deque[float] = deque(maxlen=3)
        self._clock_is_set = False
        self._backing_off = False
        self._idle = asyncio.Event()
        self._idle.set()

    async def replace(self, rejected: str) -> bool:
        """However many calls fail together, they share one refresh. False if there is no new token yet."""
        if rejected == self.pairing.access_token and not self._backing_off:
            self._rejected = True
            self._idle.clear()
            self._look_again.set()
            await self._idle.wait()
        return rejected != self.pairing.access_token

    async def connected_as(self, device_id: str) -> None:
        self._clock_is_set = True
        self._look_again.set()
        if device_id and device_id != self.pairing.socket_device_id:
            await self._change(lambda pairing: pairing._replace(socket_device_id=device_id))

    async def finish(self) -> None:
        """Before a clean stop: the answer to a refresh must not be left behind."""
        await until(self._idle, 5)

    async def keep_fresh(self) -> None:
        if sent_at := self.pairing.refresh_sent_at:
            self._idle.clear()
            await asyncio.sleep(min(SECOND_CHANCE_OPENS, sent_at + SECOND_CHANCE_OPENS - time.time()))
        while True:
            self._look_again.clear()
            # Until the server has told us the time, a wrong clock could make every token look expired.
            left = (
                refresh_due_at(self.pairing.access_token) - self._clock.server() if self._clock_is_set else 60
            )
            if left > 0 and not self._rejected and not self.pairing.refresh_sent_at:
                await until(self._look_again, min(left, 600))
                continue
            self._idle.clear()
            refreshed = await self._refresh()
            self._backing_off = not refreshed or self._is_futile()
            self._rejected = False
            self._idle.set()
            if self._backing_off:
                await asyncio.sleep(RETRY_SECONDS)
                self._backing_off = False

    def _is_futile(self) -> bool:
        """Whether new tokens are rejected too, or are born expired."""
        if self._rejected:
            self._rejections.append(time.monotonic())
            if len(self._rejections) == 3 and self._rejections[-1] - self._rejections[0] < 60:
                return True
        return self._clock_is_set and refresh_due_at(self.pairing.access_token) <= self._clock.server()

    async def _refresh(self) -> bool:
        await self._change(lambda pairing: pairing._replace(refresh_sent_at=time.time()))
        call = Call("POST", "/v1/auth/refresh", {"refresh_token": self.pairing.refresh_token})
        try:
            answer = in_own_thread(lambda: exchange(self.pairing.base_url, call, self.device.device_id))
            async with asyncio.timeout(2 * TIMEOUT):
                data = object_in(await answer)
        except (Refusal, Outage, TimeoutError) as error:
            if isinstance(error, Refusal) and (
                error.code == 10003 or (error.code, error.http_status) == (400, 200)
            ):
                raise NeedsPerson(
                    "The server no longer accepts this pairing. Get a new connect code in the app, "
                    "then: claw-bridge pair CODE --same-agent"
                ) from None
            log.warning("The token could not be refreshed (%s). Trying again in %d s.", error, RETRY_SECONDS)
            return False
        access, refresh = text_in(data.get("access_token")), text_in(data.get("refresh_token"))
        if not (access and refresh):
            log.warning("The answer to a refresh had no tokens. Trying again in %d s.", RETRY_SECONDS)
            return False
        await self._change(
            lambda old: old._replace(access_token=access, refresh_token=refresh, refresh_sent_at=None)
        )
        log.info("Refreshed the token.")
        return True

    async def _change(self, change: Callable[[Pairing], Pairing]) -> None:
        async with self._saving:
            changed = change(self.pairing)
            await self._save(changed)
            self.pairing = changed
