"""The two estimators: one for pass or fail, and one for every other score."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bench.stats.estimate import UNSEEN_STEPS, Estimator, Inference, t_interval, t_p_value, without_spread
from bench.stats.paired import ALPHA, Floats, Pairs, sum_of_squares

GRID = math.lcm(*range(1, 13), 100)  # fine enough for means over a few turns, and for hundredths
BISECTIONS = 30


@dataclass(frozen=True)
class PairedT:
    step: float = 0
    limit: float = math.inf

    def infer(self, pairs: Pairs, alpha: float) -> Inference:
        units = len(pairs.units)
        difference = float(pairs.differences.mean())
        squares = sum_of_squares(pairs.differences)
        least_squares = (self.step / max(pairs.samples, 1)) ** 2  # so that ties give an interval with a width
        spread = math.sqrt(max(squares, least_squares) / (units - 1))
        if spread <= pairs.tolerance:
            return without_spread("sign", difference, 2 * 0.5**units)
        error = spread / math.sqrt(units)
        return Inference(
            method="paired t",
            p=t_p_value(difference, error, units - 1),
            interval=t_interval(difference, error, units - 1, alpha),
            bounds=t_interval(difference, self._error_for_equivalence(squares, units), units - 1, alpha),
            spread=spread,
        )

    def detection_power(self, effect: float, spread: float, units: int, samples: float, alpha: float) -> float:
        threshold = float(special.stdtrit(units - 1, 1 - alpha / 2))
        return float(special.stdtr(units - 1, _standardised(effect, spread, units) - threshold))

    def equivalence_power(self, margin: float, spread: float, units: int, samples: float) -> float:
        error = self._error_for_equivalence(spread**2 * (units - 1), units)
        _, reach = t_interval(0, error, units - 1, ALPHA)
        return max(2 * float(special.stdtr(units - 1, _standardised(margin - reach, spread, units))) - 1, 0)

    def _error_for_equivalence(self, squares: float, units: int) -> float:
        """Allow for rare whole steps on prompts that weren't tried. More samples say nothing about those."""
        return math.sqrt((squares + UNSEEN_STEPS * self.step**2) / (units - 1) / units)


@dataclass(frozen=True)
class PairedProportions:
    """Agresti and Min's interval and test, with Tango's score interval for equivalence."""

    limit: float = 1  # a win rate can't be further than 0.5 from an even one
    step: float = 1

    def infer(self, pairs: Pairs, alpha: float) -> Inference:
        differences = pairs.differences
        units = len(differences)
        z = _z(alpha)
        centre, error = _agresti_min(float(differences.sum()), float((differences**2).sum()), units)
        interval = centre - z * error, centre + z * error
        gains = float(differences[differences > 0].sum()) / self.limit
        losses = -float(differences[differences < 0].sum()) / self.limit
        lowest = -self.limit * _tango_upper(losses, gains, units, z)
        highest = self.limit * _tango_upper(gains, losses, units, z)
        return Inference(
            method="paired proportions",
            p=2 * float(special.ndtr(-abs(centre) / error)),
            interval=interval,
            bounds=(min(lowest, interval[0]), max(highest, interval[1])),
            spread=math.sqrt(sum_of_squares(differences) / (units - 1)),
        )

    def detection_power(self, effect: float, spread: float, units: int, samples: float, alpha: float) -> float:
        # A rate moves by whole runs, so an effect brings some spread with it. And no difference passes the limit.
        variance = max(spread**2, effect * (self.limit - effect) / samples)
        variance = max(min(variance, self.limit**2 - effect**2), 0)
        _, error = _agresti_min(units * effect, units * (variance + effect**2), units)
        threshold = _z(alpha) * error * (units + 1) / units
        return float(special.ndtr(_standardised(effect - threshold, math.sqrt(variance), units)))

    def equivalence_power(self, margin: float, spread: float, units: int, samples: float) -> float:
        margin = min(margin / self.limit, 1)
        spread /= self.limit
        mean_size = min(spread**2 * samples, spread * math.sqrt(2 / math.pi))  # of whole runs, or of a normal spread
        each_way = units * mean_size / 2
        reach = _z(ALPHA) * math.sqrt(_tango_variance(each_way, each_way, units, margin)) / units
        return max(2 * float(special.ndtr(_standardised(margin - reach, spread, units))) - 1, 0)


def estimator_for(values: Floats, *, counted: bool = False, scale: tuple[int, int] | None = None) -> Estimator:
    """Choose by all of a metric's values, so that every comparison on it is made in the same way."""
    if scale in (None, (0, 1)) and np.isin(values, (0, 0.5, 1)).all():
        return PairedProportions()
    return PairedT(step_of(values, counted=counted), scale[1] - scale[0] if scale else math.inf)


def step_of(values: Floats, *, counted: bool = False) -> float:
    """Return the size of the steps in which a score moves, or 0 if it is continuous."""
    distinct = np.unique(values)
    is_whole = bool(np.all(distinct == np.round(distinct)))
    if is_whole and (counted or len(distinct) < 2):
        return 1
    scaled = (distinct - distinct[0]) * GRID
    if scaled[-1] > 2**53 or not np.allclose(scaled, np.round(scaled), rtol=0, atol=1e-4):
        return 0
    step = float(np.gcd.reduce(np.round(scaled).astype(np.int64))) / GRID
    return min(step, 1) if counted else step


def _z(alpha: float) -> float:
    return float(special.ndtri(1 - alpha / 2))


def _standardised(size: float, spread: float, units: int) -> float:
    """Express a size in standard errors."""
    return size * math.sqrt(units) / spread if spread else math.copysign(math.inf, size)


def _agresti_min(total: float, squares: float, units: int) -> tuple[float, float]:
    """Return the mean and its error, after adding half a unit that gains and half a unit that loses."""
    size = units + 1
    centre = total / size
    return centre, math.sqrt(((squares + 1) / size - centre**2) / size)


def _tango_variance(gains: float, losses: float, units: int, difference: float) -> float:
    """Return the variance of gains less losses, if this were the true difference."""
    b = -gains - losses + (2 * units - gains + losses) * difference
    discriminant = max(b**2 + 8 * units * losses * difference * (1 - difference), 0)
    loss_rate = (math.sqrt(discriminant) - b) / (4 * units)
    return max(units * (2 * loss_rate + difference * (1 - difference)), 0)


def _tango_upper(gains: float, losses: float, units: int, z: float) -> float:
    """Find the largest difference that Tango's score test doesn't reject."""
    kept = (gains - losses) / units
    rejected = 1.0
    for _ in range(BISECTIONS):  # importing scipy.optimize would take longer than a whole report's searches
        middle = (kept + rejected) / 2
        if (gains - losses - units * middle) ** 2 > z**2 * _tango_variance(gains, losses, units, middle):
            rejected = middle
        else:
            kept = middle
    return rejected
