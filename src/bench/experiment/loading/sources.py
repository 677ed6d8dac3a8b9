"""Turning the paths and inline texts of an experiment file into content."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.content.files import (
    MAX_TEXT_BYTES,
    MAX_TREE_FILES,
    BlobRef,
    BlobStore,
    Overlay,
    Tree,
    inside_workspace,
    is_inner_link,
    read_text,
    refuse_long_text,
)
from bench.content.yaml_reader import SourceLocation, read_claude_json
from bench.errors import InputError
from bench.experiment.file_at_revision import MIRROR, check_out
from bench.experiment.loading.ignored_files import (
    ignored_by_git,
    ignored_credentials,
    ignored_without_git,
    leads_to_keys,
    may_follow,
)
from bench.experiment.moved_projects import EarlierBatch
from bench.experiment.project_config import is_configuration
from bench.experiment.schema.experiment import Source
from bench.experiment.secrets.concealing import Concealer
from bench.experiment.secrets.patterns import is_credential
from bench.experiment.secrets.placeholders import may_hold_secret
from bench.instructions.imports import Instruction
from bench.text import short_path

MAX_PATCH_BYTES = 4 * MAX_TEXT_BYTES
MAY_HOLD_SECRETS = (
    "/.mcp.json",
    "/.claude/settings.json",
    "/.claude/settings.local.json",
    "/.claude-plugin/plugin.json",
    "/hooks/hooks.json",
)


@dataclass
class Sources:
    """Everything that loading one experiment has read."""

    file: Path  # the experiment's
    earlier: EarlierBatch = field(default_factory=EarlierBatch)
    leaves_keys: bool = False  # keys within texts stay open, to compare with a batch that stored them so
    contents: BlobStore = field(default_factory=BlobStore)
    paths: set[Path] = field(default_factory=set)
    private: set[Path] = field(default_factory=set)  # what no agent may see: the experiment, prompts, hidden tests
    answers: set[Path] = field(default_factory=set)  # of those, the hidden tests and solutions
    configuration: set[Path] = field(default_factory=set)  # the variants' own files, which no workspace may hold
    last_read: set[Path] = field(default_factory=set)  # what was read since a caller last emptied this
    unfollowed: set[Path] = field(default_factory=set)  # links whose targets were left out

    def __post_init__(self) -> None:
        self.private.add(self.file)
        self.concealer = Concealer(self.earlier.placeholders(), only_whole=self.leaves_keys)

    def existing(self, name: str, location: SourceLocation, *, could_be_text: bool = False) -> Path:
        """Return the path that `name` means, and record it as read. Raises InputError if nothing is there."""
        path = location.path(name)
        try:
            path.stat()
        except (OSError, ValueError):
            shown = short_path(path) if len(name) < 200 and "\n" not in name else repr(name[:40] + "…")
            fix = "Check the path, or write {text: ...} for the text itself." if could_be_text else "Check the path."
            raise location.error(f"{shown} doesn't exist. {fix}") from None
        self.paths.add(path)
        self.last_read.add(path)
        return path

    def on_disk(self, source: Source, location: SourceLocation) -> Source:
        """Check out a source that names a revision. Any other source is returned as it is."""
        if source.revision is None or source.path is None:
            return source
        path = location.path(source.path)
        self.last_read.add(path)
        with location.locate_errors():
            return Source(path=str(check_out(path, source.revision, self.contents)))

    def instruction(self, source: Source, location: SourceLocation) -> Instruction:
        source = self.on_disk(source, location)
        if source.path is None:
            with location.locate_errors():
                refuse_long_text(source.text or "")
            return Instruction(source.text or "", location.file.parent)
        path = self.existing(source.path, location, could_be_text=True)
        with location.locate_errors():
            return Instruction.read(path)

    def lines(self, name: str, location: SourceLocation) -> list[str]:
        path = self.existing(name, location)
        with location.locate_errors():
            return [line.strip() for line in read_text(path).splitlines() if line.strip()]

    def hide_answers(self, files: Iterable[Source | None], location: SourceLocation) -> None:
        paths = {location.path(source.path) for source in files if source and source.path and not source.revision}
        self.private |= paths
        self.answers |= paths

    def patches(self, sources: list[Source], location: SourceLocation) -> list[str]:
        texts = []
        for index, written in enumerate(sources):
            source = self.on_disk(written, location)
            patch_location = location / index if len(sources) > 1 else location
            text = source.text or ""
            if source.path:
                path = self.existing(source.path, patch_location, could_be_text=True)
                self.private.add(path)
                with patch_location.locate_errors():
                    text = read_text(path, MAX_PATCH_BYTES, newline="")
            with patch_location.locate_errors():
                texts.append(_checked_patch(text))
        return texts

    def tree(self, target: str, source: Source, location: SourceLocation, *, for_workspace: bool = False) -> Tree:
        """Read a text, a file or a whole folder, and lay it out at `target`."""
        source = self.on_disk(source, location)
        if source.path is None:
            return {target: self.contents.add_text(source.text or "")}
        path = self.existing(source.path, location, could_be_text=True)
        with location.locate_errors():
            if not path.is_dir():
                return {target: self._concealed(path, self.contents.add_file(path), target)}
            is_confined = for_workspace and not is_configuration(f"{target}/") and MIRROR not in str(path)
            files = self.folder(path, lambda entry: is_confined and self._leads_too_far(entry, path))
            return {f"{target}/{name}": file for name, file in files.items()}

    def workspace(self, path: Path) -> Tree:
        """Read a workspace's files. What its .gitignore files name is left out, even outside a repository."""
        ignored = ignored_without_git(path) if ignored_by_git(path) is None else set()

        linked: set[Path] = set()  # the links that are followed, and all that is reached through them

        def skip(entry: Path) -> bool:
            if entry in ignored or entry in self.configuration or self._leads_too_far(entry, path):
                return True
            is_followed = entry.is_symlink() and not is_inner_link(entry, path)
            if is_followed or entry.parent in linked:
                linked.add(entry)
                if self._leads_to_answers(entry) or (not is_followed and is_credential(entry)):
                    return True
            if entry.is_dir() and (is_followed or _is_nested_repository(entry)):
                ignored.update(_ignored_in_another_repository(entry))
            return False

        return self.folder(path, skip)

    def folder(
        self, path: Path, skip: Callable[[Path], bool] = lambda _: False, *, keeps_ignored: bool = False
    ) -> dict[str, BlobRef]:
        """Read a folder's files, except what its repository ignores, bench's own output, and private files."""
        skipped = self.private | self._own_output
        if not keeps_ignored:
            skipped |= _ignored(path)

        def is_left_out(entry: Path) -> bool:
            if entry in skipped or skip(entry):
                return True
            if not entry.is_symlink() or is_inner_link(entry, path):
                return False
            real = Path(os.path.realpath(entry))
            withheld = (os.path.realpath(inner) for inner in skipped if path in inner.parents)
            is_withheld = any(map(real.is_relative_to, withheld))
            if is_withheld or leads_to_keys(entry):
                self.unfollowed.add(entry)
                return True
            return False

        tree = self.contents.add_folder(path, is_left_out)
        return {name: self._concealed(path / name, file, f"{path.name}/{name}") for name, file in tree.items()}

    def _leads_to_answers(self, link: Path) -> bool:
        real = Path(os.path.realpath(link))
        return any(real.is_relative_to(os.path.realpath(path)) for path in (*self.private, *self._own_output))

    def _leads_too_far(self, entry: Path, folder: Path) -> bool:
        if not entry.is_symlink() or not entry.exists() or may_follow(entry, folder, self.file.parent):
            return False
        self.unfollowed.add(entry)
        return True

    @cached_property
    def _own_output(self) -> set[Path]:
        """Find bench's `results` and `reports`, wherever it was run from. A project may have its own of that name."""
        marks = {"results": "*/batch.json", "reports": "*/summary.json"}
        folders = [folder / name for folder in (Path.cwd(), *self.file.parents) for name in marks]
        return {folder for folder in folders if any(folder.glob(marks[folder.name]))}

    def _concealed(self, path: Path, file: BlobRef, target: str) -> BlobRef:
        if file.kind == "link" or not f"/{target}".endswith(MAY_HOLD_SECRETS):
            return file
        try:
            return self.without_secrets(file, read_claude_json(path), SourceLocation(path))
        except InputError:  # Claude Code ignores such a file, but a secret in it couldn't be kept out of the batch
            if may_hold_secret(self.contents.text(file)):
                raise
            return file

    def without_secrets(self, file: BlobRef, data: Any, location: SourceLocation) -> BlobRef:
        conceal = self.concealer.commands if location.file.name == "hooks.json" else self.concealer.settings
        hidden = conceal(data, location)
        if hidden == data:
            return file
        return self.contents.add_text(json.dumps(hidden, indent=2))._replace(kind="concealed")

    def overlay(
        self, files: dict[str, Source | None], location: SourceLocation, *, for_workspace: bool = True
    ) -> Overlay:
        """Read a `files` mapping. A null stays None, which removes that path."""
        result: Overlay = {}
        for name, source in files.items():
            with (location / name).locate_errors():
                target = inside_workspace(name)
            if source is None:
                result[target] = None
            else:
                result |= self.tree(target, source, location / name, for_workspace=for_workspace)
            if len(result) > MAX_TREE_FILES:
                raise location.error(f"these are over the limit of {MAX_TREE_FILES:,} files. Use fewer, or `setup`.")
        return result


