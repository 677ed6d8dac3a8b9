"""A panel's results as scores. A score that lacks one of its parts is missing, never worked out from the rest."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from bench.experiment.loading.judge import win_metric
from bench.experiment.model import Rubric
from bench.judging import questions
from bench.judging.panel import PanelResult
from bench.judging.questions import UNDECIDED, JudgeQuestion, criterion_name


def scores_of(results: Sequence[PanelResult], rubric: Rubric) -> dict[str, float]:
    """Compute a run's judged metrics, by name."""
    named: dict[str, float | None] = {}
    criteria: dict[str, float | None] = {}
    rules = []
    for result in results:
        if result.item.kind is questions.RULES:
            rules.append(result.score)
        elif result.item.kind is questions.CRITERIA:
            criteria[result.item.name] = result.score
        else:
            named[result.item.name] = result.score

    if rubric.has_total:
        named["total"] = _total(_all_or_none([named[name] for name in rubric.dimensions]), rubric)
    met = _all_or_none([criteria[criterion_name(text)] for text in rubric.criteria])
    if met:
        named["criteria"] = fmean(met)
    critical = _all_or_none([criteria[criterion_name(text)] for text in rubric.critical])
    if critical:
        named["critical"] = 1.0 if min(critical) == 1 else 0.0
    applicable = [score for score in _all_or_none(rules) if score != UNDECIDED]
    if applicable:
        named["compliance"] = fmean(applicable)
    return {f"judge.{name}": score for name, score in named.items() if score is not None}


def _total(scores: list[float], rubric: Rubric) -> float | None:
    """Take the weighted mean of the dimensions, each as a share of its scale, and put it on the rubric's scale."""
    if not scores:
        return None
    shares = []
    weights = []
    for score, dimension in zip(scores, rubric.dimensions.values(), strict=True):
        worst, best = dimension.scale
        shares.append((score - worst) / (best - worst))
        weights.append(dimension.weight or 0)
    low, high = rubric.scale
    return round(low + (high - low) * fmean(shares, weights), 10)


def metrics_fed_by(item: JudgeQuestion, rubric: Rubric) -> list[str]:
    if item.kind is questions.PAIRWISE:
        return [win_metric(item.name)]
    if item.kind is questions.CRITERIA:
        return ["judge.critical" if item.text in rubric.critical else "judge.criteria"]
    if item.kind is questions.RULES:
        return ["judge.compliance"]
    if not (item.scale or item.choices):  # free text
        return []
    metrics = [f"judge.{item.name}"]
    if item.kind is questions.DIMENSIONS and rubric.has_total:
        metrics.append("judge.total")
    return metrics


def _all_or_none(scores: Sequence[float | None]) -> list[float]:
    """Return the scores, or an empty list if any is missing."""
    return [] if None in scores else [score or 0 for score in scores]


class PairwiseResult(NamedTuple):
    """A run against its opponent, in both orders."""

    shown_first: PanelResult
    shown_second: PanelResult

    @property
    def is_consistent(self) -> bool:
        return (self.shown_first.score or 0) + (self.shown_second.score or 0) == 1

    @property
    def win(self) -> float | None:
        """Return 1 for a win and 0 for a loss. A choice that follows the order is a tie."""
        if self.shown_first.score is None or self.shown_second.score is None:
            return None
        return self.shown_first.score if self.is_consistent else UNDECIDED
