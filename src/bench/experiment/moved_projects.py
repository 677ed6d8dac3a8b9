"""Experiments whose files now lie elsewhere: in a project that was moved, copied, or reached through a link."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.experiment.model import PLACEHOLDER, Experiment, SecretSource, Variant
from bench.experiment.scripts import scripts_of


@dataclass(frozen=True)
class Move:
    """Where an experiment's file and its project were, and where they are."""

    old_file: Path
    new_file: Path
    old_project: Path
    new_project: Path

    def path(self, name: str) -> str:
        """Find where a file is now. One outside the project stayed where it was, unless it is gone from there."""
        path = Path(name)
        if not path.is_absolute():
            return name
        if path.is_relative_to(self.new_project) and self.old_project in self.new_project.parents:
            return name  # in a copy within the original, this was written after the move
        for old, new in ((self.old_file.parent, self.new_file.parent), (self.old_project, self.new_project)):
            if path.is_relative_to(old):
                return str(new / path.relative_to(old))
        alongside = _relocated(name, self.old_file, self.new_file)
        return alongside if os.path.lexists(alongside) and not os.path.lexists(name) else name

    def secrets(self, secrets: dict[str, SecretSource]) -> dict[str, SecretSource]:
        return {name: source.model_copy(update={"file": self.path(source.file)}) for name, source in secrets.items()}

    def experiment(self, frozen: Experiment) -> Experiment:
        """Point a frozen experiment at the user's files as they now lie. No fingerprint changes."""
        private = {*frozen.private_paths, *map(self.path, frozen.private_paths)}  # an original holds the answers too
        update: dict[str, Any] = {
            "source": str(self.new_file),
            "private_paths": sorted(private),
            "secrets": self.secrets(frozen.secrets),
            "variants": {name: self._variant(variant) for name, variant in frozen.variants.items()},
            "workspaces": {key: self._with_origin(workspace) for key, workspace in frozen.workspaces.items()},
        }
        if frozen.ablation:
            documents = {path: self._with_origin(document) for path, document in frozen.ablation.documents.items()}
            update["ablation"] = frozen.ablation.model_copy(update={"documents": documents})
        return frozen.model_copy(update=update)

    def _with_origin(self, owner: Any) -> Any:
        return owner.model_copy(update={"origin": owner.origin and self.path(owner.origin)})

    def _variant(self, variant: Variant) -> Variant:
        first_paths = {self.path(path): variant.first_paths.get(path, path) for path in _paths_in(variant)}
        origins = {inner: self.path(path) for inner, path in variant.origins.items()}
        return variant.with_paths(self.path).changed(origins=origins, first_paths=_only_moved(first_paths))


class EarlierBatch:
    """How a batch spelled the paths that count towards its fingerprints, so that loading can do the same."""

    def __init__(self, frozen: Experiment | None = None, file: Path = Path()) -> None:
        self._frozen = frozen
        self._file = file

    def placeholders(self) -> dict[tuple[object, ...], str]:
        """Return each secret's placeholder, by the address that its source has now."""
        if self._frozen is None:
            return {}
        by_address = {}
        for placeholder, source in self._frozen.secrets.items():
            if not PLACEHOLDER.fullmatch(placeholder):  # it goes into commands, and a batch may come from anyone
                continue
            for file in self._spellings(source.file):
                moved = source.model_copy(update={"file": file})
                by_address[moved.address] = placeholder
        return by_address

    def import_names(self, variant_name: str, scope: str) -> dict[Path, str]:
        """Return the names of a variant's imported copies, by the real path of each file."""
        variant = self._variant(variant_name)
        if variant is None:
            return {}
        names = {}
        for path, origin in variant.origins.items():
            if re.fullmatch(rf"{scope}/imports/[0-9a-f]{{6}}-[\w.-]+", path):
                for file in self._spellings(origin):
                    names[Path(os.path.realpath(file))] = path.removeprefix(f"{scope}/")
        return names

    def continued(self, live: Variant) -> Variant:
        """Add the fields that keep a variant's earlier fingerprint, unless it has really changed."""
        frozen = self._variant(live.name)
        scripts = scripts_of(live)
        if frozen is None:
            return live.changed(scripts=scripts, first_scripts=scripts)
        old_paths = _paths_in(frozen)
        new_paths = _paths_in(live)
        first_paths = {}
        for path in old_paths:
            for spelling in self._spellings(path):
                if spelling in new_paths and (spelling == path or spelling not in old_paths):
                    first_paths[spelling] = frozen.first_paths.get(path, path)
        return live.changed(
            first_paths=_only_moved(first_paths),
            scripts=scripts,
            first_scripts=scripts if frozen.first_scripts is None else frozen.first_scripts,
        )

    def _variant(self, name: str) -> Variant | None:
        """Find a frozen variant. An ablation keeps its baseline under another name."""
        if self._frozen is None:
            return None
        variants = self._frozen.variants
        return variants.get(self._frozen.scoring.baseline if self._frozen.ablation else name)

    def _spellings(self, path: str) -> list[str]:
        """List where a frozen path may be now: moved with the experiment's file, or where it was."""
        assert self._frozen
        return [_relocated(path, Path(self._frozen.source), self._file), path]


def _paths_in(variant: Variant) -> list[str]:
    """List the absolute paths in a variant's command, sandbox and MCP servers."""
    words: list[str] = []

    def note(word: str) -> str:
        words.append(word)
        return word

    variant.with_paths(note)
    return [word for word in words if word.startswith("/")]


def _only_moved(first_paths: dict[str, str]) -> dict[str, str]:
    return {now: first for now, first in first_paths.items() if now != first}


def _relocated(path: str, old_file: Path, new_file: Path) -> str:
    """Return the path that is to `new_file` what `path` is to `old_file`."""
    return os.path.normpath(new_file.parent / os.path.relpath(path, old_file.parent))
