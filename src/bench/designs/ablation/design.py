"""An ablation's stages: screen the parts, propose dropping some, and confirm that on fresh runs."""

from bench.analysis.pipeline import ReportOptions
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.summary.ablation import AblationSummary
from bench.designs.ablation.effects import propose
from bench.designs.ablation.runs import AblationRuns
from bench.designs.ablation.schedule import every_run
from bench.designs.ablation.summarise import summarise
from bench.designs.ablation.units import with_confirmation
from bench.designs.protocol import Stage
from bench.errors import InputError
from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun, in_earlier_order
from bench.store.batch import Batch
from bench.text import count


class AblationDesign:
    name = "an ablation"
    is_staged = True

    def plan(self, experiment: Experiment) -> list[PlannedRun]:
        assert experiment.ablation
        given_up = set(experiment.ablation.given_up)
        return [run for run in every_run(experiment) if run.key not in given_up]

    def due(self, batch: Batch) -> list[PlannedRun]:
        return batch.plan

    def advance(self, batch: Batch, given_up: list[str]) -> Stage | None:
        experiment = batch.experiment
        assert experiment.ablation
        if given_up:
            self._freeze(batch, _with_given_up(experiment, experiment.ablation.given_up + given_up))
            return Stage()
        if experiment.ablation.confirmation:
            return None
        scorer = Scorer(batch)
        proposal = propose(AblationRuns(scorer))
        scorer.require_every_score()
        if proposal is None:
            return None

        screening_runs = len(batch.plan)
        self._freeze(batch, with_confirmation(experiment, proposal))
        added = len(batch.plan) - screening_runs
        parts = count(len(proposal.dropped), experiment.ablation.by)
        return Stage(f"{parts} may be needless. Confirming that takes {count(added, 'fresh run')}.", added)

    def needs_judge(self, experiment: Experiment) -> bool:
        return experiment.scoring.judge.compliance

    def resumed(self, batch: Batch, live: Experiment) -> Experiment:
        """Keep the batch's proposal, since it is made only once."""
        frozen = batch.experiment.ablation
        if not (live.ablation and frozen) or live.ablation.units != frozen.units:
            return live
        carried_over = _with_given_up(live, frozen.given_up)
        if not frozen.confirmation:
            return carried_over
        now = live.ablation.metrics, live.scoring.margins, live.scoring.judge.compliance
        then = frozen.metrics, batch.scoring.margins, batch.scoring.judge.compliance
        if now != then:
            raise InputError(
                f"the metrics, margins or judge changed after {batch.id}'s proposal. Put them back, or use --new."
            )
        return with_confirmation(carried_over.model_copy(update={"scoring": batch.scoring}), frozen.confirmation)

    def summarise(self, scorer: Scorer, options: ReportOptions) -> AblationSummary:
        if options != ReportOptions():
            raise InputError("an ablation's report takes no such option. Give `bench ablate` a --metric instead.")
        summary = summarise(AblationRuns(scorer))
        summary.notes += scorer.notes()
        return summary

    def _freeze(self, batch: Batch, experiment: Experiment) -> None:
        batch.freeze(experiment, in_earlier_order(self.plan(experiment), batch.full_plan))


def _with_given_up(experiment: Experiment, keys: list[str]) -> Experiment:
    assert experiment.ablation
    return experiment.model_copy(update={"ablation": experiment.ablation.model_copy(update={"given_up": keys})})
