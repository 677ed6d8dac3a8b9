"""Crossing factors into variants."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from bench.content.yaml_reader import SourceLocation
from bench.experiment.schema.experiment import ExperimentSpec, Source
from bench.experiment.schema.fields import Spec

MAX_CELLS = 256
BASE = "variant"  # with several `variants`, they are one more factor
ADDING_UP = ("drop_sections", "patch", "setup")


@dataclass(frozen=True)
class Cell:
    """A written variant, if there is one, with a level of each factor laid over it."""

    base: str | None
    levels: dict[str, str]


def cells_of(spec: ExperimentSpec, root: SourceLocation) -> dict[str, Cell]:
    """Cross the written variants with every factor's levels. Returns each combination by its variant's name."""
    if not spec.factors:
        return {name: Cell(name, {}) for name in spec.variants}
    location = root / "factors"
    has_several_bases = len(spec.variants) > 1
    if has_several_bases and BASE in spec.factors:
        raise (location / BASE).error("the variants already go by this name. Rename the factor.")
    bases: list[str | None] = [*spec.variants] or [None]
    size = len(bases) * math.prod(map(len, spec.factors.values()))
    if size > MAX_CELLS:
        raise location.error(
            f"these make {size:,} variants, over the limit of {MAX_CELLS}. For rules, use `bench ablate`."
        )
    _refuse_overlap(spec, location)
    cells = {}
    for base, chosen in product(bases, product(*spec.factors.values())):
        levels = dict(zip(spec.factors, chosen, strict=True))
        name = "+".join(f"{factor}={level}" for factor, level in levels.items())
        if has_several_bases:
            name = f"{base}+{name}"
            levels = {BASE: base or ""} | levels
        cells[name] = Cell(base, levels)
    return cells


def _refuse_overlap(spec: ExperimentSpec, location: SourceLocation) -> None:
    """Refuse two factors that set the same key. The later would undo the earlier, and look like an interaction."""
    keys: dict[str, set[tuple[str, ...]]] = {}
    for factor, levels in spec.factors.items():
        for name, level in levels.items():
            if level.extends or level.from_:
                message = "a level can't take `extends` or `from`. Put that under `variants`."
                raise (location / factor / name).error(message)
        keys[factor] = {key for level in levels.values() for key in _keys(level) if key[0] not in ADDING_UP}
    for first, second in combinations(keys, 2):
        for first_key, second_key in product(keys[first], keys[second]):
            shared = first_key[: len(second_key)]
            if shared == second_key[: len(first_key)]:
                raise (location / second).error(
                    f"{first!r} sets `{'.'.join(shared)}` too, and only one can. Give each factor its own key. "
                    "For instructions, use a named entry under `rules`."
                )


def _keys(value: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the path to each value that a level sets, such as ("agent", "model")."""
    inner = value.given() if isinstance(value, Spec) and not isinstance(value, Source) else value
    if isinstance(inner, dict) and (inner or isinstance(value, Spec)):
        for key, item in inner.items():
            yield from _keys(item, (*above, key))
    else:
        yield above
