"""An experiment while it is being put together from other tools' files."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

from bench.text import slug


class Foreign(BaseModel):
    """A record of another tool. What bench doesn't know is kept in `model_extra`, to be listed."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


@dataclass
class ExperimentBuilder:
    agent: dict[str, Any] = field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    prompts: dict[str, dict[str, Any]] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)  # others at the top of the experiment
    files: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what wasn't carried over as it was

    def add_prompt(self, name: str, prompt: dict[str, Any]) -> None:
        if name in self.prompts:
            new_name = unused(name, self.prompts)
            self.notes.append(f"The id {name!r} appears twice, so one became {new_name!r}.")
            name = new_name
        self.prompts[name] = {"id": name} | {key: value for key, value in prompt.items() if value and key != "id"}

    def add_file(self, folder: str, name: str, text: str) -> str:
        """Add a Markdown file, and return its path. None is called CLAUDE.md, which agents nearby would load."""
        stem = unused(f"{folder}/{slug(name)}", [path.removesuffix(".md") for path in self.files])
        self.files[f"{stem}.md"] = text
        return f"{stem}.md"

    def note_unknown(self, source: str, record: Foreign, ignored: Container[str] = ()) -> None:
        unknown = [key for key, value in (record.model_extra or {}).items() if value and key not in ignored]
        if unknown:
            self.notes.append(f"{source}: bench has no place for {', '.join(unknown)}.")


def as_variable(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name).upper()


def unused(name: str, taken: Container[str]) -> str:
    """Return the name, with a number added if it is taken."""
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate
