"""Whether the frames that we missed while offline have all come."""

from collections.abc import Callable

from bridge.basics.clock import Clock
from bridge.basics.running import Changes

OFFLINE_SECONDS = 5
LONGEST_WAIT = 10


class CatchUp:
    """Tracks the replay of missed frames that follows each connect.

    Turns, runs and timeouts wait for it to end, because a later frame may recall a message or bring a verdict.
    `done` is also set if the server stays away, so `up_to_date` is the stricter test.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.changes = Changes()
        self.connected = False
        self.done = False  # It starts as False, because a replay is about to come.
        self.live_since = 0.0  # when the last replay ended, on the steady clock

    @property
    def up_to_date(self) -> bool:
        """Whether silence from the server really means that nothing has happened."""
        return self.connected and self.done

    def connection_changed(self, connected: bool) -> None:
        self.connected = connected
        if connected:
            self.done = False
        self.changes.announce()

    def replay_ended(self) -> None:
        self.done = True
        self.live_since = self.clock.steady()
        self.changes.announce()

    async def wait(self) -> None:
        await self.changes.until(lambda: self.done)

    async def until_or_lapse(
        self, changes: Changes, condition: Callable[[], object], deadline: float
    ) -> bool:
        """Waits for something that a frame brings about. Returns False once the server's clock has passed the deadline.

        Nothing lapses while we are offline or catching up, because the frame may be on its way.
        """
        while not condition():
            left = deadline - self.clock.server()
            if left > 0:
                # A connect after a sleep sets the server's clock anew, so no wait is long.
                await changes.until(condition, min(left, LONGEST_WAIT))
            elif self.up_to_date:
                return False
            else:
                await self.changes.until(lambda: self.up_to_date)
        return True

    async def give_up_while_offline(self) -> None:
        """Ends the wait if the server stays away, so that what is already stored still makes its turn."""
        while True:
            await self.changes.until(lambda: not (self.done or self.connected))
            if not await self.changes.until(lambda: self.done or self.connected, OFFLINE_SECONDS):
                self.replay_ended()
