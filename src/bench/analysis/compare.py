"""Every variant against the baseline, on every metric."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from bench.analysis.drift import FEWEST_SEQUENCES
from bench.analysis.summary import Comparison, MetricSummary, Summary
from bench.experiment.catalogue import DRIFT, METRICS, WIN, About, about
from bench.experiment.grading import judged_metrics
from bench.experiment.model import Scoring
from bench.stats.comparison import Estimate, Scores, estimate
from bench.stats.verdict import Finding, decide, effect_label

Pair = tuple[str, str]  # variant, metric
EVEN = 0.5
NO_SCORES = Scores(np.empty(0, np.intp), np.empty(0))


@dataclass(frozen=True)
class Aims:
    goals: Mapping[str, str] = field(default_factory=dict)
    margins: Mapping[str, float] = field(default_factory=dict)
    known: Mapping[str, About] = field(default_factory=dict)  # what the experiment says of its metrics
    # By variant, the prompts on which a run was capped or denied a tool.
    cut_short: Mapping[str, Collection[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, scoring: Scoring, cut_short: Mapping[str, Collection[str]] | None = None) -> "Aims":
        own = {name: about(name)._replace(counted=not metric.python) for name, metric in scoring.metrics.items()}
        known = METRICS | own | judged_metrics(scoring.judge, scoring.rubrics)
        return cls(scoring.goals, scoring.margins, known, cut_short or {})

    def about(self, metric: str) -> About:
        return self.known.get(metric) or about(metric)._replace(counted=False)

    def summary_of(self, metric: str) -> MetricSummary:
        known = self.about(metric)
        return MetricSummary(label=known.label, judged=metric.startswith("judge."), scale=known.scale)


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
    summary.metrics = {name: aims.summary_of(name) for name in metrics}
    for metric in filter(is_win_rate, metrics):  # against itself, the baseline would win half
        if len(contested := codes[table["metric"] == metric]):
            scores.setdefault((summary.baseline, metric), Scores(contested, np.full(len(contested), EVEN)))

    _fill_in_means(summary, scores)

    others = [variant.name for variant in summary.variants if variant.name != summary.baseline]

    def analyse(left_out: Mapping[str, Collection[str]]) -> dict[Pair, tuple[Estimate, Finding]]:
        estimates = {}
        for variant in others:
            kept = np.flatnonzero(~names.isin([*left_out.get(variant, ()), *left_out.get(summary.baseline, ())]))
            for metric in metrics:
                sides = (scores.get((side, metric), NO_SCORES).only(kept) for side in (summary.baseline, variant))
                found = (
                    win_rate(*sides) if is_win_rate(metric) else estimate(*sides, counted=aims.about(metric).counted)
                )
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


def is_win_rate(metric: str) -> bool:
    return metric == WIN or metric.startswith(f"{WIN}.")


def win_rate(even: Scores, wins: Scores) -> Estimate:
    """A pair is lost or won whole. The baseline's half has no spread to pool, and no rate lies beyond 0 or 1."""
    found = estimate(even, wins, step=1)
    interval = found.interval and (max(found.interval[0], -EVEN), min(found.interval[1], EVEN))
    return replace(found, interval=interval, pooled_sd=float(wins.values.std(ddof=1)) if len(wins.values) > 1 else 0)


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
