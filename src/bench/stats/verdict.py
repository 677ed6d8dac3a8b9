"""From a family of estimates to verdicts."""

import gc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from statsmodels.stats.multitest import multipletests

from bench.stats.comparison import ALPHA, Estimate
from bench.stats.power import POWER, prompts_to_detect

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
    prompts_needed: int | None  # for a fresh batch to settle an inconclusive one


def effect_label(d: float | None) -> str | None:
    if d is None:
        return None
    bounds = {"negligible": 0.2, "small": 0.5, "medium": 0.8, "large": math.inf}
    return next(label for label, bound in bounds.items() if abs(d) < bound)


def decide(family: Sequence[tuple[Estimate, float | None]], *, split: bool = False) -> list[Finding]:
    """Each estimate comes with the user's own margin, if there is one. Holm's correction spans them all.

    With `split`, each has an even share of alpha instead, since it was decided without waiting for the others.
    """
    tested = [estimate.p for estimate, _ in family if estimate.p is not None]
    adjusted = iter([min(p * len(family), 1) for p in tested] if split or not tested else _holm(tested))
    return [
        _finding(estimate, margin, None if estimate.p is None else next(adjusted), len(tested))
        for estimate, margin in family
    ]


def _holm(p_values: list[float]) -> list[float]:
    gc.freeze()  # statsmodels collects garbage on every call, which over a large heap takes longer than the report
    try:
        return [float(p) for p in multipletests(p_values, method="holm")[1]]
    finally:
        gc.unfreeze()


def _finding(estimate: Estimate, own_margin: float | None, p_adjusted: float | None, tests: int) -> Finding:
    difference, interval, sd = estimate.difference or 0, estimate.interval, estimate.pooled_sd
    margin = own_margin or DEFAULT_MARGIN * sd
    is_real = p_adjusted is not None and p_adjusted < ALPHA
    verdict: Verdict = "inconclusive"
    if is_real:
        verdict = "higher" if difference > 0 else "lower"
    elif interval and -margin < interval[0] and interval[1] < margin:
        verdict = "equivalent"
    return Finding(
        verdict=verdict,
        p_adjusted=p_adjusted,
        significant=is_real and abs(difference) > margin,
        margin=margin or None,
        d=difference / sd if sd else None,
        d_interval=(interval[0] / sd, interval[1] / sd) if sd and interval else None,
        prompts_needed=_prompts_needed(estimate, margin, tests) if verdict == "inconclusive" else None,
    )


def _prompts_needed(estimate: Estimate, margin: float, tests: int) -> int | None:
    """Enough to show the observed difference to be real or to lie within the margin, whichever takes fewer."""
    if estimate.test != "paired t":
        return None
    size = abs(estimate.difference or 0)
    sizes = [prompts_to_detect(size / estimate.spread, ALPHA / tests)] if size else []
    if size < margin:  # both of the margin's ends must be cleared
        sizes.append(prompts_to_detect((margin - size) / estimate.spread, ALPHA, (1 + POWER) / 2))
    return max(min(sizes), len(estimate.prompts) + 1) if sizes else None
