"""Swapping a variant's files into the user's real configuration, and always getting the originals back.

An original is never rewritten. It is copied to a backup, renamed to a hidden neighbour, and renamed back, so it keeps
its mode, its links and its dates, and its return needs no free space. The journal says how to finish from any point.
"""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bench.agents.host.write_files import content_of
from bench.content.atomic import sync_folder, write_atomically
from bench.content.files import BlobRef, digest_of, user_config_folder
from bench.errors import InputError, Stopped
from bench.experiment.model import Experiment, Variant
from bench.experiment.secrets.placeholders import Secrets
from bench.running.executor.swap_journal import (
    Journal,
    JournalEntry,
    backups_folder,
    digest_at,
    journal_path,
    read_journal,
)
from bench.text import short_path


def _lock() -> FileLock:
    return FileLock(backups_folder() / "bench-swap.lock", blocking=False)


def _note_path() -> Path:
    """Return the file of notes that the next command shows, since nobody may have seen them the first time."""
    return backups_folder() / "bench-swap.note"


def swapped_paths() -> list[Path]:
    journal = read_journal()
    return [entry.path for entry in journal.entries] if journal else []


def recover(*, leave_note: bool = False) -> list[str]:
    """Undo a swap whose bench is gone, and return notes on that. `leave_note` saves them for the next command."""
    note = _note_path()
    notes = []
    with suppress(FileNotFoundError):
        notes = note.read_text().splitlines()
        note.unlink()
    if journal_path().exists():
        with suppress(Timeout), _lock():
            journal = read_journal()
            if journal:
                paths = ", ".join(short_path(entry.path) for entry in journal.entries)
                notes += [f"A swap was cut short, so bench restored {paths}.", *journal.restore()]
    if leave_note and notes:
        note.write_text("\n".join(notes))
    return notes


def files_of(variant: Variant) -> dict[Path, BlobRef]:
    in_config = {user_config_folder() / name: file for name, file in variant.config.items()}
    return in_config | {Path(path): file for path, file in variant.elsewhere.items()}


class Swap:
    def __init__(self, experiment: Experiment, secrets: Secrets, say: Callable[[str], None]) -> None:
        self.contents = experiment.contents
        self.secrets = secrets
        self.say = say
        self.files = {name: files_of(experiment.variant(name)) for name in experiment.variant_names}
        self.paths = sorted({path for files in self.files.values() for path in files})
        self.variant: str | None = None
        self._journal: Journal | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lock on the user's files, and restore them at the end."""
        for path in self.paths:
            _refuse_unswappable(path)
        backups_folder().mkdir(parents=True, exist_ok=True)
        lock = _lock()
        try:
            lock.acquire()
        except Timeout:
            raise InputError("another bench is swapping your files. Wait for it, or use isolation: private.") from None
        try:
            self._journal = read_journal()
            self.restore()
            yield
        finally:
            try:
                self.restore()
            finally:
                lock.release()

    def put_in(self, variant: str) -> None:
        """Swap a variant's files in. A file that only other variants set is absent meanwhile."""
        journal = self._journal or self._begin()
        self.variant = None
        edits = []
        for entry in journal.entries:
            edits += entry.clear()
        if edits:
            raise Stopped(f"{' '.join(edits)} Your originals are back. Merge the edit into them.")
        for path, file in self.files[variant].items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.kind == "link":
                path.symlink_to(self.contents.text(file))
            else:
                write_atomically(path, self._content(file), 0o700 if file.kind == "executable" else 0o600)
        self.variant = variant

    def restore(self) -> None:
        if self._journal is None:
            return
        notes = self._journal.restore()
        self._journal = None
        self.variant = None
        if notes:
            with suppress(OSError):
                _note_path().write_text("\n".join(notes))
        for note in notes:
            self.say(note)

    def _content(self, file: BlobRef) -> bytes:
        return content_of(file, self.contents, self.secrets)

    def _begin(self) -> Journal:
        """Back the originals up, write the journal, and only then move them aside."""
        backup = Path(tempfile.mkdtemp(prefix=time.strftime("bench-%Y%m%d-%H%M%S-"), dir=backups_folder()))
        entries = []
        for path in self.paths:
            copy = backup / _name_in_backup(path)
            digests = {digest_of(self._content(files[path])) for files in self.files.values() if path in files}
            entries.append(JournalEntry(path=path, original=digest_at(path), backup=copy, variants=digests))
            if os.path.lexists(path):
                _back_up(path, copy)
        new_folders = {parent for path in self.paths for parent in path.parents if not parent.exists()}
        journal = Journal(entries=entries, new_folders=sorted(new_folders))
        for path in (backup / journal_path().name, journal_path()):
            write_atomically(path, journal.model_dump_json().encode())
        sync_folder(backups_folder())
        self._journal = journal
        for entry in entries:
            if entry.original:
                entry.path.rename(entry.neighbour("original"))
                sync_folder(entry.path.parent)
        return journal


def _name_in_backup(path: Path) -> Path:
    if path.is_relative_to(user_config_folder()):
        return path.relative_to(user_config_folder())
    base = Path.home() if path.is_relative_to(Path.home()) else Path("/")
    return "elsewhere" / path.relative_to(base)


def _back_up(path: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        copy.symlink_to(path.readlink())
    else:
        write_atomically(copy, path.read_bytes(), path.stat().st_mode & 0o7777)
    for folder in itertools.takewhile(lambda folder: folder != backups_folder(), copy.parents):
        sync_folder(folder)


def _refuse_unswappable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{short_path(path)} is a folder, and only files can be swapped. Name the files in it.")
    link = _linked_parent(path)
    if link:
        raise InputError(
            f"swapping {short_path(path)} would write into {link.resolve()}, which {short_path(link)} links to. "
            "Name the file at its real path, or use isolation: private."
        )


def _linked_parent(path: Path) -> Path | None:
    """Find a folder above `path` that is a link. The config folder may be one: Claude Code writes there anyway."""
    config = user_config_folder()
    for parent in path.parents:
        is_users = Path.home() in parent.parents or config in parent.parents
        if is_users and parent.is_symlink() and not config.is_relative_to(parent):
            return parent
    return None
