"""Commands that go on whether or not whoever started them does."""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from bench.content.atomic import new_id
from bench.errors import InputError
from bench.progress import Observer
from bench.store.batch import Batch
from bench.store.results import folder_of, results_folder

OUTPUT = "output.txt"


class RecordingObserver(Observer):
    """Keeps what it is told, for someone who isn't at a terminal."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def say(self, message: str) -> None:
        self.lines.append(message)


def start(arguments: Sequence[str], batch: Batch | None = None) -> Batch:
    """Returns once the command works on its batch, or has ended. Raises InputError if it refused to begin."""
    if batch and batch.is_locked():
        raise InputError(f"another bench is working on {batch.id}. Wait for it, or stop it first.")
    results_folder().mkdir(exist_ok=True)
    output = results_folder() / f".{new_id()}-{OUTPUT}"
    with output.open("xb") as file:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "bench", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=file,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # or it would linger as a zombie
    while True:
        status, said = process.returncode, output.read_text(errors="replace")
        found = batch or _named_in(said)
        if status == 2 or (status is not None and not found):
            output.unlink()
            raise InputError(said.strip().rpartition("\n")[2].removeprefix("bench: ") or "the command ended at once.")
        if found and (status is not None or found.is_locked()):
            output.replace(found.folder / OUTPUT)
            return found
        time.sleep(0.05)


def output_tail(batch: Batch) -> list[str]:
    """Of the latest command that was started here, unless another has worked on the batch since."""
    output, log = batch.folder / OUTPUT, batch.folder / "log.txt"
    if not output.exists() or (log.exists() and log.stat().st_mtime > output.stat().st_mtime + 5):
        return []
    lines = output.read_text(errors="replace").splitlines()
    return [line for line in lines if not re.match(r"[\d,]+/[\d,]+ |Next: |\S*results/\S+: ", line)][-6:]


def _named_in(said: str) -> Batch | None:
    folders = (folder_of(name) for name in re.findall(r"(?m)^(?:[^:\n]*/)?results/([\w.-]+): ", said))
    return next((Batch(folder) for folder in folders if Path(folder, "batch.json").is_file()), None)
