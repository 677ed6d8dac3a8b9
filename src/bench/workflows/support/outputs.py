"""Writing reports and mined tasks. Nothing is replaced or removed unless bench wrote it and it is unchanged."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bench.content.atomic import write_atomically
from bench.content.files import digest_of
from bench.errors import InputError
from bench.text import short_path

LIST = ".written-by-bench.json"  # each file's name, with the digests that bench may have left there
IGNORE_ALL = b"*\n"
Digests = dict[str, list[str]]


def is_free(folder: Path) -> bool:
    """Whether a folder is new, empty or bench's own."""
    if not folder.is_dir():
        return not os.path.lexists(folder)
    return bool(_written_in(folder)) or not any(folder.iterdir())


def edited_files(folder: Path) -> set[str]:
    """List the files that bench wrote in a folder, and that have been changed since."""
    written = _written_in(folder)
    return {name for name in written if os.path.lexists(folder / name) and not _is_one_of(folder / name, written[name])}


def write_files(folder: Path, files: Mapping[str, bytes], *, is_whole: bool = False, force: bool = False) -> None:
    """Write all of the files or, if one of the user's is in the way, none.

    `is_whole` also removes what bench wrote there earlier. `force` replaces the user's files too.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with _one_at_a_time(folder):
        written = _written_in(folder)
        digests = {name: _digest(data) for name, data in files.items()}
        for name, digest in digests.items():
            path = folder / name
            if os.path.lexists(path) and not force and not _is_one_of(path, [digest, *written.get(name, ())]):
                raise InputError(f"{short_path(path)} isn't as bench wrote it, and is left as it is. Move it away.")

        # Both versions are listed first, so that a kill midway leaves nothing that looks like the user's.
        _save_list(folder, written | {name: [digest, *written.get(name, ())] for name, digest in digests.items()})
        if is_whole:
            for name in written.keys() - files.keys() - {".gitignore"}:
                if _is_one_of(folder / name, written.pop(name)):
                    (folder / name).unlink()
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, data)
        _save_list(folder, written | {name: [digest] for name, digest in digests.items()})


def keep_out_of_git(folder: Path) -> None:
    """Give a folder that will quote private text a .gitignore, unless it has one."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(folder / ".gitignore"):
        write_files(folder, {".gitignore": IGNORE_ALL})


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    """Lock the folder itself, since a lock file would be published with it."""
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        with suppress(OSError):  # some network disks lock only files
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _digest(data: bytes) -> str:
    return digest_of(data.replace(b"\r\n", b"\n"))  # git may change the line ends of a published dashboard


def _is_one_of(path: Path, digests: list[str]) -> bool:
    return not path.is_symlink() and path.is_file() and _digest(path.read_bytes()) in digests


def _save_list(folder: Path, written: Digests) -> None:
    write_atomically(folder / LIST, json.dumps(written, indent=1, sort_keys=True).encode())


def _written_in(folder: Path) -> Digests:
    try:
        listed = {name: list(digests) for name, digests in json.loads((folder / LIST).read_bytes()).items()}
    except (OSError, ValueError, AttributeError, TypeError):
        files = (name for name in _named_by_its_data(folder) if (folder / name).is_file())
        listed = {name: [_digest((folder / name).read_bytes())] for name in files}
    real = folder.resolve()
    return {name: digests for name, digests in listed.items() if (folder / name).resolve().is_relative_to(real)}


def _named_by_its_data(folder: Path) -> list[str]:
    """Recognise a report or a dashboard that has no list, by its own data."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        summary = json.loads((folder / "summary.json").read_bytes())
        if summary["format"] and summary["id"] == folder.name:
            proposals = [*summary.get("pruned_files", {}).values(), summary.get("diff_file")]
            names = ["index.html", "summary.md", "summary.json", ".stamp"]
            return names + [Path(path).name for path in proposals if path]
    with suppress(OSError, ValueError, LookupError, TypeError):
        dashboard = json.loads((folder / "data.json").read_bytes())
        batches = [batch for series in dashboard["experiments"] for batch in series["batches"]]
        pages = [batch["report"] for batch in batches if batch["report"]]
        if dashboard["format"] and "has_text" in dashboard:
            return ["index.html", "data.json", ".nojekyll", *pages]
    return []
