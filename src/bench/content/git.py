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

LINK = "120000"
EXECUTABLE = "100755"


class TreeEntry(NamedTuple):
    mode: str
    blob: str
    size: int


def _environment() -> dict[str, str]:
    """Return the environment without git's own variables, which in a git hook point at the hook's repository."""
    return {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}


def git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Run git in a folder, and return its output with its own line ends. Raises ValueError with git's message."""
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    done = subprocess.run(command, env=_environment(), input=os.fsencode(stdin), capture_output=True)
    found_nothing = arguments[0] == "grep" and done.returncode == 1
    if done.returncode and not found_nothing:
        reason = os.fsdecode(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
        raise ValueError(f"git can't read {short_path(folder)}: {reason}")
    return os.fsdecode(done.stdout)


def repository_root(path: Path) -> Path:
    """Find the repository that holds `path`, which itself may be gone from the working tree."""
    check_read(path)
    folder = next(parent for parent in (path, *path.parents) if parent.is_dir())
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
        """List the file at `path`, or those under it, by where a checkout would put them. Skips submodules."""
        entries = {}
        options = "-rlz" if recursive else "-lz"
        listed = git(self.root, "ls-tree", options, commit, "--", str(path.relative_to(self.root)))
        for line in filter(None, listed.split("\0")):
            details, _, name = line.partition("\t")
            mode, kind, blob, size = details.split()
            if kind == "blob" and not {"..", ".git"} & set(name.lower().split("/")):  # git would refuse these too
                entries[self.root / name] = TreeEntry(mode, blob, int(size))
        return entries

    def read(self, blob: str) -> bytes:
        with self._reading:  # all threads share one process
            return self._read(blob)

    def _read(self, blob: str) -> bytes:
        reader = self._reader
        assert reader.stdin and reader.stdout
        reader.stdin.write(f"{blob}\n".encode())
        reader.stdin.flush()
        header = reader.stdout.readline().split()  # name, type and size
        if len(header) != 3:
            raise ValueError(f"git can't read {blob} in {short_path(self.root)}. Run `git fsck` there.")
        return reader.stdout.read(int(header[2]) + 1)[:-1]

    @cached_property
    def _reader(self) -> subprocess.Popen[bytes]:
        """Start one process that reads all files, so that they needn't be held in memory or written out."""
        command = ["git", "-C", str(self.root), "cat-file", "--batch"]
        reader = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=_environment()
        )
        weakref.finalize(self, reader.communicate)
        return reader
