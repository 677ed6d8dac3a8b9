"""Running bench's commands in processes that outlive the server."""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from bench.content.atomic import new_id
from bench.errors import InputError
from bench.progress import BATCH_FILE_VARIABLE, Observer
from bench.store.batch import Batch
from bench.store.results import results_folder

OUTPUT = "output.txt"
SHOWN_ELSEWHERE = re.compile(r"[\d,]+/[\d,]+ |Next: |\S*results/\S+: ")  # the page has its own progress and buttons
LINES_SHOWN = 6


class RecordingObserver(Observer):
    """Keeps what it is told, for someone who isn't at a terminal."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def say(self, message: str) -> None:
        self.lines.append(message)


def start(arguments: Sequence[str], batch: Batch | None = None) -> Batch:
    """Start a command, and return its batch once it works on that or has ended. Raises InputError if it refuses."""
    if batch and batch.is_locked():
        raise InputError(f"another bench is working on {batch.id}. Wait for it, or stop it first.")
    results_folder().mkdir(exist_ok=True)
    name = new_id()
    output = results_folder() / f".{name}-{OUTPUT}"
    batch_file = results_folder() / f".{name}-batch.txt"
    process = _spawn(arguments, output, batch_file)
    try:
        while True:
            status = process.returncode  # first, so that an ended command has written everything below
            batch = batch or _batch_named_in(batch_file)
            has_ended = status is not None
            if status == InputError.exit_status or (has_ended and not batch):
                last_line = output.read_text(errors="replace").strip().rpartition("\n")[2]
                output.unlink()
                raise InputError(last_line.removeprefix("bench: ") or "the command ended at once.")
            if batch and (has_ended or batch.is_locked()):
                output.replace(batch.folder / OUTPUT)
                return batch
            time.sleep(0.05)
    finally:
        batch_file.unlink(missing_ok=True)


def _spawn(arguments: Sequence[str], output: Path, batch_file: Path) -> subprocess.Popen[bytes]:
    batch_file.touch()
    with output.open("xb") as file:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "bench", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=file,
            env=os.environ | {BATCH_FILE_VARIABLE: str(batch_file.absolute())},
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # or it would linger as a zombie
    return process


def _batch_named_in(file: Path) -> Batch | None:
    line = os.fsdecode(file.read_bytes())
    return Batch(Path(line.removesuffix("\n"))) if line.endswith("\n") else None


def output_tail(batch: Batch) -> list[str]:
    """Return the last messages of the latest command started here, unless another has worked on the batch since."""
    output = batch.folder / OUTPUT
    log = batch.folder / "log.txt"
    if not output.exists() or (log.exists() and log.stat().st_mtime > output.stat().st_mtime + 5):
        return []
    lines = output.read_text(errors="replace").splitlines()
    return [line for line in lines if not SHOWN_ELSEWHERE.match(line)][-LINES_SHOWN:]
