"""Files as a git repository had them at some revision. The repository is only ever read."""

import os
import subprocess
import threading
import weakref
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bench.content.read_guard import check_read
from bench.text import short_path

LINK, EXECUTABLE = "120000", "100755"


class TreeEntry(NamedTuple):
    mode: str
    blob: str
    size: int


def _environment() -> dict[str, str]:
    """Inside a git hook, these would point every command at the hook's repository."""
    return {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}


def git(folder: Path, *arguments: str) -> str:
    """Raises ValueError with git's own complaint."""
    done = subprocess.run(
        ["git", "--literal-pathspecs", "-C", folder, *arguments],
        env=_environment(),
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0].removeprefix("fatal: ")
        raise ValueError(f"git can't read {short_path(folder)}: {said}")
    return done.stdout


def repository_root(path: Path) -> Path:
    """`path` itself may be gone from the working tree."""
    check_read(path)
    folder = next(one for one in (path, *path.parents) if one.is_dir())
    return Path(git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._reading = threading.Lock()

    def commit(self, revision: str) -> str:
        try:
            return git(self.root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
        except ValueError:
            raise ValueError(
                f"{short_path(self.root)} has no revision {revision!r}. Check it, or fetch it if the clone is shallow."
            ) from None

    def files(self, commit: str, path: Path, *, recursive: bool = True) -> dict[Path, TreeEntry]:
        """The file at `path`, or those under it, by where a checkout would put them. Submodules are left out."""
        found = {}
        listed = git(
            self.root, "ls-tree", "-rlz" if recursive else "-lz", commit, "--", str(path.relative_to(self.root))
        )
        for line in filter(None, listed.split("\0")):
            about, _, name = line.partition("\t")
            mode, kind, blob, size = about.split()
            if kind == "blob" and not {"..", ".git"} & set(name.lower().split("/")):  # git would refuse these too
                found[self.root / name] = TreeEntry(mode, blob, int(size))
        return found

    def read(self, blob: str) -> bytes:
        with self._reading:  # all threads share one process
            return self._read(blob)

    def _read(self, blob: str) -> bytes:
        reader = self._reader
        assert reader.stdin and reader.stdout
        reader.stdin.write(f"{blob}\n".encode())
        reader.stdin.flush()
        if len(header := reader.stdout.readline().split()) != 3:
            raise ValueError(f"git can't read {blob} in {short_path(self.root)}. Run `git fsck` there.")
        return reader.stdout.read(int(header[2]) + 1)[:-1]

    @cached_property
    def _reader(self) -> subprocess.Popen[bytes]:
        """One process for all files, so that they needn't be held in memory or written out."""
        pipe, command = subprocess.PIPE, ["git", "-C", str(self.root), "cat-file", "--batch"]
        reader = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=_environment())
        weakref.finalize(self, reader.communicate)
        return reader
