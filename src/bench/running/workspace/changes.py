"""What happened to a workspace between two moments: the files that changed, and their diff."""

import os
import re
import stat
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from bench.agents.host.write_files import write_tree
from bench.content.files import LITTER, MB, BlobRef, BlobStore, Overlay, digest_of
from bench.experiment.secrets.placeholders import Secrets
from bench.store.records import Diff

MAX_DIFF_BYTES = MB
NOT_CHANGES = ("__pycache__", ".cc-writes")  # the second is left by Claude Code's sandbox
CACHES = {*LITTER, ".mypy_cache", ".pytest_cache", ".ruff_cache", ".venv", "node_modules"}
PLAIN_GIT = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


class FileState(NamedTuple):
    mode: int
    size: int  # 0 for a folder
    changed_ns: int

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


Snapshot = dict[str, FileState]  # by relative path


def snapshot(root: Path | str, skipped: Collection[str] = NOT_CHANGES, prefix: str = "") -> Snapshot:
    """Record the state of every file, link and folder under `root`, without following links."""
    states: Snapshot = {}
    try:
        entries = [entry for entry in os.scandir(root) if entry.name not in skipped]
    except OSError:  # the agent removed it, or its own right to read it
        return states
    for entry in entries:
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            states[prefix + entry.name] = FileState(status.st_mode, 0, status.st_ctime_ns)
            states |= snapshot(entry.path, skipped, f"{prefix}{entry.name}/")
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            states[prefix + entry.name] = FileState(status.st_mode, status.st_size, status.st_ctime_ns)
    return states


def read_entry(path: Path, mode: int) -> tuple[bytes, BlobRef]:
    """Read a file, or the target of a link. The returned BlobRef has no digest yet."""
    if stat.S_ISLNK(mode):
        return os.fsencode(path.readlink()), BlobRef("", "link")
    return path.read_bytes(), BlobRef("", "executable" if mode & 0o100 else "file")


def _add_entry(path: Path, mode: int, contents: BlobStore, secrets: Secrets) -> BlobRef:
    if stat.S_ISDIR(mode):
        return BlobRef("", "folder")
    data, file = read_entry(path, mode)
    return add_blob(secrets.scrub_bytes(data), file, contents)


def add_blob(data: bytes, file: BlobRef, contents: BlobStore) -> BlobRef:
    """Add `data` to `contents`, and return `file` with its digest filled in."""
    digest = digest_of(data)
    contents.sources[digest] = data
    return file._replace(digest=digest)


def project_files(names: Iterable[str], original: Path) -> list[str]:
    """Keep the project's own files: no caches, installed packages, or what the repository at `original` ignores."""
    kept = [name for name in names if CACHES.isdisjoint(name.split("/"))]
    if not kept or not (original / ".git").is_dir():
        return kept
    paths = b"\0".join(os.fsencode(f"./{name}") for name in kept)
    listed = _git(original, "check-ignore", "-z", "--stdin", stdin=paths)
    ignored = set(os.fsdecode(listed).split("\0"))
    return [name for name in kept if f"./{name}" not in ignored]


def tracked_files(original: Path) -> list[str]:
    if not (original / ".git").is_dir():
        return []
    return os.fsdecode(_git(original, "ls-files", "-z")).split("\0")[:-1]


def diff_of(
    changed: Overlay, blobs: dict[str, bytes], original: Path, before: Snapshot, folder: Path, secrets: Secrets
) -> Diff:
    """Diff the changed files against `original`, the workspace as the agent found it.

    Both sides are written to `folder` first. Git could run code if it read the agent's own copy.
    """
    names = project_files(changed, original)
    if not names:
        return Diff()
    contents = BlobStore()
    old: Overlay = {}
    for name in names:
        if name in before:
            old[name] = _add_entry(original / name, before[name].mode, contents, secrets)
    new = {name: changed[name] for name in names if changed[name]}
    for digest, data in blobs.items():
        contents.sources[digest] = secrets.scrub_bytes(data)
    write_tree(old, folder / "a", contents, secrets)
    write_tree(new, folder / "b", contents, secrets)
    output = _git(
        folder, "-c", "core.quotePath=false", "diff", "--no-index", "--no-prefix", "-M", "--numstat", "-p", "a", "b"
    )
    counts, _, text = output.partition(b"\n\n")
    rows = re.findall(rb"(?m)^(\d+|-)\t(\d+|-)\t", counts)  # a binary file has dashes for its lines
    return Diff(
        files=len(rows),
        added=sum(int(added) for added, _ in rows if added != b"-"),
        removed=sum(int(removed) for _, removed in rows if removed != b"-"),
        text=text[:MAX_DIFF_BYTES].decode(errors="replace"),
        is_cut=len(text) > MAX_DIFF_BYTES,
    )


def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Run a git command for which exit status 1 is an answer, not an error."""
    env = PLAIN_GIT | {"PATH": os.environ.get("PATH", os.defpath)}
    done = subprocess.run(["git", *arguments], cwd=folder, env=env, input=stdin, capture_output=True)
    if done.returncode > 1 and "check-ignore" not in arguments:  # which refuses a path under a link
        raise OSError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
