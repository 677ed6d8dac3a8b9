"""Telling whether what was worked out from a batch still holds."""

import os
from functools import cache
from pathlib import Path

from bench.content.files import fingerprint
from bench.store.batch import Batch
from bench.store.damage import run_states

LOGS = ("attempts", "checks", "decisions", "judgements", "labels", "missing-checks", "python-values")
REPORT_INPUTS = ("inputs.json", "settings.json", *(f"{log}.jsonl" for log in LOGS))


def stamp_of(batch: Batch, options: object) -> str | None:
    """Fingerprint all that a report depends on. Returns None if there is a Python metric, which can read anything."""
    if any(metric.python for metric in batch.scoring.metrics.values()):
        return None
    runs = run_states(batch)
    inputs = [state_of(batch.folder / name) for name in REPORT_INPUTS]
    return fingerprint(_own_code(), repr(options), runs, inputs)


def state_of(path: Path | str) -> tuple[int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116  (a Path for each of 100,000 runs is slow)
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


@cache
def _own_code() -> str:
    package = Path(__file__).parents[2]
    return fingerprint(
        [state_of(path) for path in sorted(package.rglob("*")) if path.suffix in (".py", ".html", ".css")]
    )
