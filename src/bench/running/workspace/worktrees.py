"""Work that an agent did in a git worktree, brought into its workspace, where checks and the diff look for it."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.agents.host.write_files import remove, write_tree
from bench.content.files import BlobStore, Overlay, digest_of
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.changes import (
    CACHES,
    NOT_CHANGES,
    Snapshot,
    of_the_project,
    read_entry,
    snapshot,
    tracked_files,
)

SKIPPED = {*CACHES, *NOT_CHANGES}


@dataclass
class Worktree:
    folder: Path
    records: Path  # git's own, under .git/worktrees
    changes: Overlay
    contents: BlobStore
    changed_at: int


def take_in_worktree(root: Path, before: Snapshot, original: Path, secrets: Secrets) -> bool:
    """Lay the worktree that was edited last over `root`, unless `root` itself was edited later, as by a merge.

    Returns whether one was. `original` is the workspace as the agent found it: git never reads the agent's own copy,
    whose settings could make it run code.
    """
    found = _worktree_folders(root)
    if not found:
        return False
    tracked = tracked_files(original)
    folders = list(found.values())
    worktrees = [_compare(folder, records, original, tracked, folders) for records, folder in found.items()]
    for folder in folders:
        remove(folder)
        with suppress(OSError):
            folder.parent.rmdir()  # such as .claude/worktrees, if it is empty now

    edited = {name: state for name, state in snapshot(root, SKIPPED).items() if before.get(name) != state}
    edited = {name: state for name, state in edited.items() if not stat.S_ISDIR(state[0])}
    own = of_the_project(edited.keys() - {".gitignore"}, original)  # agents add their worktree's folder to that
    root_changed_at = max((edited[name][2] for name in own), default=0)
    last = max((one for one in worktrees if one.changes), key=lambda one: one.changed_at, default=None)
    if last is None or last.changed_at < root_changed_at:
        return False
    write_tree(last.changes, root, last.contents, secrets)
    for name in ("HEAD", "index"):  # so that checks see its branch and its commits
        if _is_plain_file(last.records / name):
            (last.records / name).replace(root / ".git" / name)
    return True


def _is_plain_file(path: Path) -> bool:
    return path.resolve() == path and path.is_file()


def _worktree_folders(root: Path) -> dict[Path, Path]:
    """Find the worktrees in the run's own folders, by the folder of their records."""
    own = [root, root.with_name("home"), root.with_name("tmp").resolve()]
    found = {}
    for pointer in filter(_is_plain_file, root.glob(".git/worktrees/*/gitdir")):
        with suppress(ValueError, OSError, RuntimeError):  # the agent may have written anything there
            folder = Path(pointer.parent, os.fsdecode(pointer.read_bytes()).strip()).parent.resolve()
            if _is_plain_file(folder / ".git") and any(one in folder.parents for one in own):
                found[pointer.parent] = folder
    return found


def _compare(folder: Path, records: Path, original: Path, tracked: list[str], every: list[Path]) -> Worktree:
    inner = tuple(f"{one.relative_to(folder)}/" for one in every if folder in one.parents)
    files = {name: state for name, state in snapshot(folder, SKIPPED).items() if not name.startswith(inner)}
    start = snapshot(original, SKIPPED)
    changes: Overlay = {name: None for name in tracked if name in start and name not in files}
    contents, changed_at = BlobStore(), 0
    for name, (mode, _, ctime) in files.items():
        if stat.S_ISDIR(mode):
            continue
        data, file = read_entry(folder / name, mode)
        was_file = name in start and not stat.S_ISDIR(start[name][0])
        if not was_file or read_entry(original / name, start[name][0]) != (data, file):
            contents.sources[digest_of(data)] = data
            changes[name] = file._replace(digest=digest_of(data))
            changed_at = max(changed_at, ctime)
    return Worktree(folder, records, changes, contents, changed_at or records.stat().st_ctime_ns)
