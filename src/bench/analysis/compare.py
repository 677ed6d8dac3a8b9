"""Every variant against the baseline, on every metric."""

from collections.abc import Collection, Mapping
from functools import reduce

import numpy as np

from bench.analysis.columns import NO_SCORES, Columns
from bench.analysis.stopping import Looks
from bench.analysis.summary import Comparison, Summary
from bench.experiment.catalogue import DRIFT, METRICS
from bench.stats.comparison import Estimate
from bench.stats.verdict import Finding, decide

Pair = tuple[str, str]  # variant, metric
PromptsOf = Mapping[str, Collection[str]]  # by variant


def compare(summary: Summary, columns: Columns, cut_short: PromptsOf, looks: Looks | None = None) -> None:
    """Fill in the metrics, means and comparisons. In `cut_short`, a run was capped or denied a tool."""
    order = {name: rank for rank, name in enumerate(METRICS)}
    metrics = sorted(
        dict.fromkeys([*columns.metrics, *filter(None, [summary.primary])]),
        key=lambda name: (name.startswith(DRIFT), name.startswith("judge."), order.get(name.removeprefix(DRIFT), -1)),
    )
    summary.prompts = len(columns.prompts)
    summary.metrics = {name: columns.aims.summary_of(name) for name in metrics}
    _fill_in_means(summary, columns)

    results = _analyse(summary, columns, {}, looks)
    without_capped = _analyse(summary, columns, cut_short, looks) if any(cut_short.values()) else results
    twins = {variant.name: variant.identical_to or variant.name for variant in summary.variants}
    prompt_ids = np.array(columns.prompts, dtype=object)
    for (variant, metric), (found, finding) in results.items():
        comparison = Comparison.of(found, finding, variant=variant, metric=metric)
        comparison.by_prompt = dict(zip(prompt_ids[found.prompts], found.differences.tolist(), strict=True))
        comparison.is_aa = twins[variant] == twins[summary.baseline]
        comparison.exploratory = bool(summary.exploratory) or summary.primary not in (None, metric)
        if (other := without_capped[variant, metric][1].verdict) != finding.verdict and metric != "denied_tools":
            comparison.verdict_without_capped = other
        stop = summary.stopping and summary.stopping.stops.get(variant)
        if stop and stop.outcome == "futile" and metric == summary.primary and not comparison.is_real:
            comparison.verdict, comparison.verdict_without_capped = "inconclusive", None  # it wasn't seen through
        columns.aims.weigh(comparison)
        summary.comparisons.append(comparison)


def _analyse(
    summary: Summary, columns: Columns, left_out: PromptsOf, looks: Looks | None
) -> dict[Pair, tuple[Estimate, Finding]]:
    """The primary metric's comparisons are one family, and all the rest another."""
    kept = {
        variant.name: columns.codes([*left_out.get(variant.name, ()), *left_out.get(summary.baseline, ())], invert=True)
        for variant in summary.variants
        if variant.name != summary.baseline
    }
    results: dict[Pair, tuple[Estimate, Finding]] = {}
    for is_primary in (True, False):
        family = [
            (name, metric) for metric in summary.metrics for name in kept if (metric == summary.primary) == is_primary
        ]
        as_decided = is_primary and not (left_out or summary.exploratory)
        estimates = [
            looks.estimate(columns, name, metric, kept[name], as_decided=as_decided)
            if looks
            else columns.estimate(name, metric, kept[name])
            for name, metric in family
        ]
        margins = [columns.aims.margins.get(metric) for _, metric in family]
        findings = decide(list(zip(estimates, margins, strict=True)), split=bool(looks) and is_primary)
        results |= zip(family, zip(estimates, findings, strict=True), strict=True)
    return results


def _fill_in_means(summary: Summary, columns: Columns) -> None:
    """Over the prompts that all variants have, or one that lacks a wordy prompt would look brief beside the rest."""
    targets = summary.setpoints.values if summary.setpoints else {}
    for metric in summary.metrics:
        found = {side.name: one for side in summary.variants if (one := columns.of(side.name, metric)) is not NO_SCORES}
        shared = reduce(np.intersect1d, (one.prompts for one in found.values())) if found else NO_SCORES.prompts
        for side in summary.variants:
            own = found.get(side.name)
            mean = float((own.only(shared) if len(shared) else own).prompt_means().mean()) if own else None
            side.means[metric] = mean
            if mean is not None and metric in targets:
                side.setpoint_distance[metric] = mean - targets[metric]
