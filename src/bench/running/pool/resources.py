"""What this machine has to spare."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from bench.content.files import MB

MEMORY_PER_AGENT = 500 * MB
BUSY_PERCENT = 85
CGROUP = Path("/sys/fs/cgroup")


def free_memory() -> int:
    """psutil sees the host's, so in a container its own limit counts too."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # there is no limit
        limit, used = (int((CGROUP / f"memory.{name}").read_text()) for name in ("max", "current"))
        counts = dict(line.split() for line in (CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, limit - used + int(counts["inactive_file"]))
    return free


class Processors:
    """More agents on busy processors would only slow each other, and run into their time caps."""

    def __init__(self) -> None:
        self._then, self._are_idle = psutil.cpu_times(), False

    @property
    def are_idle(self) -> bool:
        """Over the last second or more."""
        now = psutil.cpu_times()
        if (passed := sum(now) - sum(self._then)) >= (os.cpu_count() or 1):
            self._are_idle, self._then = 100 * (now.idle - self._then.idle) / passed > 100 - BUSY_PERCENT, now
        return self._are_idle
