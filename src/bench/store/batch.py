"""A batch's folder."""

import itertools
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from bench.errors import InputError
from bench.experiment.files import Contents, digest_of
from bench.experiment.model import Experiment, Pacing, Scoring
from bench.experiment.plan import Slot
from bench.store.disk import PARTIAL, Log, sync_folder, write_atomically
from bench.store.live import Live
from bench.store.records import (
    FORMAT,
    Attempt,
    CheckResult,
    Counts,
    Decision,
    Header,
    Judgement,
    Label,
    Look,
    MissingCheck,
    Run,
    Stored,
)
from bench.words import short_path, slug

S = TypeVar("S", bound=Stored)
BLOBS_AT_ONCE = 32


class Inputs(Stored):
    experiment: Experiment
    plan: list[Slot]


class Settings(Stored):
    """What may change without rerunning anything. Kept apart from the inputs, which only the lock's holder writes."""

    scoring: Scoring
    pacing: Pacing


class Batch:
    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name
        self.attempt_log = Log(folder / "attempts.jsonl", Attempt)
        self.judgements = Log(folder / "judgements.jsonl", Judgement)
        self.check_results = Log(folder / "checks.jsonl", CheckResult)
        self.missing_checks = Log(folder / "missing-checks.jsonl", MissingCheck)
        self.labels = Log(folder / "labels.jsonl", Label)
        self.decisions = Log(folder / "decisions.jsonl", Decision)
        self.looks = Log(folder / "looks.jsonl", Look)
        self.counts = Log(folder / ".counts.jsonl", Counts)
        self.live = Live(folder)

    def __repr__(self) -> str:
        return f"Batch({short_path(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    @classmethod
    def create(cls, results: Path, experiment: Experiment, plan: list[Slot], *, simulated: bool) -> "Batch":
        stem = f"{slug(experiment.name)}{'-simulated' if simulated else ''}-{time.strftime('%Y%m%d-%H%M%S')}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        batch = cls(next(results / name for name in names if not (results / name).exists()))
        batch.folder.mkdir(mode=0o700)
        try:
            (batch.folder / ".gitignore").write_text("*\n")  # it holds private text
            for name in ("runs", "blobs"):
                (batch.folder / name).mkdir()
            batch.header = Header(name=experiment.name, source="", created=time.time(), simulated=simulated, planned=0)
            batch.freeze(experiment, plan)
        except BaseException:
            shutil.rmtree(batch.folder)
            raise
        return batch

    @cached_property
    def header(self) -> Header:
        return self._read("batch.json", Header)

    @cached_property
    def _inputs(self) -> Inputs:
        return self._read("inputs.json", Inputs)

    @cached_property
    def _settings(self) -> Settings:
        return self._read("settings.json", Settings)

    @property
    def experiment(self) -> Experiment:
        update = {"scoring": self._settings.scoring, "pacing": self._settings.pacing}
        return self._inputs.experiment.model_copy(update=update | {"contents": Contents(self.folder / "blobs")})

    @property
    def scoring(self) -> Scoring:
        return self._settings.scoring

    @property
    def full_plan(self) -> list[Slot]:
        return self._inputs.plan

    @property
    def plan(self) -> list[Slot]:
        """The full plan, less the runs that stopping early has saved."""
        if not (decisions := list(self.decisions)):
            return self.full_plan
        ends = {name: one.prompts for one in decisions for name, outcome in one.outcomes.items() if outcome != "open"}
        ranks = {prompt: rank for rank, prompt in enumerate(dict.fromkeys(slot.prompt for slot in self.full_plan))}
        last = len(ranks) if "open" in decisions[-1].outcomes.values() else decisions[-1].prompts
        given_up = {key for decision in decisions for key in decision.given_up}
        kept = (slot for slot in self.full_plan if ranks[slot.prompt] < ends.get(slot.variant, last))
        return [slot for slot in kept if slot.key not in given_up]

    def decide(self, decision: Decision) -> None:
        self.decisions.append(decision)
        self.recount()

    def recount(self) -> None:
        self.header = self.header.model_copy(update={"planned": len(self.plan)})
        self._write("batch.json", self.header)

    def freeze(self, experiment: Experiment, plan: list[Slot]) -> None:
        self.rescore(experiment)
        self._inputs = Inputs(experiment=experiment, plan=plan)
        self.header = self.header.model_copy(update={"source": experiment.source})
        self._write("inputs.json", self._inputs)
        self.recount()  # last: this is what makes the folder a batch
        sync_folder(self.folder)

    def rescore(self, experiment: Experiment) -> None:
        def read(digest: str) -> tuple[str, bytes]:
            if digest_of(data := experiment.contents.read(digest)) != digest:
                raise InputError(f"{experiment.contents.sources[digest]!s} changed while it was read. Try again.")
            return digest, data

        self._save_blobs(map(read, experiment.digests() - self._blob_names()))
        self._settings = Settings(scoring=experiment.scoring, pacing=experiment.pacing)
        self._write("settings.json", self._settings)

    def _save_blobs(self, blobs: Iterator[tuple[str, bytes]]) -> None:
        """Several at a time, since the disk then syncs them together."""
        while some := list(itertools.islice(blobs, BLOBS_AT_ONCE)):
            with ThreadPoolExecutor(len(some)) as threads:
                list(threads.map(lambda blob: write_atomically(self.folder / "blobs" / blob[0], blob[1]), some))

    def _blob_names(self) -> set[str]:
        return {path.name for path in (self.folder / "blobs").iterdir()}

    def _write(self, name: str, record: Stored) -> None:
        path, data = self.folder / name, record.model_dump_json().encode()
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)

    def _read(self, name: str, record: type[S]) -> S:
        try:
            return _parse(self.folder / name, record)
        except (OSError, ValueError):
            raise InputError(f"{short_path(self.folder / name)} is damaged. Restore it, or use --new.") from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.folder / ".lock", timeout=0.5)  # `bench status` holds it for an instant
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another bench is working on {self.id}. Wait for it, or stop it first.") from None
        try:
            for cached in ("header", "_inputs", "_settings"):  # the last holder may have changed them
                vars(self).pop(cached, None)
            for partial in self.folder.glob(f"runs/.*{PARTIAL}"):
                partial.unlink()
            self.live.begin()
            yield
        finally:
            self.live.end()
            lock.release()

    def is_locked(self) -> bool:
        try:
            with FileLock(self.folder / ".lock", blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    def finished_keys(self) -> set[str]:
        names = os.listdir(self.folder / "runs")  # noqa: PTH208  (ten times as fast)
        return {name[:-5] for name in names if name.endswith(".json")}

    def run_path(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"

    def read_run(self, key: str) -> Run | None:
        """None if the run is absent or damaged."""
        try:
            run = _parse(self.run_path(key), Run)
        except (FileNotFoundError, ValueError):
            return None
        return run if run.key == key else None

    def runs(self) -> Iterator[Run]:
        finished = self.finished_keys()
        return (run for slot in self.plan if slot.key in finished and (run := self.read_run(slot.key)))

    def keep(self, records: Mapping[str, bytes]) -> None:
        """An agent's own files, by their path in the batch's folder."""
        for name, data in records.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)

    def save_run(self, run: Run, blobs: Mapping[str, bytes], records: Mapping[str, bytes] | None = None) -> None:
        self.keep(records or {})
        self._save_blobs(
            (digest, data) for digest, data in blobs.items() if not (self.folder / "blobs" / digest).exists()
        )
        write_atomically(self.run_path(run.key), run.model_dump_json().encode())

    def set_aside_damaged_runs(self) -> list[Path]:
        moved = []
        for key in self.finished_keys() & {slot.key for slot in self.plan}:
            if self.read_run(key) is None:
                (self.folder / "damaged").mkdir(exist_ok=True)
                moved.append(self.run_path(key).rename(self.folder / "damaged" / f"{key}.{time.time():.0f}.json"))
        return moved

    def attempts(self) -> list[Attempt]:
        """Each attempt's last known state."""
        return list({attempt.id: attempt for attempt in self.attempt_log}.values())


def _parse(path: Path, record: type[S]) -> S:
    data = path.read_bytes()
    try:
        parsed = record.model_validate_json(data)
    except ValidationError:
        loose = json.loads(data)
        _refuse_newer(path, loose.get("format") if isinstance(loose, dict) else None)
        raise
    _refuse_newer(path, parsed.format)
    return parsed


def _refuse_newer(path: Path, version: object) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{short_path(path)} is in format {version}, from a newer bench. Upgrade bench to open it.")
