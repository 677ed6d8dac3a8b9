"""A batch held open, so that looking at it again reads only what has changed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from bench.analysis.scores.from_batch import Scorer
from bench.errors import InputError
from bench.experiment.schedule import PlannedRun
from bench.judging.judgements import RunRef
from bench.store.batch import Batch
from bench.store.records import Attempt, Run
from bench.store.results import folder_of
from bench.store.spend import Spend
from bench.workflows.calibrate import Calibration
from bench.workflows.report import Report, kept_report, standard_report
from bench.workflows.status import Status, status_of
from bench.workflows.support.inputs import follow_own_file
from bench.workflows.support.report_cache import REPORT_INPUTS, state_of

T = TypeVar("T")
INPUTS = ("inputs.json", "settings.json", "decisions.jsonl", "batch.json")
MAX_INDEXED = 4  # batches whose runs are held in memory
REPORTING = threading.Lock()  # matplotlib's settings are shared


@dataclass(slots=True)
class RunRow:
    """What a run can be filtered and searched by."""

    entry: RunRef
    ending: str
    words: str
    passed: bool | None = None

    def has_outcome(self, outcome: str) -> bool:
        if outcome == "passed":
            return self.passed is True
        if outcome == "failed":
            return self.passed is False
        if outcome == "capped":
            return self.ending != "completed"
        return self.ending == outcome


@dataclass(frozen=True)
class RunFilter:
    variant: str = ""
    prompt: str = ""
    outcome: str = ""  # passed, failed, capped, or an ending
    search: str = ""  # every word must occur

    def apply(self, rows: Iterator[RunRow]) -> list[RunRow]:
        words = self.search.casefold().split()
        return [
            row
            for row in rows
            if self.variant in ("", row.entry.variant)
            and self.prompt in ("", row.entry.prompt)
            and (not self.outcome or row.has_outcome(self.outcome))
            and all(word in row.words for word in words)
        ]


class CachedBatch:
    """A batch, with what has been worked out from its files. Hold its lock while using it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.lock = threading.RLock()
        self._kept: dict[str, tuple[object, Any]] = {}
        self._rows: dict[str, RunRow] = {}
        self._attempts: dict[str, Attempt] = {}
        self._read_up_to = -1

    def _while_unchanged(self, name: str, files: tuple[str, ...], make: Callable[[], T]) -> T:
        """Return the value kept under `name`, and make it anew if one of the files has changed."""
        states = [state_of(self.folder / file) for file in files]
        if name not in self._kept or self._kept[name][0] != states:
            self._kept[name] = (states, make())
        value: T = self._kept[name][1]
        return value

    @property
    def batch(self) -> Batch:
        return self._while_unchanged("batch", INPUTS, lambda: Batch(self.folder))

    def follow_file(self) -> None:
        """Take over edits to the experiment's scoring, as the commands do, if one of its files has changed."""
        with suppress(InputError, OSError):  # the report says what is wrong with it
            sources = self._while_unchanged("sources", ("inputs.json",), lambda: self.batch.experiment.private_paths)
            self._while_unchanged("followed", tuple(sources), lambda: follow_own_file(Batch(self.folder)))

    @property
    def finished(self) -> set[str]:
        return self.batch.finished_keys()

    @property
    def plan_by_prompt(self) -> dict[str, dict[str, list[PlannedRun]]]:
        """The planned runs by prompt, in the order in which they run, and then by variant."""

        def arrange() -> dict[str, dict[str, list[PlannedRun]]]:
            by_prompt: dict[str, dict[str, list[PlannedRun]]] = {}
            for run in self.batch.plan:
                by_prompt.setdefault(run.prompt, {}).setdefault(run.variant, []).append(run)
            return by_prompt

        return self._while_unchanged("plan", INPUTS, arrange)

    def attempts(self) -> list[Attempt]:
        for offset, attempt in self.batch.attempt_log.with_offsets(self._read_up_to + 1):
            self._attempts[attempt.id] = attempt
            self._read_up_to = offset
        return list(self._attempts.values())

    def status(self) -> Status:
        batch = self.batch
        if not batch.is_locked():
            files = (*REPORT_INPUTS, "batch.json", "runs", ".sound.json")
            return self._while_unchanged("status", files, lambda: status_of(batch))
        ended = Spend.of(attempt for attempt in self.attempts() if attempt.state != "started")
        state = "running, simulated" if batch.header.simulated else "running"
        return Status(self.id, state, "", len(self.finished), batch.header.planned, spend=str(ended))

    def scorer(self) -> Scorer:
        def make() -> Scorer:
            self._rows = {}  # whether they passed may have changed
            if any(metric.python for metric in self.batch.scoring.metrics.values()):
                with suppress(InputError, OSError):  # then their stored values show
                    follow_own_file(self.batch)
            return Scorer(self.batch)

        scorer = self._while_unchanged("scorer", (*INPUTS, "checks.jsonl"), make)
        scorer.refresh()
        return scorer

    def rows(self) -> Iterator[RunRow]:
        scorer = self.scorer()
        batch = self.batch
        new = self.finished - self._rows.keys()
        if new:
            runs = (batch.read_run(run.key) for run in batch.plan if run.key in new)
            self._rows |= {run.key: _row(run, scorer) for run in runs if run}
            scorer.judgement_index.index(row.entry for row in self._rows.values())
        return filter(None, (self._rows.get(run.key) for run in batch.plan))

    def forget_rows(self) -> None:
        self._rows = {}

    def calibration(self) -> Calibration:
        return self._while_unchanged("calibration", (*INPUTS, "runs"), lambda: Calibration(self.batch))

    def report(self, *, may_write: bool = True) -> Report | None:
        files: tuple[str, ...] = (*REPORT_INPUTS, "runs")
        written = str(Path("reports", self.id).absolute())
        if not may_write:
            return self._while_unchanged("kept", (*files, written), lambda: kept_report(self.batch))
        files += tuple(self.batch.experiment.private_paths)
        with REPORTING:
            return self._while_unchanged("report", (*files, written), lambda: standard_report(self.batch))


def _row(run: Run, scorer: Scorer) -> RunRow:
    steps = [step for turn in run.turns for step in turn.steps]
    texts = [run.prompt, *(turn.prompt for turn in run.turns)]
    texts += [
        f"{step.tool} {' '.join(map(str, (step.input or {}).values()))}" if step.tool else step.text for step in steps
    ]
    return RunRow(RunRef.of(run), run.ending, "\n".join(texts).casefold(), scorer.passed(run))


class BatchCache:
    """The project's batches."""

    def __init__(self) -> None:
        self._batches: dict[str, CachedBatch] = {}
        self._indexed: list[CachedBatch] = []

    def view(self, name: str) -> CachedBatch:
        folder = folder_of(name)
        is_plain_name = Path(name).name == name and not name.startswith(".") and "\0" not in name
        if not is_plain_name or folder.is_symlink() or not (folder / "batch.json").is_file():
            raise InputError(f"there is no batch {name!r} under ./results.")
        return self._batches.setdefault(name, CachedBatch(folder))

    def mark_indexed(self, cached: CachedBatch) -> None:
        """Note that a batch's rows are in memory, and drop those of the batch that was used longest ago."""
        if cached in self._indexed:
            self._indexed.remove(cached)
        self._indexed.append(cached)
        if len(self._indexed) > MAX_INDEXED:
            self._indexed.pop(0).forget_rows()
