"""The time cap of a turn. Time lost to API retries, stalls or a sleeping machine doesn't count."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.agents.protocol import AgentError

TICK = 0.2
LONGEST_TICK = 1.0  # a longer gap between two ticks means that the machine slept
MAIN = ""  # the caller that isn't a subagent
STALL_GRACE_SECONDS = 5


class TurnClock:
    def __init__(self, cap: float, stall_after: float) -> None:
        self.cap = cap
        self.stall_after = stall_after
        self._spent = 0.0
        self._last = time.monotonic()
        self._asked_at = 0.0
        self._heard_at: dict[str, float] = {}  # for each caller that is waiting for the API

    @property
    def spent(self) -> float:
        now = time.monotonic()
        self._spent += min(now - self._last, LONGEST_TICK)
        self._last = now
        return self._spent

    def asked(self, caller: str = MAIN) -> None:
        self._heard_at[caller] = self.spent
        if caller == MAIN:
            self._asked_at = self._spent

    def heard(self, caller: str = MAIN) -> None:
        if caller in self._heard_at:
            if self.spent - self._heard_at[caller] > self.stall_after:  # a subagent's retries show only as this
                self._spent = self._heard_at[caller]
            self._heard_at[caller] = self._spent

    def answered(self, caller: str = MAIN) -> None:
        self.heard(caller)
        self._heard_at.pop(caller, None)

    def retrying(self, delay: float) -> None:
        """Take back the failed request and the wait that follows it."""
        self._heard_at[MAIN] = self._asked_at
        self._spent = self._asked_at - delay
        self._last = time.monotonic()

    @property
    def _is_silent(self) -> bool:
        return any(at <= self.cap for at in self._heard_at.values())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raise TimeoutError at the cap.

        While the API is silent, the model may be working or the service down. A cap that falls then waits to see which.
        """
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick() -> None:
            nonlocal timer
            grace = self.stall_after + STALL_GRACE_SECONDS if self._is_silent else 0
            if self.spent > self.cap + grace:
                deadline.reschedule(loop.time())
            else:
                timer = loop.call_later(TICK, tick)

        timer = loop.call_later(TICK, tick)
        try:
            async with asyncio.timeout(None) as deadline:
                yield
        except TimeoutError:
            if self._is_silent or not deadline.expired():
                raise AgentError("outage", "the API stalled", cost_usd=None) from None
            raise
        finally:
            timer.cancel()
