"""Getting an experiment or a batch ready to work on."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bench.content.files import experiment_file, locate
from bench.errors import InputError
from bench.experiment.loading import load as loading
from bench.experiment.loading.judge import with_stored_judge
from bench.experiment.loading.rescoring import live_metrics, with_live_scoring
from bench.experiment.model import SCREENING, Experiment
from bench.metrics.python_metrics import PythonMetrics
from bench.progress import Observer
from bench.running.executor import swap
from bench.store.batch import Batch
from bench.store.results import batches_of, latest_of
from bench.text import short_path
from bench.workflows.support.loaded import with_what_loads
from bench.workflows.support.ownership import file_of, own_file_of

BatchName = Batch | PathLike[str] | str | None


def recover(observer: Observer) -> bool:
    """Put back what a killed swap left, and say whether there was anything."""
    notes = swap.recover()
    for note in notes:
        observer.say(note)
    return bool(notes)


def load(path: PathLike[str] | str, *, observer: Observer | None = None) -> Experiment:
    """Read and check an experiment file. Raises InputError."""
    recover(observer or Observer())  # or a variant left in place would be read as the user's own file
    return loading.load(Path(path), swap.swapped_paths(), _as_last_frozen(experiment_file(path)))


def _as_last_frozen(file: Path) -> Experiment | None:
    """Find the experiment in the batch that would be continued."""

    def weight(batch: Batch) -> tuple[bool, bool]:
        """Prefer paid runs to rehearsals, and others to an ablation, which has only one of the variants."""
        return not batch.header.simulated, not batch.header.name.endswith(SCREENING)

    batches = sorted(batches_of(file), key=weight)
    with suppress(InputError):  # whoever opens a damaged batch says so
        return batches[-1].experiment if batches else None
    return None


def as_experiment(given: Experiment | PathLike[str] | str, observer: Observer) -> Experiment:
    """Load it if need be, and ask Claude Code what its variants load. An ablation's baseline has been asked about."""
    experiment = given if isinstance(given, Experiment) else load(given, observer=observer)
    return experiment if experiment.ablation else with_what_loads(experiment)


def follow_file(batch: Batch) -> None:
    """Take over edits to the experiment's scoring and pacing. Once a newer batch exists, this one keeps its own.

    This runs the file's Python. A command that only reads a batch calls `follow_own_file` instead.
    """
    file = file_of(batch)
    if file is None:
        return
    if _is_latest(batch, file) and os.access(batch.folder, os.W_OK):
        live = with_live_scoring(batch.experiment, batch.names_at(file), has_moved=batch.has_moved)
        if live:
            batch.rescore(with_stored_judge(live, batch.scoring.judge))
    functions = [metric.python for metric in batch.scoring.metrics.values() if metric.python]
    if any(function.fingerprint not in batch.loaded_functions for function in functions):
        with suppress(InputError):  # the batch may have stored their values
            batch.allow(live_metrics(file).values())


def follow_own_file(batch: Batch, observer: Observer | None = None) -> None:
    """Follow the experiment's file, unless it came with someone else's batch."""
    if own_file_of(batch):
        follow_file(batch)
        return
    file = file_of(batch)
    if observer and file:
        observer.say(
            f"Scoring {batch.id} as it was stored, since {short_path(file)} isn't part of this project. "
            "If you trust that file, name it in place of the batch."
        )


def store_python_values(batch: Batch, observer: Observer) -> None:
    """Compute the Python metrics of new runs, so that the batch can be read where their code isn't trusted."""
    if not batch.loaded_functions:
        return
    try:
        metrics = PythonMetrics(batch)
        for run in batch.runs():
            metrics.of(run)
    except InputError as error:  # the runs are stored, and the metric can be corrected
        observer.say(str(error))


def _is_latest(batch: Batch, file: Path) -> bool:
    """Whether `bench run` would continue this batch, under any name that its experiment may now have."""
    for name in batch.names_at(file):
        latest = latest_of(name, str(file), simulated=batch.header.simulated, results=batch.folder.parent)
        if latest and latest.id != batch.id:
            return False
    return True


def is_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".csv", ".tsv") or (path.is_file() and suffix not in (".yaml", ".yml", ".json"))


def expanded_files(names: Sequence[PathLike[str] | str], suffixes: Sequence[str]) -> list[Path]:
    """List the files that names, folders and patterns stand for. A folder gives its files with these suffixes."""
    files = []
    for name in map(str, names):
        path = locate(name, Path.cwd())
        if path.is_dir():
            matches = sorted(file for file in path.rglob("*") if file.suffix.lower() in suffixes)
        elif path.exists():
            matches = [path]
        else:
            matching_names = glob.glob(name, recursive=True)  # noqa: PTH207  (Path's takes no absolute pattern)
            matches = [locate(match, Path.cwd()) for match in sorted(matching_names)]
        if not matches:
            raise InputError(f"{name} names no file that bench can use. Check the path.")
        files += matches
    return list(dict.fromkeys(files))
