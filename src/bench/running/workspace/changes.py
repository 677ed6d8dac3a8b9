"""What happened to a workspace between two moments: the files that changed, and their diff."""

import os
import re
import stat
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path

from bench.agents.host.write_files import write_tree
from bench.content.files import LITTER, MB, BlobRef, BlobStore, Overlay, digest_of
from bench.experiment.secrets.placeholders import Secrets
from bench.store.records import Diff

MAX_DIFF_BYTES = MB
NOT_CHANGES = ("__pycache__", ".cc-writes")  # the second is left by Claude Code's sandbox
CACHES = {*LITTER, ".mypy_cache", ".pytest_cache", ".ruff_cache", ".venv", "node_modules"}
PLAIN_GIT = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}

Snapshot = dict[str, tuple[int, int, int]]


def snapshot(root: Path | str, skipped: Collection[str] = NOT_CHANGES, prefix: str = "") -> Snapshot:
    found: Snapshot = {}
    try:
        entries = [entry for entry in os.scandir(root) if entry.name not in skipped]
    except OSError:  # the agent removed it, or its own right to read it
        return found
    for entry in entries:
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            found[prefix + entry.name] = (status.st_mode, 0, status.st_ctime_ns)
            found |= snapshot(entry.path, skipped, f"{prefix}{entry.name}/")
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            found[prefix + entry.name] = (status.st_mode, status.st_size, status.st_ctime_ns)
    return found


def read_entry(path: Path, mode: int) -> tuple[bytes, BlobRef]:
    """Of a file or link, never through the link. The caller fills in the digest."""
    if stat.S_ISLNK(mode):
        return os.fsencode(path.readlink()), BlobRef("", "link")
    return path.read_bytes(), BlobRef("", "executable" if mode & 0o100 else "file")


def _kept(path: Path, mode: int, blobs: dict[str, bytes], secrets: Secrets) -> BlobRef:
    if stat.S_ISDIR(mode):
        return BlobRef("", "folder")
    data, file = read_entry(path, mode)
    data = secrets.scrub_bytes(data)
    blobs[digest := digest_of(data)] = data
    return file._replace(digest=digest)


def of_the_project(names: Iterable[str], original: Path) -> list[str]:
    """Without caches, installed packages, and what the repository at `original` ignores."""
    kept = [name for name in names if CACHES.isdisjoint(name.split("/"))]
    if not kept or not (original / ".git").is_dir():
        return kept
    listed = _git(original, "check-ignore", "-z", "--stdin", given=b"\0".join(os.fsencode(f"./{n}") for n in kept))
    ignored = set(os.fsdecode(listed).split("\0"))
    return [name for name in kept if f"./{name}" not in ignored]


def tracked_files(original: Path) -> list[str]:
    is_repository = (original / ".git").is_dir()
    return os.fsdecode(_git(original, "ls-files", "-z")).split("\0")[:-1] if is_repository else []


def diff_of(
    changed: Overlay, blobs: dict[str, bytes], original: Path, before: Snapshot, folder: Path, secrets: Secrets
) -> Diff:
    """`original` is the workspace as the agent found it. Git could run code if it read the agent's own copy."""
    if not (names := of_the_project(changed, original)):
        return Diff()
    contents, old = BlobStore(), dict[str, bytes]()
    sides = {
        "a": {name: _kept(original / name, before[name][0], old, secrets) for name in names if name in before},
        "b": {name: file for name in names if (file := changed[name])},
    }
    contents.sources.update(old | {digest: secrets.scrub_bytes(data) for digest, data in blobs.items()})
    for side, tree in sides.items():
        write_tree(tree, folder / side, contents, secrets)
    output = _git(
        folder, "-c", "core.quotePath=false", "diff", "--no-index", "--no-prefix", "-M", "--numstat", "-p", "a", "b"
    )
    counts, _, text = output.partition(b"\n\n")
    rows = re.findall(rb"(?m)^(\d+|-)\t(\d+|-)\t", counts)  # a binary file has no lines
    added, removed = (sum(int(row[column]) for row in rows if row[column] != b"-") for column in (0, 1))
    return Diff(
        files=len(rows),
        added=added,
        removed=removed,
        text=text[:MAX_DIFF_BYTES].decode(errors="replace"),
        is_cut=len(text) > MAX_DIFF_BYTES,
    )


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    """For commands whose exit status 1 is an answer."""
    env = PLAIN_GIT | {"PATH": os.environ.get("PATH", os.defpath)}
    done = subprocess.run(["git", *arguments], cwd=folder, env=env, input=given, capture_output=True)
    if done.returncode > 1 and "check-ignore" not in arguments:  # which refuses a path under a link
        raise OSError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
