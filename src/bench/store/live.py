"""How a watcher and the bench that holds a batch signal each other, through files in its folder."""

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
        self._stop, self._watched, self._glimpses = (folder / name for name in (".stop", ".watched", ".live.json"))
        self._began = folder / ".began"

    def begin(self) -> None:
        """Called by whoever takes the batch's lock."""
        self.end()
        with suppress(OSError):  # on a full disk
            self._began.touch()

    def end(self) -> None:
        for path in (self._stop, self._glimpses, self._began):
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
        """Runs are shown only while someone keeps calling this."""
        with suppress(OSError, ValueError):
            self._watched.touch()
            return LiveRuns.model_validate_json(self._glimpses.read_bytes()).runs
        return []

    @property
    def is_watched(self) -> bool:
        with suppress(OSError):
            return time.time() - self._watched.stat().st_mtime < WATCHED_FOR_SECONDS
        return False

    def show(self, runs: list[LiveRun]) -> None:
        with suppress(OSError), replacing(self._glimpses) as partial:
            partial.write_text(LiveRuns(runs=runs).model_dump_json(), encoding="utf-8")
