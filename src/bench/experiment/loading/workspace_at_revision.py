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
        """Like a live folder, it lacks the experiment's own files, and its settings' secrets."""
        root = repository_root(folder := path.resolve())
        repository = self.repositories.setdefault(root, Repository(root))
        entries = repository.files(repository.commit(revision), folder)
        if not entries or folder in entries:
            raise ValueError(f"{short_path(path)} wasn't a folder at {revision}. Check the path and the revision.")
        refuse_too_large(path, len(entries), sum(entry.size for entry in entries.values()))
        hidden = [
            str(one.resolve()) for one in (self.sources.private - self.sources.answers) | self.sources.configuration
        ]
        answers = [str(one.resolve()) for one in self.sources.answers]
        hidden = [one for one in hidden if one.startswith(f"{folder}/")]
        tree = {}
        for file, entry in entries.items():
            name = str(file).removeprefix(f"{folder}/")
            if any(is_under(str(file), one) for one in hidden):
                continue
            # An earlier version of a solution is the task itself.
            if (
                any(is_under(str(file), one) for one in answers)
                and file.is_file()
                and file.read_bytes() == repository.read(entry.blob)
            ):
                continue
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
                place = SourceLocation(path, blob=entry.blob)
                data = parse_json(contents.text(file), place, allows_repeats=True)
                return self.sources.without_secrets(file, data, place)
        return file


def _stays_inside(name: str, target: str) -> bool:
    """A `..` after a name could step out through another link."""
    is_plain = not target.startswith("/") and ".." not in re.sub(r"^(\.\./)+", "", target + "/").split("/")
    return is_plain and not is_under(os.path.normpath(Path(name).parent / target), "..")
