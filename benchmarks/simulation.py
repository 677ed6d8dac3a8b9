"""Scores to try the statistics on, and bench's own verdicts on them."""

import random
from dataclasses import replace

import numpy as np
from scipy import special, stats

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.scores.arrays import MetricScores, Units
from bench.analysis.scores.goals import MetricGoals
from bench.designs.ablation.contrasts import screen
from bench.experiment.metric_info import MetricInfo
from bench.stats.paired import Scores
from bench.stats.plackett_burman import design

POISSON_CUTS = special.ndtri(stats.poisson.cdf(np.arange(14), 1.5))
# A score is one of these shapes of a standard normal value: 60% prompt, 15% prompt × variant and 25% run.
SHAPES = {
    "normal": lambda z: z,
    "cost": lambda z: np.exp(0.8 * z),
    "count": lambda z: np.searchsorted(POISSON_CUTS, z).astype(float),
    "1 to 5": lambda z: np.clip(np.round(3.6 + z), 1, 5),
    "pass/fail": lambda z: (z > -0.3).astype(float),
}
AIMS = MetricGoals(
    known={
        "normal": MetricInfo("normal", counted=False),
        "cost": MetricInfo("cost", "lower", counted=False, is_spend=True),
        "count": MetricInfo("count"),
        "1 to 5": MetricInfo("1 to 5", "higher", scale=(1, 5)),
        "pass/fail": MetricInfo("pass/fail", "higher", scale=(0, 1)),
    }
)
PROMPT, INTERACTION, NOISE = np.sqrt([0.6, 0.15, 0.25])
WITHIN_A_PROMPT = np.hypot(INTERACTION, NOISE)


def simulate(rng, effects, prompts, samples=1, shape="normal"):
    """Return an array of variants × prompts × samples, with the baseline first."""
    shifts = np.array([0, *effects])[:, None, None]
    z = PROMPT * rng.normal(size=(prompts, 1)) + INTERACTION * rng.normal(size=(len(shifts), prompts, 1)) + shifts
    return SHAPES[shape](z + NOISE * rng.normal(size=(len(shifts), prompts, samples)))


def scores_of(runs):
    """Turn an array of prompts × samples into scores. NaN is a missing run."""
    prompts = np.repeat(np.arange(len(runs)), runs.shape[1])
    is_missing = np.isnan(runs.ravel())
    return Scores(prompts[~is_missing], runs.ravel()[~is_missing], prompts[is_missing])


def contrasts_of(runs, shape, clusters=None):
    units = Units(map(str, range(runs.shape[1])), clusters or {})
    column = MetricScores(shape, AIMS.info(shape), dict(enumerate(map(scores_of, runs))), units)
    return [Contrast.between(str(variant), column, [0], [variant]) for variant in range(1, len(runs))]


def compared(runs, shape="normal", margin=None, clusters=None):
    return compare_family([replace(one, margin=margin) for one in contrasts_of(runs, shape, clusters)], AIMS)


def stopped_early(runs, plan, shape="normal"):
    """Return whether each variant was found to differ, and the share of the fixed design's runs that it took."""
    found = []
    used = []
    for contrast in contrasts_of(runs, shape):
        for look, size in enumerate(plan.sizes):
            outcome = plan.outcome(contrast.only(np.arange(size)).estimate().p, look)
            if outcome != "open":
                break
        found.append(outcome == "real")
        used.append(size)
    return found, (sum(used) + max(used)) / (plan.sizes[-1] * len(runs))


def screening(rng, effects, prompts, shape="normal", synergy=0.0, uneven=False):
    """Screen rules with these effects, of which the first two may interact.

    The prompt × variant share is each configuration's own. If `uneven`, it is all the first rule's, whose effect then
    differs between prompts. Leaving one rule out at a time fares the same under both.
    """
    draws = random.Random(int(rng.integers(1 << 60)))
    switches = np.concatenate([design(len(effects), draws) for _ in range(prompts)])
    codes = np.repeat(np.arange(prompts), len(switches) // prompts)
    z = PROMPT * rng.normal(size=prompts)[codes] + (switches - 0.5) @ effects + NOISE * rng.normal(size=len(codes))
    z += synergy * (switches[:, 0] == switches[:, 1])
    z += INTERACTION * (rng.normal(size=(prompts, 2))[codes, 1 * switches[:, 0]] if uneven else rng.normal(size=len(z)))
    units = Units(map(str, range(prompts)), {})
    column = MetricScores(shape, AIMS.info(shape), {"screening": Scores(codes, SHAPES[shape](z))}, units)
    return screen(column, switches, switches[:0], AIMS)


def screened(*arguments, **options):
    return compare_family(screening(*arguments, **options).contrasts, AIMS)
