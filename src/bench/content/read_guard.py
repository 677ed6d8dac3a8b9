"""Loading an edit that isn't saved yet, without letting it reach new files outside the project."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from bench.errors import InputError


@dataclass
class ReadGuard:
    project: Path
    allowed: Collection[Path] | None = None  # outside the project; None allows all
    edits: Mapping[Path, str] = field(default_factory=dict)  # read in place of these files
    texts: list[Path] = field(default_factory=list)  # what was read as text
    outside: set[Path] = field(default_factory=set)  # what was read outside the project
    copies: list[Path] = field(default_factory=list)  # temporary folders that may be read too

    @contextmanager
    def active(self) -> Iterator[None]:
        """Apply this guard to every read within the block."""
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)


CURRENT: ContextVar[ReadGuard | None] = ContextVar("read_guard", default=None)


def check_read(path: Path) -> None:
    """Refuse a path that the active guard doesn't allow. Call this before reading a user's file or folder."""
    guard = CURRENT.get()
    if guard is None:
        return
    real = Path(os.path.realpath(path))
    if any(map(real.is_relative_to, (guard.project, *guard.copies))):
        return
    if guard.allowed is not None and not any(map(real.is_relative_to, guard.allowed)):
        raise InputError(f"{path} lies outside the project folder. Copy it in, or name it in your own editor.")
    guard.outside.add(real)


def allow_copy(folder: Path) -> None:
    """Allow reading a temporary folder, which holds only copies of files that were allowed."""
    guard = CURRENT.get()
    if guard:
        guard.copies.append(folder.resolve())


def edited_text(path: Path) -> str | None:
    """Return a file's unsaved text, if it has any."""
    check_read(path)
    guard = CURRENT.get()
    if guard is None:
        return None
    real = Path(os.path.realpath(path))
    guard.texts.append(real)
    return guard.edits.get(real)
