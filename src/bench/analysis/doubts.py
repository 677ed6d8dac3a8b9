"""Runs whose scores may mislead."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from bench.analysis.aims import Aims
from bench.analysis.summary import Comparison

PromptsOf = Mapping[str, Collection[str]]  # by variant


@dataclass(frozen=True)
class Doubts:
    """The prompts whose scores may mislead. Each verdict is also worked out without them."""

    cut_short: PromptsOf = field(default_factory=dict)  # a run was capped or denied a tool
    blanked: PromptsOf = field(default_factory=dict)  # the judge didn't see all of a reply

    def __bool__(self) -> bool:
        return any(self.cut_short.values()) or any(self.blanked.values())

    def prompts(self, metric: str, variants: Iterable[str]) -> set[str]:
        kinds = [self.cut_short, *([self.blanked] if metric.startswith("judge.") else [])]
        return {prompt for name in variants for kind in kinds for prompt in kind.get(name, ())}

    def weigh(self, comparison: Comparison, without: Comparison, variants: Collection[str], aims: Aims) -> None:
        """Fill in the comparison's outcome, given how it comes out `without` the doubted prompts."""
        is_doubted = without.prompts < comparison.prompts and comparison.metric != "denied_tools"
        if is_doubted and without.verdict != comparison.verdict:
            comparison.verdict_without_capped = without.verdict
        aims.weigh(comparison)
        if not is_doubted:
            return
        aims.weigh(without)
        comparison.outcome_without_capped = without.outcome
        harms = [comparison.most_harm, without.most_harm]
        comparison.most_harm = None if None in harms else max(harm or 0 for harm in harms)
        comparison.is_blanked = comparison.metric.startswith("judge.") and any(map(self.blanked.get, variants))
        if comparison.is_blanked and comparison.verdict_without_capped:  # what was cut may be just what was asked for
            comparison.outcome = None
