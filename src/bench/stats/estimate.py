"""An estimate of the difference between two sides, and what an estimator must do to make one."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np
from scipy import special

from bench.stats.paired import ALPHA, Floats, Pairs, sum_of_squares

Method = Literal["paired t", "paired proportions", "sign", "one prompt", "descriptive", "undecided", "none"]
Interval = tuple[float, float]

SMALLEST_P = 1e-300
MIN_RUNS_ON_ONE_PROMPT = 4
MIN_EVENTS = 5
# By the rule of three, a change that no prompt showed may still happen on three prompts in as many as were tried.
UNSEEN_STEPS = 3


class Inference(NamedTuple):
    method: Method = "none"
    p: float | None = None
    interval: Interval | None = None
    bounds: Interval | None = None  # what must lie within a margin for equivalence; it contains the interval
    spread: float = 0  # the standard deviation of the differences, as the test took it


class Estimator(Protocol):
    """A way to test paired differences, and to say what a design of some size can show."""

    @property
    def step(self) -> float:
        """The size of the steps in which the score moves, or 0 if it is continuous."""

    @property
    def limit(self) -> float:
        """The largest difference that is possible."""

    def infer(self, pairs: Pairs, alpha: float) -> Inference:
        """Test the differences of two units or more."""

    def detection_power(self, effect: float, spread: float, units: int, samples: float, alpha: float) -> float:
        """Return the chance that an effect of this size gives a p below alpha."""

    def equivalence_power(self, margin: float, spread: float, units: int, samples: float) -> float:
        """Return the chance that the bounds lie within the margin when there is no effect."""


@dataclass(frozen=True)
class Estimate:
    estimator: Estimator
    pairs: Pairs
    baseline_mean: float | None = None
    variant_mean: float | None = None
    difference: float | None = None
    method: Method = "none"
    p: float | None = None
    interval: Interval | None = None
    bounds: Interval | None = None
    spread: float = 0
    pooled_sd: float = 0
    is_rare: bool = False

    def untested(self, why: Method) -> "Estimate":
        return replace(self, method=why, p=None, interval=None, bounds=None, pooled_sd=0)

    def scaled(self, factor: float) -> "Estimate":
        """Multiply the difference, as an interaction of two factors needs. The runs' own deviation stays."""
        if self.difference is None or self.baseline_mean is None:
            return self
        return replace(
            self,
            variant_mean=self.baseline_mean + factor * self.difference,
            difference=factor * self.difference,
            interval=self.interval and (factor * self.interval[0], factor * self.interval[1]),
            bounds=self.bounds and (factor * self.bounds[0], factor * self.bounds[1]),
            spread=factor * self.spread,
        )


def estimate(pairs: Pairs, estimator: Estimator, alpha: float = ALPHA) -> Estimate:
    if not len(pairs.units):
        return Estimate(estimator, pairs)
    found = Inference()
    if len(pairs.units) > 1:
        found = estimator.infer(pairs, alpha)
    elif len(pairs.prompts) == 1 and len(pairs.runs) == 2 and min(map(len, pairs.runs)) >= MIN_RUNS_ON_ONE_PROMPT:
        found = _on_one_prompt(pairs, estimator.step)
    values = np.concatenate(pairs.runs)
    return Estimate(
        estimator=estimator,
        pairs=pairs,
        baseline_mean=float(pairs.before.mean()),
        variant_mean=float(pairs.after.mean()),
        difference=float(pairs.differences.mean()),
        method=found.method,
        p=None if found.p is None else min(max(found.p, SMALLEST_P), 1),
        interval=_clipped(found.interval, estimator.limit),
        bounds=_clipped(found.bounds, estimator.limit),
        spread=found.spread,
        pooled_sd=pairs.pooled_sd,
        is_rare=bool(estimator.step > 0 and np.count_nonzero(values) < min(MIN_EVENTS, len(values) / 2)),
    )


def t_interval(difference: float, error: float, freedom: float, alpha: float) -> Interval:
    reach = float(special.stdtrit(freedom, 1 - alpha / 2)) * error
    return difference - reach, difference + reach


def t_p_value(difference: float, error: float, freedom: float) -> float:
    return 2 * float(special.stdtr(freedom, -abs(difference) / error))


def without_spread(method: Method, difference: float, chance: float) -> Inference:
    """Take as p the `chance` that everything falls on one side. Too few values to reject give no interval."""
    interval = (difference, difference) if chance < ALPHA else None
    return Inference(method, chance if difference else 1, interval, interval)


def _on_one_prompt(pairs: Pairs, step: float) -> Inference:
    """Compare the runs themselves, by Welch's test."""
    first, second = pairs.runs
    difference = float(pairs.differences[0])
    least_squares = step**2 / 2  # about the least that a side's squares can be, unless they are 0
    variances = [_variance_of_mean(side, max(sum_of_squares(side), least_squares)) for side in pairs.runs]
    error = math.sqrt(sum(variances))
    if error <= pairs.tolerance:
        arrangements = math.comb(len(first) + len(second), min(len(first), len(second), 30))
        return without_spread("one prompt", difference, 2 / arrangements)
    freedom = sum(variances) ** 2 / (variances[0] ** 2 / (len(first) - 1) + variances[1] ** 2 / (len(second) - 1))
    unseen = UNSEEN_STEPS * step**2 / 2
    wider_error = math.sqrt(sum(_variance_of_mean(side, sum_of_squares(side) + unseen) for side in pairs.runs))
    return Inference(
        method="one prompt",
        p=t_p_value(difference, error, freedom),
        interval=t_interval(difference, error, freedom, ALPHA),
        bounds=t_interval(difference, wider_error, freedom, ALPHA),
    )


def _variance_of_mean(values: Floats, squares: float) -> float:
    return squares / (len(values) - 1) / len(values)


def _clipped(interval: Interval | None, limit: float) -> Interval | None:
    return interval and (max(interval[0], -limit), min(interval[1], limit))
