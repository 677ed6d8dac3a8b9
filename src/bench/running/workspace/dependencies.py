"""What a prompt's `dependencies` command installed, which the workspaces of many commits can share."""

import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.agents.host.write_files import remove
from bench.experiment.project_config import is_configuration
from bench.running.workspace.changes import Snapshot, snapshot
from bench.running.workspace.copying import replace_own_path
from bench.running.workspace.git_init import exclude
from bench.running.workspace.prepared import BLOCK_BYTES, TOOL_CACHES, PreparedWorkspace, examine

# Without a network these are of no use, and one may hold a release of the project itself.
DOWNLOAD_CACHES = (
    ".cache/pip", ".cache/uv", ".cache/pypoetry", ".cache/pdm", ".npm/_cacache", ".cache/pnpm", ".cache/yarn",
    ".local/share/pnpm/store", ".bun/install/cache", "Library/Caches/pip", "Library/Caches/pypoetry",
    "Library/pnpm/store",
)  # fmt: skip


@dataclass
class Installation(PreparedWorkspace):
    """Its workspace has only what the command added, without the project's own files."""

    added: list[str] = field(default_factory=list)  # the outermost paths, such as .venv
    ended_ns: int = 0  # by the file system's clock

    @classmethod
    def of(cls, folder: Path, before: Snapshot) -> "Installation":
        """Reduce a workspace to what has been added to it since `before`."""
        root = folder / "workspace"
        added = _outermost_new(root, before)
        whole = root.rename(folder / "whole")
        root.mkdir()
        for name in added:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (whole / name).rename(root / name)
        remove(whole)
        for name in DOWNLOAD_CACHES:
            remove(folder / "home" / name)
        prepared = examine(folder, {}, {}, (), None)
        (folder / "ended").touch()
        return cls(**vars(prepared), added=added, ended_ns=(folder / "ended").stat().st_mtime_ns)

    def copy_to(self, folder: Path) -> None:
        """Add the installed files to a workspace that commands will go on to change."""
        self._add_to(folder, shutil.copy2)

    def linked_into(self, prepared: PreparedWorkspace) -> PreparedWorkspace:
        """Add the installed files to a finished workspace. It is only ever copied, so hard links are safe."""
        path_dependent = self._add_to(prepared.folder, os.link)
        return replace(
            prepared,
            files=self.files | prepared.files,
            ignored={*prepared.ignored, *(self.files.keys() - prepared.files.keys())},
            size=prepared.size + BLOCK_BYTES * len(self.files),
            path_dependent=prepared.path_dependent | path_dependent,
        )

    def _add_to(self, folder: Path, copy: Callable[[str, str], object]) -> Snapshot:
        """Add the home, and the paths that the workspace has room for. Returns the files that name their folder."""
        root = folder / "workspace"
        fitting = [name for name in self.added if _has_room(root / name)]
        parts = ["home", *(f"workspace/{name}" for name in fitting)]
        for part in parts:
            source = self.folder / part
            if source.is_symlink():
                (folder / part).symlink_to(source.readlink())
            elif source.is_dir():
                shutil.copytree(source, folder / part, symlinks=True, copy_function=copy)
            else:
                copy(str(source), str(folder / part))
        if (root / ".git").is_dir():
            exclude(root, fitting)
        inside = tuple(f"{part}/" for part in parts)
        path_dependent = {name: state for name, state in self.path_dependent.items() if f"{name}/".startswith(inside)}
        replace_own_path(self.folder, path_dependent, folder)
        return path_dependent


def _outermost_new(root: Path, before: Collection[str]) -> list[str]:
    """List the new paths in folders that were there before. Caches and generated agent configuration are left out."""
    new = []
    for name in snapshot(root, {".git", *TOOL_CACHES}):
        parent = name.rpartition("/")[0]
        if name not in before and (not parent or parent in before) and not is_configuration(name):
            new.append(name)
    return new


def _has_room(path: Path) -> bool:
    """Whether nothing is at the path, and its folder exists and isn't reached through a link."""
    return not os.path.lexists(path) and path.parent.is_dir() and path.parent.resolve() == path.parent
