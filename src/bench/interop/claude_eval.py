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
        """claude-eval passes over keys that it doesn't know."""
        if not isinstance(data, dict):
            return data
        criteria = data.get("expected_behavior")
        if isinstance(criteria, list) and any(isinstance(one, dict) for one in criteria):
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
        """The folders above the file that configure Claude Code, nearest first, up to the repository's root."""
        found = []
        for folder in self.file.parents:
            if Path.home().is_relative_to(folder):  # what is there is the user's, not the project's
                break
            if folder.name != ".claude" and any((folder / mark).exists() for mark in MARKS_OF_A_PROJECT):
                found.append(folder)
            if (folder / ".git").exists():
                break
        return found

    def configuration(self, beside: Path) -> dict[str, Any]:
        """As a variant of an experiment in `beside`. Naming the files has their imports gathered, wherever they lie."""
        if not (projects := self.projects()):
            return {}

        def named(folder: Path, name: str = "CLAUDE.md") -> str | None:
            return os.path.relpath(folder / name, beside) if (folder / name).is_file() else None

        outer = filter(None, map(named, reversed(projects[1:])))
        variant: dict[str, Any] = {"rules": {f"outer-{number}": file for number, file in enumerate(outer, 1)}}
        if own := named(projects[0]):
            second = named(projects[0], ".claude/CLAUDE.md")
            variant |= {"claude_md": own, "files": {".claude/CLAUDE.md": second} if second else {}}
        return {key: value for key, value in variant.items() if value}
