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
TAKEN = ("total", "criteria", "critical", "match", "similarity", "compliance", "win")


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


def rubric_of(scenario: Graded, task: str, file: str, into: ExperimentBuilder) -> dict[str, Any]:
    """As keys of a prompt."""

    def is_neutral(text: str) -> bool:
        if is_telling := any(found.lower() not in task.lower() for found in ABOUT_THE_VARIANT.findall(text)):
            into.notes.append(
                f"{file}: left out of the rubric, as it speaks of the configuration: “{excerpt(text, 70)}”"
            )
        return bool(text.strip()) and not is_telling

    dimensions: dict[str, Any] = {}
    for one in scenario.scoring_dimensions:
        name = unused(slug(one.name).lower().replace("-", "_").replace(".", "_"), (*TAKEN, *dimensions))
        if not one.weight:
            into.notes.append(f"{file}: the dimension {one.name!r} has no weight, and was left out.")
        elif is_neutral(description := f"{one.name}. {one.description}".strip()):
            dimensions[name] = {"description": description, "weight": one.weight}
    rubric = {
        "dimensions": dimensions,
        "critical": list(filter(is_neutral, scenario.critical_requirements)),
        "guidelines": "\n\n".join(filter(is_neutral, scenario.grading_guidelines.split("\n\n"))),
    }
    return {"expected": scenario.expected_answer.strip(), "rubric": {key: one for key, one in rubric.items() if one}}
