"""The long table that every analysis reads."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

ByTurn = Mapping[str, Mapping[float, float]]  # by metric, then by the turn's number


class RunScores(NamedTuple):
    variant: str
    prompt: str
    sample: int
    values: Mapping[str, float]
    by_turn: ByTurn


def score_table(runs: Iterable[RunScores]) -> pd.DataFrame:
    """Make a row for each score: variant, prompt, sample, metric, value. A missing score has no row."""
    labels = []
    metrics: list[str] = []
    values: list[float] = []
    sizes = []
    for run in runs:
        labels.append(run[:3])
        metrics += run.values.keys()
        values += run.values.values()
        sizes.append(len(run.values))
    table = pd.DataFrame(labels, columns=["variant", "prompt", "sample"])
    table = table.iloc[np.repeat(np.arange(len(table)), sizes)].reset_index(drop=True)
    return table.assign(metric=pd.Series(metrics, dtype="str"), value=np.array(values, dtype=float))


def turn_table(runs: Iterable[RunScores]) -> pd.DataFrame:
    rows = (
        (*run[:3], turn, metric, float(value))
        for run in runs
        for metric, points in run.by_turn.items()
        for turn, value in points.items()
    )
    return pd.DataFrame(rows, columns=["variant", "prompt", "sample", "turn", "metric", "value"])
