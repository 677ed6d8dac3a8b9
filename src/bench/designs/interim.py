"""A sequential batch's looks: taking the next, and reading estimates in the light of those taken."""

import time
from collections.abc import Sequence
from dataclasses import replace

from bench.analysis.inference.contrast import Contrast
from bench.analysis.inference.preregistration import prompts_giving
from bench.analysis.inference.sensitivity import worst_case
from bench.analysis.scores.arrays import ScoreArrays
from bench.analysis.summary.experiment import Stop, StoppingSummary
from bench.stats.estimate import SMALLEST_P, Estimate
from bench.stats.sequential import Outcome, Sequential
from bench.stats.verdict import Verdict
from bench.store.batch import Batch
from bench.store.records import InterimDecision


class InterimAnalyses:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.decisions = list(batch.decisions)
        self.order = list(dict.fromkeys(planned.prompt for planned in batch.full_plan))
        self.variants = batch.experiment.variants
        rank_of = {prompt: rank for rank, prompt in enumerate(self.order, 1)}
        units = batch.scoring.units(prompts_giving(batch.scoring.primary, batch.experiment))
        ranks = sorted(max(rank_of[prompt] for prompt in unit) for unit in units) or [len(self.order)]
        self.ranks = self.decisions[0].ranks if self.decisions else ranks
        self.design = Sequential(len(self.ranks), len(self.variants) - 1)
        self.sizes = [*(self.ranks[size - 1] for size in self.design.sizes[:-1]), len(self.order)]

    @property
    def is_over(self) -> bool:
        return bool(self.decisions) and "open" not in self.decisions[-1].outcomes.values()

    @property
    def prompts_due(self) -> list[str]:
        """List the prompts that the next look needs, or that the last one had."""
        return self.order[: self.sizes[self._current_look]]

    @property
    def _current_look(self) -> int:
        return len(self.decisions) - 1 if self.is_over else len(self.decisions)

    def take(self, arrays: ScoreArrays, metric: str, definition: str, given_up: Sequence[str]) -> InterimDecision:
        p_values: dict[str, float | None] = {}
        outcomes: dict[str, Outcome] = {}
        for name in self.variants:
            if name != arrays.baseline and not self.stop_of(name):
                contrast = Contrast.between(name, arrays[metric], [arrays.baseline], [name])
                contrast = contrast.only(arrays.units.numbers(self.prompts_due))
                p_values[name], outcomes[name] = self._outcome(contrast, arrays.metric_goals.summary_of(metric).goal)
        return InterimDecision(
            at=time.time(),
            prompts=len(self.prompts_due),
            ranks=self.ranks,
            primary=definition,
            baseline=arrays.baseline,
            p_values=p_values,
            outcomes=outcomes,
            given_up=list(given_up),
        )

    def _outcome(self, contrast: Contrast, goal: str | None) -> tuple[float | None, Outcome]:
        look = len(self.decisions)
        found = contrast.estimate()
        has_enough = len(found.pairs.units) >= min(2, len(self.ranks))  # one prompt must never end a batch of many
        p = found.p if has_enough else None
        outcome = self.design.outcome(p, look)
        if outcome == "real":
            verdict: Verdict = "higher" if (found.difference or 0) > 0 else "lower"
            if self.design.outcome(worst_case(contrast, found, verdict, goal).p, look) != "real":
                outcome = self.design.outcome(None, look)  # missing runs can't make a winner
        return p, outcome

    def stop_of(self, variant: str) -> Stop | None:
        for look, decision in enumerate(self.decisions, 1):
            outcome = decision.outcomes.get(variant, "open")
            if outcome != "open":
                return Stop(look=look, prompts=decision.prompts, outcome=outcome)
        return None

    def adjusted(self, contrast: Contrast) -> Contrast:
        """Give a variant's contrast the p and the interval of the look at which that variant stopped."""
        stop = self.stop_of(contrast.name)
        look = stop.look - 1 if stop else self._current_look

        def adjust(found: Estimate) -> Estimate:
            if found.p is None:
                return found
            if stop is None and not self.is_over:  # a verdict between looks would be a peek
                return found.untested("undecided")
            return replace(found, p=max(min(self.design.repeated_p(found.p, look), 1), SMALLEST_P))

        return replace(contrast, alpha=self.design.interval_alphas[look], adjust=adjust)

    def as_decided(self, contrast: Contrast, *, is_exploratory: bool) -> Contrast:
        stop = self.stop_of(contrast.name)
        if stop is None:
            return contrast
        if stop.outcome == "futile":
            contrast = replace(contrast, can_be_equivalent=False)
        if is_exploratory:
            return contrast
        p_at_the_look = self.decisions[stop.look - 1].p_values[contrast.name]
        return replace(contrast, least_p=p_at_the_look or 1)  # later scores can't make a finding that the look didn't

    def summary(self) -> StoppingSummary:
        planned = len(self.batch.full_plan)
        given_up = sum(len(decision.given_up) for decision in self.decisions)
        stops = {name: self.stop_of(name) for name in self.variants}
        return StoppingSummary(
            looks=self.sizes,
            thresholds=self.design.thresholds,
            taken=len(self.decisions),
            stops={name: stop for name, stop in stops.items() if stop},
            fixed_runs=planned,
            runs_saved=planned - len(self.batch.plan) - given_up,
            runs_given_up=given_up,
        )
