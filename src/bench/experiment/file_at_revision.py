"""A variant's file or folder as it was at a git revision, in a temporary folder."""

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path

from bench.content.files import locate, refuse_too_large
from bench.content.git import EXECUTABLE, LINK, Repository, TreeEntry, repository_root
from bench.content.read_guard import own_copy
from bench.instructions import markdown
from bench.instructions.imports import is_prose
from bench.text import short_path

MAX_DEPTH = 100
MIRROR = "/at-a-revision"


def check_out(path: Path, revision: str, owner: object) -> Path:
    """With what it imports and links to, laid out as on the disk. The copy lasts as long as `owner`."""
    path = path.parent.resolve() / path.name
    repository = Repository(repository_root(path.parent if path.is_symlink() else path))
    commit, temporary = repository.commit(revision), tempfile.mkdtemp(prefix="bench-")
    own_copy(Path(temporary))
    weakref.finalize(owner, shutil.rmtree, temporary, ignore_errors=True)
    mirror = Mirror(repository, commit, Path(temporary + MIRROR))
    mirror.add(path)
    if not mirror.place_of(path).exists():
        raise ValueError(f"{short_path(path)} didn't exist at {revision}. Check the path and the revision.")
    return mirror.place_of(path)


def original_of(path: str) -> str:
    return path.rpartition(MIRROR)[2]


@dataclass
class Mirror:
    repository: Repository
    commit: str
    folder: Path
    seen: set[Path] = field(default_factory=set)

    def place_of(self, original: Path) -> Path:
        return self.folder / original.relative_to("/")

    def add(self, path: Path) -> None:
        if path in self.seen or len(path.parts) > MAX_DEPTH:  # links can go round in a circle
            return
        if not path.is_relative_to(root := self.repository.root):  # git has no other version of this
            if path.is_file():
                self._made(path).symlink_to(path)
            return
        entries = self.repository.files(self.commit, path)
        refuse_too_large(path, len(entries), sum(entry.size for entry in entries.values()))
        for file, entry in entries.items():
            if file not in self.seen:
                self._write(file, entry)
        self.seen.add(path)
        for parent in (parent for parent in path.parents if not entries and root in parent.parents):
            link = self.repository.files(self.commit, parent, recursive=False).get(parent)
            if link and link.mode == LINK:
                self.add(self._link(parent, link) / path.relative_to(parent))

    def _made(self, original: Path) -> Path:
        self.seen.add(original)
        (copy := self.place_of(original)).parent.mkdir(parents=True, exist_ok=True)
        return copy

    def _link(self, file: Path, entry: TreeEntry) -> Path:
        target = locate(os.fsdecode(self.repository.read(entry.blob)), file.parent)
        if not (copy := self._made(file)).is_symlink():
            copy.symlink_to(os.path.relpath(target, file.parent))
        return target

    def _write(self, file: Path, entry: TreeEntry) -> None:
        if entry.mode == LINK:
            self.add(self._link(file, entry))
            return
        data, copy, sources = self.repository.read(entry.blob), self._made(file), {}
        if is_prose(file):
            text = data.decode(errors="replace")
            sources = {name: locate(name.replace("\\ ", " "), file.parent) for name in markdown.imports(text)}
            # An absolute path into the repository would read the working tree.
            inner = {
                name: os.path.relpath(source, file.parent).replace(" ", "\\ ")
                for name, one in sources.items()
                if name[0] in "~/" and (source := one.parent.resolve() / one.name).is_relative_to(self.repository.root)
            }
            data = markdown.rewrite_imports(text, inner).encode() if inner else data
            sources |= {name: locate(path.replace("\\ ", " "), file.parent) for name, path in inner.items()}
        copy.write_bytes(data)
        copy.chmod(0o755 if entry.mode == EXECUTABLE else 0o644)
        for source in (source for source in sources.values() if not file.is_relative_to(source)):
            self.add(source)
