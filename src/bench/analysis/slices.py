"""The same scores cut in other ways: by factor, by the prompts' metadata, and over repeated samples."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations, product
from statistics import fmean
from typing import Any

import numpy as np

from bench.analysis.columns import Columns, is_win_rate
from bench.analysis.doubts import Doubts
from bench.analysis.stopping import Looks
from bench.analysis.summary import Breakdown, Effect, PassRate, Summary
from bench.errors import InputError
from bench.experiment.catalogue import DRIFT
from bench.stats.comparison import Estimate, Scores, step_of
from bench.stats.means import pass_at
from bench.stats.verdict import decide
from bench.words import suggestion

MOST_KEYS, MOST_VALUES = 6, 12
KS = (1, 2, 3, 5, 10)

Levels = Mapping[str, str]  # by factor


def _in_focus(summary: Summary) -> list[str]:
    varying = (c.metric for c in summary.comparisons if any(c.by_prompt.values()) and not c.metric.startswith(DRIFT))
    return [summary.primary] if summary.primary else list(dict.fromkeys(varying))


def factor_effects(summary: Summary, columns: Columns, doubts: Doubts) -> list[Effect]:
    """Each level against the baseline's, averaged over the other factors; then each two levels' interaction."""
    cells = {variant.name: variant.levels for variant in summary.variants}
    reference = cells[summary.baseline]
    others = {
        factor: [level for level in dict.fromkeys(cell[factor] for cell in cells.values()) if level != own]
        for factor, own in reference.items()
    }
    terms = [
        (metric, dict(zip(factors, levels, strict=True)))
        for metric in _in_focus(summary)
        for size in (1, 2)
        for factors in combinations(reference, size)
        for levels in product(*(others[factor] for factor in factors))
    ]

    def effects(left_out: Doubts) -> Iterator[Effect]:
        estimates = [_contrast(columns, metric, term, cells, left_out.prompts(metric, cells)) for metric, term in terms]
        margins = [columns.aims.margins.get(metric) for metric, _ in terms]
        findings = decide(list(zip(estimates, margins, strict=True)))
        for (metric, term), found, finding in zip(terms, estimates, findings, strict=True):
            name = " × ".join(f"{factor}={level}" for factor, level in term.items())
            labels = {"levels": term, "against": {factor: reference[factor] for factor in term}}
            yield Effect.of(
                found, finding, variant=name, metric=metric, exploratory=bool(summary.exploratory), **labels
            )

    found = list(effects(Doubts()))
    for effect, without in zip(found, effects(doubts) if doubts else found, strict=True):
        doubts.weigh(effect, without, cells, columns.aims)
        effect.outcome = effect.outcome if len(effect.levels) == 1 else None
    return found


def _contrast(
    columns: Columns, metric: str, term: Levels, cells: Mapping[str, Levels], left_out: Collection[str]
) -> Estimate:
    """An interaction is how much more one level does in the other's presence. Only whole prompts are balanced."""
    reference = cells[columns.baseline]
    sides: tuple[list[str], list[str]] = [], []
    for name, cell in cells.items():
        if all(cell[factor] in (level, reference[factor]) for factor, level in term.items()):
            at_reference = sum(cell[factor] == reference[factor] for factor in term)
            sides[at_reference % 2 == 0].append(name)
    return between(columns, metric, *sides, left_out, weight=len(term))


def between(
    columns: Columns, metric: str, first: list[str], second: list[str], left_out: Collection[str], weight: int = 1
) -> Estimate:
    """The mean of the `second` variants less that of the `first`, on the prompts that all of them have."""
    sides = [[columns.of(name, metric) for name in names] for names in (first, second)]
    prompts = reduce(
        np.intersect1d, (cell.prompts for side in sides for cell in side), columns.codes(left_out, invert=True)
    )
    runs = [cell.only(prompts) for side in sides for cell in side]
    before, after = (
        Scores(prompts, weight * np.mean([cell.only(prompts).prompt_means() for cell in side], axis=0))
        for side in sides
    )
    values = np.concatenate([cell.values for cell in runs])
    if not len(values):
        return Estimate(prompts, values)
    averaged = min(map(len, sides)) * len(values) / (len(runs) * len(prompts))  # runs behind the smaller side's mean
    step = step_of(values, counted=columns.aims.about(metric).counted) * weight / averaged
    squares = sum(float(((cell.values - cell.values.mean()) ** 2).sum()) for cell in runs)
    found = columns.contrast(before, after, metric, step)
    return replace(found, pooled_sd=math.sqrt(squares / max(len(values) - len(runs), 1)) if found.p is not None else 0)


def breakdowns(
    summary: Summary,
    columns: Columns,
    metadata: Mapping[str, Mapping[str, Any]],
    wanted: Sequence[str] = (),
    looks: Looks | None = None,
) -> list[Breakdown]:
    """By the `wanted` keys, or else by those that sort the prompts into a few groups."""
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for prompt, facts in metadata.items():
        for key, value in facts.items():
            for one in value if isinstance(value, list) else [value]:
                groups[key][str(one).lower() if isinstance(one, bool) else str(one)].append(prompt)
    for key in (key for key in wanted if key not in groups):
        raise InputError(f"--by: no prompt has the metadata {key!r}. {suggestion(key, groups)}")
    keys = (
        wanted
        or [key for key, some in groups.items() if 1 < len(some) <= min(MOST_VALUES, len(metadata) / 2)][:MOST_KEYS]
    )
    labels = [
        {"key": key, "value": value, "variant": variant.name, "metric": metric}
        for key in keys
        for metric in _in_focus(summary)
        for variant in summary.variants
        if variant.name != summary.baseline
        for value in sorted(groups[key])
    ]
    estimate = partial(looks.estimate, columns) if looks else columns.estimate
    estimates = [
        estimate(one["variant"], one["metric"], columns.codes(groups[one["key"]][one["value"]])) for one in labels
    ]
    findings = decide(
        [(found, columns.aims.margins.get(one["metric"])) for found, one in zip(estimates, labels, strict=True)]
    )
    return [
        Breakdown.of(found, finding, **one, exploratory=True)
        for one, found, finding in zip(labels, estimates, findings, strict=True)
        if len(found.prompts)
    ]


def pass_rates(summary: Summary, columns: Columns) -> Iterator[PassRate]:
    """For each k, over the prompts on which every variant has that many runs."""
    for metric, about in summary.metrics.items():
        scores = {variant.name: columns.of(variant.name, metric) for variant in summary.variants}
        values = np.concatenate([one.values for one in scores.values()])
        is_pass_or_fail = about.scale == (0, 1) or (metric not in columns.aims.known and len(np.unique(values)) == 2)
        if not is_pass_or_fail or is_win_rate(metric) or not np.isin(values, (0, 1)).all():
            continue
        size = len(columns.prompts)
        runs = {name: np.bincount(one.prompts, minlength=size) for name, one in scores.items()}
        passes = {name: np.bincount(one.prompts, one.values, size).astype(int) for name, one in scores.items()}
        fewest = np.min(list(runs.values()), axis=0)
        for k, name in product(
            sorted(k for k in {*KS, int(fewest.max(initial=0))} if 0 < k <= fewest.max(initial=0)), scores
        ):
            rates = [
                pass_at(k, *counts) for counts in zip(passes[name][fewest >= k], runs[name][fewest >= k], strict=True)
            ]
            any_passes, all_pass = map(fmean, zip(*rates, strict=True))
            yield PassRate(
                variant=name, metric=metric, k=k, prompts=len(rates), pass_at_k=any_passes, pass_all_k=all_pass
            )
