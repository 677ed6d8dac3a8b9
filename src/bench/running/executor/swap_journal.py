"""The journal of a swap: which of the user's files were moved, and how to put them back from any point."""

import glob
import itertools
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bench.content.atomic import PARTIAL, sync_folder
from bench.content.files import digest_of
from bench.errors import InputError, Stopped
from bench.text import short_path


def backups_folder() -> Path:
    return Path.home() / ".claude/backups"  # whatever CLAUDE_CONFIG_DIR says, so that any later command finds it


def journal_path() -> Path:
    return backups_folder() / "bench-swap.json"


class JournalEntry(BaseModel):
    path: Path
    original: str | None  # its digest, or None if there was no file
    backup: Path
    variants: set[str]  # the digests of everything that bench may have put there

    def neighbour(self, role: str) -> Path:
        return self.path.with_name(f".{self.path.name}.bench-{role}")

    def clear(self) -> list[str]:
        """Take away the file that is there now, and return a note for each edit that had to be kept.

        It is moved before it is read, so that not even a last-moment edit is lost.
        """
        aside = self.neighbour("leaving")
        notes = self._discard(aside)  # an interrupted clearing may have left one
        if os.path.lexists(self.path):
            self.path.rename(aside)
            notes += self._discard(aside)
        if os.path.lexists(self.path):  # it was written again just now; the next clearing deals with it
            self.path.rename(aside)
        return notes

    def _discard(self, aside: Path) -> list[str]:
        """Delete a file that was moved aside. If someone has edited it, keep it under a new name instead."""
        if digest_at(aside) in (*self.variants, self.original, None):
            aside.unlink(missing_ok=True)
            return []
        stamp = time.strftime("%Y%m%d-%H%M%S")
        names = (self.path.with_name(f"{self.path.name}.edited-{stamp}-{n}") for n in itertools.count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        aside.rename(kept)
        return [f"{short_path(self.path)} was edited during the swap. The edit is kept in {short_path(kept)}."]

    def restore(self) -> list[str]:
        """Put the original back, and return notes for the user."""
        for partial in self.path.parent.glob(f".{glob.escape(self.path.name)}.*{PARTIAL}"):
            partial.unlink()
        if self.original is None:
            return self.clear()
        stash = self.neighbour("original")
        if not os.path.lexists(stash):
            current = digest_at(self.path)
            if current == self.original:  # not yet swapped, or already back
                return []
            if current is not None and current not in self.variants:
                backup = short_path(self.backup)
                return [f"{short_path(self.path)} was edited, so bench left it alone. The earlier one is {backup}."]
            self._copy_backup_to(stash)  # someone deleted the hidden original
        notes = self.clear()
        stash.rename(self.path)
        sync_folder(self.path.parent)
        return notes

    def _copy_backup_to(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        copy = self.neighbour(f"copy{PARTIAL}")
        shutil.copy2(self.backup, copy, follow_symlinks=False)
        copy.rename(target)


class Journal(BaseModel):
    format: int = 1
    entries: list[JournalEntry]
    new_folders: list[Path]

    def restore(self) -> list[str]:
        """Put every original back and delete the journal. Return notes for the user."""
        notes = []
        failures = []
        for entry in self.entries:
            try:
                notes += entry.restore()
            except OSError as error:
                backup = short_path(entry.backup)
                failures.append(f"{short_path(entry.path)} ({error.strerror}; its backup is {backup})")
        if failures:
            raise Stopped(f"couldn't put back {', '.join(failures)}. Remove the cause, and run `bench restore`.")
        for folder in sorted(self.new_folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        journal_path().unlink()
        sync_folder(backups_folder())
        return notes


def digest_at(path: Path) -> str | None:
    if path.is_symlink():
        return digest_of(os.fsencode(path.readlink()))
    if path.is_dir():
        return "folder"
    return digest_of(path.read_bytes()) if path.exists() else None


def read_journal() -> Journal | None:
    """Read the journal of an unfinished swap, if there is one. If it is damaged, read its newest copy."""
    if not journal_path().exists():
        return None
    copies = sorted(backups_folder().glob(f"bench-*/{journal_path().name}"), key=os.path.getmtime)
    for path in (journal_path(), *copies[-1:]):
        try:
            return Journal.model_validate_json(path.read_bytes())
        except FileNotFoundError:  # its swap has just ended
            return None
        except ValidationError:
            continue
    raise InputError(
        f"{short_path(journal_path())} is damaged. Copy your files back from the newest bench-* folder beside it, "
        "and delete it."
    )
