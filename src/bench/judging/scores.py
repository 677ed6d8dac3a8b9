"""Rulings as scores. A score that lacks one of its parts is missing, never worked out from the rest."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from bench.experiment.loading.judge import win_metric
from bench.experiment.model import Rubric
from bench.judging import questions
from bench.judging.panel import PanelResult
from bench.judging.questions import UNDECIDED, JudgeQuestion, criterion_name


def scores_of(rulings: Sequence[PanelResult], rubric: Rubric) -> dict[str, float]:
    named: dict[str, float | None] = {}
    criteria: dict[str, float | None] = {}
    rules = []
    for ruling in rulings:
        if ruling.item.kind is questions.RULES:
            rules.append(ruling.score)
        else:
            (criteria if ruling.item.kind is questions.CRITERIA else named)[ruling.item.name] = ruling.score

    if rubric.has_total and (marks := _whole([named[name] for name in rubric.dimensions])):
        dimensions, (low, high) = rubric.dimensions.values(), rubric.scale
        shares = [
            (mark - one.scale[0]) / (one.scale[1] - one.scale[0]) for mark, one in zip(marks, dimensions, strict=True)
        ]
        named["total"] = round(low + (high - low) * fmean(shares, [one.weight or 0 for one in dimensions]), 10)
    if marks := _whole([criteria[criterion_name(text)] for text in rubric.criteria]):
        named["criteria"] = fmean(marks)
    if marks := _whole([criteria[criterion_name(text)] for text in rubric.critical]):
        named["critical"] = float(min(marks) == 1)
    if marks := [mark for mark in _whole(rules) if mark != UNDECIDED]:
        named["compliance"] = fmean(marks)
    return {f"judge.{name}": score for name, score in named.items() if score is not None}


def metrics_fed_by(item: JudgeQuestion, rubric: Rubric) -> list[str]:
    if item.kind is questions.PAIRWISE:
        return [win_metric(item.name)]
    if item.kind is questions.CRITERIA:
        return ["judge.critical" if item.text in rubric.critical else "judge.criteria"]
    if item.kind is questions.RULES:
        return ["judge.compliance"]
    is_weighed = item.kind is questions.DIMENSIONS and rubric.has_total
    return [f"judge.{item.name}", *["judge.total"] * is_weighed] if item.scale or item.choices else []


def _whole(scores: Sequence[float | None]) -> list[float]:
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
        """A judge whose choice follows the order has no preference."""
        if self.shown_first.score is None or self.shown_second.score is None:
            return None
        return self.shown_first.score if self.is_consistent else UNDECIDED
