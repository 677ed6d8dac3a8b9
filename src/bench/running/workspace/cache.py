"""Prepared folders, kept for reuse up to a limit on their size."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Generic, TypeVar

from bench.content.files import MB
from bench.running.workspace.prepared import PreparedWorkspace
from bench.running.workspace.scratch import discard

MAX_BYTES_KEPT = 4096 * MB
P = TypeVar("P", bound=PreparedWorkspace)


class FolderCache(Generic[P]):
    def __init__(self, root: Path) -> None:
        self.max_bytes = min(MAX_BYTES_KEPT, shutil.disk_usage(root).free // 4)
        self.locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._kept: dict[str, P] = {}  # the one that was used longest ago comes first

    @asynccontextmanager
    async def held(self, key: str, prepare: Callable[[], Awaitable[P]]) -> AsyncIterator[P]:
        """Prepare a folder unless it is kept already, and keep it at least until the block ends."""
        async with self.locks[key]:
            prepared = self._kept.pop(key, None) or await prepare()
            self._kept[key] = prepared
        prepared.users += 1
        try:
            await self.shrink_to(self.max_bytes)
            yield prepared
        finally:
            prepared.users -= 1

    async def shrink_to(self, max_bytes: int) -> None:
        while sum(prepared.size for prepared in self._kept.values()) > max_bytes:
            unused = [key for key, prepared in self._kept.items() if not prepared.users]
            if not unused:
                return
            oldest = self._kept.pop(unused[0])
            await asyncio.to_thread(discard, oldest.folder)
