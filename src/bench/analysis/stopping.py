"""A sequential batch's looks: taking the next, and reading estimates in the light of those taken."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bench.analysis.columns import Columns
from bench.analysis.looks import prompts_giving
from bench.analysis.summary import Stop, StoppingSummary
from bench.stats.comparison import SMALLEST_P, Estimate
from bench.stats.sequential import Sequential
from bench.store.batch import Batch
from bench.store.records import Decision


class Looks:
    def __init__(self, batch: Batch) -> None:
        self.batch, self.decisions = batch, list(batch.decisions)
        self.order = list(dict.fromkeys(slot.prompt for slot in batch.full_plan))
        self.variants = batch.experiment.variants
        giving = set(prompts_giving(batch.scoring.primary, batch.experiment))
        ranks = [rank for rank, prompt in enumerate(self.order, 1) if prompt in giving] or [len(self.order)]
        self.ranks = self.decisions[0].ranks if self.decisions else ranks
        self.design = Sequential(len(self.ranks), len(self.variants) - 1)
        self.sizes = [*(self.ranks[size - 1] for size in self.design.sizes[:-1]), len(self.order)]

    @property
    def is_over(self) -> bool:
        return bool(self.decisions) and "open" not in self.decisions[-1].outcomes.values()

    @property
    def prompts_due(self) -> list[str]:
        """All that the next look needs, or that the last one had."""
        return self.order[: self.sizes[len(self.decisions) - self.is_over]]

    def take(self, columns: Columns, metric: str, definition: str, given_up: Sequence[str]) -> Decision:
        still_open = (name for name in self.variants if name != columns.baseline and not self.stop_of(name))
        estimates = {name: columns.estimate(name, metric, columns.codes(self.prompts_due)) for name in still_open}
        fewest = min(2, len(self.ranks))  # one prompt's own runs must never end a batch of many
        p_values = {name: found.p if len(found.prompts) >= fewest else None for name, found in estimates.items()}
        return Decision(
            at=time.time(),
            prompts=len(self.prompts_due),
            ranks=self.ranks,
            primary=definition,
            baseline=columns.baseline,
            p_values=p_values,
            outcomes={name: self.design.outcome(p, len(self.decisions)) for name, p in p_values.items()},
            given_up=list(given_up),
        )

    def stop_of(self, variant: str) -> Stop | None:
        for look, decision in enumerate(self.decisions, 1):
            if (outcome := decision.outcomes.get(variant, "open")) != "open":
                return Stop(look=look, prompts=decision.prompts, outcome=outcome)
        return None

    def estimate(
        self, columns: Columns, variant: str, metric: str, only: NDArray[np.intp] | None, *, as_decided: bool = False
    ) -> Estimate:
        """With the p and interval of the look at which the variant stopped. `as_decided` takes that look's own p."""
        stop = self.stop_of(variant)
        look = stop.look - 1 if stop else len(self.decisions) - self.is_over
        found = columns.estimate(variant, metric, only, self.design.interval_alphas[look])
        if stop is None and not self.is_over and found.p is not None:  # a verdict between looks would be a peek
            return found.untested("undecided")
        p = self.decisions[look].p_values[variant] if as_decided and stop else found.p
        return replace(found, p=p and max(min(self.design.repeated_p(p, look), 1), SMALLEST_P))

    def summary(self) -> StoppingSummary:
        planned = len(self.batch.full_plan)
        given_up = sum(len(decision.given_up) for decision in self.decisions)
        return StoppingSummary(
            looks=self.sizes,
            thresholds=self.design.thresholds,
            taken=len(self.decisions),
            stops={name: stop for name in self.variants if (stop := self.stop_of(name))},
            fixed_runs=planned,
            runs_saved=planned - len(self.batch.plan) - given_up,
            runs_given_up=given_up,
        )
