"""A batch's folder."""

import itertools
import json
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import Field, ValidationError

from bench.content.atomic import PARTIAL, sync_folder, write_atomically
from bench.content.files import BlobStore, default_name, digest_of
from bench.errors import Damaged, InputError
from bench.experiment.model import SCREENING, Experiment, LoadedFunction, Metric, Scoring, SecretSource, SpendLimits
from bench.experiment.moved_projects import Move
from bench.experiment.schedule import PlannedRun
from bench.store.containment import inputs_lead_out, refuse_links, run_leads_out
from bench.store.disk import Log, Reserve, is_disk_full
from bench.store.judge_calls import judge_calls
from bench.store.linked_batches import remember
from bench.store.live import Live
from bench.store.records import (
    FORMAT,
    Attempt,
    CheckResult,
    Counts,
    Header,
    InterimDecision,
    Judgement,
    Label,
    MissingCheck,
    PythonValue,
    ReportViewed,
    Run,
    Stored,
)
from bench.store.source_file import home_of, is_at_home, move_of
from bench.text import short_path, slug

S = TypeVar("S", bound=Stored)
BLOBS_AT_ONCE = 32


class Inputs(Stored):
    experiment: Experiment
    plan: list[PlannedRun]


class Settings(Stored):
    """What may change without rerunning anything. Kept apart from the inputs, which only the lock's holder writes."""

    scoring: Scoring
    pacing: SpendLimits
    secrets: dict[str, SecretSource] = Field(default_factory=dict)  # those in the checks' commands


