"""Telling another process which batch a command works on."""

from pathlib import Path

from bench.progress import Observer

# `bench serve` sets this to a file's path. The command writes its batch's folder there, as one line.
BATCH_FILE_VARIABLE = "BENCH_BATCH_FILE"


class BatchObserver(Observer):
    """An observer that is also told which batch is being run."""

    def working_on(self, folder: Path) -> None:
        """Take note of the batch's folder. The batch is locked by now, and its runs are about to start."""