def _checked_patch(text: str) -> str:
    """Refuse a text that isn't a usable patch, and repair its line endings."""
    refuse_long_text(text, MAX_PATCH_BYTES)
    if not re.search(r"(?m)^(diff --git |--- .*\n\+\+\+ )", text):
        raise ValueError("this holds no change, or isn't a unified diff. Make one with `git diff`.")
    mention = re.search(r"(?m)^(Only in .*: .*|Binary files .* differ)", text)
    if mention:
        raise ValueError(
            f"the patch only mentions a change ({mention[0].strip()}). Use `diff -ruN` or `git diff --binary`."
        )
    if re.search(r"(?m)^\+\+\+ .*\r$", text):  # an editor changed every line's end, not just the files' own
        text = text.replace("\r\n", "\n")
    return text if text.endswith("\n") else text + "\n"


def _ignored(folder: Path) -> set[Path]:
    """List what git ignores in a folder. Where it tracks nothing, only the credentials among that."""
    ignored = ignored_by_git(folder)
    if ignored is not None:
        return ignored
    return ignored_credentials(folder) | set(filter(is_credential, ignored_without_git(folder)))


def _is_nested_repository(folder: Path) -> bool:
    return not folder.is_symlink() and (folder / ".git").exists()


def _ignored_in_another_repository(folder: Path) -> set[Path]:
    """List what a submodule or a linked folder ignores. A skill's installed packages are needed, and stay."""
    try:
        ignored = _ignored(folder)
    except ValueError:  # a submodule whose repository is gone
        ignored = ignored_without_git(folder)
    return set(filter(is_credential, ignored)) if folder.is_symlink() else ignored
