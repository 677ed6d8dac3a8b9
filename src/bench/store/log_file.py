"""A batch's log of what happened, capped in size."""

import logging
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from bench.content.files import MB


class LogFile(RotatingFileHandler):
    def __init__(self, batch_folder: Path) -> None:
        super().__init__(batch_folder / "log.txt", maxBytes=MB, backupCount=1, encoding="utf-8", delay=True)
        self._unchecked = 0
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s"))

    def write(self, line: str) -> None:
        self.handle(logging.makeLogRecord({"msg": line}))

    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """Check the size only every 100 lines, since each check costs four system calls."""
        self._unchecked = (self._unchecked + 1) % 100
        return self._unchecked == 1 and bool(super().shouldRollover(record))

    def release_file(self) -> None:
        """Close the file. The next line opens it again."""
        with suppress(OSError):
            self.close()

    def handleError(self, record: logging.LogRecord) -> None:
        pass  # on a full disk, results come first
