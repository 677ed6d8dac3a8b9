"""Progress on standard error: a live bar on a terminal, plain lines elsewhere."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from bench.progress import Observer, Progress
from bench.text import clock_time, duration, printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

SECONDS_BETWEEN_LINES = 2
SECONDS_BETWEEN_IDLE_LINES = 300


class Display(Observer):
    """A closed terminal or pipe never stops a batch."""

    def __init__(self, *, agrees: bool = False) -> None:
        self.agrees = agrees
        self._bar: Bar | None = None
        self._latest: Progress | None = None
        self._printed, self._printed_at = (-1, -1), 0.0
        self._said: set[str] = set()

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._print(message)

    def confirm(self, question: str) -> bool:
        if self.agrees or not sys.stdin.isatty():
            return True
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def update(self, progress: Progress | None) -> None:
        if progress is None:
            self._finish()
        elif sys.stderr.isatty() or self._bar:
            bar = self._bar or self._start_bar()
            bar.update(bar.task_ids[0], total=progress.total, completed=progress.done, description=_describe(progress))
        else:
            has_moved = (progress.done, progress.failed) != self._printed
            if time.time() - self._printed_at > (SECONDS_BETWEEN_LINES if has_moved else SECONDS_BETWEEN_IDLE_LINES):
                self._printed, self._printed_at = (progress.done, progress.failed), time.time()
                self._print(_describe(progress))
        self._latest = progress

    def _start_bar(self) -> "Bar":
        from rich.console import Console
        from rich.progress import BarColumn, TextColumn
        from rich.progress import Progress as Bar

        text = TextColumn("{task.description}", markup=False)
        self._bar = Bar(BarColumn(14), text, console=Console(stderr=True), transient=True, refresh_per_second=4)
        self._bar.add_task("")
        self._bar.start()
        return self._bar

    def _finish(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()
        if self._latest:
            self._print(_describe(self._latest))
        self._bar, self._printed_at = None, 0

    def _print(self, line: str) -> None:
        with suppress(OSError):
            print(printable(line), file=sys.stderr, flush=True)


def _describe(progress: Progress) -> str:
    parts = [
        f"{progress.done:,}/{progress.total:,} {progress.what} done",
        f"{progress.running} running",
        f"{progress.failed} failed",
    ]
    parts.append(f"spend {progress.spend}{' (simulated)' * progress.is_simulated}")
    if progress.waiting_until and not progress.running:
        parts.append(f"waiting until {clock_time(progress.waiting_until)}")
    elif progress.seconds_left is not None:
        parts.append(f"{duration(progress.seconds_left)} left")
    return ", ".join(parts)
