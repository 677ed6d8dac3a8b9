"""Swapping a variant's files into the user's real configuration, and always getting the originals back.

An original is never rewritten. It is copied to a backup, renamed to a hidden neighbour, and renamed back, so it keeps
its mode, its links and its dates, and its return needs no free space. The journal says how to finish from any point.
"""

import glob
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from bench.agents.host.write_files import content_of
from bench.content.atomic import PARTIAL, sync_folder, write_atomically
from bench.content.files import BlobRef, digest_of, user_config_folder
from bench.errors import InputError, Stopped
from bench.experiment.model import Experiment, Variant
from bench.experiment.secrets.placeholders import Secrets
from bench.text import short_path


def backups_folder() -> Path:
    return Path.home() / ".claude/backups"  # whatever CLAUDE_CONFIG_DIR says, so that any later command finds it


def journal_path() -> Path:
    return backups_folder() / "bench-swap.json"


def _lock() -> FileLock:
    return FileLock(backups_folder() / "bench-swap.lock", blocking=False)


class JournalEntry(BaseModel):
    path: Path
    original: str | None  # its digest, or None if there was no file
    backup: Path
    variants: set[str]  # the digests of everything that bench may have put there

    def neighbour(self, role: str) -> Path:
        return self.path.with_name(f".{self.path.name}.bench-{role}")

    def clear(self) -> list[str]:
        """Take away what is there now. It is moved before it is read, so that not even a last-moment edit is lost."""
        notes = []
        aside = self.neighbour("leaving")
        for _ in range(2):  # an interrupted clearing may have left one
            if (found := _digest(aside)) in (*self.variants, self.original, None):
                aside.unlink(missing_ok=True)
            elif found:
                stamp = time.strftime("%Y%m%d-%H%M%S")
                names = (self.path.with_name(f"{self.path.name}.edited-{stamp}-{n}") for n in itertools.count(1))
                kept = aside.rename(next(name for name in names if not os.path.lexists(name)))
                notes.append(
                    f"{short_path(self.path)} was edited during the swap. The edit is kept in {short_path(kept)}."
                )
            if not os.path.lexists(self.path):
                break
            self.path.rename(aside)
        return notes

    def restore(self) -> list[str]:
        for partial in self.path.parent.glob(f".{glob.escape(self.path.name)}.*{PARTIAL}"):
            partial.unlink()
        stash, now = self.neighbour("original"), _digest(self.path)
        if self.original is None:
            return self.clear()
        if not os.path.lexists(stash):
            if now == self.original:  # not yet swapped, or already back
                return []
            if now is not None and now not in self.variants:
                return [
                    f"{short_path(self.path)} was edited, and is left so. The earlier one is {short_path(self.backup)}."
                ]
            stash.parent.mkdir(parents=True, exist_ok=True)  # someone deleted the neighbour
            shutil.copy2(self.backup, copy := self.neighbour(f"copy{PARTIAL}"), follow_symlinks=False)
            copy.rename(stash)
        notes = self.clear()
        stash.rename(self.path)
        sync_folder(self.path.parent)
        return notes


