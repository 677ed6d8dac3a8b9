"""The design that stops early: it checks the results after each quarter, and drops each variant that is decided."""

import pandas as pd

from bench.analysis.inference.preregistration import definition
from bench.analysis.pipeline import ReportOptions, summarise_batch
from bench.analysis.scores.arrays import ScoreArrays
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.goals import MetricGoals
from bench.analysis.scores.table import score_table
from bench.analysis.summary.experiment import Summary
from bench.designs.interim import InterimAnalyses
from bench.designs.protocol import Stage
from bench.errors import InputError, Stopped
from bench.experiment.metric_info import info_of
from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun, matrix
from bench.judging.question_set import QuestionSet
from bench.store.batch import Batch
from bench.text import count, listing

OUTCOMES = {
    "real": "differs",
    "futile": "stops, with little prospect",
    "open": "goes on",
    "final": "shows no clear effect",
}


class SequentialDesign:
    name = "a batch that may stop early"
    is_staged = True

    def plan(self, experiment: Experiment) -> list[PlannedRun]:
        return matrix(experiment)

    def due(self, batch: Batch) -> list[PlannedRun]:
        prompts = set(InterimAnalyses(batch).prompts_due)
        return [run for run in batch.plan if run.prompt in prompts]

    def advance(self, batch: Batch, given_up: list[str]) -> Stage | None:
        looks = InterimAnalyses(batch)
        if looks.is_over:
            return None
        scoring = batch.scoring
        assert scoring.primary
        scorer = Scorer(batch)
        table = score_table(scores for _, scores in scorer)
        arrays = ScoreArrays(table, scoring.baseline, MetricGoals.of(scoring), scorer.started())
        scorer.require_every_score()
        has_judge_failed = scorer.judgement_index.judges and scoring.primary not in arrays.metrics
        if self.needs_judge(batch.experiment) and has_judge_failed:
            raise Stopped(
                f"no run has a score for {scoring.primary}, so nothing can be decided. Choose a judge that works."
            )

        decision = looks.take(arrays, scoring.primary, definition(scoring.primary, scorer.judgement_index), given_up)
        batch.decide(decision)
        outcomes = listing((f"{name} {OUTCOMES[outcome]}" for name, outcome in decision.outcomes.items()), 10, "; ")
        position = f"Look {len(looks.decisions) + 1} of {len(looks.sizes)}"
        return Stage(f"{position}, after {count(decision.prompts, 'prompt')}: {outcomes}.")

    def needs_judge(self, experiment: Experiment) -> bool:
        return info_of(experiment.scoring.primary or "").is_judged

    def resumed(self, batch: Batch, live: Experiment) -> Experiment:
        first = next(iter(batch.decisions), None)
        if first is None:
            return live
        primary = definition(live.scoring.primary, QuestionSet.of(live))
        if (first.primary, first.baseline) != (primary, live.scoring.baseline):
            raise InputError(
                f"the primary metric, the clusters or the baseline changed after {batch.id}'s first look. "
                "Put it back, or use --new."
            )
        return live

    def summarise(self, scorer: Scorer, options: ReportOptions) -> tuple[Summary, pd.DataFrame]:
        return summarise_batch(scorer, options, InterimAnalyses(scorer.batch))
