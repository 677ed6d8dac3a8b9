"""Files as content: trees of digests, and the bytes behind them."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from bench.content.read_guard import check_read, edited_text
from bench.errors import Damaged, InputError
from bench.text import short_path

MB = 1 << 20
MAX_TREE_FILES = 50_000
MAX_TREE_BYTES = 1024 * MB
MAX_TEXT_BYTES = 4 * MB
CONFIG_FOLDER = "<config folder>"  # in settings and records, stands for the folder that each run gets
ELSEWHERE = ".batches-elsewhere"  # a list in `results`
LITTER = {".git", "__pycache__", ".DS_Store", ELSEWHERE}


class BlobRef(NamedTuple):
    digest: str
    # A link's content is its target. A concealed file holds placeholders where the original has secrets.
    kind: Literal["file", "executable", "link", "concealed", "folder"] = "file"


Tree = dict[str, BlobRef]
Overlay = dict[str, BlobRef | None]  # None removes the file or folder


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def fingerprint(*parts: object) -> str:
    return digest_of(json.dumps(parts, sort_keys=True).encode())[:16]


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def overlaid(tree: Tree, *overlays: Overlay) -> Tree:
    for overlay in overlays:
        removed = [path for path, file in overlay.items() if file is None]
        if removed:
            tree = {path: file for path, file in tree.items() if not any(is_under(path, gone) for gone in removed)}
        tree = tree | {path: file for path, file in overlay.items() if file is not None}
    return tree


def inside_workspace(name: str) -> str:
    """Normalise a relative path. Raises ValueError if it could leave its folder."""
    path = PurePosixPath(os.path.normpath(name.replace("\\", "/")))
    if path.is_absolute() or not path.parts or path.parts[0] in ("..", "~") or "\0" in name:
        raise ValueError(f"the path {name!r} leaves the workspace. Use a relative path without '..'.")
    return str(path)


def locate(name: str, beside: Path) -> Path:
    """Return the absolute path that a user means by `name`, in a file that lies in the folder `beside`."""
    return Path(os.path.normpath(beside / os.path.expanduser(name)))  # noqa: PTH111  (Path's raises on "~name")


def experiment_file(path: os.PathLike[str] | str) -> Path:
    """Find the file that a user means by naming an experiment's file or its folder."""
    file = locate(os.fspath(path), Path.cwd())
    return file / "experiment.yaml" if file.is_dir() else file


def default_name(file: Path) -> str:
    """Give the name of an experiment that has no `name`."""
    return file.parent.name if file.stem == "experiment" else file.stem


def user_config_folder() -> Path:
    return locate(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", Path.cwd())


def read_text(path: Path, limit: int = MAX_TEXT_BYTES, newline: str | None = None) -> str:
    edited = edited_text(path)
    if edited is not None:
        return edited
    shown = short_path(path)
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{shown} is over the limit of {limit // MB} MB. Split it or shorten it.")
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            return file.read()
    except UnicodeDecodeError:
        raise InputError(f"{shown} isn't UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"can't read {shown}: {error.strerror}. Check the path.") from None


def refuse_long_text(text: str, limit: int = MAX_TEXT_BYTES) -> None:
    if len(text.encode(errors="replace")) > limit:
        raise InputError(f"this text is over the limit of {limit // MB} MB. Split it or shorten it.")


def is_too_large(files: int, size: int) -> bool:
    return files > MAX_TREE_FILES or size > MAX_TREE_BYTES


def refuse_too_large(folder: Path, files: int, size: int) -> None:
    if is_too_large(files, size):
        raise InputError(
            f"{short_path(folder)} is over the limit of {MAX_TREE_FILES:,} files or "
            f"{MAX_TREE_BYTES // MB:,} MB. Use a smaller folder, and `setup` for what can be installed."
        )


class BlobStore:
    """The bytes behind digests: held in memory, still in the user's files or repository, or frozen in a batch."""

    def __init__(self, frozen: Path | None = None) -> None:
        self.frozen = frozen
        self.sources: dict[str, bytes | Path | Callable[[], bytes]] = {}

    def read(self, digest: str) -> bytes:
        """Return the bytes behind a digest. Raises Damaged if frozen content is absent or has changed."""
        if self.frozen is not None and digest not in self.sources:
            return _read_blob(self.frozen, digest)
        source = self.sources[digest]
        if isinstance(source, bytes):
            return source
        return source() if callable(source) else source.read_bytes()

    def text(self, file: BlobRef) -> str:
        return self.read(file.digest).decode("utf-8-sig", errors="replace")

    def exact(self, file: BlobRef) -> str:
        """Return a file's text with its byte-order mark, if it has one."""
        return self.read(file.digest).decode(errors="replace")

    def add_text(self, text: str) -> BlobRef:
        data = text.encode(errors="replace")
        digest = digest_of(data)
        self.sources[digest] = data
        return BlobRef(digest)

    def add_link(self, target: str) -> BlobRef:
        return self.add_text(target)._replace(kind="link")

    def add_file(self, path: Path) -> BlobRef:
        check_read(path)
        digest = digest_of(path.read_bytes())
        self.sources.setdefault(digest, path)
        return BlobRef(digest, "executable" if path.stat().st_mode & 0o100 else "file")

    def add_folder(self, folder: Path, skip: Callable[[Path], bool] = lambda _: False) -> Tree:
        """Add a folder's files. It is measured first, so that one over the limit is refused unread."""
        check_read(folder)
        paths = []
        size = 0
        for path in _walk(folder, folder, skip, {folder.resolve()}):
            paths.append(path)
            size += path.lstat().st_size if is_inner_link(path, folder) else path.stat().st_size
            refuse_too_large(folder, len(paths), size)
        tree = {}
        for path in paths:
            name = path.relative_to(folder).as_posix()
            tree[name] = self.add_link(str(path.readlink())) if is_inner_link(path, folder) else self.add_file(path)
        return tree


def _read_blob(folder: Path, digest: str) -> bytes:
    path = folder / digest
    if not re.fullmatch("[0-9a-f]{32}", digest) or not path.is_file():  # it could be a device, or a pipe
        raise Damaged(f"{short_path(path)} is missing. Restore it from a copy.")
    data = path.read_bytes()
    if digest_of(data) != digest:
        raise Damaged(f"{short_path(path)} is damaged. Restore it from a copy.")
    return data


def is_inner_link(path: Path, root: Path) -> bool:
    """Say whether a path is a relative link that stays within `root`.

    Only such links survive copying. Others are followed, so that no copy leads back to the original.
    """
    if not path.is_symlink():
        return False
    target = path.readlink()
    if target.is_absolute():
        return False
    from_root = os.path.normpath(path.parent.relative_to(root) / target)
    return not is_under(from_root, "..") and Path(os.path.realpath(path)).is_relative_to(root.resolve())


def _walk(folder: Path, root: Path, skip: Callable[[Path], bool], above: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name in LITTER or skip(path):
            continue
        if is_inner_link(path, root) or path.is_file():
            yield path
        elif path.is_dir():
            real = path.resolve()
            if real not in above:  # a link to a folder above would never end
                yield from _walk(path, root, skip, above | {real})
