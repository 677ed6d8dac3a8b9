"""The same scores cut in other ways: by factor, by the prompts' metadata, and over repeated samples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from statistics import fmean
from typing import Any

import numpy as np

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.inference.sensitivity import Exclusions
from bench.analysis.inference.stopping_rule import StoppingRule
from bench.analysis.scores.arrays import MetricScores, ScoreArrays
from bench.analysis.summary.experiment import Breakdown, Effect, PassRate, Summary
from bench.errors import InputError
from bench.experiment.metric_info import info_of
from bench.stats.means import pass_at
from bench.text import suggestion

MAX_KEYS, MAX_VALUES = 6, 12
KS = (1, 2, 3, 5, 10)

Levels = Mapping[str, str]  # by factor


def _in_focus(summary: Summary) -> list[str]:
    varying = (
        c.metric for c in summary.comparisons if any(c.by_prompt.values()) and info_of(c.metric).source != "drift"
    )
    return summary.leading if summary.primary else list(dict.fromkeys([*summary.leading, *varying]))


def factor_effects(summary: Summary, columns: ScoreArrays, exclusions: Exclusions) -> list[Effect]:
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
    contrasts = [_factor_contrast(columns[metric], term, cells, reference) for metric, term in terms]
    effects = []
    for comparison, (_, term) in zip(compare_family(contrasts, columns.metric_goals, exclusions), terms, strict=True):
        comparison.exploratory = bool(summary.exploratory)
        if len(term) > 1:  # an interaction is neither better nor worse
            comparison.outcome = None
        effects.append(Effect(**dict(comparison), levels=term, against={name: reference[name] for name in term}))
    return effects


def _factor_contrast(column: MetricScores, term: Levels, cells: Mapping[str, Levels], reference: Levels) -> Contrast:
    """Contrast one level with the baseline's. With two, ask how much more one does in the other's presence."""
    before: list[str] = []
    after: list[str] = []
    for name, cell in cells.items():
        if all(cell[factor] in (level, reference[factor]) for factor, level in term.items()):
            at_reference = sum(cell[factor] == reference[factor] for factor in term)
            (before if at_reference % 2 else after).append(name)
    name = " × ".join(f"{factor}={level}" for factor, level in term.items())
    return replace(Contrast.between(name, column, before, after), weight=len(term))


def breakdowns(
    summary: Summary,
    columns: ScoreArrays,
    metadata: Mapping[str, Mapping[str, Any]],
    wanted: Sequence[str] = (),
    stopping: StoppingRule | None = None,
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
        or [key for key, some in groups.items() if 1 < len(some) <= min(MAX_VALUES, len(metadata) / 2)][:MAX_KEYS]
    )
    members = {(key, value): columns.units.numbers(groups[key][value]) for key in keys for value in groups[key]}
    others = [variant.name for variant in summary.variants if variant.name != summary.baseline]
    labels = []
    contrasts = []
    for key, metric, variant in product(keys, _in_focus(summary), others):
        whole = Contrast.between(variant, columns[metric], [summary.baseline], [variant])
        whole = stopping.adjusted(whole) if stopping else whole
        for value in sorted(groups[key]):
            labels.append({"key": key, "value": value, "exploratory": True, "outcome": None})
            contrasts.append(whole.only(members[key, value]))
    comparisons = compare_family(contrasts, columns.metric_goals)
    return [Breakdown(**dict(one) | label) for one, label in zip(comparisons, labels, strict=True) if one.prompts]


def pass_rates(summary: Summary, columns: ScoreArrays) -> Iterator[PassRate]:
    """For each k, over the prompts on which every variant has that many runs."""
    for metric, about in summary.metrics.items():
        scores = {variant.name: columns[metric].of(variant.name) for variant in summary.variants}
        values = columns[metric].every_run.values
        is_pass_or_fail = about.scale == (0, 1) or (
            metric not in columns.metric_goals.known and len(np.unique(values)) == 2
        )
        if not is_pass_or_fail or info_of(metric).source == "win" or not np.isin(values, (0, 1)).all():
            continue
        size = len(columns.units.prompts)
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
