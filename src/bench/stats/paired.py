"""Pairing two sides' scores, prompt by prompt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

ALPHA = 0.05
NO_INDICES: Indices = np.empty(0, np.intp)


@dataclass(frozen=True)
class Scores:
    """One variant's runs on one metric. Prompts go by their number."""

    prompts: Indices  # of each run that has a value
    values: Floats
    missing: Indices = field(default_factory=lambda: NO_INDICES)  # the prompt of each run that should have one

    def only(self, prompts: Indices) -> "Scores":
        is_wanted = np.zeros(max(one.max(initial=0) for one in (self.prompts, self.missing, prompts)) + 1, bool)
        is_wanted[prompts] = True
        kept = is_wanted[self.prompts]
        return Scores(self.prompts[kept], self.values[kept], self.missing[is_wanted[self.missing]])

    def filled(self, by_prompt: Floats) -> "Scores":
        """Give each missing run the value of its prompt. A prompt whose value is NaN stays missing."""
        prompts = self.missing[~np.isnan(by_prompt[self.missing])]
        return Scores(np.concatenate([self.prompts, prompts]), np.concatenate([self.values, by_prompt[prompts]]))

    def prompt_means(self) -> Floats:
        return means_by(self.prompts, self.values)

    def noise(self) -> float | None:
        """Return the variance between runs of one prompt, if any prompt has several."""
        _, index = np.unique(self.prompts, return_inverse=True)
        means = self.prompt_means()
        freedom = len(self.values) - len(means)
        return float(((self.values - means[index]) ** 2).sum()) / freedom if freedom else None


NO_SCORES = Scores(NO_INDICES, np.empty(0))


@dataclass(frozen=True)
class Pairs:
    """Both sides' means in each unit. A unit is a prompt, or a cluster of prompts."""

    prompts: Indices  # that every variant has
    units: Indices
    before: Floats
    after: Floats
    differences: Floats
    runs: list[Floats]  # each variant's values on those prompts
    samples: float  # the runs behind one unit's mean, on the side that has fewer
    tolerance: float  # the largest difference that floating point alone can produce

    @property
    def pooled_sd(self) -> float:
        freedom = max(sum(map(len, self.runs)) - len(self.runs), 1)
        deviation = math.sqrt(sum(map(sum_of_squares, self.runs)) / freedom)
        return deviation if deviation > self.tolerance else 0


def pair(before: Sequence[Scores], after: Sequence[Scores], clusters: Indices | None = None) -> Pairs:
    """Average each side's runs within a prompt, then its variants, then the prompts within a cluster.

    `clusters` holds the cluster of each prompt. A prompt that any variant lacks is left out.
    """
    prompts = reduce(np.intersect1d, (scores.prompts for scores in (*before, *after)))
    units = prompts if clusters is None else clusters[prompts]
    sides = [[scores.only(prompts) for scores in side] for side in (before, after)]
    first, second = (means_by(units, np.mean([scores.prompt_means() for scores in side], axis=0)) for side in sides)
    runs = [scores.values for side in sides for scores in side]
    tolerance = 1e-12 * max(float(np.abs(values).max(initial=0)) for values in runs)
    fewest_runs = min(sum(len(scores.values) for scores in side) for side in sides)
    return Pairs(
        prompts=prompts,
        units=np.unique(units),
        before=first,
        after=second,
        differences=np.where(np.abs(second - first) > tolerance, second - first, 0),
        runs=runs,
        samples=fewest_runs / max(len(first), 1),
        tolerance=tolerance,
    )


def means_by(groups: Indices, values: Floats) -> Floats:
    """Average the values of each group, in the order of the groups' numbers."""
    sizes = np.bincount(groups)
    return np.bincount(groups, values)[sizes > 0] / sizes[sizes > 0]


def sum_of_squares(values: Floats) -> float:
    return float(((values - values.mean()) ** 2).sum()) if len(values) else 0
