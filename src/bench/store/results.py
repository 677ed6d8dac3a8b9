"""The `results/` folder: finding batches."""

import os
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bench.content.files import digest_of, experiment_file
from bench.errors import InputError, NoBatch
from bench.store.batch import Batch
from bench.store.linked_batches import remembered
from bench.store.source_file import is_same_file
from bench.text import slug, suggestion


def results_folder() -> Path:
    return Path.cwd() / "results"


def all_batches(results: Path | None = None) -> list[Batch]:
    """List the batches in `results`. By default that is this folder's, with any others that were run from here."""
    folders = [path.parent for path in (results or results_folder()).glob("*/batch.json")]
    if results is None:
        folders += remembered(results_folder())
    return list(map(Batch, dict.fromkeys(folders)))


def by_age(batches: list[Batch]) -> list[Batch]:
    """Sort batches, oldest first. One that can't be opened goes by its file's date, so that it hides no others."""

    def created(batch: Batch) -> float:
        with suppress(InputError):
            return batch.header.created
        return (batch.folder / "batch.json").lstat().st_mtime

    return sorted(batches, key=created)


def batches_of(file: Path) -> list[Batch]:
    """List the batches of an experiment's file, oldest first, from whichever folder it was run."""
    batches = []
    for batch in _within_reach(file, results_folder()):
        with suppress(InputError):
            if is_same_file(batch.header.source, file) or _has_gone_to(batch, file):
                batches.append(batch)
    return batches


def latest_of(name: str, source: str, *, simulated: bool, results: Path | None = None) -> Batch | None:
    """Find an experiment's newest batch. Its file may have moved, but a second file is another experiment."""
    results = results or results_folder()
    renamed = None
    for batch in reversed(_within_reach(Path(source), results)):
        try:
            header = batch.header
        except InputError:
            if batch.id.startswith(f"{slug(name)}-"):
                raise
            continue
        if header.simulated != simulated:
            continue
        is_of_file = is_same_file(header.source, source)
        has_lost_file = batch.folder.parent == results and not os.path.exists(header.source)  # noqa: PTH110
        if header.name == name and (is_of_file or has_lost_file):
            return batch
        if name in batch.names_at(Path(source)) and (is_of_file or _has_gone_to(batch, Path(source))):
            if not batch.has_moved:
                return batch
            renamed = renamed or batch  # it could be someone else's, so one that bears the name comes first
    return renamed


def find_batch(wanted: Batch | PathLike[str] | str | None) -> Batch:
    """Find a batch by its folder or id, or the latest of an experiment's file. With None, find the latest of all."""
    if isinstance(wanted, Batch):
        return Batch(wanted.folder, is_asked_for_by_file=wanted.is_asked_for_by_file)
    if wanted is None:
        batches = all_batches()
        if not batches:
            raise NoBatch("there are no batches under ./results. Start one with `bench run experiment.yaml`.")
        return by_age(batches)[-1]
    for folder in (Path(wanted), folder_of(os.fspath(wanted))):
        if (folder / "batch.json").is_file():
            return Batch(_as_in_this_project(folder.resolve()))
    file = experiment_file(wanted)
    if file.is_file():
        batches = batches_of(file)
        if not batches:
            raise NoBatch(f"{wanted} has no batch under ./results. Start one with `bench run {wanted}`.")
        latest = batches[-1]
        return Batch(latest.folder, is_asked_for_by_file=is_same_file(latest.header.source, file))
    fix = suggestion(Path(wanted).name, (batch.id for batch in all_batches()))
    raise InputError(f"{wanted} isn't a batch. {fix}")


def folder_of(batch_id: str) -> Path:
    """Give the folder that a batch of this project has, or would have."""
    own = results_folder() / batch_id
    if os.path.lexists(own):
        return own
    return next((folder for folder in remembered(results_folder()) if folder.name == batch_id), own)


def _as_in_this_project(folder: Path) -> Path:
    """Spell a resolved folder as this project does, since its `results` may be a link to another disk."""
    own = results_folder() / folder.name
    return own if own.resolve() == folder else folder


def _within_reach(file: Path, results: Path) -> list[Batch]:
    """List the batches in `results`. If that is the usual one, add those of the user's folders above `file`."""
    folders = {results.resolve(): results}
    if results == results_folder():
        resolved = file.parent.resolve() / file.name
        for parent in (*resolved.parents, *file.parents):
            candidate = parent / "results"
            with suppress(OSError):
                if candidate.stat().st_uid == os.getuid():
                    folders.setdefault(candidate.resolve(), candidate)
    batches = [batch for folder in folders.values() for batch in all_batches(folder)]
    for batch in batches:
        batch.wanted_in = None if batch.folder.parent == results else results
    return by_age(batches)


def _has_gone_to(batch: Batch, file: Path) -> bool:
    """Whether the batch's file is gone from its place, and `file` is that very text."""
    header = batch.header
    if header.source_digest is None or os.path.exists(header.source):  # noqa: PTH110  (never raises)
        return False
    return file.is_file() and digest_of(file.read_bytes()) == header.source_digest