class Journal(BaseModel):
    format: int = 1
    entries: list[JournalEntry]
    new_folders: list[Path]

    def restore(self) -> list[str]:
        notes, failures = [], []
        for entry in self.entries:
            try:
                notes += entry.restore()
            except OSError as error:
                failures.append(
                    f"{short_path(entry.path)} ({error.strerror}; its backup is {short_path(entry.backup)})"
                )
        if failures:
            raise Stopped(f"couldn't put back {', '.join(failures)}. Remove the cause, and run `bench restore`.")
        for folder in sorted(self.new_folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        journal_path().unlink()
        sync_folder(backups_folder())
        return notes


def _digest(path: Path) -> str | None:
    if path.is_symlink():
        return digest_of(os.fsencode(path.readlink()))
    if path.is_dir():
        return "folder"
    return digest_of(path.read_bytes()) if path.exists() else None


def _read_journal() -> Journal | None:
    if not journal_path().exists():
        return None
    copies = sorted(backups_folder().glob(f"bench-*/{journal_path().name}"), key=os.path.getmtime)
    for path in (journal_path(), *copies[-1:]):
        with suppress(ValidationError):
            try:
                return Journal.model_validate_json(path.read_bytes())
            except FileNotFoundError:  # its swap has just ended
                return None
    raise InputError(
        f"{short_path(journal_path())} is damaged. Copy your files back from the newest bench-* folder beside it, "
        "and delete it."
    )


def _note_path() -> Path:
    """What nobody may have been there to read, for the next command to say."""
    return backups_folder() / "bench-swap.note"


def swapped_paths() -> list[Path]:
    return [entry.path for entry in journal.entries] if (journal := _read_journal()) else []


def recover(*, leave_note: bool = False) -> list[str]:
    """Finish a swap whose bench is gone, and say what was done. The watcher leaves that for the next command to say."""
    note, notes = _note_path(), []
    with suppress(FileNotFoundError):
        notes = note.read_text().splitlines()
        note.unlink()
    if journal_path().exists():
        with suppress(Timeout), _lock():
            if journal := _read_journal():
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
        self.contents, self.secrets, self.say = experiment.contents, secrets, say
        self.files = {name: files_of(experiment.variant(name)) for name in experiment.variant_names}
        self.paths = sorted({path for files in self.files.values() for path in files})
        self.variant: str | None = None
        self._journal: Journal | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        for path in self.paths:
            _refuse_unswappable(path)
        backups_folder().mkdir(parents=True, exist_ok=True)
        lock = _lock()
        try:
            lock.acquire()
        except Timeout:
            raise InputError("another bench is swapping your files. Wait for it, or use isolation: private.") from None
        try:
            self._journal = _read_journal()
            self.restore()
            yield
        finally:
            try:
                self.restore()
            finally:
                lock.release()

    def put_in(self, variant: str) -> None:
        """A file that any variant sets is absent for those that don't set it."""
        journal = self._journal or self._begin()
        self.variant = None
        if edits := [note for entry in journal.entries for note in entry.clear()]:
            raise Stopped(f"{' '.join(edits)} Your originals are back; merge the edit into them.")
        for path, file in self.files[variant].items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.kind == "link":
                path.symlink_to(self.contents.text(file))
            else:
                write_atomically(path, self._content(file), 0o700 if file.kind == "executable" else 0o600)
        self.variant = variant

    def restore(self) -> None:
        if self._journal:
            notes = self._journal.restore()
            self._journal = self.variant = None
            if notes:
                with suppress(OSError):
                    _note_path().write_text("\n".join(notes))
            for note in notes:
                self.say(note)

    def _content(self, file: BlobRef) -> bytes:
        return content_of(file, self.contents, self.secrets)

    def _begin(self) -> Journal:
        backup = Path(tempfile.mkdtemp(prefix=time.strftime("bench-%Y%m%d-%H%M%S-"), dir=backups_folder()))
        entries = []
        for path in self.paths:
            base = next(root for root in (user_config_folder(), Path.home(), Path("/")) if path.is_relative_to(root))
            copy = backup / ("" if base == user_config_folder() else "elsewhere") / path.relative_to(base)
            digests = {digest_of(self._content(files[path])) for files in self.files.values() if path in files}
            entries.append(JournalEntry(path=path, original=_digest(path), backup=copy, variants=digests))
            if os.path.lexists(path):
                _back_up(path, copy)
        new_folders = {parent for path in self.paths for parent in path.parents if not parent.exists()}
        journal = Journal(entries=entries, new_folders=sorted(new_folders))
        for path in (backup / journal_path().name, journal_path()):
            write_atomically(path, journal.model_dump_json().encode())
        sync_folder(backups_folder())
        self._journal = journal
        for entry in (entry for entry in entries if entry.original):
            entry.path.rename(entry.neighbour("original"))
            sync_folder(entry.path.parent)
        return journal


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
    # The config folder itself may be a link: Claude Code writes there all the time.
    inner = (
        parent for parent in path.parents if Path.home() in parent.parents or user_config_folder() in parent.parents
    )
    if link := next(
        (parent for parent in inner if parent.is_symlink() and not user_config_folder().is_relative_to(parent)), None
    ):
        raise InputError(
            f"swapping {short_path(path)} would write into {link.resolve()}, which {short_path(link)} links to. "
            "Name the file at its real path, or use isolation: private."
        )
