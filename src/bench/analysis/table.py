"""The long table that every analysis reads."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd


class RunScores(NamedTuple):
    variant: str
    prompt: str
    sample: int
    values: Mapping[str, float]


def score_table(runs: Iterable[RunScores]) -> pd.DataFrame:
    """One row for each score: variant, prompt, sample, metric, value. A missing score has no row."""
    labels, metrics, values, sizes = [], [], [], []  # type: ignore[var-annotated]
    for run in runs:
        labels.append(run[:3])
        metrics += run.values.keys()
        values += run.values.values()
        sizes.append(len(run.values))
    table = pd.DataFrame(labels, columns=["variant", "prompt", "sample"])
    table = table.iloc[np.repeat(np.arange(len(table)), sizes)].reset_index(drop=True)
    return table.assign(metric=pd.Series(metrics, dtype="str"), value=np.array(values, dtype=float))
