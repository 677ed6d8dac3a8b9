"""Writes that survive a kill, a power cut and a full disk."""

import errno
import os
import random
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from bench.errors import InputError
from bench.experiment.files import MB

R = TypeVar("R", bound=BaseModel)
PARTIAL = ".partial"
RESERVE_BYTES = 16 * MB
# Each system call hands the interpreter to another thread, so what every run does makes few of them.
_IDS = random.Random()
os.register_at_fork(after_in_child=_IDS.seed)


def new_id() -> str:
    return f"{_IDS.getrandbits(64):016x}"


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` only if all goes well."""
    partial = path.with_name(f".{path.name}.{new_id()[:8]}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def users_file(path: Path) -> Path:
    """What to replace when the user names `path` as an output: a link's target, and never a device or a pipe."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} isn't an ordinary file. Name one.")
    return Path(os.path.realpath(path))


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    with replacing(path) as partial, _opened(partial, os.O_WRONLY | os.O_EXCL) as file:
        if mode is not None:
            os.fchmod(file, mode)
        _write(file, data, sync=True)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    file = os.open(path, flags | os.O_CREAT, 0o666)
    try:
        yield file
    finally:
        os.close(file)


def _write(file: int, data: bytes, *, sync: bool) -> None:
    while data:
        data = data[os.write(file, data) :]
    if sync:
        os.fsync(file)


class Log(Generic[R]):
    """Records that are appended, one per line, and never rewritten."""

    def __init__(self, path: Path, record: type[R]) -> None:
        self.path, self.record = path, record

    def __iter__(self) -> Iterator[R]:
        return (record for _, record in self.with_offsets())

    def with_offsets(self, start: int = 0) -> Iterator[tuple[int, R]]:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(start)
            for line in file:
                with suppress(ValidationError):  # a line that a crash cut short
                    yield start, self.record.model_validate_json(line)
                start += len(line)

    def at(self, offsets: Iterable[int]) -> Iterator[R]:
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield self.record.model_validate_json(file.readline())

    def append(self, *records: R, sync: bool = True) -> None:
        lines = "".join(record.model_dump_json(exclude_none=False) + "\n" for record in records).encode()
        with _opened(self.path, os.O_RDWR | os.O_APPEND) as file:
            is_cut = (size := os.fstat(file).st_size) and os.pread(file, 1, size - 1) != b"\n"
            _write(file, b"\n" + lines if is_cut else lines, sync=sync)


class Reserve:
    """Space held back, so that calls under way when the disk fills up can still be stored."""

    def __init__(self, folder: Path) -> None:
        self.path, self.is_spent = folder / ".reserve", False

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            self.path.unlink(missing_ok=True)
            size = min(RESERVE_BYTES, shutil.disk_usage(self.path.parent).free // 2)
            self.path.write_bytes(os.urandom(MB) * (size // MB) + os.urandom(size % MB))  # zeros would compress
            yield
        finally:
            self.path.unlink(missing_ok=True)

    def write(self, write: Callable[[], object]) -> None:
        try:
            write()
        except OSError as error:
            if not is_disk_full(error):
                raise
            self.is_spent = True
            self.path.unlink(missing_ok=True)
            write()
