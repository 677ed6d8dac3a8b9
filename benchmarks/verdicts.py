"""How often bench's verdicts are wrong, and how many runs they take. Every figure comes from bench's own statistics.

python benchmarks/verdicts.py [--trials N] [--only PART] [--where COLUMN=VALUE] [SCORES.csv ...]
"""

import argparse
from collections import defaultdict
from functools import partial
from itertools import combinations, product
from pathlib import Path
from statistics import median

import numpy as np
from scipy import special
from simulation import AIMS, PROMPT, SHAPES, WITHIN_A_PROMPT, compared, screened, screening, simulate, stopped_early

from bench.analysis.scores.csv_layout import Selection
from bench.analysis.scores.from_csv import read_scores
from bench.analysis.scores.table import score_table
from bench.stats.estimators import PairedT
from bench.stats.paired import ALPHA
from bench.stats.plackett_burman import rows_for
from bench.stats.power import POWER, Sizing, Variation, samples_to_confirm
from bench.stats.sequential import Sequential

SIZES = ((20, 1), (20, 3), (100, 3))  # prompts and samples


def rate(trials, trial):
    return float(np.mean([trial() for _ in range(trials)]))


def fewest(trials, trial, lowest=2):
    """Find the smallest size at which a trial succeeds 80% of the time: by doubling, and then by halving the gap."""
    low = lowest - 1
    high = lowest
    while rate(trials, partial(trial, high)) < POWER:
        low, high = high, 2 * high
    while high - low > max(1, high // 50):
        middle = (low + high) // 2
        if rate(trials, partial(trial, middle)) >= POWER:
            high = middle
        else:
            low = middle
    return high


def any_is_real(comparisons):
    return any(comparison.is_real for comparison in comparisons)


def false_findings(rng, trials, shape):
    """Return the share of reports with any finding, when nothing has an effect."""
    plan = Sequential(20, 3)
    draw = partial(simulate, rng, [0] * 3, 20, shape=shape)
    return {
        "fixed, 20 × 1": rate(trials, lambda: any_is_real(compared(draw(1), shape))),
        "fixed, 20 × 3": rate(trials, lambda: any_is_real(compared(draw(3), shape))),
        "sequential, 20 × 3": rate(trials, lambda: any(stopped_early(draw(3), plan, shape)[0])),
        "screening, 11 rules × 10": rate(trials, lambda: any_is_real(screened(rng, [0] * 11, 10, shape, synergy=0.5))),
    }


def t_test_finds(runs):
    """Whether the paired t test alone, with its floor for ties, finds a difference: the yardstick for power."""
    differences = np.diff(np.nanmean(runs, axis=2), axis=0)[0]
    units = len(differences)
    squares = max(units * differences.var(), runs.shape[2] ** -2)
    return abs(differences.mean()) > special.stdtrit(units - 1, 1 - ALPHA / 2) * np.sqrt(squares / (units - 1) / units)


def accuracy(trials, draw, truth, shape):
    """Measure a comparison whose true difference is known. The margin is put right at that difference."""
    counts = defaultdict(int)
    for _ in range(trials):
        runs = draw()
        [found] = compared(runs, shape, margin=abs(truth))
        counts["coverage"] += found.ci_low is None or found.ci_low - 1e-12 <= truth <= found.ci_high + 1e-12
        counts["false equivalent"] += found.verdict == "equivalent"
        counts["power"] += found.is_real
        counts["power of t"] += t_test_finds(runs)
    return {name: number / trials for name, number in counts.items()}


def simulated_accuracy(rng, trials, shape, effect, prompts, samples):
    population = simulate(rng, [0], 200_000, 1, "normal")[0]
    truth = float((SHAPES[shape](population + effect) - SHAPES[shape](population)).mean())
    return accuracy(trials, partial(simulate, rng, [effect], prompts, samples, shape), truth, shape)


def rare_lapses(rng, trials, shape, share, prompts, samples):
    """Return the rate of false "equivalent" when all prompts tie, but for a `share` that lose one whole step."""

    def draw():
        runs = np.full((2, prompts, samples), float(AIMS.info(shape).scale[1]))
        runs[1, rng.random(prompts) < share] -= 1
        return runs

    return accuracy(trials, draw, -share, shape)["false equivalent"]


def with_missing_runs(rng, trials, prompts, samples):
    """Return how often a variant is falsely cheaper after losing its slowest tenth, and how often a true saving of a
    quarter is found with 3% of all runs lost at random."""

    def falsely_cheaper():
        runs = simulate(rng, [0], prompts, samples, "cost")
        runs[1][runs[1] > np.quantile(runs[1], 0.9)] = np.nan
        return compared(runs, "cost")[0].verdict == "lower"

    def found():
        runs = simulate(rng, [np.log(0.75) / 0.8], prompts, samples, "cost")
        runs[rng.random(runs.shape) < 0.03] = np.nan
        return compared(runs, "cost")[0].verdict == "lower"

    return rate(trials, falsely_cheaper), rate(trials, found)


def cluster_coverage(rng, trials, *, is_declared):
    """Four conversations of five prompts, each conversation with an effect of its own."""
    clusters = {str(prompt): str(prompt // 5) for prompt in range(20)}

    def covers():
        runs = simulate(rng, [0], 20)
        runs[1] += 0.5 * np.repeat(rng.normal(size=4), 5)[:, None]
        [found] = compared(runs, clusters=clusters if is_declared else None)
        return found.ci_low <= 0 <= found.ci_high

    return rate(trials, covers)


def stopping(rng, trials, prompts, variants, size):
    """Return the share of runs saved, and of variants found. `size` is in multiples of the effect with 80% power."""
    plan = Sequential(prompts, variants)
    effect = Sizing(PairedT(), Variation.usual().spread(1)).smallest_effect(prompts, ALPHA / variants)
    draw = partial(simulate, rng, [size * effect] * variants, prompts)
    found, used = zip(*(stopped_early(draw(), plan) for _ in range(trials)), strict=True)
    return 1 - np.mean(used), np.mean(found), rate(trials, lambda: np.mean([one.is_real for one in compared(draw())]))


def screening_runs(rng, trials, rules, effect):
    """For 80% power on the one rule that has an effect: leaving one out at a time, and screening in both cases."""
    effects = [effect * WITHIN_A_PROMPT] + [0] * (rules - 1)
    alone = fewest(trials, lambda prompts: compared(simulate(rng, effects, prompts))[0].is_real)
    even = fewest(trials, lambda prompts: screened(rng, effects, prompts)[0].is_real)
    uneven = fewest(trials, lambda prompts: screened(rng, effects, prompts, uneven=True)[0].is_real)
    return alone * (rules + 1), even * rows_for(rules), uneven * rows_for(rules)


def confirmed(rng, prompts):
    """Whether a pruned file that changes nothing is called equivalent, at the size that its screening chose."""
    tolerance = screening(rng, [0] * 7, prompts).tolerance
    samples, _ = samples_to_confirm([tolerance])
    runs = PROMPT * rng.normal(size=(prompts, 1)) + WITHIN_A_PROMPT * rng.normal(size=(2, prompts, samples))
    return compared(runs, margin=tolerance.margin)[0].verdict == "equivalent"


def resampled(rng, runs, prompts):
    return runs[:, rng.integers(runs.shape[1], size=prompts)]


def runs_against_unpaired(rng, trials, runs, shape="normal"):
    """Return the prompts for 80% power: by an unpaired t test over the same runs, and by bench."""

    def unpaired(prompts):
        means = resampled(rng, runs, prompts).mean(axis=2)
        error = np.sqrt(means.var(axis=1, ddof=1).sum() / prompts)
        return abs(np.diff(means.mean(axis=1))[0]) > special.stdtrit(2 * prompts - 2, 1 - ALPHA / 2) * error

    return fewest(trials, unpaired), fewest(trials, lambda size: compared(resampled(rng, runs, size), shape)[0].is_real)


def real_pairs(path, selection, wanted):
    """Yield each metric's shape, and for each two variants their runs on the prompts where none is missing."""
    scores = read_scores(path, selection)
    table = score_table(scores.runs)
    for metric, rows in table[table["metric"].isin(wanted or table["metric"])].groupby("metric", sort=False):
        is_spend = scores.metric_goals.info(metric).is_spend
        shape = "pass/fail" if rows["value"].isin((0, 1)).all() else "cost" if is_spend else "normal"
        wide = rows.pivot_table(index="prompt", columns=["variant", "sample"], values="value")
        for variants in combinations(rows["variant"].unique(), 2):
            both = wide[list(variants)].dropna()
            if len(both) >= 10:
                yield metric, shape, np.array([both[name].to_numpy() for name in variants])


def real_accuracy(rng, trials, runs, shape, prompts):
    def with_sides_shuffled():
        drawn = resampled(rng, runs, prompts)
        return np.where(rng.random((prompts, 1)) < 0.5, drawn, drawn[::-1])

    truth = float(np.diff(runs.mean(axis=(1, 2)))[0])
    figures = accuracy(trials, partial(resampled, rng, runs, prompts), truth, shape)
    figures["false findings"] = rate(trials, lambda: compared(with_sides_shuffled(), shape)[0].is_real)
    figures["power less t's"] = figures.pop("power") - figures.pop("power of t")
    if shape == "cost":  # also at the default margin, with the variant's costs scaled to lie right on it
        at_margin = runs * np.array([1, 1.1 * runs[0].mean() / runs[1].mean()])[:, None, None]
        verdicts = [compared(resampled(rng, at_margin, prompts), shape)[0].verdict for _ in range(trials)]
        figures["false equivalent at 10%"] = verdicts.count("equivalent") / trials
    if shape != "pass/fail":
        del figures["power less t's"]
    return figures


def report_on_tables(rng, trials, pairs):
    by_metric = defaultdict(list)
    for metric, shape, runs in pairs:
        by_metric[metric, shape].append(runs)
    for (metric, shape), every in by_metric.items():
        print(f"\n{metric}, resampled from {len(every)} pairs of variants: the mean (lowest to highest)")
        for prompts in (20, 40):
            found = [real_accuracy(rng, trials, runs, shape, prompts) for runs in every]
            spans = {name: [figures[name] for figures in found] for name in found[0]}
            texts = (f"{name} {np.mean(some):.1%} ({min(some):.1%} to {max(some):.1%})" for name, some in spans.items())
            print(f"  {prompts} prompts: {'; '.join(texts)}", flush=True)
        with_effect = [runs for runs in every if compared(runs, shape)[0].p_value < 0.001]
        if sizes := [runs_against_unpaired(rng, trials // 4, runs, shape) for runs in with_effect]:
            ratio = median(theirs / ours for theirs, ours in sizes)
            print(f"  prompts for 80% power, unpaired over bench: median {ratio:.1f} in {len(sizes)} pairs", flush=True)


def report_errors(rng, trials):
    print(f"Reports with a false finding (± {1.96 * (0.05 * 0.95 / trials) ** 0.5:.1%})")
    for shape in SHAPES:
        rates = ", ".join(f"{name} {share:.1%}" for name, share in false_findings(rng, trials, shape).items())
        print(f"  {shape}: {rates}", flush=True)
    print('\nOver effects of 0.2, 0.4 and 0.8 SD and three sizes: lowest coverage; highest false "equivalent"')
    for shape in SHAPES:
        cases = product((0.2, 0.4, 0.8), SIZES)
        found = [simulated_accuracy(rng, trials, shape, effect, *size) for effect, size in cases]
        line = f"  {shape}: {min(one['coverage'] for one in found):.1%}"
        line += f"; {max(one['false equivalent'] for one in found):.1%}"
        if shape == "pass/fail":
            gaps = (f"{one['power']:.0%} ({one['power of t']:.0%})" for one in found)
            line += f"; power (and the t test's): {', '.join(gaps)}"
        print(line, flush=True)
    print('\nHighest false "equivalent" when 5 to 20% of prompts lose a step, and the rest tie')
    for shape in ("pass/fail", "1 to 5"):
        rates = [
            rare_lapses(rng, trials, shape, share, *size) for share, size in product((0.05, 0.1, 0.17, 0.2), SIZES)
        ]
        print(f"  {shape}: {max(rates):.1%}", flush=True)
    print("\nMissing runs: falsely cheaper; a true saving of a quarter is found")
    for size in (*SIZES, (40, 1), (100, 1)):
        print("  {} × {}: {:.1%}; {:.0%}".format(*size, *with_missing_runs(rng, trials, *size)), flush=True)
    without, declared = (cluster_coverage(rng, trials, is_declared=choice) for choice in (False, True))
    print(f"\nCoverage with 4 clusters of 5 prompts: {declared:.1%}, and {without:.1%} if they aren't declared")


def report_savings(rng, trials):
    print("\nStopping early, 40 prompts: runs saved; variants found, and by the fixed design")
    for variants, size in product((1, 3), (0, 1, 2)):
        saved, found, by_fixed = stopping(rng, trials, 40, variants, size)
        print(f"  {variants} variants, {size} × the planned effect: {saved:.0%}; {found:.1%}, {by_fixed:.1%}")
    print("\nRuns for 80% power among 20 rules: leaving one out, against screening")
    for effect in (1, 0.5):
        alone, *screenings = screening_runs(rng, trials // 8, 20, effect)
        even, uneven = (f"{runs:,}, ratio {alone / runs:.1f}" for runs in screenings)
        print(f"  {effect} SD of one prompt's runs: {alone:,} against {even}; with an uneven effect {uneven}")
    for prompts in (10, 20):
        share = rate(trials, partial(confirmed, rng, prompts))
        print(f"A harmless pruning is equivalent on its metric, {prompts} prompts: {share:.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", choices=["errors", "savings", "tables"])
    parser.add_argument("--where", action="append", default=[], help="each gives one more selection of every table")
    parser.add_argument("--metric", action="append", help="by default, all of a table's")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    if arguments.only in (None, "errors"):
        report_errors(rng, arguments.trials)
    if arguments.only in (None, "savings"):
        report_savings(rng, arguments.trials)
    selections = [Selection(where=[text.split("=", 1)]) for text in arguments.where] or [Selection()]
    sources = product(arguments.tables, selections)
    pairs = (one for path, selection in sources for one in real_pairs(path, selection, arguments.metric))
    report_on_tables(rng, arguments.trials, pairs)


if __name__ == "__main__":
    main()
