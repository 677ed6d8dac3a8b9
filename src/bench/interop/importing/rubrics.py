"""A scenario's way of grading, made fit for a blind judge."""

import re
from typing import Any

from pydantic import Field

from bench.interop.importing.builder import ExperimentBuilder, Foreign, unused
from bench.text import excerpt, slug

# The same rubric grades every variant, so it mustn't say which one a run is.
ABOUT_THE_VARIANT = re.compile(
    r"CLAUDE\.md|\bbaseline (?:scenario|version|run)|\b(?:against|with|to) the baseline", re.IGNORECASE
)
RESERVED_NAMES = ("total", "criteria", "critical", "match", "similarity", "compliance", "win")


class ScenarioDimension(Foreign):
    name: str
    weight: float = Field(1, ge=0)
    description: str = ""


class Graded(Foreign):
    expected_answer: str = ""
    critical_requirements: list[str] = []
    grading_guidelines: str = ""
    scoring_dimensions: list[ScenarioDimension] = []

    def grading(self) -> dict[str, Any]:
        return self.model_dump(include=set(Graded.model_fields))


def rubric_of(scenario: Graded, task: str, file: str, builder: ExperimentBuilder) -> dict[str, Any]:
    """Turn a scenario's grading into a prompt's keys, without any text that would reveal the variant."""

    def is_neutral(text: str) -> bool:
        reveals_variant = any(words.lower() not in task.lower() for words in ABOUT_THE_VARIANT.findall(text))
        if reveals_variant:
            builder.notes.append(
                f"{file}: left out of the rubric, as it speaks of the configuration: “{excerpt(text, 70)}”"
            )
        return bool(text.strip()) and not reveals_variant

    dimensions: dict[str, Any] = {}
    for dimension in scenario.scoring_dimensions:
        name = slug(dimension.name).lower().replace("-", "_").replace(".", "_")
        name = unused(name, (*RESERVED_NAMES, *dimensions))
        description = f"{dimension.name}. {dimension.description}".strip()
        if not dimension.weight:
            builder.notes.append(f"{file}: the dimension {dimension.name!r} has no weight, and was left out.")
        elif is_neutral(description):
            dimensions[name] = {"description": description, "weight": dimension.weight}
    rubric = {
        "dimensions": dimensions,
        "critical": list(filter(is_neutral, scenario.critical_requirements)),
        "guidelines": "\n\n".join(filter(is_neutral, scenario.grading_guidelines.split("\n\n"))),
    }
    rubric = {key: value for key, value in rubric.items() if value}
    return {"expected": scenario.expected_answer.strip(), "rubric": rubric}
