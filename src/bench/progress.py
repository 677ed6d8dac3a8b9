"""How a command shows its progress, and asks the user to confirm."""

from dataclasses import dataclass, field
from pathlib import Path

from bench.store.spend import Spend

# `bench serve` sets this to a file's path. The command writes its batch's folder there, as one line.
BATCH_FILE_VARIABLE = "BENCH_BATCH_FILE"


@dataclass
class Progress:
    what: str
    total: int
    done: int = 0
    running: int = 0
    failed: int = 0
    spend: Spend = field(default_factory=Spend)
    is_simulated: bool = False
    seconds_left: float | None = None
    waiting_until: float | None = None


class Observer:
    """Receives a command's messages. This default shows nothing and confirms everything."""

    def say(self, message: str) -> None:
        pass

    def update(self, progress: Progress | None) -> None:
        """Show the progress so far. None ends the display."""

    def confirm(self, question: str) -> bool:
        return True

    def working_on(self, folder: Path) -> None:
        """Take note of the batch's folder. The batch is locked by now, and its runs are about to start."""
