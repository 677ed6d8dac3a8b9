"""Progress on standard error: a live bar on a terminal, plain lines elsewhere."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bench.progress import BATCH_FILE_VARIABLE, Observer, Progress
from bench.text import clock_time, duration, printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

SECONDS_BETWEEN_LINES = 2
SECONDS_BETWEEN_IDLE_LINES = 300


class Display(Observer):
    """The command line's observer. It ignores write errors, so that a closed terminal or pipe never stops a batch."""

    def __init__(self, *, agrees: bool = False) -> None:
        self.agrees = agrees
        self._bar: Bar | None = None
        self._latest: Progress | None = None
        self._printed = (-1, -1)  # how many were done, and how many had failed, in the last line
        self._printed_at = 0.0
        self._said: set[str] = set()
        self._batch_file = os.environ.pop(BATCH_FILE_VARIABLE, None)  # removed, so that no agent inherits it

    def working_on(self, folder: Path) -> None:
        if self._batch_file:
            with suppress(OSError):
                Path(self._batch_file).write_bytes(os.fsencode(folder.absolute()) + b"\n")
            self._batch_file = None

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
            self._print_now_and_then(progress)
        self._latest = progress

    def _print_now_and_then(self, progress: Progress) -> None:
        counts = (progress.done, progress.failed)
        interval = SECONDS_BETWEEN_IDLE_LINES if counts == self._printed else SECONDS_BETWEEN_LINES
        if time.time() - self._printed_at > interval:
            self._printed = counts
            self._printed_at = time.time()
            self._print(_describe(progress))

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
        self._bar = None
        self._printed_at = 0

    def _print(self, line: str) -> None:
        with suppress(OSError):
            print(printable(line), file=sys.stderr, flush=True)


def _describe(progress: Progress) -> str:
    parts = [
        f"{progress.done:,}/{progress.total:,} {progress.what} done",
        f"{progress.running} running",
        f"{progress.failed} failed",
        f"spend {progress.spend} (simulated)" if progress.is_simulated else f"spend {progress.spend}",
    ]
    if progress.waiting_until and not progress.running:
        parts.append(f"waiting until {clock_time(progress.waiting_until)}")
    elif progress.seconds_left is not None:
        parts.append(f"{duration(progress.seconds_left)} left")
    return ", ".join(parts)
