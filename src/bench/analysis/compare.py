"""Every variant against the baseline, on every metric."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from bench.analysis.drift import FEWEST_SEQUENCES
from bench.analysis.summary import Comparison, MetricSummary, Summary
from bench.experiment.catalogue import DRIFT, METRICS, about
from bench.stats.comparison import Estimate, Scores, estimate
from bench.stats.verdict import Finding, decide, effect_label

Pair = tuple[str, str]  # variant, metric
NO_SCORES = Scores(np.empty(0, np.intp), np.empty(0))


@dataclass(frozen=True)
class Aims:
    goals: Mapping[str, str] = field(default_factory=dict)
    margins: Mapping[str, float] = field(default_factory=dict)
    counted: Collection[str] = ()  # the metrics known to move in whole units
    # By variant, the prompts on which a run was capped or denied a tool.
    cut_short: Mapping[str, Collection[str]] = field(default_factory=dict)


def compare(summary: Summary, table: pd.DataFrame, aims: Aims) -> None:
    """Fill in the summary's metrics, means and comparisons."""
    codes, names = pd.factorize(table["prompt"])
    values = table["value"].to_numpy()
    groups = table.groupby(["variant", "metric"], sort=False).indices if len(table) else {}
    scores: dict[object, Scores] = {pair: Scores(codes[rows], values[rows]) for pair, rows in groups.items()}
    present = [*table["metric"].unique(), *([summary.primary] if summary.primary else [])]
    order = {name: rank for rank, name in enumerate(METRICS)}
    metrics = sorted(
        dict.fromkeys(present),
        key=lambda name: (name.startswith(DRIFT), name.startswith("judge."), order.get(name.removeprefix(DRIFT), -1)),
    )
    summary.prompts = len(names)
    summary.metrics = {
        name: MetricSummary(label=about(name).label, judged=name.startswith("judge.")) for name in metrics
    }

    _fill_in_means(summary, scores)

    others = [variant.name for variant in summary.variants if variant.name != summary.baseline]

    def analyse(left_out: Mapping[str, Collection[str]]) -> dict[Pair, tuple[Estimate, Finding]]:
        estimates = {}
        for variant in others:
            kept = np.flatnonzero(~names.isin([*left_out.get(variant, ()), *left_out.get(summary.baseline, ())]))
            for metric in metrics:
                sides = (scores.get((side, metric), NO_SCORES).only(kept) for side in (summary.baseline, variant))
                found = estimate(*sides, counted=metric in aims.counted)
                if metric.startswith(DRIFT) and 0 < len(found.prompts) < FEWEST_SEQUENCES:
                    found = found.untested("descriptive")
                estimates[variant, metric] = found
        return _decided(estimates, summary.primary, aims)

    results = analyse({})
    without_capped = analyse(aims.cut_short) if any(aims.cut_short.values()) else results
    twins = {variant.name: variant.identical_to or variant.name for variant in summary.variants}
    prompt_ids = np.array(names, dtype=object)
    for metric in sorted(metrics, key=lambda name: name != summary.primary):
        for variant in others:
            found_estimate, finding = results[variant, metric]
            comparison = _comparison(variant, metric, found_estimate, finding)
            comparison.by_prompt = dict(
                zip(prompt_ids[found_estimate.prompts], found_estimate.differences.tolist(), strict=True)
            )
            comparison.is_aa = twins[variant] == twins[summary.baseline]
            comparison.exploratory = bool(summary.exploratory) or summary.primary not in (None, metric)
            if (other := without_capped[variant, metric][1].verdict) != finding.verdict and metric != "denied_tools":
                comparison.verdict_without_capped = other
            comparison.outcome = _outcome(comparison, summary, aims)
            summary.comparisons.append(comparison)


def _fill_in_means(summary: Summary, scores: Mapping[object, Scores]) -> None:
    """Over the prompts that all variants have, or one that lacks a wordy prompt would look brief beside the rest."""
    targets = summary.setpoints.values if summary.setpoints else {}
    for metric in summary.metrics:
        found = {side.name: one for side in summary.variants if (one := scores.get((side.name, metric)))}
        shared = reduce(np.intersect1d, (one.prompts for one in found.values())) if found else NO_SCORES.prompts
        for side in summary.variants:
            own = found.get(side.name)
            mean = float((own.only(shared) if len(shared) else own).prompt_means().mean()) if own else None
            side.means[metric] = mean
            if mean is not None and metric in targets:
                side.setpoint_distance[metric] = mean - targets[metric]


def _decided(estimates: dict[Pair, Estimate], primary: str | None, aims: Aims) -> dict[Pair, tuple[Estimate, Finding]]:
    """The primary metric's comparisons are one family, and all the rest another."""
    results: dict[Pair, tuple[Estimate, Finding]] = {}
    for is_primary in (True, False):
        family = [pair for pair in estimates if (pair[1] == primary) == is_primary]
        findings = decide([(estimates[pair], aims.margins.get(pair[1])) for pair in family])
        results |= {pair: (estimates[pair], finding) for pair, finding in zip(family, findings, strict=True)}
    return results


def _comparison(variant: str, metric: str, found: Estimate, finding: Finding) -> Comparison:
    (ci_low, ci_high), (d_low, d_high) = found.interval or (None, None), finding.d_interval or (None, None)
    return Comparison(
        variant=variant,
        metric=metric,
        prompts=len(found.prompts),
        baseline_mean=found.baseline_mean,
        variant_mean=found.variant_mean,
        difference=found.difference,
        ci_low=ci_low,
        ci_high=ci_high,
        p_value=found.p,
        p_adjusted=finding.p_adjusted,
        cohens_d=finding.d,
        d_low=d_low,
        d_high=d_high,
        effect=effect_label(finding.d),
        significant=finding.significant,
        verdict=finding.verdict,
        test=found.test,
        margin=finding.margin,
        prompts_needed=finding.prompts_needed,
        is_rare=found.is_rare,
    )


def _outcome(comparison: Comparison, summary: Summary, aims: Aims) -> Literal["better", "worse"] | None:
    if not comparison.significant or comparison.is_aa:
        return None
    metric, setpoints = comparison.metric, summary.setpoints
    if metric not in aims.goals and setpoints and setpoints.counter == "bench" and metric in setpoints.values:
        before, after = (
            abs((mean or 0) - setpoints.values[metric]) for mean in (comparison.baseline_mean, comparison.variant_mean)
        )
        if abs(after - before) <= (comparison.margin or 0):  # it overshot, to about as far on the other side
            return None
        is_better = after < before
    elif goal := aims.goals.get(metric) or about(metric).better:
        is_better = comparison.verdict == goal
    else:
        return None
    if is_better and comparison.verdict_without_capped:  # a run that was cut off looks brief and cheap
        return None
    return "better" if is_better else "worse"
