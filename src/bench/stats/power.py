"""What a design of a given size can show."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bench.stats.estimate import Estimator
from bench.stats.paired import ALPHA

POWER = 0.8
MAX_SAMPLES = 20
MAX_UNITS = 10**7
# Of a score's variance, 60% is between prompts, which pairing removes. Terminal-Bench's trials are close to this.
USUAL_INTERACTION = 0.15
USUAL_NOISE = 0.25


@dataclass(frozen=True)
class Variation:
    sd: float  # of runs
    interaction: float  # the variance of a variant's effect on one prompt, which more samples don't lower
    noise: float  # the variance between runs of one variant on one prompt

    @classmethod
    def usual(cls, sd: float = 1) -> "Variation":
        return cls(sd, USUAL_INTERACTION * sd**2, USUAL_NOISE * sd**2)

    @classmethod
    def measured(cls, sd: float, spread: float, samples: float, noise: float | None) -> "Variation":
        """Split the `spread` of prompts' differences. Single samples can't tell noise from interaction."""
        if noise is None:
            noise = spread**2 / 2 * USUAL_NOISE / (USUAL_INTERACTION + USUAL_NOISE)
        return cls(sd, max(spread**2 / 2 - noise / samples, 0), noise)

    def spread(self, samples: int) -> float:
        return math.sqrt(2 * (self.interaction + self.noise / samples))


class Sizing(NamedTuple):
    """Sizes at 80% power, for differences with this spread. A unit is a prompt, or a cluster of prompts."""

    estimator: Estimator
    spread: float
    samples: float = 1

    def units_to_detect(self, effect: float, alpha: float = ALPHA) -> int | None:
        return _fewest(lambda units: self.estimator.detection_power(effect, self.spread, units, self.samples, alpha))

    def units_for_equivalence(self, margin: float) -> int | None:
        return _fewest(lambda units: self.estimator.equivalence_power(margin, self.spread, units, self.samples))

    def smallest_effect(self, units: int, alpha: float = ALPHA) -> float | None:
        """Return None if even the largest possible effect wouldn't show."""

        def shows(effect: float) -> bool:
            return self.estimator.detection_power(effect, self.spread, units, self.samples, alpha) >= POWER

        too_small = 0.0
        enough = min(self.estimator.limit, 1e6 * self.spread)
        if not shows(enough):
            return None
        for _ in range(50):
            middle = (too_small + enough) / 2
            if shows(middle):
                enough = middle
            else:
                too_small = middle
        return enough


class Tolerance(NamedTuple):
    """What a confirmation must show of one metric."""

    estimator: Estimator
    margin: float
    noise: float  # the variance between runs of one prompt
    units: int


def samples_to_confirm(metrics: Sequence[Tolerance]) -> tuple[int, float]:
    """Find the fewest samples that show equivalence on every metric, and their power.

    If no number reaches 80% power, take the fewest that come within five points of the best.
    """
    powers = [_confirmation_power(metrics, samples) for samples in range(1, MAX_SAMPLES + 1)]
    wanted = POWER if max(powers) >= POWER else max(powers) - 0.05
    return next((samples, power) for samples, power in enumerate(powers, 1) if power >= wanted)


def _confirmation_power(metrics: Sequence[Tolerance], samples: int) -> float:
    no_false_finding = 1 - ALPHA / len(metrics)
    powers = (
        metric.estimator.equivalence_power(metric.margin, math.sqrt(2 * metric.noise / samples), metric.units, samples)
        if metric.units > 1
        else 0
        for metric in metrics
    )
    return math.prod(min(power, no_false_finding) for power in powers)


def _fewest(power_of: Callable[[int], float]) -> int | None:
    sizes = range(2, MAX_UNITS)
    index = bisect_left(sizes, True, key=lambda units: power_of(units) >= POWER)
    return sizes[index] if index < len(sizes) else None
