"""From a family of estimates to verdicts."""

import gc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from statsmodels.stats.multitest import multipletests

from bench.stats.estimate import Estimate
from bench.stats.paired import ALPHA
from bench.stats.power import Sizing

DEFAULT_MARGIN = 0.2  # pooled standard deviations

Verdict = Literal["higher", "lower", "equivalent", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    p_adjusted: float | None
    significant: bool
    margin: float | None
    d: float | None
    d_interval: tuple[float, float] | None


def effect_label(d: float | None) -> str | None:
    if d is None:
        return None
    bounds = {"negligible": 0.2, "small": 0.5, "medium": 0.8, "large": math.inf}
    return next(label for label, bound in bounds.items() if abs(d) < bound)


def decide(family: Sequence[tuple[Estimate, float | None]], *, split: bool = False) -> list[Finding]:
    """Give each estimate a verdict, by its margin or else the default one. Holm's correction spans them all.

    With `split`, each has an even share of alpha instead, since it was decided without waiting for the others.
    """
    tested = [estimate.p for estimate, _ in family if estimate.p is not None]
    adjusted = iter([min(p * len(family), 1) for p in tested] if split or not tested else _holm(tested))
    return [_finding(estimate, margin, None if estimate.p is None else next(adjusted)) for estimate, margin in family]


def _holm(p_values: list[float]) -> list[float]:
    gc.freeze()  # statsmodels collects garbage on every call, which over a large heap takes longer than the report
    try:
        return [float(p) for p in multipletests(p_values, method="holm")[1]]
    finally:
        gc.unfreeze()


def _finding(estimate: Estimate, own_margin: float | None, p_adjusted: float | None) -> Finding:
    difference = estimate.difference or 0
    interval = estimate.interval
    sd = estimate.pooled_sd
    margin = DEFAULT_MARGIN * sd if own_margin is None else own_margin
    is_real = p_adjusted is not None and p_adjusted < ALPHA
    verdict: Verdict = "inconclusive"
    if is_real:
        verdict = "higher" if difference > 0 else "lower"
    elif estimate.bounds and max(map(abs, estimate.bounds)) < margin:
        verdict = "equivalent"
    return Finding(
        verdict=verdict,
        p_adjusted=p_adjusted,
        significant=is_real and abs(difference) > margin,
        margin=margin or None,
        d=difference / sd if sd else None,
        d_interval=(interval[0] / sd, interval[1] / sd) if sd and interval else None,
    )


def prompts_needed(estimate: Estimate, margin: float, tests: int) -> int | None:
    """Size a fresh batch to show the observed difference as real or as within the margin, whichever takes fewer."""
    if estimate.method not in ("paired t", "paired proportions"):
        return None
    pairs = estimate.pairs
    sizing = Sizing(estimate.estimator, estimate.spread, pairs.samples)
    size = abs(estimate.difference or 0)
    to_detect = sizing.units_to_detect(size, ALPHA / tests) if size else None
    for_equivalence = sizing.units_for_equivalence(margin - size) if size < margin else None
    units = min(filter(None, (to_detect, for_equivalence)), default=None)
    if units is None:
        return None
    return math.ceil(max(units, len(pairs.units) + 1) * len(pairs.prompts) / len(pairs.units))
