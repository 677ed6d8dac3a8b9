"""Checking that a verdict doesn't rest on runs that are missing, or on runs whose scores may mislead."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

from bench.analysis.inference.contrast import Contrast, Side
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.summary.experiment import Comparison
from bench.experiment.metric_info import info_of
from bench.stats.estimate import Estimate
from bench.stats.verdict import Verdict

PromptsByVariant = Mapping[str, Collection[str]]
SIDES: tuple[Side, Side] = ("before", "after")


def worst_case(contrast: Contrast, found: Estimate, verdict: Verdict, goal: str | None) -> Estimate:
    """Estimate again, as if the missing runs had gone against the verdict.

    Runs aren't lost at random: the slowest fail or are cut off most often. So a missing run is put one standard
    deviation past the worst run on its prompt.
    """
    if verdict == "inconclusive" or not contrast.missing_runs:
        return found
    step = found.pooled_sd or found.estimator.step or abs(found.difference or 0)
    # A pair lacks a winner whichever of its runs is missing, so a win rate has no side to spare.
    is_directed = goal in ("lower", "higher") and contrast.column.info.source != "win"
    if verdict == "equivalent":
        steps = [step if goal == "lower" else -step] if is_directed else [step, -step]
        redone = [contrast.with_missing_runs(side, one).estimate() for side, one in product(SIDES, steps)]
        return max([found, *redone], key=lambda one: max(map(abs, one.bounds or (float("inf"),))))

    sign = 1 if verdict == "higher" else -1
    against: dict[Side, float] = {"before": sign * step, "after": -sign * step}
    winner: Side = "after" if verdict == goal else "before"
    sides = [winner] if is_directed else SIDES
    redone = [contrast.with_missing_runs(side, against[side]).estimate() for side in sides]
    redone = [one if sign * (one.difference or 0) > 0 else replace(one, p=1) for one in redone]
    return max([found, *redone], key=lambda one: one.p or 1)


@dataclass(frozen=True)
class Exclusions:
    """The prompts whose scores may mislead. Each verdict is also worked out without them."""

    cut_short: PromptsByVariant = field(default_factory=dict)  # a run was capped or denied a tool
    blanked: PromptsByVariant = field(default_factory=dict)  # the judge didn't see all of a reply

    def __bool__(self) -> bool:
        return any(self.cut_short.values()) or any(self.blanked.values())

    def trim(self, contrast: Contrast) -> Contrast:
        excluded = _prompts_of(self.cut_short, contrast.variants)
        if self._is_blanked(contrast):
            excluded |= _prompts_of(self.blanked, contrast.variants)
        return contrast.only(contrast.column.units.numbers(excluded, invert=True)) if excluded else contrast

    def set_outcome(
        self, contrast: Contrast, comparison: Comparison, trimmed: Comparison, metric_goals: MetricGoals
    ) -> None:
        """Fill in the comparison's outcome, given how it comes out without the excluded prompts."""
        is_affected = trimmed.prompts < comparison.prompts and comparison.metric != "denied_tools"
        if is_affected and trimmed.verdict != comparison.verdict:
            comparison.verdict_without_capped = trimmed.verdict
        metric_goals.set_outcome(comparison)
        if not is_affected:
            return
        metric_goals.set_outcome(trimmed)
        comparison.outcome_without_capped = trimmed.outcome
        harms = [comparison.most_harm, trimmed.most_harm]
        comparison.most_harm = None if None in harms else max(harm or 0 for harm in harms)
        comparison.is_blanked = self._is_blanked(contrast)
        if comparison.is_blanked and comparison.verdict_without_capped:  # what was cut may be just what was asked for
            comparison.outcome = None

    def _is_blanked(self, contrast: Contrast) -> bool:
        return info_of(contrast.column.metric).is_judged and any(map(self.blanked.get, contrast.variants))


NO_EXCLUSIONS = Exclusions()


def _prompts_of(by_variant: PromptsByVariant, variants: Iterable[str]) -> set[str]:
    return {prompt for name in variants for prompt in by_variant.get(name, ())}
