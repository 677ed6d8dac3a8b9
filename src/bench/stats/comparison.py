"""Estimating the difference between two variants on one metric."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Test = Literal["paired t", "sign", "one prompt", "descriptive", "undecided", "none"]

ALPHA = 0.05
SMALLEST_P = 1e-300
FEWEST_RUNS_ON_ONE_PROMPT = 4
FEWEST_EVENTS = 5
GRID = math.lcm(*range(1, 13), 100)  # fine enough for means over a few turns, and for hundredths


@dataclass(frozen=True)
class Scores:
    """One variant's runs: each one's value, and the number of its prompt."""

    prompts: NDArray[np.intp]
    values: Floats

    def only(self, prompts: NDArray[np.intp]) -> "Scores":
        kept = np.isin(self.prompts, prompts)
        return Scores(self.prompts[kept], self.values[kept])

    def noise(self) -> float | None:
        """The variance between runs of one prompt, if any has several."""
        _, index = np.unique(self.prompts, return_inverse=True)
        freedom = len(self.values) - len(means := self.prompt_means())
        return float(((self.values - means[index]) ** 2).sum()) / freedom if freedom else None

    def prompt_means(self) -> Floats:
        _, index, runs = np.unique(self.prompts, return_inverse=True, return_counts=True)
        return np.bincount(index, self.values) / runs


@dataclass(frozen=True)
class Estimate:
    prompts: NDArray[np.intp]
    differences: Floats  # one for each prompt
    test: Test = "none"
    baseline_mean: float | None = None
    variant_mean: float | None = None
    difference: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None
    pooled_sd: float = 0
    spread: float = 0  # of the differences, as the test took it
    is_rare: bool = False

    def untested(self, why: Test) -> "Estimate":
        return replace(self, test=why, interval=None, p=None, pooled_sd=0)


def step_of(values: Floats, *, counted: bool = False) -> float:
    """The size of the steps in which a score moves, or 0 if it is continuous."""
    distinct = np.unique(values)
    whole = bool(np.all(distinct == np.round(distinct)))
    if whole and (counted or len(distinct) == 1):
        return 1
    scaled = (distinct - distinct[0]) * GRID
    if scaled[-1] > 2**53 or not np.allclose(scaled, np.round(scaled), rtol=0, atol=1e-4):
        return 0
    step = float(np.gcd.reduce(np.round(scaled).astype(np.int64))) / GRID
    return min(step, 1) if counted else step


def estimate(
    baseline: Scores, variant: Scores, *, counted: bool = False, step: float | None = None, alpha: float = ALPHA
) -> Estimate:
    """The prompt is the unit: its runs are averaged, and prompts that either side lacks are left out."""
    prompts = np.intersect1d(baseline.prompts, variant.prompts)
    if not len(prompts):
        return Estimate(prompts, np.empty(0))
    baseline, variant = baseline.only(prompts), variant.only(prompts)
    before, after = baseline.prompt_means(), variant.prompt_means()
    values = np.concatenate([baseline.values, variant.values])
    noise = 1e-12 * float(np.abs(values).max())  # what floating point alone can produce
    differences = np.where(np.abs(after - before) > noise, after - before, 0)
    difference, step = float(differences.mean()), step_of(values, counted=counted) if step is None else step

    test: Test = "paired t"
    interval, p, spread = None, None, 0.0
    if len(prompts) > 1:
        samples = min(len(baseline.values), len(variant.values)) / len(prompts)
        spread = math.sqrt(max(_squares(differences), (step / samples) ** 2) / (len(prompts) - 1))
        if spread > noise:
            interval, p = _t_test(difference, spread / math.sqrt(len(prompts)), len(prompts) - 1, alpha)
        else:
            test, (interval, p) = "sign", _all_alike(difference, 2 * 0.5 ** len(prompts))
    elif min(len(baseline.values), len(variant.values)) >= FEWEST_RUNS_ON_ONE_PROMPT:
        test, (interval, p) = "one prompt", _welch(baseline.values, variant.values, difference, step, noise)
    else:
        test = "none"

    pooled_sd = math.sqrt((_squares(baseline.values) + _squares(variant.values)) / max(len(values) - 2, 1))
    return Estimate(
        prompts=prompts,
        differences=differences,
        test=test,
        baseline_mean=float(before.mean()),
        variant_mean=float(after.mean()),
        difference=difference,
        interval=interval,
        p=None if p is None else min(1.0, max(p, SMALLEST_P)),
        pooled_sd=pooled_sd if pooled_sd > noise else 0,
        spread=spread,
        is_rare=bool(step > 0 and np.count_nonzero(values) < min(FEWEST_EVENTS, len(values) / 2)),
    )


def _squares(values: Floats) -> float:
    return float(((values - values.mean()) ** 2).sum())


def _t_test(difference: float, error: float, freedom: float, alpha: float = ALPHA) -> tuple[tuple[float, float], float]:
    reach = float(special.stdtrit(freedom, 1 - alpha / 2)) * error
    return (difference - reach, difference + reach), 2 * float(special.stdtr(freedom, -abs(difference) / error))


def _all_alike(difference: float, chance: float) -> tuple[tuple[float, float] | None, float]:
    """With no spread, p is the chance that everything falls on one side. Too few to reject give no interval."""
    return ((difference, difference) if chance < ALPHA else None), (chance if difference else 1.0)


def _welch(
    a: Floats, b: Floats, difference: float, step: float, noise: float
) -> tuple[tuple[float, float] | None, float]:
    one_step = step**2 / 2  # about the least that a side's squares can be, unless they are 0
    shares = [max(_squares(side), one_step) / (len(side) - 1) / len(side) for side in (a, b)]
    if (error := math.sqrt(sum(shares))) <= noise:
        return _all_alike(difference, 2 / math.comb(len(a) + len(b), min(len(a), len(b), 30)))
    freedom = sum(shares) ** 2 / (shares[0] ** 2 / (len(a) - 1) + shares[1] ** 2 / (len(b) - 1))
    return _t_test(difference, error, freedom)
