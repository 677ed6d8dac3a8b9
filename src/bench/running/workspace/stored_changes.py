"""What an agent did to its workspace, in the form that a run stores, and a workspace made again from that."""

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

from bench.agents.host.private_home import PROGRAM_FOLDERS
from bench.agents.host.temporary import private_tmp
from bench.agents.host.write_files import write_tree
from bench.content.files import MB, BlobRef, BlobStore, Overlay, Tree, digest_of, is_under
from bench.experiment.model import Check
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.changes import NOT_CHANGES, Snapshot, project_files, read_entry, snapshot
from bench.store.records import FileStatus, Rebuild

MAX_CHANGED_BYTES = 256 * MB
MAX_CHANGED_FILES = 20_000
MAX_OUTSIDE = 100
# In a home, these only save time or belong to the agent itself.
HOME_CACHES = {".cache", "Caches", ".npm", ".m2", ".gradle", "registry", "pkg", "pnpm", ".codex", ".gemini"}
INSTALLED_AT_HOME = (*PROGRAM_FOLDERS, ".local/lib")
BUILT_BY_DATE = re.compile(r"(?:^|/)(?:(?i:(GNU)?makefile)|build\.ninja|Cargo\.toml)$")


@dataclass
class WorkspaceChanges:
    changes: Overlay = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)
    folder: str | None = None  # where it was done
    rebuild: Rebuild | None = None
    start: str | None = None  # a fingerprint of the workspace as the agent found it


@dataclass
class StartingState:
    """A run's workspace as the agent finds it."""

    folder: Path
    original: Path  # an untouched copy
    files: Snapshot
    began_ns: int
    fingerprint: str | None

    @classmethod
    def of(cls, folder: Path, original: Path, fingerprint: str | None = None) -> "StartingState":
        files = snapshot(folder / "workspace")
        mark = folder / "began"
        mark.touch()  # to read the file system's own clock, which is coarser than the system's
        return cls(folder, original, files, mark.stat().st_mtime_ns, fingerprint)


def capture(start: StartingState, frozen: Tree, contents: BlobStore, secrets: Secrets) -> WorkspaceChanges | None:
    """Collect what changed since `start`. Return None if even the project's own files are too much to keep.

    `frozen` has the workspace's files that the batch holds already.
    """
    root = start.folder / "workspace"
    rebuild = Rebuild(began_ns=start.began_ns, start=start.fingerprint)
    after = snapshot(root)
    changed = {name: state for name, state in after.items() if start.files.get(name) != state}
    if _is_too_much(changed):
        rebuild.obstacle = "the agent left more in ignored or installed files than a run can store"
        changed = {name: changed[name] for name in project_files(changed, start.original)}
        if _is_too_much(changed):
            return None
    deleted: Overlay = dict.fromkeys(start.files.keys() - after.keys())
    work = WorkspaceChanges(deleted, folder=str(start.folder), rebuild=rebuild)
    scrubber = Scrubber(frozen, contents, secrets)
    first_names: dict[int, str] = {}  # by inode, to find hard links
    for name, state in changed.items():
        try:
            status = (root / name).lstat()
            name.encode()  # JSON can't hold a name that isn't valid UTF-8
            if not state.is_folder:
                data, file = read_entry(root / name, state.mode)
                scrubbed = scrubber.scrub(data)
                if scrubbed != data:
                    rebuild.obstacle = f"{name} holds one of your secrets, which a run doesn't store"
                digest = digest_of(scrubbed)
                work.blobs[digest] = scrubbed
                work.changes[name] = file._replace(digest=digest)
            elif name not in start.files or not start.files[name].is_folder:
                work.changes[name] = BlobRef("", "folder")
        except (OSError, UnicodeError):
            rebuild.obstacle = f"{name!a} couldn't be stored"
            continue
        same_as = first_names.get(status.st_ino)
        first_names.setdefault(status.st_ino, name)
        rebuild.statuses[name] = FileStatus(status.st_mode, status.st_mtime_ns, same_as)
    if work.changes.get(".claude") == BlobRef("", "folder"):  # made for .cc-writes; any file in it brings it back
        del work.changes[".claude"]
    _note_what_is_outside(start, rebuild)
    return work


def _is_too_much(changed: Snapshot) -> bool:
    return len(changed) > MAX_CHANGED_FILES or sum(state.size for state in changed.values()) > MAX_CHANGED_BYTES


