"""The temporary folders that runs work in. A watchdog process removes them if bench dies."""

import asyncio
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bench.agents.claude_code.leftovers import project_folder
from bench.agents.host.processes import end_processes
from bench.agents.host.temporary import is_too_long, remove_short_folders, users_folder
from bench.agents.host.write_files import remove
from bench.content.files import MB
from bench.errors import Stopped

ROOM_FOR_A_RUN = 20 * MB
# Runs its arguments if its input closes with nothing written. It ignores the signals of `pkill -f bench`.
UNLESS_TOLD = 'trap "" INT TERM HUP; read -r word; [ "$word" ] || exec "$@"'


def scratch_root() -> Path:
    return users_folder(Path(tempfile.gettempdir()).resolve())


def new_folder(parent: Path) -> Path:
    """Make a folder with a random name, since the model sees it. It is short because socket paths have a limit."""
    while True:
        folder = parent / secrets.token_hex(3)
        with suppress(FileExistsError):
            folder.mkdir()
            return folder


@asynccontextmanager
async def run_folder(parent: Path) -> AsyncIterator[Path]:
    """Make the folder of one run or check, which is removed in the background afterwards."""
    if shutil.disk_usage(parent).free < ROOM_FOR_A_RUN:  # or the agent's tools would fail, and be scored
        raise Stopped(f"the disk that holds {parent.parent} is full. Free some space.")
    folder = new_folder(parent)
    try:
        yield folder
    finally:
        asyncio.get_running_loop().run_in_executor(None, discard, folder)


def discard(folder: Path) -> None:
    """Remove the folder of one run, check or prepared workspace."""
    if is_too_long(folder):
        remove_short_folders(f"{folder.parent.name}-{folder.name}")
    remove(folder)


def clear(folder: Path, since: float | None = None) -> None:
    """End the processes of an invocation, and remove its folder and all that it left elsewhere."""
    end_processes(folder, since)
    with suppress(FileNotFoundError):
        leftovers = project_folder(Path((folder / "config-in-use").read_text()), folder)
        for path in leftovers.parent.glob(f"{leftovers.name}-*"):
            remove(path)
    remove_short_folders(f"{folder.name}-*")
    remove(folder)
    folder.with_suffix(".lock").unlink(missing_ok=True)


def clear_abandoned(root: Path) -> None:
    """Clear the folders of invocations that were killed along with their watchdog."""
    for lock in root.glob("*.lock"):
        with suppress(Timeout, OSError, ValueError):
            started = float((lock.with_suffix("") / "started").read_text())
            with FileLock(lock, blocking=False):
                clear(lock.with_suffix(""), started - 60)


@contextmanager
def guarded_folder(config_in_use: Path | None) -> Iterator[Path]:
    """Make an invocation's folder. However bench ends, its processes are killed and its files removed."""
    root = scratch_root()
    clear_abandoned(root)
    folder = new_folder(root)
    with FileLock(folder.with_suffix(".lock")):
        (folder / "started").write_text(str(folder.stat().st_mtime))
        if config_in_use:
            (folder / "config-in-use").write_text(str(config_in_use))
        clean_up = [sys.executable, "-P", "-m", "bench.running.executor.watchdog", str(folder)]
        command = ["/bin/sh", "-c", UNLESS_TOLD, "sh", *clean_up]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as watchdog:
            try:
                yield folder
            finally:
                clear(folder)
                watchdog.communicate(b"done")
