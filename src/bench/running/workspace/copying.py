"""Copying a prepared workspace and its home to another folder, with the paths that `setup` wrote into them."""

import os
import stat
import subprocess
from pathlib import Path

from bench.agents.protocol import AgentError
from bench.running.workspace.changes import Snapshot, read_entry

PARTS = ("workspace", "home")


def copy_prepared(source: Path, path_dependent: Snapshot, target: Path) -> None:
    """Copy the workspace and the home."""
    parts = [source / name for name in PARTS if any((source / name).glob("*"))]
    if parts:  # in one command, which keeps the hard links between a package cache and the workspace
        done = subprocess.run(["cp", "-a", *parts, target], capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise AgentError("set_up", f"copying the workspace failed: {done.stderr[-300:]}")
    (target / "workspace").mkdir(exist_ok=True)
    replace_own_path(source, path_dependent, target)


def replace_own_path(source: Path, path_dependent: Snapshot, target: Path) -> None:
    """In the copies of the `path_dependent` files, replace the old folder's path with the new.

    The two paths are equally long, so one can replace the other even inside a binary file.
    """
    for name, (mode, _, _) in path_dependent.items():
        path = target / name
        data, _ = read_entry(path, mode)
        data = data.replace(bytes(source), bytes(target))
        status = path.lstat()
        path.unlink()
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(data))
        else:
            path.write_bytes(data)
            path.chmod(stat.S_IMODE(mode))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
