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
    """Return the bytes of memory that are free. psutil sees only the host's, so a container's limit is read too."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # there is no limit
        limit = int((CGROUP / "memory.max").read_text())
        used = int((CGROUP / "memory.current").read_text())
        counts = dict(line.split() for line in (CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, limit - used + int(counts["inactive_file"]))
    return free


class Processors:
    """Measures processor load. More agents on busy processors would only slow each other into their time caps."""

    def __init__(self) -> None:
        self._last_times = psutil.cpu_times()
        self._are_idle = False

    @property
    def are_idle(self) -> bool:
        """Whether the processors had time to spare, over the last second or more."""
        times = psutil.cpu_times()
        cpu_seconds = sum(times) - sum(self._last_times)
        if cpu_seconds >= (os.cpu_count() or 1):
            idle_percent = 100 * (times.idle - self._last_times.idle) / cpu_seconds
            self._are_idle = idle_percent > 100 - BUSY_PERCENT
            self._last_times = times
        return self._are_idle
