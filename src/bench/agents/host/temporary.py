"""A run's own temporary folder, and the /tmp that its commands see."""

import os
from pathlib import Path

from bench.agents.host.write_files import remove
from bench.errors import InputError

SYSTEM_TMP = Path("/tmp").resolve()
LONGEST_SOCKET_FOLDER = 60  # sandboxes make sockets in TMPDIR, and their paths end at about 104 bytes


def users_folder(parent: Path) -> Path:
    """Make this user's folder in a temporary folder that others may share."""
    root = parent / f"bench-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    if root.is_symlink() or root.stat().st_uid != os.getuid():
        raise InputError(f"{root} belongs to someone else. Set TMPDIR to a folder of your own.")
    return root


def is_too_long(folder: Path) -> bool:
    return len(bytes(folder)) > LONGEST_SOCKET_FOLDER


def temporary_folder(folder: Path) -> Path:
    """Make `folder`/tmp, and return what TMPDIR should be. Where that is too long, as on macOS, it is a link."""
    own = folder / "tmp"
    if not own.exists() and is_too_long(folder):
        short = users_folder(SYSTEM_TMP) / f"{folder.parent.name}-{folder.name}"
        short.mkdir()
        own.symlink_to(short)
    (own / "root").mkdir(parents=True, exist_ok=True)
    return own.resolve()


def private_tmp(folder: Path) -> Path:
    """Return the folder that a run's commands see as /tmp."""
    return temporary_folder(folder) / "root"


def remove_short_folders(name: str) -> None:
    """Remove the folders that `temporary_folder` linked to. `name` is a run's `parent-folder`, or a pattern."""
    for path in (SYSTEM_TMP / f"bench-{os.getuid()}").glob(name):
        remove(path)
