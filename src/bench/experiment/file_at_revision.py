"""A variant's file or folder as it was at a git revision, in a temporary folder."""

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path

from bench.content.files import locate, refuse_too_large
from bench.content.git import EXECUTABLE, LINK, Repository, TreeEntry, repository_root
from bench.content.read_guard import allow_copy
from bench.instructions import markdown
from bench.instructions.imports import is_prose
from bench.text import short_path

MAX_DEPTH = 100
MIRROR = "/at-a-revision"


def check_out(path: Path, revision: str, owner: object) -> Path:
    """Copy `path` at a revision, with what it imports and links to, and return the copy's path.

    The files are laid out as on the disk. They are deleted when `owner` is garbage-collected.
    """
    path = path.parent.resolve() / path.name
    repository = Repository(repository_root(path.parent if path.is_symlink() else path))
    commit = repository.commit(revision)
    temporary = tempfile.mkdtemp(prefix="bench-")
    allow_copy(Path(temporary))
    weakref.finalize(owner, shutil.rmtree, temporary, ignore_errors=True)
    mirror = Mirror(repository, commit, Path(temporary + MIRROR))
    mirror.add(path)
    copy = mirror.copy_of(path)
    if not copy.exists():
        raise ValueError(f"{short_path(path)} didn't exist at {revision}. Check the path and the revision.")
    return copy


def original_of(path: str) -> str:
    """Turn the path of a checked-out copy back into the user's path. Any other path is returned as it is."""
    return path.rpartition(MIRROR)[2]


@dataclass
class Mirror:
    """A folder that stands for `/`, and holds files as one commit had them."""

    repository: Repository
    commit: str
    folder: Path
    seen: set[Path] = field(default_factory=set)

    def copy_of(self, original: Path) -> Path:
        return self.folder / original.relative_to("/")

    def add(self, path: Path) -> None:
        if path in self.seen or len(path.parts) > MAX_DEPTH:  # links can go round in a circle
            return
        if not path.is_relative_to(self.repository.root):  # git has no other version of this
            if path.is_file():
                self._prepare(path).symlink_to(path)
            return
        entries = self.repository.files(self.commit, path)
        refuse_too_large(path, len(entries), sum(entry.size for entry in entries.values()))
        for file, entry in entries.items():
            if file not in self.seen:
                self._write(file, entry)
        self.seen.add(path)
        if not entries:
            self._add_through_links(path)

    def _add_through_links(self, path: Path) -> None:
        """Add a path that git doesn't list because a folder above it is a link."""
        for parent in path.parents:
            if self.repository.root not in parent.parents:
                break
            entry = self.repository.files(self.commit, parent, recursive=False).get(parent)
            if entry and entry.mode == LINK:
                self.add(self._link(parent, entry) / path.relative_to(parent))

    def _prepare(self, original: Path) -> Path:
        """Mark a file as seen, make the folder for its copy, and return the copy's path."""
        self.seen.add(original)
        copy = self.copy_of(original)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy

    def _link(self, file: Path, entry: TreeEntry) -> Path:
        """Copy a link, and return the original's target."""
        target = locate(os.fsdecode(self.repository.read(entry.blob)), file.parent)
        copy = self._prepare(file)
        if not copy.is_symlink():
            copy.symlink_to(os.path.relpath(target, file.parent))
        return target

    def _write(self, file: Path, entry: TreeEntry) -> None:
        if entry.mode == LINK:
            self.add(self._link(file, entry))
            return
        data = self.repository.read(entry.blob)
        imported: list[Path] = []
        if is_prose(file):
            data, imported = self._with_relative_imports(data, file.parent)
        copy = self._prepare(file)
        copy.write_bytes(data)
        copy.chmod(0o755 if entry.mode == EXECUTABLE else 0o644)
        for source in imported:
            if not file.is_relative_to(source):
                self.add(source)

    def _with_relative_imports(self, data: bytes, folder: Path) -> tuple[bytes, list[Path]]:
        """Make absolute imports into the repository relative, or they would read the working tree.

        Also returns every file that is imported.
        """
        text = data.decode(errors="replace")
        imported = []
        rewritten = {}
        for name in markdown.imports(text):
            source = locate(markdown.unescaped(name), folder)
            if name.startswith(("~", "/")):
                real = source.parent.resolve() / source.name
                if real.is_relative_to(self.repository.root):
                    relative = os.path.relpath(real, folder)
                    rewritten[name] = markdown.escaped(relative)
                    source = locate(relative, folder)
            imported.append(source)
        if rewritten:
            data = markdown.rewrite_imports(text, rewritten).encode()
        return data, imported
