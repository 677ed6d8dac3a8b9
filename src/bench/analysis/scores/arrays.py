"""A score table as arrays: a column for each metric, with the estimator that suits it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.scores.goals import MetricGoals
from bench.experiment.metric_info import MetricInfo, info_of
from bench.stats.estimate import Estimator
from bench.stats.estimators import PairedProportions, estimator_for
from bench.stats.paired import NO_SCORES, Floats, Indices, Scores

EVEN = 0.5
RunCounts = Mapping[tuple[str, str], int]  # by variant and prompt


class Units:
    """Numbers the prompts, and the units that they count as: a prompt alone, or its cluster."""

    def __init__(self, prompts: Iterable[str], clusters: Mapping[str, str]) -> None:
        self.prompts = {name: number for number, name in enumerate(prompts)}
        keys = [(name in clusters, clusters.get(name, name)) for name in self.prompts]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self.names = np.array([name for _, name in numbers], dtype=object)
        self.of_prompt: Indices = np.array([numbers[key] for key in keys], np.intp)

    def numbers(self, prompts: Collection[str], *, invert: bool = False) -> Indices:
        wanted = set(prompts)
        return np.array([number for name, number in self.prompts.items() if (name in wanted) != invert], np.intp)


class MetricScores:
    """Every variant's scores on one metric."""

    def __init__(self, metric: str, info: MetricInfo, scores: Mapping[str, Scores], units: Units) -> None:
        self.metric = metric
        self.info = info
        self.scores = scores
        self.units = units

    def of(self, variant: str) -> Scores:
        return self.scores.get(variant, NO_SCORES)

    @cached_property
    def every_run(self) -> Scores:
        parts = [NO_SCORES, *self.scores.values()]
        return Scores(np.concatenate([one.prompts for one in parts]), np.concatenate([one.values for one in parts]))

    @cached_property
    def estimator(self) -> Estimator:
        if self.info.source == "win":
            return PairedProportions(limit=EVEN)
        return estimator_for(self.every_run.values, counted=self.info.counted, scale=self.info.scale)

    def beyond_every_run(self, step: float) -> Floats:
        """Return for each prompt a score that lies `step` beyond its most extreme run, but within the score's range."""
        size = len(self.units.prompts)
        if self.info.source == "win":
            return np.full(size, float(step > 0))
        extremes = np.full(size, np.nan)
        (np.fmax if step > 0 else np.fmin).at(extremes, self.every_run.prompts, self.every_run.values)
        return np.asarray(np.clip(extremes + step, *self._range()))

    def _range(self) -> tuple[float, float]:
        if isinstance(self.estimator, PairedProportions):
            return 0, 1
        return self.info.scale or (0 if self.every_run.values.min() >= 0 else -np.inf, np.inf)


class ScoreArrays:
    def __init__(self, table: pd.DataFrame, baseline: str, metric_goals: MetricGoals, started: RunCounts) -> None:
        """Index the table. `started` counts the runs that began; one without a score on a metric is missing there."""
        self.baseline = baseline
        self.metric_goals = metric_goals
        self.metrics: list[str] = list(table["metric"].unique())
        codes, names = pd.factorize(table["prompt"])
        self.units = Units(names, metric_goals.clusters)
        expected: dict[str, Indices] = defaultdict(lambda: np.zeros(len(names), np.intp))
        for (variant, prompt), runs in started.items():
            if prompt in self.units.prompts:
                expected[variant][self.units.prompts[prompt]] = runs

        values = table["value"].to_numpy()
        self._scores: dict[str, dict[str, Scores]] = defaultdict(dict)
        groups: dict[Any, Any] = table.groupby(["variant", "metric"], sort=False).indices if len(table) else {}
        for (variant, metric), rows in groups.items():
            lacking = np.maximum(expected[variant] - np.bincount(codes[rows], minlength=len(names)), 0)
            self._scores[metric][variant] = Scores(codes[rows], values[rows], np.repeat(np.arange(len(names)), lacking))
        for metric in [
            name for name in self.metrics if info_of(name).source == "win"
        ]:  # against itself, the baseline would win half
            contested = codes[table["metric"] == metric]
            prompts = np.concatenate([contested, np.setdiff1d(np.arange(len(names)), contested)])
            self._scores[metric].setdefault(baseline, Scores(prompts, np.full(len(prompts), EVEN)))
        self._columns: dict[str, MetricScores] = {}

    def __getitem__(self, metric: str) -> MetricScores:
        if metric not in self._columns:
            self._columns[metric] = MetricScores(
                metric, self.metric_goals.info(metric), self._scores[metric], self.units
            )
        return self._columns[metric]
