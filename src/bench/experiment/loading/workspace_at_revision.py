"""Workspaces taken from a git revision."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench.content.files import BlobRef, Tree, digest_of, is_under, refuse_too_large
from bench.content.git import EXECUTABLE, LINK, Repository, TreeEntry, repository_root
from bench.content.yaml_reader import SourceLocation, parse_json
from bench.errors import InputError
from bench.experiment.loading.sources import MAY_HOLD_SECRETS, Sources
from bench.text import short_path


class Revisions:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.repositories: dict[Path, Repository] = {}
        self._digests: dict[str, str] = {}  # by blob, since revisions share most of their files

    def folder(self, path: Path, revision: str) -> Tree:
        """Read a folder at a revision. Like a live one, it lacks the experiment's files and its settings' secrets."""
        folder = path.resolve()
        root = repository_root(folder)
        repository = self.repositories.setdefault(root, Repository(root))
        entries = repository.files(repository.commit(revision), folder)
        if not entries or folder in entries:
            raise ValueError(f"{short_path(path)} wasn't a folder at {revision}. Check the path and the revision.")
        refuse_too_large(path, len(entries), sum(entry.size for entry in entries.values()))
        answers = _real_paths(self.sources.answers)
        private = _real_paths((self.sources.private - self.sources.answers) | self.sources.configuration)
        hidden = [name for name in private if name.startswith(f"{folder}/")]
        tree = {}
        for file, entry in entries.items():
            if _is_under_any(file, hidden):
                continue
            # Only today's version of an answer is left out. An earlier version of a solution is the task itself.
            if _is_under_any(file, answers) and file.is_file() and file.read_bytes() == repository.read(entry.blob):
                continue
            name = str(file).removeprefix(f"{folder}/")
            if entry.mode != LINK or _stays_inside(name, os.fsdecode(repository.read(entry.blob))):
                tree[name.encode(errors="replace").decode()] = self._file(repository, file, entry)
        return tree

    def _file(self, repository: Repository, path: Path, entry: TreeEntry) -> BlobRef:
        contents = self.sources.contents
        if entry.blob not in self._digests:
            self._digests[entry.blob] = digest_of(repository.read(entry.blob))
            contents.sources.setdefault(self._digests[entry.blob], partial(repository.read, entry.blob))
        file = BlobRef(self._digests[entry.blob], "executable" if entry.mode == EXECUTABLE else "file")
        if entry.mode == LINK:
            return file._replace(kind="link")
        if str(path).endswith(MAY_HOLD_SECRETS):
            with suppress(InputError):  # an old commit's broken file can't be put right
                location = SourceLocation(path, blob=entry.blob)
                data = parse_json(contents.text(file), location, allows_repeats=True)
                return self.sources.without_secrets(file, data, location)
        return file


def _stays_inside(name: str, target: str) -> bool:
    """Say whether a link points into its workspace. A `..` after a name could leave through another link."""
    is_plain = not target.startswith("/") and ".." not in re.sub(r"^(\.\./)+", "", target + "/").split("/")
    return is_plain and not is_under(os.path.normpath(Path(name).parent / target), "..")


def _real_paths(paths: set[Path]) -> list[str]:
    return [str(path.resolve()) for path in paths]


def _is_under_any(file: Path, folders: list[str]) -> bool:
    return any(is_under(str(file), folder) for folder in folders)
