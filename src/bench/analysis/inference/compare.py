"""Every variant against the baseline, on every metric."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.inference.sensitivity import Exclusions
from bench.analysis.inference.stopping_rule import StoppingRule
from bench.analysis.scores.arrays import MetricScores, ScoreArrays
from bench.analysis.summary.experiment import Comparison, Summary
from bench.analysis.summary.judge import STEADY, Proportion
from bench.experiment.metric_info import COST, METRICS, PASSED, info_of, underlying
from bench.stats.paired import NO_INDICES, pair


def compare(
    summary: Summary,
    arrays: ScoreArrays,
    exclusions: Exclusions,
    stopping: StoppingRule | None = None,
    headline: Sequence[str] = (),
) -> None:
    """Fill in the metrics, means and comparisons."""
    summary.chosen = [summary.primary] if summary.primary else [name for name in headline if name in arrays.metrics]
    order = {name: rank for rank, name in enumerate(METRICS)}
    metrics = sorted(
        dict.fromkeys([*arrays.metrics, *filter(None, [summary.primary])]),
        key=lambda name: (info_of(name).source == "drift", info_of(name).is_judged, order.get(underlying(name), -1)),
    )
    summary.prompts = len(arrays.units.prompts)
    summary.units = len(arrays.units.names)
    for metric in metrics:
        summary.metrics[metric] = arrays.metric_goals.summary_of(metric)
        summary.metrics[metric].is_flat = metric not in summary.chosen and not arrays[metric].every_run.values.any()

    others = [variant.name for variant in summary.variants if variant.name != summary.baseline]
    for is_chosen in (True, False):  # the chosen metrics' comparisons are one family, and all the rest another
        family = [metric for metric in metrics if (metric in summary.chosen) == is_chosen]
        contrasts = [_contrast(summary, arrays[metric], name, stopping) for metric in family for name in others]
        summary.comparisons += compare_family(
            contrasts, arrays.metric_goals, exclusions, split=bool(stopping) and is_chosen
        )
    for comparison in summary.comparisons:
        comparison.exploratory = summary.is_exploratory(comparison.metric)
        if _is_unsteady(summary, comparison.variant, comparison.metric):
            comparison.most_harm = None
    for metric in metrics:
        _fill_in_means(summary, arrays[metric])
    summary.leading = summary.chosen or _leading_metrics(summary, arrays)


def _contrast(summary: Summary, column: MetricScores, variant: str, stopping: StoppingRule | None) -> Contrast:
    identical_variants = {one.name: one.identical_to or one.name for one in summary.variants}
    contrast = replace(
        Contrast.between(variant, column, [summary.baseline], [variant]),
        is_aa=identical_variants[variant] == identical_variants[summary.baseline],
        can_be_equivalent=not _is_unsteady(summary, variant, column.metric),
    )
    if stopping is None:
        return contrast
    contrast = stopping.adjusted(contrast)
    if column.metric != summary.primary:
        return contrast
    return stopping.as_decided(contrast, is_exploratory=bool(summary.exploratory))


def _is_unsteady(summary: Summary, variant: str, metric: str) -> bool:
    """Whether the judge went by the order of each pair, which makes a tie of everything."""
    records = summary.judge.pairwise if summary.judge else []
    return any((one.variant, one.metric) == (variant, metric) and one.consistency.value < STEADY for one in records)


def _fill_in_means(summary: Summary, column: MetricScores) -> None:
    """Take each mean over the prompts that its comparison covers, so that it agrees with the verdict beside it."""
    baseline = column.of(summary.baseline)
    others = [scores for name, scores in column.scores.items() if name != summary.baseline]
    shared = reduce(np.union1d, (np.intersect1d(baseline.prompts, one.prompts) for one in others), NO_INDICES)
    targets = summary.setpoints.values if summary.setpoints else {}
    is_chosen_pass_rate = column.metric == PASSED and PASSED in summary.chosen and column.info.scale == (0, 1)
    for variant in summary.variants:
        own = column.of(variant.name)
        if len(shared):
            own = own.only(shared)
        means = pair([own], [own], column.units.of_prompt).after
        mean = float(means.mean()) if len(means) else None
        variant.means[column.metric] = mean
        if mean is not None and is_chosen_pass_rate:
            variant.pass_rate = Proportion.among(mean, len(means))
        if mean is not None and column.metric in targets:
            variant.setpoint_distance[column.metric] = mean - targets[column.metric]


def _leading_metrics(summary: Summary, arrays: ScoreArrays) -> list[str]:
    """Choose pass rate and cost, or with neither, the metric on which each variant differs most clearly."""
    compared = [one for one in summary.comparisons if one.prompts and not summary.metrics[one.metric].is_flat]
    roles = {arrays.metric_goals.roles.get(role, role) for role in (PASSED, COST)}
    usual = [name for name in summary.metrics if name in roles and any(c.metric == name for c in compared)]
    if usual:
        return sorted(usual, key=lambda name: arrays.metric_goals.info(name).is_spend)
    clearest: dict[str, Comparison] = {}
    for comparison in sorted(compared or summary.comparisons, key=lambda one: (not one.significant, one.p_value or 2)):
        clearest.setdefault(comparison.variant, comparison)
    return list(dict.fromkeys(comparison.metric for comparison in clearest.values()))
