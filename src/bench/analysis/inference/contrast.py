"""One question that a report answers: how do these runs differ from those, on one metric?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from bench.analysis.scores.arrays import MetricScores
from bench.analysis.scores.drift import MIN_SEQUENCES
from bench.experiment.metric_info import info_of
from bench.stats.estimate import Estimate, estimate
from bench.stats.paired import ALPHA, Indices, Scores, pair

Side = Literal["before", "after"]


@dataclass(frozen=True)
class Contrast:
    name: str  # of the variant, or of the group, factor or rule
    column: MetricScores
    before: Sequence[Scores]  # a side with several variants stands for their mean
    after: Sequence[Scores]
    variants: Sequence[str] = ()  # on both sides
    weight: int = 1  # 2 for an interaction
    margin: float | None = None  # in place of the metric's own
    is_aa: bool = False  # the sides are configured alike
    can_be_equivalent: bool = True
    # A design that stops early sets these three.
    alpha: float = ALPHA  # of the interval
    least_p: float = 0
    adjust: Callable[[Estimate], Estimate] = lambda found: found

    @classmethod
    def between(cls, name: str, column: MetricScores, before: Sequence[str], after: Sequence[str]) -> Self:
        return cls(name, column, [*map(column.of, before)], [*map(column.of, after)], [*before, *after])

    @property
    def missing_runs(self) -> int:
        return sum(len(scores.missing) for scores in (*self.before, *self.after))

    def only(self, prompts: Indices) -> Self:
        before = [scores.only(prompts) for scores in self.before]
        after = [scores.only(prompts) for scores in self.after]
        return replace(self, before=before, after=after, least_p=0)

    def estimate(self) -> Estimate:
        column = self.column
        pairs = pair(self.before, self.after, column.units.of_prompt)
        found = estimate(pairs, column.estimator, self.alpha).scaled(self.weight)
        if info_of(column.metric).source == "drift" and 0 < len(pairs.prompts) < MIN_SEQUENCES:
            return found.untested("descriptive")
        if column.info.source == "win" and len(pairs.runs[-1]) > 1:  # the baseline's one half has no spread to pool
            found = replace(found, pooled_sd=float(pairs.runs[-1].std(ddof=1)))
        return self.adjust(replace(found, p=found.p and max(found.p, self.least_p)))

    def with_missing_runs(self, side: Side, step: float) -> Self:
        """Score one side's missing runs, each `step` beyond the most extreme run of any variant on its prompt."""
        values = self.column.beyond_every_run(step)
        filled = [scores.filled(values) for scores in getattr(self, side)]
        return replace(self, before=filled) if side == "before" else replace(self, after=filled)
