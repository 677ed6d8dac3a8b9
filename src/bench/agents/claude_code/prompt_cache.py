"""Lets one run go first, since runs that start together would each pay to cache the same tools and system prompt."""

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
    async def fill_or_wait(self) -> AsyncIterator[Callable[[], None]]:
        """Wait if another run is filling the cache. Yield a function to call whenever a reply begins."""
        own_reply = None
        if self._first_reply:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._first_reply.wait(), LONGEST_WAIT)
        elif time.time() - self._used_at > KEPT_SECONDS:
            own_reply = asyncio.Event()  # this run fills the cache, and the others wait for it
            self._first_reply = own_reply

        def release() -> None:
            if own_reply and not own_reply.is_set():
                own_reply.set()
                self._first_reply = None

        def on_reply() -> None:
            self._used_at = time.time()
            release()

        try:
            yield on_reply
        finally:
            release()
