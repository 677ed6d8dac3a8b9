"""A group-sequential design: up to four looks, spending alpha as the square of the fraction done."""

import math
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from bench.stats.paired import ALPHA

LOOKS = 4
MIN_PROMPTS = 4
FUTILE_ABOVE = ((0.75, 0.2), (0.5, 0.5))  # from this fraction on, above this p

Outcome = Literal["real", "futile", "open", "final"]


def look_sizes(prompts: int) -> list[int]:
    sizes = {math.ceil(prompts * look / LOOKS) for look in range(1, LOOKS + 1)}
    return sorted(size for size in sizes if size >= MIN_PROMPTS or size == prompts)


def thresholds(fractions: list[float], alpha: float) -> list[float]:
    """Find each look's two-sided p. The running sum is a Brownian motion, whose density is carried forward."""
    from scipy.optimize import brentq

    nodes, weights = np.polynomial.legendre.leggauss(80)
    sums = np.zeros(1)
    mass = np.ones(1)
    before = 0.0
    found = []
    for fraction in fractions:
        step = math.sqrt(fraction - before)
        spent = alpha * (fraction**2 - before**2)

        def overspent(bound: float, step: float = step, spent: float = spent) -> float:
            return 2 * float(mass @ special.ndtr((sums - bound) / step)) - spent  # noqa: B023  (called at once)

        bound = brentq(overspent, 0, 12)
        found.append(2 * float(special.ndtr(-bound / math.sqrt(fraction))))
        density = np.exp(-0.5 * ((nodes[:, None] * bound - sums) / step) ** 2) @ mass / (step * math.sqrt(2 * math.pi))
        sums = nodes * bound
        mass = density * weights * bound
        before = fraction
    return found


class Sequential:
    """Looks are numbered from 0. Alpha is split evenly between the comparisons."""

    def __init__(self, prompts: int, comparisons: int) -> None:
        self.sizes = look_sizes(prompts)
        self.comparisons = comparisons
        self._fractions = [size / prompts for size in self.sizes]
        self.thresholds = thresholds(self._fractions, ALPHA / comparisons)
        self.interval_alphas = thresholds(self._fractions, ALPHA)  # with these, all looks' intervals hold at once

    def outcome(self, p: float | None, look: int) -> Outcome:
        if p is not None and p < self.thresholds[look]:
            return "real"
        if look == len(self.sizes) - 1:
            return "final"
        limit = next((limit for start, limit in FUTILE_ABOVE if self._fractions[look] >= start), 1)
        return "futile" if p is not None and p > limit else "open"

    def repeated_p(self, p: float, look: int) -> float:
        """Return the smallest overall alpha at which this look would have stopped."""
        alphas, levels = self._table
        floor = levels[0, look]
        return (
            p * alphas[0] / floor
            if p < floor
            else math.exp(np.interp(math.log(p), np.log(levels[:, look]), np.log(alphas), right=0))
        )

    @cached_property
    def _table(self) -> tuple[list[float], "np.ndarray[tuple[int, int], np.dtype[np.float64]]"]:
        alphas = sorted({*np.geomspace(1e-9, 0.1, 17).tolist(), 0.2, 0.4, 0.7, 0.99, ALPHA, ALPHA / self.comparisons})
        return alphas, np.array([thresholds(self._fractions, alpha) for alpha in alphas])
