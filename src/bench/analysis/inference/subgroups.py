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

MAX_KEYS = 6
MAX_VALUES = 12
KS = (1, 2, 3, 5, 10)

Levels = Mapping[str, str]  # by factor


def _in_focus(summary: Summary) -> list[str]:
    varying = (
        comparison.metric
        for comparison in summary.comparisons
        if any(comparison.by_prompt.values()) and info_of(comparison.metric).source != "drift"
    )
    return summary.leading if summary.chosen else list(dict.fromkeys([*summary.leading, *varying]))


def factor_effects(summary: Summary, arrays: ScoreArrays, exclusions: Exclusions) -> list[Effect]:
    """Compare each level with the baseline's, averaged over the other factors. Then test each two levels together."""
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
    contrasts = [_factor_contrast(arrays[metric], term, cells, reference) for metric, term in terms]
    effects = []
    for comparison, (_, term) in zip(compare_family(contrasts, arrays.metric_goals, exclusions), terms, strict=True):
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
    arrays: ScoreArrays,
    metadata: Mapping[str, Mapping[str, Any]],
    wanted: Sequence[str] = (),
    stopping: StoppingRule | None = None,
) -> list[Breakdown]:
    """Compare within groups of prompts: by the `wanted` keys, or else by those that make a few groups."""
    groups = _prompts_by_metadata(metadata)
    for key in wanted:
        if key not in groups:
            raise InputError(f"--by: no prompt has the metadata {key!r}. {suggestion(key, groups)}")
    most_values = min(MAX_VALUES, len(metadata) / 2)
    keys = wanted or [key for key, by_value in groups.items() if 1 < len(by_value) <= most_values][:MAX_KEYS]
    members = {(key, value): arrays.units.numbers(groups[key][value]) for key in keys for value in groups[key]}
    others = [variant.name for variant in summary.variants if variant.name != summary.baseline]
    labels = []
    contrasts = []
    for key, metric, variant in product(keys, _in_focus(summary), others):
        whole = Contrast.between(variant, arrays[metric], [summary.baseline], [variant])
        whole = stopping.adjusted(whole) if stopping else whole
        for value in sorted(groups[key]):
            labels.append({"key": key, "value": value, "exploratory": True, "outcome": None})
            contrasts.append(whole.only(members[key, value]))
    comparisons = compare_family(contrasts, arrays.metric_goals)
    return [Breakdown(**dict(one) | label) for one, label in zip(comparisons, labels, strict=True) if one.prompts]


def _prompts_by_metadata(metadata: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, list[str]]]:
    """Group the prompts by key, and then by value. A list puts its prompt in several groups."""
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for prompt, facts in metadata.items():
        for key, given in facts.items():
            values = given if isinstance(given, list) else [given]
            for value in values:
                text = str(value).lower() if isinstance(value, bool) else str(value)
                groups[key][text].append(prompt)
    return groups


def pass_rates(summary: Summary, arrays: ScoreArrays) -> Iterator[PassRate]:
    """Estimate pass@k and pass^k, over the prompts on which every variant has k runs."""
    size = len(arrays.units.prompts)
    for metric in summary.metrics:
        if not _is_pass_or_fail(arrays[metric], is_known=metric in arrays.metric_goals.known):
            continue
        scores = {variant.name: arrays[metric].of(variant.name) for variant in summary.variants}
        runs = {name: np.bincount(own.prompts, minlength=size) for name, own in scores.items()}
        passes = {name: np.bincount(own.prompts, own.values, size).astype(int) for name, own in scores.items()}
        shared_runs = np.min(list(runs.values()), axis=0)
        largest_k = int(shared_runs.max(initial=0))
        ks = sorted(k for k in {*KS, largest_k} if 0 < k <= largest_k)
        for k, name in product(ks, scores):
            enough = shared_runs >= k
            rates = [pass_at(k, *counts) for counts in zip(passes[name][enough], runs[name][enough], strict=True)]
            any_passes, all_pass = map(fmean, zip(*rates, strict=True))
            yield PassRate(
                variant=name, metric=metric, k=k, prompts=len(rates), pass_at_k=any_passes, pass_all_k=all_pass
            )


def _is_pass_or_fail(column: MetricScores, *, is_known: bool) -> bool:
    values = set(np.unique(column.every_run.values).tolist())
    if column.info.scale == (0, 1):
        return values <= {0, 1} and column.info.source != "win"
    return values == {0, 1} and not is_known