class Batch:
    def __init__(self, folder: Path, *, is_asked_for_by_file: bool = False) -> None:
        self.folder = folder
        self.id = folder.name
        self.is_asked_for_by_file = is_asked_for_by_file  # the user has named its experiment, and so trusts that
        self.loaded_functions: dict[str, LoadedFunction] = {}  # by fingerprint
        self.wanted_in: Path | None = None  # the `results` in which it was looked for, if it lies in another
        self._saving_files = threading.Lock()  # no run may count on a blob that another is about to take back
        self.attempt_log = Log(folder / "attempts.jsonl", Attempt)
        self.judgements = Log(folder / "judgements.jsonl", Judgement)
        self.check_results = Log(folder / "checks.jsonl", CheckResult)
        self.missing_checks = Log(folder / "missing-checks.jsonl", MissingCheck)
        self.python_values = Log(folder / "python-values.jsonl", PythonValue)
        self.labels = Log(folder / "labels.jsonl", Label)
        self.decisions = Log(folder / "decisions.jsonl", InterimDecision)
        self.looks = Log(folder / "looks.jsonl", ReportViewed)
        self.counts = Log(folder / ".counts.jsonl", Counts)
        self.live = Live(folder)

    def __repr__(self) -> str:
        return f"Batch({short_path(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    @classmethod
    def create(cls, results: Path, experiment: Experiment, plan: list[PlannedRun], *, simulated: bool) -> "Batch":
        batch = cls(_unused_folder(results, experiment.name, simulated=simulated))
        batch.folder.mkdir(mode=0o700)
        try:
            (batch.folder / ".gitignore").write_text("*\n")  # it holds private text
            for name in ("runs", "blobs"):
                (batch.folder / name).mkdir()
            batch._stored_header = Header(
                name=experiment.name, source="", created=time.time(), simulated=simulated, planned=0
            )
            batch.freeze(experiment, plan)
        except BaseException:
            shutil.rmtree(batch.folder)
            raise
        return batch

    @cached_property
    def _stored_header(self) -> Header:
        return self._read("batch.json", Header)

    @cached_property
    def _move(self) -> Move | None:
        return move_of(self.folder, self._stored_header)

    @property
    def header(self) -> Header:
        """The stored header, with `source` following the project if that has moved."""
        header = self._stored_header
        return header.model_copy(update={"source": str(self._move.new_file)}) if self._move else header

    @property
    def has_moved(self) -> bool:
        return self._move is not None

    @property
    def is_at_home(self) -> bool:
        return is_at_home(self.folder, self._stored_header)

    def names_at(self, file: Path) -> set[str]:
        """List the names that its experiment may have in `file`. One that has no `name` is named by its place."""
        header = self._stored_header
        for suffix in ("", SCREENING):
            if header.name == default_name(Path(header.source)) + suffix:
                return {header.name, default_name(file) + suffix}
        return {header.name}

    @cached_property
    def _inputs(self) -> Inputs:
        inputs = self._read("inputs.json", Inputs)
        if inputs_lead_out(inputs.experiment, inputs.plan):
            raise Damaged(
                f"{short_path(self.folder)} has a path that leads out of its folder. Restore it, or use --new."
            )
        if self._move:
            return Inputs(experiment=self._move.experiment(inputs.experiment), plan=inputs.plan)
        return inputs

    @cached_property
    def _settings(self) -> Settings:
        settings = self._read("settings.json", Settings)
        if self._move:
            settings.secrets = self._move.secrets(settings.secrets)
        return settings

    @property
    def experiment(self) -> Experiment:
        """The frozen experiment, with the settings that are now in force."""
        frozen = self._inputs.experiment
        settings = self._settings
        replaced = frozen.scoring.placeholders if frozen.secrets else set()
        secrets = {name: source for name, source in frozen.secrets.items() if name not in replaced}
        update = {
            "scoring": settings.scoring,
            "pacing": settings.pacing,
            "secrets": secrets | settings.secrets,
            "contents": BlobStore(self.folder / "blobs"),
        }
        return frozen.model_copy(update=update)

    @property
    def scoring(self) -> Scoring:
        return self._settings.scoring

    @property
    def full_plan(self) -> list[PlannedRun]:
        return self._inputs.plan

    @property
    def plan(self) -> list[PlannedRun]:
        """The full plan, less the runs that stopping early has saved."""
        decisions = list(self.decisions)
        return _after_decisions(self.full_plan, decisions) if decisions else self.full_plan

    def decide(self, decision: InterimDecision) -> None:
        self.decisions.append(decision)
        self.recount()

    def recount(self) -> None:
        """Store the number of planned runs in the header."""
        self._stored_header = self._stored_header.model_copy(update={"planned": len(self.plan)})
        self._write("batch.json", self._stored_header)

    def freeze(self, experiment: Experiment, plan: list[PlannedRun]) -> None:
        """Store the experiment and its plan as this batch's inputs."""
        source = Path(experiment.source)
        self.rescore(experiment)
        self._inputs = Inputs(experiment=experiment, plan=plan)
        origin = {
            "name": experiment.name,
            "source": experiment.source,
            "source_digest": digest_of(source.read_bytes()) if source.is_file() else None,
            "home": home_of(self.folder, source),
        }
        self._stored_header = self._stored_header.model_copy(update=origin)
        self._move = None
        self.is_asked_for_by_file = True
        if self.wanted_in:
            remember(self.wanted_in, self.folder)
        if not (self.folder / ".gitattributes").exists():
            (self.folder / ".gitattributes").write_text("* -text\n")  # or git could change the blobs' line ends
        self._write("inputs.json", self._inputs)
        self.recount()  # last: this is what makes the folder a batch
        sync_folder(self.folder)

    def rescore(self, experiment: Experiment) -> None:
        """Store the experiment's scoring and pacing, and whatever of its content is absent or damaged."""

        def read(digest: str) -> tuple[str, bytes]:
            data = experiment.contents.read(digest)
            if digest_of(data) != digest:
                raise InputError(f"{experiment.contents.sources[digest]!s} changed while it was read. Try again.")
            return digest, data

        available = experiment.digests() & experiment.contents.sources.keys()
        self._save_blobs(read(digest) for digest in available if not self._has_blob(digest))
        self.allow(experiment.scoring.metrics.values())
        in_checks = experiment.scoring.placeholders
        secrets = {name: source for name, source in experiment.secrets.items() if name in in_checks}
        self._settings = Settings(scoring=experiment.scoring, pacing=experiment.pacing, secrets=secrets)
        self._write("settings.json", self._settings)

    def allow(self, metrics: Iterable[Metric]) -> None:
        """Let those Python metrics run that this process has loaded from the user's file."""
        for metric in metrics:
            if isinstance(metric.python, LoadedFunction):
                self.loaded_functions[metric.python.fingerprint] = metric.python

    def _save_blobs(self, blobs: Iterator[tuple[str, bytes]]) -> None:
        """Write pairs of a digest and its data, several at a time, since the disk then syncs them together."""
        while chunk := dict(itertools.islice(blobs, BLOBS_AT_ONCE)):
            (self.folder / "blobs").mkdir(exist_ok=True)  # git drops an empty folder
            paths = [self.folder / "blobs" / digest for digest in chunk]
            with ThreadPoolExecutor(len(chunk)) as threads:
                list(threads.map(write_atomically, paths, chunk.values()))

    def _has_blob(self, digest: str) -> bool:
        if not (self.folder / "blobs" / digest).exists():
            return False
        try:
            BlobStore(self.folder / "blobs").read(digest)
        except Damaged:
            return False
        return True

    def _write(self, name: str, record: Stored) -> None:
        path = self.folder / name
        data = record.model_dump_json().encode()
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)

    def _read(self, name: str, record: type[S]) -> S:
        try:
            refuse_links(self.folder)
            return _parse(self.folder / name, record)
        except (OSError, ValueError):
            raise Damaged(f"{short_path(self.folder / name)} is damaged. Restore it, or use --new.") from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        refuse_links(self.folder)
        lock = FileLock(self.folder / ".lock", timeout=0.5)  # `bench status` holds it for an instant
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another bench is working on {self.id}. Wait for it, or stop it first.") from None
        try:
            for cached in ("_stored_header", "_move", "_inputs", "_settings"):  # the last holder may have changed them
                vars(self).pop(cached, None)
            (self.folder / "runs").mkdir(exist_ok=True)  # git drops an empty folder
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
        try:
            names = os.listdir(self.folder / "runs")  # noqa: PTH208  (ten times as fast)
        except FileNotFoundError:
            return set()
        return {name.removesuffix(".json") for name in names if name.endswith(".json")}

    def run_path(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"

    def read_run(self, key: str) -> Run | None:
        """Read a run. Return None if it is absent or damaged."""
        try:
            run = _parse(self.run_path(key), Run)
        except (FileNotFoundError, IsADirectoryError, ValueError):
            return None
        return run if run.key == key and not run_leads_out(run) else None

    def runs(self) -> Iterator[Run]:
        """Read the finished runs one by one, in the plan's order. Damaged ones are left out."""
        finished = self.finished_keys()
        keys = [run.key for run in self.plan if run.key in finished]
        return filter(None, map(self.read_run, keys))

    def keep(self, records: Mapping[str, bytes]) -> None:
        """Store an agent's own log files, given by their paths in the batch's folder."""
        for name, data in records.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)

    def save_run(self, run: Run, blobs: Mapping[str, bytes], records: Mapping[str, bytes] | None = None) -> None:
        """Store a run with its files. If they don't fit on the disk even without the reserve, store only the run."""
        with self._saving_files:
            new = {digest: data for digest, data in blobs.items() if not self._has_blob(digest)}
            if new or records:
                try:
                    self._save_with_files(run, new, records or {})
                    return
                except OSError as error:
                    if not is_disk_full(error) or Reserve(self.folder).path.exists():
                        raise
                self._write_run(_without_files(run))
                with suppress(OSError):  # these are small, and reports quote them
                    loaded = {file.digest for file in run.loaded.instructions.values()}
                    self._save_blobs((digest, new[digest]) for digest in loaded & new.keys())
                return
        self._write_run(run)

    def _save_with_files(self, run: Run, blobs: Mapping[str, bytes], records: Mapping[str, bytes]) -> None:
        """Store a run with all its files or with none, so that a failure leaves the space for its transcript."""
        try:
            self.keep(records)
            self._save_blobs(iter(blobs.items()))
            self._write_run(run)
        except OSError:
            for name in (*records, *(f"blobs/{digest}" for digest in blobs)):
                (self.folder / name).unlink(missing_ok=True)
            raise

    def _write_run(self, run: Run) -> None:
        write_atomically(self.run_path(run.key), run.model_dump_json().encode())

    def set_aside_damaged_runs(self) -> list[Path]:
        moved = []
        for key in self.finished_keys() & {run.key for run in self.plan}:
            if self.read_run(key) is None:
                (self.folder / "damaged").mkdir(exist_ok=True)
                moved.append(self.run_path(key).rename(self.folder / "damaged" / f"{key}.{time.time():.0f}.json"))
        return moved

    def attempts(self) -> list[Attempt]:
        """List every attempt in its last known state."""
        attempts = {attempt.id: attempt for attempt in self.attempt_log}
        attempts |= {attempt.id: attempt for attempt in self.lost_attempts(attempts.values())}
        return list(attempts.values())

    def lost_attempts(self, ledger: Iterable[Attempt]) -> list[Attempt]:
        """Rebuild the attempts that the ledger lacks from their stored results, which record their own cost."""
        done = {attempt.id: attempt for attempt in ledger if attempt.state == "done"}
        keys = self.finished_keys() - {attempt.key for attempt in done.values() if attempt.kind == "run"}
        runs = filter(None, map(self.read_run, sorted(keys)))
        lost = [
            Attempt(id=run.id, kind="run", key=run.key, at=run.started, state="done", cost_usd=run.cost_usd)
            for run in runs
        ]
        for call in judge_calls(self.folder):
            if call.id not in done:
                lost.append(Attempt(kind="judge", state="done", **call.model_dump(exclude={"kind", "cuts"})))
        return lost


