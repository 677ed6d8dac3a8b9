"""Every variant against the baseline, on every metric."""

from functools import reduce

import numpy as np

from bench.analysis.columns import NO_SCORES, Columns
from bench.analysis.doubts import Doubts
from bench.analysis.judge_summary import STEADY
from bench.analysis.stopping import Looks
from bench.analysis.summary import Comparison, Summary
from bench.experiment.catalogue import DRIFT, METRICS
from bench.stats.verdict import decide

Pair = tuple[str, str]  # variant, metric


def compare(summary: Summary, columns: Columns, doubts: Doubts, looks: Looks | None = None) -> None:
    """Fill in the metrics, means and comparisons."""
    order = {name: rank for rank, name in enumerate(METRICS)}
    metrics = sorted(
        dict.fromkeys([*columns.metrics, *filter(None, [summary.primary])]),
        key=lambda name: (name.startswith(DRIFT), name.startswith("judge."), order.get(name.removeprefix(DRIFT), -1)),
    )
    summary.prompts = len(columns.prompts)
    summary.metrics = {name: columns.aims.summary_of(name) for name in metrics}
    _fill_in_means(summary, columns)

    results = _analyse(summary, columns, Doubts(), looks)
    without_doubted = _analyse(summary, columns, doubts, looks) if doubts else results
    twins = {variant.name: variant.identical_to or variant.name for variant in summary.variants}
    for (variant, metric), comparison in results.items():
        comparison.is_aa = without_doubted[variant, metric].is_aa = twins[variant] == twins[summary.baseline]
        comparison.exploratory = bool(summary.exploratory) or summary.primary not in (None, metric)
        doubts.weigh(comparison, without_doubted[variant, metric], (variant, summary.baseline), columns.aims)
        if _is_unsteady(summary, variant, metric):
            comparison.most_harm = None
        summary.comparisons.append(comparison)
    for metric, about in summary.metrics.items():
        has_values = any(columns.of(variant.name, metric).values.any() for variant in summary.variants)
        about.is_flat = metric != summary.primary and not has_values


def _analyse(summary: Summary, columns: Columns, doubts: Doubts, looks: Looks | None) -> dict[Pair, Comparison]:
    """The primary metric's comparisons are one family, and all the rest another."""
    others = [variant.name for variant in summary.variants if variant.name != summary.baseline]
    prompt_ids, results = np.array(columns.prompts, dtype=object), {}
    for is_primary in (True, False):
        metrics = [metric for metric in summary.metrics if (metric == summary.primary) == is_primary]
        family, estimates = [(name, metric) for metric in metrics for name in others], []
        for name, metric in family:
            kept = columns.codes(doubts.prompts(metric, (name, summary.baseline)), invert=True) if doubts else None
            as_decided = is_primary and not (doubts or summary.exploratory)
            estimates.append(
                looks.estimate(columns, name, metric, kept, as_decided=as_decided)
                if looks
                else columns.estimate(name, metric, kept)
            )
        margins = [columns.aims.margins.get(metric) for _, metric in family]
        findings = decide(list(zip(estimates, margins, strict=True)), split=bool(looks) and is_primary)
        for (name, metric), found, finding in zip(family, estimates, findings, strict=True):
            results[name, metric] = comparison = Comparison.of(found, finding, variant=name, metric=metric)
            comparison.by_prompt = dict(zip(prompt_ids[found.prompts], found.differences.tolist(), strict=True))
            stop = looks.stop_of(name) if looks and is_primary else None
            is_unproved = (stop and stop.outcome == "futile") or _is_unsteady(summary, name, metric)
            if comparison.verdict == "equivalent" and is_unproved:
                comparison.verdict = "inconclusive"
    return results


def _is_unsteady(summary: Summary, variant: str, metric: str) -> bool:
    """A judge that goes by the order of a pair makes a tie of everything."""
    records = summary.judge.pairwise if summary.judge else []
    return any((one.variant, one.metric) == (variant, metric) and one.consistency.value < STEADY for one in records)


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
