"""Finding and ending the processes that bench started, by a mark in the environment that they inherit."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "BENCH_FOLDER"
NEEDS_GRACE = "BENCH_NEEDS_GRACE"  # set for a program that must stop something which bench can't, such as a container
GRACE_SECONDS = 30


def end_processes(folder: Path, since: float | None = None, group: int | None = None) -> None:
    """Kill whatever was started for this folder or one inside it, with all descendants.

    Processes from before `since`, by default this one's own start, aren't even looked at. A process `group` goes too:
    on macOS, a process's environment may be unreadable.
    """
    try:
        _end_marked(folder, since)
    finally:
        if group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)


def _end_marked(folder: Path, since: float | None) -> None:
    since = psutil.Process().create_time() - 1 if since is None else since
    for attempt in range(10):  # one may fork while the others die
        if not (found := _started_for(folder, since)):
            return
        if not attempt:
            _ask_to_end(found)
        for process in found:
            with suppress(psutil.Error):
                process.kill()


def _ask_to_end(processes: set[psutil.Process]) -> None:
    asked = []
    for process in processes:
        with suppress(psutil.Error, OSError):
            parent = process.parent()
            if NEEDS_GRACE in process.environ() and parent not in processes:
                process.terminate()
                asked.append(process)
    deadline = time.monotonic() + GRACE_SECONDS
    for process in asked:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.05)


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
