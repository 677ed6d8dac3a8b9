"""Turning the paths and inline texts of an experiment file into content."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.experiment.checkout import check_out
from bench.experiment.document import Place, read_claude_json
from bench.experiment.files import MAX_TEXT_BYTES, Contents, File, Overlay, Tree, inside_workspace, read_text
from bench.experiment.git import git
from bench.experiment.instructions import Instruction
from bench.experiment.model import SecretSource
from bench.experiment.schema.experiment import Source
from bench.experiment.secrets import conceal, may_hold_secret
from bench.words import short_path

MAY_HOLD_SECRETS = (
    "/.mcp.json",
    "/.claude/settings.json",
    "/.claude/settings.local.json",
    "/.claude-plugin/plugin.json",
)


@dataclass
class Sources:
    """Everything that loading one experiment has read."""

    contents: Contents = field(default_factory=Contents)
    secrets: dict[str, SecretSource] = field(default_factory=dict)
    paths: set[Path] = field(default_factory=set)
    private: set[Path] = field(default_factory=set)  # what no agent may see: the experiment, prompts, hidden tests
    answers: set[Path] = field(default_factory=set)  # of those, the hidden tests and solutions
    configuration: set[Path] = field(default_factory=set)  # the variants' own files, which no workspace may hold
    last_read: set[Path] = field(default_factory=set)

    def existing(self, name: str, place: Place, *, could_be_text: bool = False) -> Path:
        path = place.path(name)
        try:
            path.stat()
        except (OSError, ValueError):
            shown = short_path(path) if len(name) < 200 and "\n" not in name else repr(name[:40] + "…")
            fix = "Check the path" + (", or write {text: ...} for the text itself." if could_be_text else ".")
            raise place.error(f"{shown} doesn't exist. {fix}") from None
        self.paths.add(path)
        self.last_read.add(path)
        return path

    def on_disk(self, source: Source, place: Place) -> Source:
        if source.revision is None or source.path is None:
            return source
        self.last_read.add(path := place.path(source.path))
        with place.blamed():
            return Source(path=str(check_out(path, source.revision, self.contents)))

    def instruction(self, source: Source, place: Place) -> Instruction:
        source = self.on_disk(source, place)
        if source.path is None:
            return Instruction(source.text or "", place.file.parent)
        path = self.existing(source.path, place, could_be_text=True)
        with place.blamed():
            return Instruction.read(path)

    def lines(self, name: str, place: Place) -> list[str]:
        path = self.existing(name, place)
        with place.blamed():
            return [line.strip() for line in read_text(path).splitlines() if line.strip()]

    def hide_answers(self, files: Iterable[Source | None], place: Place) -> None:
        paths = {place.path(source.path) for source in files if source and source.path and not source.revision}
        self.private |= paths
        self.answers |= paths

    def patches(self, sources: list[Source], place: Place) -> list[str]:
        texts = []
        for index, source in enumerate(self.on_disk(source, place) for source in sources):
            text, at = source.text or "", place / index if len(sources) > 1 else place
            if source.path:
                self.private.add(path := self.existing(source.path, at, could_be_text=True))
                with at.blamed():
                    text = read_text(path, 4 * MAX_TEXT_BYTES, newline="")
            if not re.search(r"(?m)^(diff --git |--- .*\n\+\+\+ )", text):
                raise at.error("this holds no change, or isn't a unified diff. Make one with `git diff`.")
            if lacking := re.search(r"(?m)^(Only in .*: .*|Binary files .* differ)", text):
                raise at.error(
                    f"the patch only mentions a change ({lacking[0].strip()}). Use `diff -ruN` or `git diff --binary`."
                )
            if re.search(r"(?m)^\+\+\+ .*\r$", text):  # an editor changed every line's end, not just the files' own
                text = text.replace("\r\n", "\n")
            texts.append(text if text.endswith("\n") else text + "\n")
        return texts

    def tree(self, target: str, source: Source, place: Place) -> Tree:
        """A text, a file or a whole folder, laid out at `target`."""
        source = self.on_disk(source, place)
        if source.path is None:
            return {target: self.contents.add_text(source.text or "")}
        path = self.existing(source.path, place, could_be_text=True)
        with place.blamed():
            if not path.is_dir():
                return {target: self._concealed(path, self.contents.add_file(path), target)}
            return {f"{target}/{name}": file for name, file in self.folder(path).items()}

    def folder(
        self, path: Path, skip: Callable[[Path], bool] = lambda _: False, *, keeps_ignored: bool = False
    ) -> dict[str, File]:
        """A folder's files, less what its repository ignores, bench's own output, and what must stay private."""
        skipped = self.private | {Path.cwd() / "results", Path.cwd() / "reports"}
        if not keeps_ignored:
            skipped |= _ignored_by_git(path)
        tree = self.contents.add_folder(path, lambda one: (one in skipped and not _is_users_own(one)) or skip(one))
        return {name: self._concealed(path / name, file, f"{path.name}/{name}") for name, file in tree.items()}

    def _concealed(self, path: Path, file: File, target: str) -> File:
        if file.kind == "link" or not f"/{target}".endswith(MAY_HOLD_SECRETS):
            return file
        try:
            return self.without_secrets(file, read_claude_json(path), Place(path))
        except InputError:  # Claude Code ignores such a file, but a secret in it couldn't be kept out of the batch
            if may_hold_secret(self.contents.text(file)):
                raise
            return file

    def without_secrets(self, file: File, data: Any, place: Place) -> File:
        if (hidden := conceal(data, place, self.secrets)) == data:
            return file
        return self.contents.add_text(json.dumps(hidden, indent=2))._replace(kind="concealed")

    def overlay(self, files: dict[str, Source | None], place: Place) -> Overlay:
        result: Overlay = {}
        for name, source in files.items():
            with (place / name).blamed():
                target = inside_workspace(name)
            result |= {target: None} if source is None else self.tree(target, source, place / name)
        return result


def _is_users_own(entry: Path) -> bool:
    """Whether a `results` or `reports` folder is part of the user's project rather than bench's output."""
    marks = {"results": "*/batch.json", "reports": "*/summary.json"}
    return entry.parent == Path.cwd() and entry.name in marks and not any(entry.glob(marks[entry.name]))


def _ignored_by_git(folder: Path) -> set[Path]:
    """Also in a folder within a repository, unless git tracks nothing there."""
    if not (folder / ".git").exists():
        try:
            if not any((one / ".git").exists() for one in folder.parents) or not git(folder, "ls-files", "-z"):
                return set()
        except ValueError:  # a repository above it that belongs to someone else
            return set()
    listed = git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {folder / name for name in listed.split("\0") if name}