def _unused_folder(results: Path, experiment_name: str, *, simulated: bool) -> Path:
    label = "-simulated" if simulated else ""
    stem = f"{slug(experiment_name)}{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    folder = results / stem
    number = 1
    while folder.exists():
        number += 1
        folder = results / f"{stem}-{number}"
    return folder


def _after_decisions(plan: list[PlannedRun], decisions: list[InterimDecision]) -> list[PlannedRun]:
    """Cut each variant's runs off at the look that decided it, and drop the runs that were given up."""
    prompts = dict.fromkeys(run.prompt for run in plan)
    ranks = {prompt: rank for rank, prompt in enumerate(prompts)}
    decided_at = {}  # by variant, the number of prompts
    given_up: set[str] = set()
    for decision in decisions:
        given_up.update(decision.given_up)
        for variant, outcome in decision.outcomes.items():
            if outcome != "open":
                decided_at[variant] = decision.prompts
    latest = decisions[-1]
    end = len(ranks) if "open" in latest.outcomes.values() else latest.prompts  # for the baseline and open variants
    return [run for run in plan if ranks[run.prompt] < decided_at.get(run.variant, end) and run.key not in given_up]


def _without_files(run: Run) -> Run:
    note = "the disk was full, so the run's files weren't kept"
    return run.model_copy(update={"changes": None, "rebuild": None, "notes": [*run.notes, note]})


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
