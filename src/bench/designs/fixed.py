"""The default design: every variant runs on every prompt, and nothing is decided along the way."""

from typing import TYPE_CHECKING

from bench.designs.protocol import Stage
from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun, matrix
from bench.store.batch import Batch

if TYPE_CHECKING:
    import pandas as pd

    from bench.analysis.pipeline import ReportOptions
    from bench.analysis.scores.from_batch import Scorer
    from bench.analysis.summary.experiment import Summary


class FixedDesign:
    name = "a fixed batch"
    is_staged = False

    def plan(self, experiment: Experiment) -> list[PlannedRun]:
        return matrix(experiment)

    def due(self, batch: Batch) -> list[PlannedRun]:
        return batch.plan

    def advance(self, batch: Batch, given_up: list[str]) -> Stage | None:
        return None

    def needs_judge(self, experiment: Experiment) -> bool:
        return False

    def resumed(self, batch: Batch, live: Experiment) -> Experiment:
        return live

    def summarise(self, scorer: "Scorer", options: "ReportOptions") -> "tuple[Summary, pd.DataFrame]":
        from bench.analysis.pipeline import summarise_batch  # loads pandas

        return summarise_batch(scorer, options)
