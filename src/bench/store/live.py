"""How `bench serve` and the bench that runs a batch signal each other, through files in its folder."""

import time
from contextlib import suppress
from pathlib import Path

from bench.content.atomic import replacing
from bench.store.records import Record, Turn

WATCHED_FOR_SECONDS = 5


class LiveRun(Record):
    """A run that is under way."""

    variant: str
    prompt: str
    turns: list[Turn]


class LiveRuns(Record):
    runs: list[LiveRun]


class Live:
    def __init__(self, folder: Path) -> None:
        self._stop = folder / ".stop"
        self._watched = folder / ".watched"
        self._runs = folder / ".live.json"
        self._began = folder / ".began"

    def begin(self) -> None:
        """Clear old signals and note the time. Whoever takes the batch's lock calls this."""
        self.end()
        with suppress(OSError):  # on a full disk
            self._began.touch()

    def end(self) -> None:
        for path in (self._stop, self._runs, self._began):
            path.unlink(missing_ok=True)

    @property
    def began(self) -> float:
        with suppress(OSError):
            return self._began.stat().st_mtime
        return float("inf")

    def ask_to_stop(self) -> None:
        self._stop.touch()

    @property
    def is_asked_to_stop(self) -> bool:
        return self._stop.exists()

    def watch(self) -> list[LiveRun]:
        """Return the runs under way. They are published only while someone keeps calling this."""
        with suppress(OSError, ValueError):
            self._watched.touch()
            return LiveRuns.model_validate_json(self._runs.read_bytes()).runs
        return []

    @property
    def is_watched(self) -> bool:
        with suppress(OSError):
            return time.time() - self._watched.stat().st_mtime < WATCHED_FOR_SECONDS
        return False

    def show(self, runs: list[LiveRun]) -> None:
        with suppress(OSError), replacing(self._runs) as partial:
            partial.write_text(LiveRuns(runs=runs).model_dump_json(), encoding="utf-8")
