"""Append-only logs, and disk space that is held back so that a full disk loses no paid run."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from bench.content.atomic import opened, write_all
from bench.content.files import MB

R = TypeVar("R", bound=BaseModel)
RESERVE_BYTES = 16 * MB


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class Log(Generic[R]):
    """Records that are appended, one per line, and never rewritten."""

    def __init__(self, path: Path, record: type[R]) -> None:
        self.path = path
        self.record = record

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
        with opened(self.path, os.O_RDWR | os.O_APPEND) as file:
            size = os.fstat(file).st_size
            if size and os.pread(file, 1, size - 1) != b"\n":  # a crash cut the last line short
                lines = b"\n" + lines
            write_all(file, lines, sync=sync)


class Reserve:
    """Space held back, so that calls under way when the disk fills up can still be stored."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / ".reserve"
        self.is_spent = False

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
        """Call `write`. If the disk is full, free the reserve and call it again."""
        try:
            write()
        except OSError as error:
            if not is_disk_full(error):
                raise
            self.is_spent = True
            self.path.unlink(missing_ok=True)
            write()
