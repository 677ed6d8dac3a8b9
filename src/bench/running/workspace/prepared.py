"""A prepared workspace: its fingerprints, its size, and the files that a copy of it must rewrite."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bench.content.files import MB, Overlay, Tree, digest_of, fingerprint
from bench.running.workspace.changes import CACHES, Snapshot, project_files, read_entry, snapshot
from bench.running.workspace.git_init import hide_the_sandbox

BLOCK_BYTES = 4096
TOOL_CACHES = CACHES - {".venv", "node_modules"}
# These hold a time or a path, so they differ between two installations or builds of the same files.
VOLATILE = re.compile(
    r"\.dist-info/(RECORD|uv_cache\.json)$|node_modules/\.(modules\.yaml|pnpm-workspace-state.*)$"
    r"|(^|/)(target|build|obj|\.gradle|\.next)/|\.(o|a|so(\.\d+)*|dylib|class|jar|node|tsbuildinfo)$"
)
# Caches in the home that their tools verify by checksum, so no path in them may be rewritten.
DOWNLOADS = re.compile(r"(.*/)?(go-build|_cacache|pnpm/store)/|go/pkg/|\.m2/|\.cargo/registry/")


class WorkspaceHash(NamedTuple):
    """Fingerprints of a prepared workspace."""

    whole: str
    project: str  # without installed packages and what git ignores

    @classmethod
    def of(cls, files: Tree, ignored: Collection[str] = ()) -> "WorkspaceHash":
        project = {name: file for name, file in files.items() if name not in ignored}
        return cls(fingerprint(files), fingerprint(project))


@dataclass
class PreparedWorkspace:
    folder: Path
    files: Tree  # the workspace once prepared, without caches
    ignored: Collection[str]  # those of them that were installed, or that git ignores
    size: int
    path_dependent: Snapshot  # files in which `setup` wrote the folder's own path, as a virtual environment does
    commit_is_path_dependent: bool  # git tracks one of those, so each copy needs a commit of its own
    tracked: Collection[str]
    users: int = 0

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"

    @cached_property
    def hashes(self) -> WorkspaceHash:
        return WorkspaceHash.of(self.files, self.ignored)

    @cached_property
    def start(self) -> str:
        """A fingerprint that is the same whenever `setup` does the same."""
        return fingerprint({name: file for name, file in self.files.items() if not VOLATILE.search(name)})


def read_git_config(root: Path) -> bytes | None:
    path = root / ".git/config"
    return path.read_bytes() if path.is_file() else None


def examine(
    folder: Path, files: Tree, written: Snapshot, tracked: Collection[str], git_config: bytes | None
) -> PreparedWorkspace:
    """Describe a workspace after its patches and `setup`.

    `files` is what bench wrote, and `written` their state then. `git_config` is from before `setup`, or None if
    bench didn't make the workspace a repository.
    """
    root = folder / "workspace"
    own_path = bytes(folder)
    now = snapshot(root, ())
    path_dependent: Snapshot = {}
    changes: Overlay = dict.fromkeys(files.keys() - now.keys())
    for name, state in now.items():
        if state == written.get(name) or state.is_folder:
            continue
        data, file = read_entry(root / name, state.mode)
        if own_path in data:
            path_dependent[name] = state
        if _counts_as_change(name, root, git_config):
            changes[name] = file._replace(digest=digest_of(data.replace(own_path, b"")))

    tree = {name: file for name, file in files.items() if name not in changes}
    tree |= {name: file for name, file in changes.items() if file}
    added = {name for name in changes.keys() - files.keys() if not name.startswith(".git/")}
    ignored = added - set(project_files(added, root))
    commit_is_path_dependent = git_config is not None and bool(project_files(path_dependent, root))
    hide_the_sandbox(root)  # only now, or git would count those paths as ignored

    home = snapshot(folder / "home", ())
    size = MB + sum(state.size + BLOCK_BYTES for state in (*now.values(), *home.values()))
    path_dependent = {f"workspace/{name}": state for name, state in path_dependent.items()}
    path_dependent |= _path_dependent_in_home(folder, home)
    return PreparedWorkspace(folder, tree, ignored, size, path_dependent, commit_is_path_dependent, tracked)


def _counts_as_change(name: str, root: Path, git_config: bytes | None) -> bool:
    """Whether a file that `setup` wrote can set one variant apart from another."""
    if not name.startswith(".git/"):  # a formatter that changed nothing still leaves its cache
        return TOOL_CACHES.isdisjoint(name.split("/"))
    if git_config is None:  # `setup` made this history itself
        return name.startswith((".git/hooks/", ".git/refs/", ".git/config", ".git/HEAD"))
    if name == ".git/config":
        return read_git_config(root) != git_config
    return name.startswith(".git/hooks/")


def _path_dependent_in_home(folder: Path, home: Snapshot) -> Snapshot:
    path_dependent = {}
    for name, state in home.items():
        if state.is_folder or DOWNLOADS.match(name):
            continue
        data, _ = read_entry(folder / "home" / name, state.mode)
        if bytes(folder) in data:
            path_dependent[f"home/{name}"] = state
    return path_dependent
