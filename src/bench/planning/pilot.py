"""Costs and spreads: measured on an earlier batch, or else assumed."""

import math
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import numpy as np

from bench.analysis.inference.contrast import Contrast
from bench.analysis.scores.arrays import EVEN, ScoreArrays
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.scores.table import score_table
from bench.experiment.metric_info import info_of
from bench.experiment.model import Variant
from bench.stats.estimate import Estimator
from bench.stats.estimators import PairedProportions, PairedT
from bench.stats.power import Variation
from bench.store.batch import Batch
from bench.store.spend import Spend

MIN_TO_MEASURE = 5  # runs or pairs


class TurnCost(NamedTuple):
    usd: float | None
    seconds: float


class Pilot:
    """An earlier batch's costs and spreads. Its means stay unread, so planning doesn't count as viewing its results."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._turn_costs: dict[str, dict[str, list[TurnCost]]] = defaultdict(
            lambda: defaultdict(list)
        )  # model, variant
        every_run = []
        for run, scores in Scorer(batch):
            every_run.append(scores)
            turns = len(run.turns) or 1
            model = batch.experiment.variant(run.variant).agent.model
            cost = TurnCost(run.cost_usd and run.cost_usd / turns, scores.values["seconds"] / turns)
            self._turn_costs[model][run.variant].append(cost)
        self.variants = list(dict.fromkeys(scores.variant for scores in every_run))
        self.arrays = ScoreArrays(score_table(every_run), batch.scoring.baseline, MetricGoals.of(batch.scoring), {})
        self.judges: dict[str | None, Spend] = defaultdict(Spend)
        for attempt in batch.attempts():
            if attempt.kind == "judge" and attempt.state == "done":
                self.judges[attempt.judge].add(attempt.cost_usd)

    def per_turn(self, variant: Variant) -> TurnCost | None:
        """Average the turns of this variant, or else those of other variants on its model."""
        by_variant = self._turn_costs[variant.agent.model]
        turns = by_variant.get(variant.name) or [turn for turns in by_variant.values() for turn in turns]
        if not turns:
            return None
        costs = [turn.usd for turn in turns if turn.usd is not None]
        return TurnCost(fmean(costs) if costs else None, fmean(turn.seconds for turn in turns))

    def mean_spend(self, metric: str) -> float | None:
        """Average cost, tokens or time over all variants together, which shows nothing of how they differ."""
        column = self.arrays[metric]
        values = column.every_run.values
        return float(values.mean()) if column.info.is_spend and len(values) else None

    def variation(self, metric: str) -> tuple[Variation, int] | None:
        """Return the metric's variance components, and the number of pairs behind them.

        That number is 0 if only the runs' own spread is known.
        """
        column = self.arrays[metric]
        contrasts = [Contrast.between(name, column, [self.arrays.baseline], [name]) for name in self.variants]
        estimates = [contrast.estimate() for contrast in contrasts]
        # Ties show only that differences are rare, not how they would spread if a variant had an effect.
        estimates = [one for one in estimates if np.count_nonzero(one.pairs.differences) >= MIN_TO_MEASURE]
        if any(estimate.pooled_sd and estimate.spread for estimate in estimates):
            sd = math.sqrt(fmean(estimate.pooled_sd**2 for estimate in estimates))
            spread = math.sqrt(fmean(estimate.spread**2 for estimate in estimates))
            samples = fmean(estimate.pairs.samples for estimate in estimates)
            pairs = min(len(estimate.pairs.units) for estimate in estimates)
            return Variation.measured(sd, spread, samples, self._noise(metric)), pairs
        variances = [
            scores.values.var(ddof=1)
            for scores in column.scores.values()
            if np.count_nonzero(scores.values != np.median(scores.values)) >= MIN_TO_MEASURE
        ]
        return (Variation.usual(math.sqrt(fmean(variances))), 0) if any(variances) else None

    def _noise(self, metric: str) -> float | None:
        column = self.arrays[metric]
        by_variant = [scores.noise() for scores in column.scores.values()]
        noises = [noise for noise in by_variant if noise is not None]
        if not noises:
            return None
        return fmean(noises) / 2 if column.info.source == "win" else fmean(noises)  # a win holds both sides' noise


def usual_variation(metric: str, metric_goals: MetricGoals) -> Variation | None:
    if info_of(metric).source == "win":  # a win is already a difference
        return Variation.measured(0.45, 0.45, 1, None)
    scale = metric_goals.info(metric).scale
    if scale:
        return Variation.usual((scale[1] - scale[0]) / (2 if scale == (0, 1) else 4))
    usual_sd = info_of(metric).usual_sd
    return Variation.usual(usual_sd) if usual_sd else None


def usual_estimator(metric: str, metric_goals: MetricGoals) -> Estimator:
    """Guess the estimator that the report will use, before there is a score to choose it by."""
    if info_of(metric).source == "win":
        return PairedProportions(limit=EVEN)
    if info_of(metric).is_pass_or_fail:
        return PairedProportions()
    info = metric_goals.info(metric)
    is_in_whole_steps = info.counted and info.scale != (0, 1)
    return PairedT(float(is_in_whole_steps), info.scale[1] - info.scale[0] if info.scale else math.inf)
