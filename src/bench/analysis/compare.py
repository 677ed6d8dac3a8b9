"""Every variant against the baseline, on every metric."""

from dataclasses import replace
from functools import reduce

import numpy as np

from bench.analysis.columns import Column, Columns
from bench.analysis.contrast import Contrast
from bench.analysis.family import compare_family
from bench.analysis.judge_summary import STEADY
from bench.analysis.sensitivity import Exclusions
from bench.analysis.stopping import Looks
from bench.analysis.summary import Comparison, Summary
from bench.experiment.catalogue import COST, DRIFT, METRICS, PASSED
from bench.stats.paired import NO_INDICES, pair


def compare(summary: Summary, columns: Columns, exclusions: Exclusions, looks: Looks | None = None) -> None:
    """Fill in the metrics, means and comparisons."""
    order = {name: rank for rank, name in enumerate(METRICS)}
    metrics = sorted(
        dict.fromkeys([*columns.metrics, *filter(None, [summary.primary])]),
        key=lambda name: (name.startswith(DRIFT), name.startswith("judge."), order.get(name.removeprefix(DRIFT), -1)),
    )
    summary.prompts = len(columns.units.prompts)
    summary.units = len(columns.units.names)
    for metric in metrics:
        summary.metrics[metric] = columns.aims.summary_of(metric)
        summary.metrics[metric].is_flat = metric != summary.primary and not columns[metric].every_run.values.any()

    others = [variant.name for variant in summary.variants if variant.name != summary.baseline]
    for is_primary in (True, False):  # the primary metric's comparisons are one family, and all the rest another
        family = [metric for metric in metrics if (metric == summary.primary) == is_primary]
        contrasts = [_contrast(summary, columns[metric], name, looks) for metric in family for name in others]
        summary.comparisons += compare_family(contrasts, columns.aims, exclusions, split=bool(looks) and is_primary)
    for comparison in summary.comparisons:
        comparison.exploratory = bool(summary.exploratory) or summary.primary not in (None, comparison.metric)
        if _is_unsteady(summary, comparison.variant, comparison.metric):
            comparison.most_harm = None
    for metric in metrics:
        _fill_in_means(summary, columns[metric])
    summary.leading = [summary.primary] if summary.primary else _leading_metrics(summary, columns)


def _contrast(summary: Summary, column: Column, variant: str, looks: Looks | None) -> Contrast:
    twins = {one.name: one.identical_to or one.name for one in summary.variants}
    contrast = replace(
        Contrast.between(variant, column, [summary.baseline], [variant]),
        is_aa=twins[variant] == twins[summary.baseline],
        can_be_equivalent=not _is_unsteady(summary, variant, column.metric),
    )
    if looks is None:
        return contrast
    contrast = looks.adjusted(contrast)
    if column.metric != summary.primary:
        return contrast
    stop = looks.stop_of(variant)
    if stop and stop.outcome == "futile":
        contrast = replace(contrast, can_be_equivalent=False)
    if stop and not summary.exploratory:  # later scores can't make a finding that the look didn't
        contrast = replace(contrast, least_p=looks.decisions[stop.look - 1].p_values[variant] or 1)
    return contrast


def _is_unsteady(summary: Summary, variant: str, metric: str) -> bool:
    """Whether the judge went by the order of each pair, which makes a tie of everything."""
    records = summary.judge.pairwise if summary.judge else []
    return any((one.variant, one.metric) == (variant, metric) and one.consistency.value < STEADY for one in records)


def _fill_in_means(summary: Summary, column: Column) -> None:
    """Take each mean over the prompts that its comparison covers, so that it agrees with the verdict beside it."""
    baseline = column.of(summary.baseline)
    others = [scores for name, scores in column.scores.items() if name != summary.baseline]
    shared = reduce(np.union1d, (np.intersect1d(baseline.prompts, one.prompts) for one in others), NO_INDICES)
    targets = summary.setpoints.values if summary.setpoints else {}
    for variant in summary.variants:
        own = column.of(variant.name)
        if len(shared):
            own = own.only(shared)
        means = pair([own], [own], column.units.of_prompt).after
        mean = float(means.mean()) if len(means) else None
        variant.means[column.metric] = mean
        if mean is not None and column.metric in targets:
            variant.setpoint_distance[column.metric] = mean - targets[column.metric]


def _leading_metrics(summary: Summary, columns: Columns) -> list[str]:
    """Choose pass rate and cost, or with neither, the metric on which each variant differs most clearly."""
    compared = [one for one in summary.comparisons if one.prompts and not summary.metrics[one.metric].is_flat]
    roles = {columns.aims.roles.get(role, role) for role in (PASSED, COST)}
    if usual := [name for name in summary.metrics if name in roles and any(c.metric == name for c in compared)]:
        return sorted(usual, key=lambda name: columns.aims.about(name).is_spend)
    clearest: dict[str, Comparison] = {}
    for comparison in sorted(compared or summary.comparisons, key=lambda one: (not one.significant, one.p_value or 2)):
        clearest.setdefault(comparison.variant, comparison)
    return list(dict.fromkeys(comparison.metric for comparison in clearest.values()))
