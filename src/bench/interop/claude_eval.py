"""claude-eval's files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from bench.content.yaml_reader import read_document, validate
from bench.experiment.schema.fields import Many, Spec, Text, Words

MARKS_OF_A_PROJECT = ("CLAUDE.md", "AGENTS.md", ".claude", ".git")


class EvalSpec(Spec):
    prompt: Words
    expected_behavior: Many[Words] = Field(min_length=1)
    description: Text | None = None
    category: Text | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        """Drop unknown keys, as claude-eval does."""
        if not isinstance(data, dict):
            return data
        criteria = data.get("expected_behavior")
        if isinstance(criteria, list) and any(isinstance(criterion, dict) for criterion in criteria):
            raise ValueError("a criterion holds ': ', which makes it a mapping. Put quotes around it.")
        return {key: value for key, value in data.items() if key in cls.model_fields}


@dataclass(frozen=True)
class Eval:
    file: Path
    spec: EvalSpec

    @classmethod
    def read(cls, file: Path) -> "Eval":
        return cls(file, validate(EvalSpec, *read_document(file)))

    def as_prompt(self, name: str) -> dict[str, Any]:
        metadata = self.spec.model_dump(include={"description", "category"}, exclude_none=True)
        criteria = [criterion.strip() for criterion in self.spec.expected_behavior]
        return {"id": name, "input": self.spec.prompt.strip(), "expected_behavior": criteria, "metadata": metadata}

    def projects(self) -> list[Path]:
        """List the folders above the file that configure Claude Code, nearest first, up to the repository's root."""
        projects = []
        for folder in self.file.parents:
            if Path.home().is_relative_to(folder):  # what is there is the user's, not the project's
                break
            if folder.name != ".claude" and any((folder / mark).exists() for mark in MARKS_OF_A_PROJECT):
                projects.append(folder)
            if (folder / ".git").exists():
                break
        return projects

    def nearest_project(self) -> Path | None:
        return next(iter(self.projects()), None)

    def configuration(self, folder: Path) -> dict[str, Any]:
        """Describe the project's instructions as a variant of an experiment in `folder`.

        Naming the files makes bench gather their imports, wherever those lie.
        """
        projects = self.projects()
        if not projects:
            return {}

        def reference(project: Path, name: str = "CLAUDE.md") -> str | None:
            return os.path.relpath(project / name, folder) if (project / name).is_file() else None

        nearest, *outer = projects
        variant: dict[str, Any] = {}
        outer_files = list(filter(None, map(reference, reversed(outer))))
        if outer_files:
            variant["rules"] = {f"outer-{number}": file for number, file in enumerate(outer_files, 1)}
        main_file = reference(nearest)
        if main_file:
            variant["claude_md"] = main_file
            second_file = reference(nearest, ".claude/CLAUDE.md")
            if second_file:
                variant["files"] = {".claude/CLAUDE.md": second_file}
        return variant
