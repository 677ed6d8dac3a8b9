"""A score table as arrays, and the estimate that suits each metric."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.analysis.aims import Aims
from bench.analysis.drift import FEWEST_SEQUENCES
from bench.experiment.catalogue import DRIFT, WIN
from bench.stats.comparison import ALPHA, Estimate, Scores, estimate

EVEN = 0.5
NO_SCORES = Scores(np.empty(0, np.intp), np.empty(0))


def is_win_rate(metric: str) -> bool:
    return metric == WIN or metric.startswith(f"{WIN}.")


class Columns:
    def __init__(self, table: pd.DataFrame, baseline: str, aims: Aims) -> None:
        self.baseline, self.aims = baseline, aims
        codes, self.prompts = pd.factorize(table["prompt"])
        values = table["value"].to_numpy()
        groups = table.groupby(["variant", "metric"], sort=False).indices if len(table) else {}
        self._scores: dict[object, Scores] = {pair: Scores(codes[rows], values[rows]) for pair, rows in groups.items()}
        self.metrics = list(table["metric"].unique())
        for metric in filter(is_win_rate, self.metrics):  # against itself, the baseline would win half
            contested = codes[table["metric"] == metric]
            self._scores.setdefault((baseline, metric), Scores(contested, np.full(len(contested), EVEN)))

    def of(self, variant: str, metric: str) -> Scores:
        return self._scores.get((variant, metric), NO_SCORES)

    def codes(self, prompts: Collection[str], *, invert: bool = False) -> NDArray[np.intp]:
        return np.flatnonzero(self.prompts.isin(list(prompts)) != invert)

    def estimate(
        self, variant: str, metric: str, only: NDArray[np.intp] | None = None, alpha: float = ALPHA
    ) -> Estimate:
        before, after = self.of(self.baseline, metric), self.of(variant, metric)
        after = after if only is None else after.only(only)
        if is_win_rate(metric):
            # A pair is lost or won whole. The baseline's half has no spread to pool, and a rate lies within 0 and 1.
            found = estimate(before, after, step=1, alpha=alpha)
            interval = found.interval and (max(found.interval[0], -EVEN), min(found.interval[1], EVEN))
            sd = float(after.values.std(ddof=1)) if len(after.values) > 1 else 0
            return replace(found, interval=interval, pooled_sd=sd)
        return self.contrast(before, after, metric, alpha=alpha)

    def contrast(
        self, before: Scores, after: Scores, metric: str, step: float | None = None, alpha: float = ALPHA
    ) -> Estimate:
        found = estimate(before, after, counted=self.aims.about(metric).counted, step=step, alpha=alpha)
        is_descriptive = metric.startswith(DRIFT) and 0 < len(found.prompts) < FEWEST_SEQUENCES
        return found.untested("descriptive") if is_descriptive else found
