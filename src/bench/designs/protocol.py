"""What a design must do. It decides which runs a batch makes next, and how their results are read."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun
from bench.store.batch import Batch

if TYPE_CHECKING:  # these load pandas, which a fixed batch doesn't need in order to run
    import pandas as pd

    from bench.analysis.pipeline import ReportOptions
    from bench.analysis.scores.from_batch import Scorer
    from bench.analysis.summary.ablation import AblationSummary
    from bench.analysis.summary.experiment import Summary


class Stage(NamedTuple):
    """A decision that a design has taken and stored in the batch."""

    message: str | None = None
    added_runs: int = 0


class Design(Protocol):
    name: str  # as a message calls it, such as "an ablation"
    is_staged: bool  # it takes decisions from its results, so it can't be changed or extended once it has begun

    def plan(self, experiment: Experiment) -> list[PlannedRun]:
        """List all the runs that are planned so far."""

    def due(self, batch: Batch) -> list[PlannedRun]:
        """List the runs that come before the next decision, whether or not they are finished."""

    def advance(self, batch: Batch, given_up: list[str]) -> Stage | None:
        """Take the next decision, without the runs that have these keys. Return None if none is left."""

    def needs_judge(self, experiment: Experiment) -> bool:
        """Whether its decisions wait for the judge's scores."""

    def resumed(self, batch: Batch, live: Experiment) -> Experiment:
        """Return the experiment with the batch's decisions carried over. Raise InputError if they no longer hold."""

    def summarise(self, scorer: "Scorer", options: "ReportOptions") -> "tuple[Summary, pd.DataFrame] | AblationSummary":
        """Work out what the batch's report says."""
