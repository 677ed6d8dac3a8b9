"""A screening's runs on one metric, as one contrast for each part: the runs with it against those without it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.analysis.inference.contrast import Contrast
from bench.analysis.scores.arrays import MetricScores
from bench.analysis.scores.goals import MetricGoals
from bench.stats.paired import Scores
from bench.stats.plackett_burman import Switches, residual
from bench.stats.power import Tolerance

DEFAULT_MARGIN = 0.5  # standard deviations; the usual 0.2 is out of any screening's reach


class Screened(NamedTuple):
    contrasts: list[Contrast]
    tolerance: Tolerance


def screen(column: MetricScores, switches: Switches, missing_switches: Switches, metric_goals: MetricGoals) -> Screened:
    """Make each part's contrast. The switches say which parts were on in each scored run, and in each missing one."""
    runs = column.of("screening")

    def side(part: int, is_on: bool) -> Scores:
        kept = switches[:, part] == is_on
        return Scores(runs.prompts[kept], runs.values[kept], runs.missing[missing_switches[:, part] == is_on])

    contrasts = [Contrast("", column, [side(part, False)], [side(part, True)]) for part in range(switches.shape[1])]
    rest = residual(runs, switches, [contrast.estimate().difference or 0 for contrast in contrasts])
    mean = float(runs.values.mean()) if len(runs.values) else None
    margin = metric_goals.margin_of(column.metric, mean) or DEFAULT_MARGIN * rest.sd
    units = len(np.unique(column.units.of_prompt[runs.prompts]))
    return Screened(
        [replace(one, margin=margin, adjust=lambda found: replace(found, pooled_sd=rest.sd)) for one in contrasts],
        Tolerance(column.estimator, margin, rest.noise, units),
    )
