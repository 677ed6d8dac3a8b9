"""The `results/` folder: finding batches."""

import os
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bench.errors import InputError, NoBatch
from bench.store.batch import Batch
from bench.words import suggestion


def results_folder() -> Path:
    return Path.cwd() / "results"


def all_batches(results: Path | None = None) -> list[Batch]:
    return [Batch(path.parent) for path in (results or results_folder()).glob("*/batch.json")]


def by_age(batches: list[Batch]) -> list[Batch]:
    """Oldest first. One that can't be opened sorts by its file's date, so that it doesn't hide the others."""

    def created(batch: Batch) -> float:
        with suppress(InputError):
            return batch.header.created
        return (batch.folder / "batch.json").stat().st_mtime

    return sorted(batches, key=created)


def latest_of(name: str, source: str, *, simulated: bool, results: Path | None = None) -> Batch | None:
    """An experiment's newest batch. Its file may have moved, but a second file of that name is another experiment."""
    for batch in reversed(by_age(all_batches(results))):
        try:
            header = batch.header
        except InputError:
            if batch.id.startswith(f"{name}-"):
                raise
            continue
        moved = header.name == name and not Path(header.source).exists()
        if header.simulated == simulated and (moved or (header.source == source and header.name == name)):
            return batch
    return None


def find_batch(wanted: Batch | PathLike[str] | str | None) -> Batch:
    """A batch by folder or id, an experiment's latest, or else the latest of all."""
    if isinstance(wanted, Batch):
        return Batch(wanted.folder)
    if wanted is None:
        if not (batches := all_batches()):
            raise NoBatch("there are no batches under ./results. Start one with `bench run experiment.yaml`.")
        return by_age(batches)[-1]
    for folder in (Path(wanted), results_folder() / wanted):
        if (folder / "batch.json").is_file():
            return Batch(folder.resolve())
    file = Path(wanted).absolute()
    if (file := file / "experiment.yaml" if file.is_dir() else file).is_file():
        if own := [batch for batch in by_age(all_batches()) if batch.header.source == os.path.normpath(file)]:
            return own[-1]
        raise NoBatch(f"{wanted} has no batch under ./results. Start one with `bench run {wanted}`.")
    fix = suggestion(Path(wanted).name, (batch.id for batch in all_batches()))
    raise InputError(f"{wanted} isn't a batch. {fix}")
