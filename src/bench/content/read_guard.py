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
    outside: set[Path] = field(default_factory=set)  # and what was read outside
    copies: list[Path] = field(default_factory=list)

    @contextmanager
    def raised(self) -> Iterator[None]:
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)


CURRENT: ContextVar[ReadGuard | None] = ContextVar("fence", default=None)


def check_read(path: Path) -> None:
    """Call this before reading a user's file or folder."""
    if (fence := CURRENT.get()) is None:
        return
    real = Path(os.path.realpath(path))
    if not any(map(real.is_relative_to, (fence.project, *fence.copies))):
        if fence.allowed is not None and not any(map(real.is_relative_to, fence.allowed)):
            raise InputError(f"{path} lies outside the project folder. Copy it in, or name it in your own editor.")
        fence.outside.add(real)


def own_copy(folder: Path) -> None:
    """A temporary folder that holds only what was admitted."""
    if fence := CURRENT.get():
        fence.copies.append(folder.resolve())


def edited_text(path: Path) -> str | None:
    check_read(path)
    if (fence := CURRENT.get()) is None:
        return None
    fence.texts.append(real := Path(os.path.realpath(path)))
    return fence.edits.get(real)
