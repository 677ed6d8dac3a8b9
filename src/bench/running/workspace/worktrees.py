"""Work that an agent did in a git worktree, brought into its workspace, where checks and the diff look for it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.agents.host.write_files import remove, write_tree
from bench.content.files import BlobStore, Overlay
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.changes import (
    CACHES,
    NOT_CHANGES,
    Snapshot,
    add_blob,
    project_files,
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

    Return whether one was laid over it. `original` is the workspace as the agent found it. Git never reads the
    agent's own copy, whose settings could make it run code.
    """
    by_records = _worktree_folders(root)
    if not by_records:
        return False
    tracked = tracked_files(original)
    folders = list(by_records.values())
    worktrees = [_compare(folder, records, original, tracked, folders) for records, folder in by_records.items()]
    for folder in folders:
        remove(folder)
        with suppress(OSError):
            folder.parent.rmdir()  # such as .claude/worktrees, if it is empty now

    edited = [worktree for worktree in worktrees if worktree.changes]
    if not edited:
        return False
    last = max(edited, key=lambda worktree: worktree.changed_at)
    if last.changed_at < _last_edit(root, before, original):
        return False
    write_tree(last.changes, root, last.contents, secrets)
    for name in ("HEAD", "index"):  # so that checks see its branch and its commits
        if _is_plain_file(last.records / name):
            (last.records / name).replace(root / ".git" / name)
    return True


def _last_edit(root: Path, before: Snapshot, original: Path) -> int:
    """Return when the agent last changed one of the project's files in `root`, or 0 if it never did."""
    after = snapshot(root, SKIPPED)
    edited = {name for name, state in after.items() if before.get(name) != state and not state.is_folder}
    edited.discard(".gitignore")  # agents add their worktree's folder to it
    return max((after[name].changed_ns for name in project_files(edited, original)), default=0)


def _is_plain_file(path: Path) -> bool:
    return path.resolve() == path and path.is_file()


def _worktree_folders(root: Path) -> dict[Path, Path]:
    """Find the worktrees in the run's own folders, by the folder of their records."""
    own_folders = [root, root.with_name("home"), root.with_name("tmp").resolve()]
    folders = {}
    for pointer in filter(_is_plain_file, root.glob(".git/worktrees/*/gitdir")):
        with suppress(ValueError, OSError, RuntimeError):  # the agent may have written anything there
            folder = Path(pointer.parent, os.fsdecode(pointer.read_bytes()).strip()).parent.resolve()
            if _is_plain_file(folder / ".git") and any(parent in folder.parents for parent in own_folders):
                folders[pointer.parent] = folder
    return folders


def _compare(folder: Path, records: Path, original: Path, tracked: list[str], all_folders: list[Path]) -> Worktree:
    """Find how a worktree differs from the original workspace, leaving out any worktree that is nested in it."""
    nested = tuple(f"{other.relative_to(folder)}/" for other in all_folders if folder in other.parents)
    files = {name: state for name, state in snapshot(folder, SKIPPED).items() if not name.startswith(nested)}
    start = snapshot(original, SKIPPED)
    changes: Overlay = {name: None for name in tracked if name in start and name not in files}
    contents = BlobStore()
    changed_at = 0
    for name, state in files.items():
        if state.is_folder:
            continue
        data, file = read_entry(folder / name, state.mode)
        was_file = name in start and not start[name].is_folder
        if not was_file or read_entry(original / name, start[name].mode) != (data, file):
            changes[name] = add_blob(data, file, contents)
            changed_at = max(changed_at, state.changed_ns)
    return Worktree(folder, records, changes, contents, changed_at or records.stat().st_ctime_ns)
