"""Finding the run files that can't be read, without reading all of them every time."""

import os
from contextlib import suppress

from bench.content.atomic import replacing
from bench.store.batch import Batch
from bench.store.records import Record


class ReadableRuns(Record):
    """The size and time of each run file when it was last read whole."""

    states: dict[str, str]


def damaged_runs(batch: Batch) -> list[str]:
    """List the keys of the run files that are cut short, or hold something else."""
    cache = batch.folder / ".sound.json"
    known = {}
    with suppress(OSError, ValueError):
        known = ReadableRuns.model_validate_json(cache.read_bytes()).states
    sound = {}
    damaged = []
    for key, state in run_states(batch).items():
        if known.get(key) == state or batch.read_run(key):
            sound[key] = state
        else:
            damaged.append(key)
    if sound != known:
        with suppress(OSError), replacing(cache) as partial:  # the batch may be read-only
            partial.write_text(ReadableRuns(states=sound).model_dump_json())
    if not damaged:
        return []
    planned = {run.key for run in batch.plan}
    return sorted(planned.intersection(damaged))


def run_states(batch: Batch) -> dict[str, str]:
    """Give the size and time of each run's file, by its key."""
    states = {}
    with suppress(FileNotFoundError), os.scandir(batch.folder / "runs") as entries:
        for entry in entries:
            if entry.name.endswith(".json"):
                status = entry.stat(follow_symlinks=False)
                states[entry.name.removesuffix(".json")] = f"{status.st_size} {status.st_mtime_ns}"
    return states
