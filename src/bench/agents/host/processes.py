"""Finds and ends the processes that bench started, by a mark in the environment that they inherit."""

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

    Processes that started before `since` are ignored. It defaults to this process's own start. The process `group`
    is killed too, since on macOS a process's environment may be unreadable.
    """
    try:
        _end_marked(folder, since)
    finally:
        if group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)


def _end_marked(folder: Path, since: float | None) -> None:
    if since is None:
        since = psutil.Process().create_time() - 1
    for attempt in range(10):  # one may fork while the others die
        processes = _started_for(folder, since)
        if not processes:
            return
        if attempt == 0:
            _ask_to_end(processes)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()


def _ask_to_end(processes: set[psutil.Process]) -> None:
    """Send SIGTERM to the programs that need time to clean up, and wait for them."""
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
    marked: set[psutil.Process] = set()
    sessions = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.create_time() >= since and process.status() != psutil.STATUS_ZOMBIE:
                sessions[process] = os.getsid(process.pid)
                mark = process.environ().get(MARK)
                if mark and Path(mark).is_relative_to(folder):
                    marked |= {process, *process.children(recursive=True)}
    # A child that cleared its environment and lost its parent still shares a session with a marked leader.
    leaders = {process.pid for process in marked}
    return {process for process, session in sessions.items() if process in marked or session in leaders}
