"""Finding and ending the processes that bench started, by a mark in the environment that they inherit."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "BENCH_FOLDER"


def end_processes(folder: Path, since: float | None = None) -> None:
    """Kill whatever was started for this folder or one inside it, with all descendants.

    Processes from before `since`, by default this one's own start, aren't even looked at.
    """
    since = psutil.Process().create_time() - 1 if since is None else since
    for _ in range(10):  # one may fork while the others die
        if not (found := _started_for(folder, since)):
            return
        for process in found:
            with suppress(psutil.Error):
                process.kill()


def _started_for(folder: Path, since: float) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    sessions = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.create_time() >= since and process.status() != psutil.STATUS_ZOMBIE:
                sessions[process] = os.getsid(process.pid)
                if (mark := process.environ().get(MARK)) and Path(mark).is_relative_to(folder):
                    found |= {process, *process.children(recursive=True)}
    # A child that cleared its environment and lost its parent still shares a session with a marked leader.
    led = {process.pid for process in found}
    return {process for process, session in sessions.items() if process in found or session in led}
