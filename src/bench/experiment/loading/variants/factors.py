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
    if not spec.factors:
        return {name: Cell(name, {}) for name in spec.variants}
    place, has_bases = root / "factors", len(spec.variants) > 1
    if has_bases and BASE in spec.factors:
        raise (place / BASE).error("the variants already go by this name. Rename the factor.")
    if (size := math.prod(map(len, spec.factors.values())) * max(len(spec.variants), 1)) > MAX_CELLS:
        raise place.error(
            f"these make {size:,} variants, over the limit of {MAX_CELLS}. For rules, use `bench ablate`."
        )
    _refuse_overlap(spec, place)
    cells = {}
    bases: list[str | None] = [*spec.variants] or [None]
    for base, chosen in product(bases, product(*spec.factors.values())):
        levels = dict(zip(spec.factors, chosen, strict=True))
        name = "+".join([base or ""] * has_bases + [f"{factor}={level}" for factor, level in levels.items()])
        cells[name] = Cell(base, ({BASE: base or ""} if has_bases else {}) | levels)
    return cells


def _refuse_overlap(spec: ExperimentSpec, place: SourceLocation) -> None:
    """The later factor would silently undo the earlier, and their cell would pass for an interaction."""
    keys: dict[str, set[tuple[str, ...]]] = {}
    for factor, levels in spec.factors.items():
        for name in (name for name, level in levels.items() if level.extends or level.from_):
            raise (place / factor / name).error("a level can't take `extends` or `from`. Put that under `variants`.")
        keys[factor] = {key for level in levels.values() for key in _keys(level) if key[0] not in ADDING_UP}
    for first, second in combinations(keys, 2):
        for a, b in product(keys[first], keys[second]):
            if a[: len(b)] == b[: len(a)]:
                raise (place / second).error(
                    f"{first!r} sets `{'.'.join(a[: len(b)])}` too, and only one can. Give each factor its own: "
                    "for instructions, a named entry under `rules`."
                )


def _keys(value: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    inner = value.given() if isinstance(value, Spec) and not isinstance(value, Source) else value
    if isinstance(inner, dict) and (inner or isinstance(value, Spec)):
        for key, item in inner.items():
            yield from _keys(item, (*above, key))
    else:
        yield above
