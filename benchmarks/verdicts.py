"""How often bench's verdicts are wrong, and how many runs they take. Every figure comes from bench's own statistics.

python benchmarks/verdicts.py [--trials N] [SCORES.csv ...]
"""

import argparse
import random
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from scipy import special, stats

from bench.analysis.csv_scores import read_scores
from bench.analysis.table import score_table
from bench.stats.comparison import ALPHA, Scores, estimate
from bench.stats.power import POWER, Variation, samples_to_confirm, smallest_effect
from bench.stats.screening import design, rows_for, screen
from bench.stats.sequential import Sequential
from bench.stats.verdict import decide

# A score is one of these shapes of a standard normal value: 60% prompt, 15% prompt × variant and 25% run.
SHAPES = {
    "normal": lambda z: z,
    "skewed": lambda z: np.exp(0.8 * z),
    "count": lambda z: stats.poisson.ppf(special.ndtr(z), 1.5),
    "1 to 5": lambda z: np.clip(np.round(3.6 + z), 1, 5),
    "pass/fail": lambda z: (z > -0.3).astype(float),
}
WHOLE = ("count", "1 to 5", "pass/fail")
PROMPT, INTERACTION, NOISE = np.sqrt([0.6, 0.15, 0.25])
WITHIN_A_PROMPT = np.hypot(INTERACTION, NOISE)


def simulate(rng, effects, prompts, samples=1, shape="normal"):
    """The baseline's scores, and then each variant's."""
    shifts = np.array([0, *effects])[:, None, None]
    z = PROMPT * rng.normal(size=(prompts, 1)) + INTERACTION * rng.normal(size=(len(shifts), prompts, 1)) + shifts
    values = SHAPES[shape](z + NOISE * rng.normal(size=(len(shifts), prompts, samples)))
    return [Scores(np.repeat(np.arange(prompts), samples), one.ravel()) for one in values]


def is_real(finding):
    return finding.verdict in ("higher", "lower")


def fixed(rng, effects, prompts, samples=1, shape="normal"):
    """Whether each variant was found to differ."""
    baseline, *variants = simulate(rng, effects, prompts, samples, shape)
    return list(map(is_real, decide([(estimate(baseline, one, counted=shape in WHOLE), None) for one in variants])))


def sequential(rng, effects, plan, samples=1, shape="normal"):
    """Likewise, and the share of the fixed design's runs that it used."""
    baseline, *variants = simulate(rng, effects, plan.sizes[-1], samples, shape)
    found, used = [], []
    for variant in variants:
        for look, size in enumerate(plan.sizes):
            outcome = plan.outcome(estimate(baseline, variant.only(np.arange(size)), counted=shape in WHOLE).p, look)
            if outcome != "open":
                break
        found.append(outcome == "real")
        used.append(size)
    return found, (sum(used) + max(used)) / (plan.sizes[-1] * (len(variants) + 1))


