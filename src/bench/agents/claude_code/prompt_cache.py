"""Runs that start together would each pay to cache the same tools and system prompt. So one goes first."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

KEPT_SECONDS = 270  # the API keeps an entry for five minutes from its last use
LONGEST_WAIT = 15  # for a first reply to begin; a slow service mustn't hold up the other runs


class PromptCache:
    """The cached start of the requests that some runs share."""

    def __init__(self) -> None:
        self._used_at = float("-inf")
        self._first_reply: asyncio.Event | None = None

    @asynccontextmanager
    async def in_turn(self) -> AsyncIterator[Callable[[], None]]:
        """Wait if another run is filling the cache. Yields what to call whenever a reply begins."""
        own = None
        if self._first_reply:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._first_reply.wait(), LONGEST_WAIT)
        elif time.time() - self._used_at > KEPT_SECONDS:
            own = self._first_reply = asyncio.Event()

        def release() -> None:
            if own and not own.is_set():
                own.set()
                self._first_reply = None

        def on_reply() -> None:
            self._used_at = time.time()
            release()

        try:
            yield on_reply
        finally:
            release()
