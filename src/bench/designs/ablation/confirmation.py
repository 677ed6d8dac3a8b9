"""Comparing the pruned file with the whole one, on fresh runs."""

from dataclasses import replace
from typing import Any

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.family import compare_family
from bench.analysis.judge.compliance import COMPLIANCE_GOALS
from bench.analysis.scores.arrays import MetricScores
from bench.analysis.summary.ablation import ConfirmationSummary
from bench.analysis.summary.experiment import Comparison
from bench.designs.ablation import rule_compliance
from bench.designs.ablation.runs import AblationRuns
from bench.experiment.model import PRUNED, WHOLE


def confirm(runs: AblationRuns) -> ConfirmationSummary | None:
    planned = runs.ablation.confirmation
    if planned is None:
        return None
    contrasts = [_contrast(runs, metric, margin) for metric, margin in planned.margins.items()]
    comparisons = compare_family(contrasts, runs.metric_goals)
    # Rules that each stand in for the other all look needless, until they go together.
    compliance = runs.compliance["confirmation"]
    [pooled] = compare_family(
        [rule_compliance.pooled_contrast(runs.keys_of(planned.dropped), compliance)], COMPLIANCE_GOALS
    )
    pooled.variant = PRUNED
    pooled.prompts = pooled.units
    dropped = [runs.ablation.units[index] for index in planned.dropped]
    drops = [(unit.title, rule_compliance.drop_in_following(key, compliance)) for unit in dropped for key in unit.keys]
    broken = list(dict.fromkeys(title for title, drop in drops if drop and drop > rule_compliance.MARGIN / 2))
    unchecked = list(dict.fromkeys(title for title, drop in drops if drop is None))

    verdicts = {comparison.verdict for comparison in (*comparisons, pooled) if not _is_real_but_harmless(comparison)}
    verdict: Any = "equivalent"
    if runs.why_unfinished("confirmation"):
        verdict = "unfinished"
    elif verdicts & {"higher", "lower"}:
        verdict = "different"
    elif "inconclusive" in verdicts or broken or unchecked or runs.is_too_capped("confirmation"):
        verdict = "inconclusive"
    return ConfirmationSummary(
        runs=runs.finished["confirmation"],
        planned_runs=runs.planned["confirmation"],
        samples=planned.samples,
        power=planned.power,
        comparisons=comparisons,
        compliance=pooled,
        broken_rules=broken,
        unchecked_rules=unchecked,
        verdict=verdict,
        recommended=verdict == "equivalent",
    )


def _contrast(runs: AblationRuns, metric: str, planned_margin: float) -> Contrast:
    scores = {
        variant: runs.scores(metric, [(variant, prompt) for prompt in runs.experiment.prompts])
        for variant in (WHOLE, PRUNED)
    }
    column = MetricScores(metric, runs.metric_goals.info(metric), scores, runs.units)
    # Cost, tokens and time go by a share of the whole file's own mean, as in any report.
    margin = None if column.info.is_spend else planned_margin
    return replace(Contrast.between(PRUNED, column, [WHOLE], [PRUNED]), margin=margin)


def _is_real_but_harmless(comparison: Comparison) -> bool:
    """Whether a real difference is wholly within its margin. A shorter file always saves a few tokens."""
    return comparison.is_real and comparison.is_within_margin
