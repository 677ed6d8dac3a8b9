"""The judge, and the rubrics that it grades by."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from bench.experiment.schema.fields import SCALAR, AlsoWritten, EndpointSpec, Many, Name, Positive, Spec, Words

MAX_STEPS = 100


def _ends(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 2:
        return value
    if isinstance(value, str):
        ends = re.fullmatch(r"(-?\d+) ?(?:[-–]|to|\.\.) ?(\d+)", value)
        if ends:
            return ends.groups()
    raise ValueError(f"{value!r} isn't a scale. Give both ends, like [0, 10].")


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if not 0 < ends[1] - ends[0] <= MAX_STEPS:
        raise ValueError(f"a scale goes from the worst score up to the best, in at most {MAX_STEPS} steps. Change it.")
    return ends


OR_AS_TEXT = AlsoWritten(lambda ends: {"anyOf": [ends, {"type": "string"}]})
Scale = Annotated[tuple[int, int], BeforeValidator(_ends), AfterValidator(_rising), OR_AS_TEXT]
Axes = dict[str, Words | None] | Many[Name]


class DimensionSpec(Spec):
    shorthand = SCALAR

    description: Words
    scale: Scale | None = None
    weight: Positive | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"description": data}


class RubricSpec(Spec):
    dimensions: dict[str, DimensionSpec | None] = {}
    scale: Scale | None = None
    guidelines: Words | None = None
    criteria: Many[Words] = []
    critical: Many[Words] = []


class MemberSpec(EndpointSpec):
    shorthand = {"type": ["string", "null"]}

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str) else super().from_shorthand(data)


class JudgeSpec(MemberSpec):
    axes: Axes | None = None
    pairwise: Annotated[bool, Field(strict=True)] | Axes = False
    compliance: bool = False
    solution: bool = False
    panel: list[MemberSpec] = []
    debate_rounds: int = Field(0, ge=0, le=5)
