"""What a design of a given size can show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import special

from bench.stats.comparison import ALPHA

POWER = 0.8
MOST_SAMPLES = 20
# Of a score's variance, 60% is between prompts, which pairing removes. Terminal-Bench's trials are close to this.
USUAL_INTERACTION, USUAL_NOISE = 0.15, 0.25


def prompts_to_detect(effect: float, alpha: float, power: float = POWER) -> int:
    """The size of a paired t test, by Guenther's formula, which unlike a numeric solver holds for any effect."""
    z_alpha, z_power = float(special.ndtri(1 - alpha / 2)), float(special.ndtri(power))
    return math.ceil(((z_alpha + z_power) / effect) ** 2 + z_alpha**2 / 2)


def smallest_effect(prompts: int, alpha: float) -> float:
    """That a paired t test finds with 80% power, in standard deviations of the differences."""
    return float(special.stdtrit(prompts - 1, 1 - alpha / 2) + special.stdtrit(prompts - 1, POWER)) / math.sqrt(prompts)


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
        """From the `spread` of prompts' differences. Single samples can't tell noise from interaction."""
        if noise is None:
            noise = spread**2 / 2 * USUAL_NOISE / (USUAL_INTERACTION + USUAL_NOISE)
        return cls(sd, max(spread**2 / 2 - noise / samples, 0), noise)

    def spread(self, samples: int) -> float:
        return math.sqrt(2 * (self.interaction + self.noise / samples))


def equivalence_power(margin: float, spread: float, prompts: int, tests: int = 1) -> float:
    """The chance that a change with no effect is called equivalent: inside the margin, and not a false finding."""
    reach, real = (float(special.stdtrit(prompts - 1, 1 - alpha / 2)) for alpha in (ALPHA, ALPHA / tests))
    room = min(margin * math.sqrt(prompts) / spread - reach, real) if spread else real
    return max(2 * float(special.stdtr(prompts - 1, room)) - 1, 0)


def samples_to_confirm(prompts: int, metrics: Sequence[tuple[float, float]]) -> tuple[int, float]:
    """The fewest samples that show equivalence on every metric, given as its margin and noise; and their power."""
    for samples in range(1, MOST_SAMPLES + 1):
        spreads = [(margin, math.sqrt(2 * noise / samples)) for margin, noise in metrics]
        power = math.prod(equivalence_power(*one, prompts, len(metrics)) for one in spreads)
        if power >= POWER:
            break
    return samples, power
