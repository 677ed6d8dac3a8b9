"""Compares paths as the file system does."""

import os
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Tell whether `path` is one of the folders or lies in one, under that name or through the folder's links."""
    own = folded(path)
    spellings = (spelling for folder in folders for spelling in (folder, Path(os.path.realpath(folder))))
    return any(own.is_relative_to(folded(spelling)) for spelling in spellings)


def is_open(path: Path, opened: Iterable[Path], hidden: Iterable[Path]) -> bool:
    """Tell whether `path` lies in an opened folder, and not in a hidden part of that."""
    hidden_above = [folder for folder in hidden if is_within(path, [folder])]
    for folder in opened:
        if not is_within(path, [folder]):
            continue
        real = Path(os.path.realpath(folder))
        is_hidden_inside = any(is_within(part.parent, [real]) for part in hidden_above)
        if not is_hidden_inside:
            return True
    return False


def folded(path: Path) -> Path:
    """Spell a path so that two names of one file are equal. macOS ignores letter case and how accents are composed."""
    return Path(unicodedata.normalize("NFC", str(path)).casefold()) if sys.platform == "darwin" else path
