"""From a family of contrasts to verdicts. Every verdict in every report comes from here."""

from collections.abc import Sequence

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.sensitivity import NO_EXCLUSIONS, Exclusions, worst_case
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.summary.experiment import Comparison
from bench.stats.estimate import Estimate
from bench.stats.verdict import Finding, decide, effect_label, prompts_needed


def compare_family(
    contrasts: Sequence[Contrast],
    metric_goals: MetricGoals,
    exclusions: Exclusions = NO_EXCLUSIONS,
    *,
    split: bool = False,
) -> list[Comparison]:
    """Test the contrasts under one correction: Holm's, or with `split` an even share of alpha for each."""
    comparisons = _compare(contrasts, metric_goals, split)
    trimmed = _compare([exclusions.trim(one) for one in contrasts], metric_goals, split) if exclusions else comparisons
    for contrast, comparison, without_excluded in zip(contrasts, comparisons, trimmed, strict=True):
        exclusions.set_outcome(contrast, comparison, without_excluded, metric_goals)
    return comparisons


def _compare(contrasts: Sequence[Contrast], metric_goals: MetricGoals, split: bool) -> list[Comparison]:
    estimates = [contrast.estimate() for contrast in contrasts]
    margins = [
        metric_goals.margin_of(contrast.column.metric, found.baseline_mean)
        if contrast.margin is None
        else contrast.margin
        for contrast, found in zip(contrasts, estimates, strict=True)
    ]
    findings = decide(list(zip(estimates, margins, strict=True)), split=split)
    tests = sum(found.p is not None for found in estimates)
    comparisons = [_comparison(*one, tests) for one in zip(contrasts, estimates, findings, strict=True)]
    if not any(contrast.missing_runs for contrast in contrasts):
        return comparisons

    worst_cases = [
        (worst_case(contrast, found, one.verdict, metric_goals.summary_of(one.metric).goal), one.margin or 0)
        for contrast, found, one in zip(contrasts, estimates, comparisons, strict=True)
    ]
    for comparison, at_worst in zip(comparisons, decide(worst_cases, split=split), strict=True):
        if comparison.verdict not in ("inconclusive", at_worst.verdict):
            comparison.verdict_without_missing = comparison.verdict
            comparison.verdict = "inconclusive"
            comparison.significant = False
    return comparisons


def _comparison(contrast: Contrast, found: Estimate, finding: Finding, tests: int) -> Comparison:
    column = contrast.column
    ci_low, ci_high = found.interval or (None, None)
    d_low, d_high = finding.d_interval or (None, None)
    comparison = Comparison(
        variant=contrast.name,
        metric=column.metric,
        prompts=len(found.pairs.prompts),
        units=len(found.pairs.units),
        baseline_mean=found.baseline_mean,
        variant_mean=found.variant_mean,
        difference=found.difference,
        ci_low=ci_low,
        ci_high=ci_high,
        bounds=found.bounds,
        p_value=found.p,
        p_adjusted=finding.p_adjusted,
        cohens_d=finding.d,
        d_low=d_low,
        d_high=d_high,
        effect=effect_label(finding.d),
        significant=finding.significant,
        verdict=finding.verdict,
        test=found.method,
        margin=finding.margin,
        is_rare=found.is_rare,
        is_aa=contrast.is_aa,
        by_prompt=dict(zip(column.units.names[found.pairs.units], found.pairs.differences.tolist(), strict=True)),
    )
    if finding.verdict == "inconclusive":
        comparison.prompts_needed = prompts_needed(found, finding.margin or 0, tests)
    if finding.verdict == "equivalent" and not contrast.can_be_equivalent:
        comparison.verdict = "inconclusive"
    if column.info.scale == (0, 1):
        comparison.shown_as = "points"
    elif column.info.is_spend and found.baseline_mean and found.baseline_mean > 0:
        comparison.shown_as = "percent"
        comparison.percent = comparison.as_percent(found.difference)
        comparison.percent_low = comparison.as_percent(ci_low and max(ci_low, -found.baseline_mean))  # −100% is free
        comparison.percent_high = comparison.as_percent(ci_high)
    return comparison
