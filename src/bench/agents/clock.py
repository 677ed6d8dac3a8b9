"""The time cap of a turn. Time lost to API retries, stalls or a sleeping machine doesn't count."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

TICK = 0.2
LONGEST_TICK = 1.0  # a longer gap between two ticks means that the machine slept


class TurnClock:
    def __init__(self, cap: float, stall_after: float) -> None:
        self.cap = cap
        self.patience = stall_after + 15  # by then the agent has reported a true stall itself
        self._spent, self._last = 0.0, time.monotonic()
        self._asked_at: float | None = None
        self._heard_at = 0.0

    @property
    def spent(self) -> float:
        now = time.monotonic()
        self._spent += min(now - self._last, LONGEST_TICK)
        self._last = now
        return self._spent

    def asked(self) -> None:
        self._asked_at = self._heard_at = self.spent

    def heard(self) -> None:
        self._heard_at = self.spent

    def answered(self) -> None:
        self._asked_at = None

    def retrying(self, delay: float) -> None:
        """Take back the failed request and the wait that follows it."""
        now = self.spent
        self._asked_at = self._heard_at = now if self._asked_at is None else self._asked_at
        self._spent = self._asked_at - delay

    @property
    def is_up(self) -> bool:
        # While the API is silent it isn't known whether the model is working or the service is down, so wait and see.
        is_silent = self._asked_at is not None and self._heard_at <= self.cap
        return self.spent > self.cap + (self.patience if is_silent else 0)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises TimeoutError at the cap."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick() -> None:
            nonlocal timer
            if self.is_up:
                deadline.reschedule(loop.time())
            else:
                timer = loop.call_later(TICK, tick)

        async with asyncio.timeout(None) as deadline:
            timer = loop.call_later(TICK, tick)
            try:
                yield
            finally:
                timer.cancel()
