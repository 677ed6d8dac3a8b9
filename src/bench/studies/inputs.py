"""Getting an experiment or a batch ready to work on."""

import glob
import os
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from bench.errors import InputError
from bench.experiment import load as loading
from bench.experiment.files import locate
from bench.experiment.model import Experiment
from bench.running import swap
from bench.running.job import Observer
from bench.store.batch import Batch
from bench.store.results import latest_of
from bench.studies.loaded import with_what_loads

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
    return loading.load(Path(path), swap.swapped_paths())


def as_experiment(given: Experiment | PathLike[str] | str, observer: Observer) -> Experiment:
    """Load it if need be, and ask Claude Code what its variants load. An ablation's baseline has been asked about."""
    experiment = given if isinstance(given, Experiment) else load(given, observer=observer)
    return experiment if experiment.ablation else with_what_loads(experiment)


def follow_file(batch: Batch) -> None:
    """Take over edits to the experiment's scoring and pacing. Once a newer batch exists, this one keeps its own."""
    header = batch.header
    latest = latest_of(header.name, header.source, simulated=header.simulated, results=batch.folder.parent)
    if latest and latest.id == batch.id and Path(header.source).is_file() and os.access(batch.folder, os.W_OK):
        batch.rescore(loading.with_live_scoring(batch.experiment))


def is_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".csv", ".tsv") or (path.is_file() and suffix not in (".yaml", ".yml", ".json"))


def expanded_files(names: Sequence[PathLike[str] | str], suffixes: Sequence[str]) -> list[Path]:
    """A folder stands for the files in it that end so. A pattern in quotes is expanded here."""
    files = []
    for name in map(str, names):
        path = locate(name, Path.cwd())
        if path.is_dir():
            found = sorted(file for file in path.rglob("*") if file.suffix.lower() in suffixes)
        else:
            matches = glob.glob(name, recursive=True)  # noqa: PTH207  (Path's takes no absolute pattern)
            found = [path] if path.exists() else [locate(one, Path.cwd()) for one in sorted(matches)]
        if not found:
            raise InputError(f"{name} names no file that bench can use. Check the path.")
        files += found
    return list(dict.fromkeys(files))