class Scrubber:
    """Takes secrets out of files. A value that is in the project's source may stay, since the batch has it anyway."""

    def __init__(self, frozen: Tree, contents: BlobStore, secrets: Secrets) -> None:
        self.frozen = frozen
        self.contents = contents
        self.secrets = secrets
        self._in_source: dict[bytes, bool] = {}

    def scrub(self, data: bytes) -> bytes:
        for value in map(os.fsencode, self.secrets.values):
            if value in data and not self._is_in_source(value):
                return self.secrets.scrub_bytes(data)
        return data

    def _is_in_source(self, value: bytes) -> bool:
        if value not in self._in_source:
            self._in_source[value] = any(value in self.contents.read(file.digest) for file in self.frozen.values())
        return self._in_source[value]


def _note_what_is_outside(start: StartingState, rebuild: Rebuild) -> None:
    """Record what the agent left in its home and in /tmp, since a rebuilt workspace won't have it."""
    places = {"~": start.folder / "home", "/tmp": private_tmp(start.folder)}
    for spelling, place in places.items():
        for name, state in snapshot(place, {*HOME_CACHES, *NOT_CHANGES}).items():
            if state.changed_ns <= start.began_ns or state.is_folder or name == ".claude":
                continue
            if spelling == "~" and any(is_under(name, folder) for folder in INSTALLED_AT_HOME):
                rebuild.obstacle = "the agent installed something in its home, which a run doesn't store"
            entry = f"{spelling}/{name.partition('/')[0]}".encode(errors="replace").decode()
            if entry not in rebuild.outside and len(rebuild.outside) < MAX_OUTSIDE:
                rebuild.outside.append(entry)


def why_not_rebuilt(work: WorkspaceChanges, check: Check, start: Tree, contents: BlobStore) -> str | None:
    """Say why a check might find something else in a rebuilt workspace than in the agent's own."""
    if work.rebuild is None:
        is_built_by_date = check.command and len(work.changes) > 1 and any(map(BUILT_BY_DATE.search, start))
        return "the run didn't store its files' dates, which the build goes by" if is_built_by_date else None
    if work.rebuild.obstacle or not work.rebuild.outside:
        return work.rebuild.obstacle
    texts = [(check.command or "").encode(), *work.blobs.values()]
    texts += [contents.read(file.digest) for file in check.files.values() if file]
    for entry in work.rebuild.outside:
        place, _, name = entry.rpartition("/")
        spellings = r"(?:~|HOME\W{0,2}|/home)" if place == "~" else r"(?:/tmp|/tmp/root)"
        if any(re.search(f"{spellings}/{re.escape(name)}".encode(), text) for text in texts):
            return f"it may need {entry}, which the agent made and a run doesn't store"
    return None


def redo(work: WorkspaceChanges, folder: Path, secrets: Secrets) -> None:
    """Make the same changes to a fresh copy of the workspace, with their dates, permissions and hard links."""
    root = folder / "workspace"
    if work.rebuild:
        _backdate(root, work.rebuild.began_ns)
    write_tree(work.changes, root, _moved_to(folder, work), secrets)
    statuses = _present(root, work.rebuild.statuses) if work.rebuild else {}
    for name, status in statuses.items():
        if status.same_as in statuses:
            (root / name).unlink()
            os.link(root / status.same_as, root / name, follow_symlinks=False)
    for name, status in reversed(statuses.items()):  # a folder comes after what it holds, since it may be read-only
        os.utime(root / name, ns=(status.modified_ns, status.modified_ns), follow_symlinks=False)
        if not stat.S_ISLNK(status.mode):
            (root / name).chmod(stat.S_IMODE(status.mode))


def _present(root: Path, statuses: dict[str, FileStatus]) -> dict[str, FileStatus]:
    """Keep the statuses of the paths that exist with the recorded type, and that lead through no link."""
    present = {}
    for name, status in statuses.items():
        path = root / name
        is_there = os.path.lexists(path) and path.parent.resolve() == path.parent
        if is_there and stat.S_IFMT(path.lstat().st_mode) == stat.S_IFMT(status.mode):
            present[name] = status
    return present


def _backdate(root: Path, began_ns: int) -> None:
    """Date what `setup` has just made before the agent's work, in the same order, or make would skip that work."""
    dates = {root / name: (root / name).lstat().st_mtime_ns for name in snapshot(root)}
    later = {path: date for path, date in dates.items() if date > began_ns}
    shift = max(later.values(), default=began_ns) - began_ns
    for path, date in later.items():
        os.utime(path, ns=(date - shift, date - shift), follow_symlinks=False)


def _moved_to(folder: Path, work: WorkspaceChanges) -> BlobStore:
    """Return the changed files with the run's old folder replaced by `folder`. Installers write it into files."""
    old = os.fsencode(work.folder or folder)
    new = bytes(folder)
    contents = BlobStore()
    for digest, data in work.blobs.items():
        would_corrupt = len(old) != len(new) and b"\0" in data  # a binary file must keep its length
        contents.sources[digest] = data if would_corrupt else data.replace(old, new)
    return contents
