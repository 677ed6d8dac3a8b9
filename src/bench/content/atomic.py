"""Writes that survive a kill or a power cut."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.errors import InputError

PARTIAL = ".partial"
# Ids come from here and not from the system: each system call lets another thread take over, which slows every run.
_IDS = random.Random()
os.register_at_fork(after_in_child=_IDS.seed)


def new_id() -> str:
    return f"{_IDS.getrandbits(64):016x}"


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block ends without an error."""
    partial = path.with_name(f".{path.name}.{new_id()[:8]}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def users_file(path: Path) -> Path:
    """Return the file to replace for an output that the user named. Follows links, and refuses devices and pipes."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} isn't an ordinary file. Name one.")
    return Path(os.path.realpath(path))


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    with replacing(path) as partial, opened(partial, os.O_WRONLY | os.O_EXCL) as file:
        if mode is not None:
            os.fchmod(file, mode)
        write_all(file, data, sync=True)


@contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    file = os.open(path, flags | os.O_CREAT, 0o666)
    try:
        yield file
    finally:
        os.close(file)


def write_all(file: int, data: bytes, *, sync: bool) -> None:
    while data:
        data = data[os.write(file, data) :]
    if sync:
        os.fsync(file)
