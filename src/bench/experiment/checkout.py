"""A variant's file or folder as it was at a git revision, in a temporary folder."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from bench.experiment import markdown
from bench.experiment.files import locate, refuse_too_large
from bench.experiment.git import EXECUTABLE, LINK, Repository, repository_root
from bench.experiment.rulebook import PROSE
from bench.words import short_path


def check_out(path: Path, revision: str, owner: object) -> Path:
    """With what it imports and links to, laid out as on the disk. The copy lasts as long as `owner`."""
    path = path.parent.resolve() / path.name
    repository = Repository(repository_root(path if not path.is_symlink() else path.parent))
    commit, mirror = repository.commit(revision), Path(tempfile.mkdtemp(prefix="bench-"))
    weakref.finalize(owner, shutil.rmtree, mirror, ignore_errors=True)

    def mirrored(original: Path) -> Path:
        (copy := mirror / original.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        return copy

    wanted, seen = [path], set[Path]()
    while wanted:
        if not (next_path := wanted.pop()).is_relative_to(repository.root):  # git has no other version of this
            if next_path.is_file() and not os.path.lexists(copy := mirrored(next_path)):
                copy.symlink_to(next_path)
            continue
        entries = repository.files(commit, next_path)
        refuse_too_large(next_path, len(entries), sum(entry.size for entry in entries.values()))
        for file in entries.keys() - seen:
            seen.add(file)
            data, copy = repository.read(entries[file].blob), mirrored(file)
            if entries[file].mode == LINK:
                wanted.append(target := locate(os.fsdecode(data), file.parent))
                copy.symlink_to(os.path.relpath(target, file.parent))
                continue
            copy.write_bytes(data)
            copy.chmod(0o755 if entries[file].mode == EXECUTABLE else 0o644)
            if file.suffix.lower() in PROSE:
                names = markdown.imports(data.decode("utf-8-sig", errors="replace"))
                found = (locate(name.replace("\\ ", " "), file.parent) for name in names if name[0] not in "~/")
                wanted += (one for one in found if one not in seen and not file.is_relative_to(one))
    if not mirrored(path).exists():
        raise ValueError(f"{short_path(path)} didn't exist at {revision}. Check the path and the revision.")
    return mirrored(path)