def screening(rng, effects, prompts, shape="normal", synergy=0.0, uneven=False):
    """The first two rules may interact. The prompt × variant share is each configuration's own, or if `uneven` it is
    all the first rule's, whose effect then differs between prompts. Leaving one out fares the same under both."""
    draws = random.Random(int(rng.integers(1 << 60)))
    switches = np.concatenate([design(len(effects), draws) for _ in range(prompts)])
    codes = np.repeat(np.arange(prompts), len(switches) // prompts)
    z = PROMPT * rng.normal(size=prompts)[codes] + (switches - 0.5) @ effects + NOISE * rng.normal(size=len(codes))
    z += synergy * (switches[:, 0] == switches[:, 1])
    z += INTERACTION * (rng.normal(size=(prompts, 2))[codes, 1 * switches[:, 0]] if uneven else rng.normal(size=len(z)))
    return screen(Scores(codes, SHAPES[shape](z)), switches, counted=shape in WHOLE)


def screened(*arguments, **options):
    return list(map(is_real, decide([(one, None) for one in screening(*arguments, **options).estimates])))


def rate(trials, trial):
    return float(np.mean([trial() for _ in range(trials)]))


def fewest(trials, trial, lowest=2):
    """The smallest size at which a trial succeeds 80% of the time: by doubling, and then by halving the gap."""
    low, high = lowest - 1, lowest
    while rate(trials, partial(trial, high)) < POWER:
        low, high = high, 2 * high
    while high - low > max(1, high // 50):
        middle = (low + high) // 2
        low, high = (low, middle) if rate(trials, partial(trial, middle)) >= POWER else (middle, high)
    return high


def false_findings(rng, trials, shape):
    """The share of reports with any, when nothing has an effect."""
    plan = Sequential(20, 3)
    return {
        "fixed, 20 × 1": rate(trials, lambda: any(fixed(rng, [0] * 3, 20, 1, shape))),
        "fixed, 20 × 3": rate(trials, lambda: any(fixed(rng, [0] * 3, 20, 3, shape))),
        "sequential, 20 × 3": rate(trials, lambda: any(sequential(rng, [0] * 3, plan, 3, shape)[0])),
        "screening, 11 rules × 10": rate(trials, lambda: any(screened(rng, [0] * 11, 10, shape, synergy=0.5))),
    }


def coverage(rng, trials, shape):
    def covers():
        low, high = estimate(*simulate(rng, [0], 20, 1, shape), counted=shape in WHOLE).interval
        return low <= 0 <= high

    return rate(trials, covers)


def stopping(rng, trials, prompts, variants, size):
    """The share of runs saved, and of the variants found. `size` is in multiples of the effect with 80% power."""
    plan, effect = (
        Sequential(prompts, variants),
        smallest_effect(prompts, ALPHA / variants) * Variation.usual().spread(1),
    )
    found, used = zip(*(sequential(rng, [size * effect] * variants, plan) for _ in range(trials)), strict=True)
    return (
        1 - np.mean(used),
        np.mean(found),
        rate(trials, lambda: np.mean(fixed(rng, [size * effect] * variants, prompts))),
    )


def screening_runs(rng, trials, rules, effect):
    """For 80% power on the one rule that has an effect: leaving one out at a time, and screening in both cases."""
    effects = [effect * WITHIN_A_PROMPT] + [0] * (rules - 1)
    alone = fewest(trials, lambda prompts: fixed(rng, effects, prompts)[0])
    even, uneven = (
        fewest(trials, lambda prompts, uneven=uneven: screened(rng, effects, prompts, uneven=uneven)[0])
        for uneven in (False, True)
    )
    return alone * (rules + 1), even * rows_for(rules), uneven * rows_for(rules)


def confirmed(rng, prompts):
    """Whether a pruned file that changes nothing is called equivalent, at the size that its screening chose."""
    found = screening(rng, [0] * 7, prompts)
    samples, _ = samples_to_confirm(prompts, [(margin := 0.5 * found.sd, found.noise)])
    means, codes = PROMPT * rng.normal(size=prompts), np.repeat(np.arange(prompts), samples)
    sides = (Scores(codes, means[codes] + WITHIN_A_PROMPT * rng.normal(size=len(codes))) for _ in "ab")
    return decide([(estimate(*sides), margin)])[0].verdict == "equivalent"


def real_pairs(path):
    """Each variant against the first, on each metric: the two sides' values, prompt by prompt."""
    table = score_table(read_scores(path).runs)
    baseline, *variants = table["variant"].unique()
    for metric, rows in table.groupby("metric", sort=False):
        wide = rows.pivot_table(index="prompt", columns="variant", values="value")
        for variant in variants:
            yield metric, variant, wide[[baseline, variant]].dropna().to_numpy()


def resampled(rng, pairs, size):
    drawn = pairs[rng.integers(len(pairs), size=size)]
    return drawn, estimate(*(Scores(np.arange(size), side) for side in drawn.T))


def real_coverage(rng, trials, pairs):
    def covers():
        low, high = resampled(rng, pairs, 20)[1].interval or (-np.inf, np.inf)
        return low <= np.diff(pairs).mean() <= high

    return rate(trials, covers)


def runs_against_unpaired(rng, trials, pairs):
    """The prompts for 80% power: by an unpaired t test over the same runs, and by bench."""

    def unpaired(size):
        drawn = pairs[rng.integers(len(pairs), size=size)]
        error = np.sqrt(drawn.var(axis=0, ddof=1).sum() / size)
        return abs(np.diff(drawn).mean()) > special.stdtrit(2 * size - 2, 1 - ALPHA / 2) * error

    return fewest(trials, unpaired), fewest(trials, lambda size: resampled(rng, pairs, size)[1].p < ALPHA)


def report_on_table(rng, trials, path):
    print(f"\n{path.name}: coverage at 20 prompts; prompts for 80% power, unpaired against bench")
    ratios, covered = {}, []
    for metric, variant, pairs in real_pairs(path):
        covered.append(real_coverage(rng, trials, pairs))
        line = f"  {metric}, {variant}: {covered[-1]:.1%}"
        if estimate(*(Scores(np.arange(len(pairs)), side) for side in pairs.T)).p < ALPHA:  # else there is no effect
            theirs, ours = runs_against_unpaired(rng, trials // 4, pairs)
            ratios.setdefault(metric, []).append(theirs / ours)
            line += f"; {theirs:,} against {ours:,}, ratio {theirs / ours:.1f}"
        print(line, flush=True)
    print(f"  coverage {min(covered):.1%} to {max(covered):.1%}, median {median(covered):.1%}")
    print(f"  median ratio over the metrics: {median(map(median, ratios.values())):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=4000)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    trials = arguments.trials
    print(f"Reports with a false finding, and coverage at 20 prompts (± {1.96 * (0.05 * 0.95 / trials) ** 0.5:.1%})")
    for shape in SHAPES:
        rates = ", ".join(f"{name} {share:.1%}" for name, share in false_findings(rng, trials, shape).items())
        print(f"  {shape}: {rates}; coverage {coverage(rng, trials, shape):.1%}", flush=True)
    print("\nStopping early, 40 prompts: runs saved; variants found, and by the fixed design")
    for variants, size in ((variants, size) for variants in (1, 3) for size in (0, 1, 2)):
        saved, found, by_fixed = stopping(rng, trials, 40, variants, size)
        print(
            f"  {variants} variants, {size} × the planned effect: {saved:.0%}; {found:.1%}, {by_fixed:.1%}", flush=True
        )
    print("\nRuns for 80% power among 20 rules: leaving one out, against screening")
    for effect in (1, 0.5):
        alone, *screenings = screening_runs(rng, trials // 8, 20, effect)
        even, uneven = (f"{runs:,}, ratio {alone / runs:.1f}" for runs in screenings)
        print(
            f"  {effect} SD of one prompt's runs: {alone:,} against {even}; with an uneven effect {uneven}", flush=True
        )
    for prompts in (10, 20):
        print(
            f"A harmless pruning is confirmed, {prompts} prompts: {rate(trials, partial(confirmed, rng, prompts)):.0%}"
        )
    for path in arguments.tables:
        report_on_table(rng, trials, path)


if __name__ == "__main__":
    main()
