"""An ablation batch's runs, gathered by stage and by metric."""

from collections import Counter, defaultdict

import numpy as np

from bench.analysis.judge.compliance import Compliance
from bench.analysis.run_notes import RunNotes
from bench.analysis.scores.arrays import MetricScores, Units
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.scores.goals import MetricGoals
from bench.designs.ablation.contrasts import Screened, screen
from bench.designs.ablation.schedule import every_run
from bench.experiment.model import PRUNED, WHOLE
from bench.judging.judgements import state_of
from bench.stats.paired import Scores
from bench.text import count

MAX_CAPPED = 0.1  # of the runs


class AblationRuns:
    def __init__(self, scorer: Scorer) -> None:
        self.batch = scorer.batch
        self.experiment = scorer.batch.experiment
        assert self.experiment.ablation
        self.ablation = self.experiment.ablation
        self.metric_goals = MetricGoals.of(self.experiment.scoring)
        self.units = Units(self.experiment.prompts, self.metric_goals.clusters)
        self.finished: Counter[str] = Counter()
        self.states: Counter[tuple[str, str]] = Counter()
        self.capped: Counter[str] = Counter()
        self.run_notes = RunNotes()
        self.compliance = {"screening": Compliance(self.units), "confirmation": Compliance(self.units)}
        self._values: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
        for run, scores in scorer:
            stage = _stage_of(run.variant)
            panel_results = scorer.panel_results(run)
            self.finished[stage] += 1
            self.run_notes.add(run, (result for _, result in scorer.checked(run)), stage)
            self.states[stage, state_of(panel_results)] += 1
            self.capped[stage] += run.ending != "completed"
            self.compliance[stage].add("", run.prompt, panel_results, self._keys_on(run.variant))
            for metric in scores.values.keys() & self.ablation.metrics:
                self._values[metric][run.variant, run.prompt].append(scores.values[metric])
        self._started = scorer.started(every_run(self.experiment) if self.ablation.given_up else None)
        self.screened = {metric: self._screen(metric) for metric in self.ablation.metrics}
        self.planned = Counter(_stage_of(planned_run.variant) for planned_run in self.batch.plan)

    def _off(self, variant: str) -> list[int]:
        return self.ablation.rows[variant].off if variant != WHOLE else []

    def _keys_on(self, variant: str) -> set[str]:
        off = set(self._off(variant))
        return {key for index, unit in enumerate(self.ablation.units) if index not in off for key in unit.keys}

    def scores(self, metric: str, cells: list[tuple[str, str]]) -> Scores:
        """Gather the runs of these variants on these prompts."""
        values = [self._values[metric].get(cell, []) for cell in cells]
        prompts = np.array([self.units.prompts[prompt] for _, prompt in cells], np.intp)
        scored = np.array([len(some) for some in values], np.intp)
        started = np.array([self._started[cell] for cell in cells], np.intp)
        flat = np.array([value for some in values for value in some], float)
        return Scores(np.repeat(prompts, scored), flat, np.repeat(prompts, np.maximum(started - scored, 0)))

    def _screen(self, metric: str) -> Screened:
        cells = [cell for cell in self._started if _stage_of(cell[0]) == "screening"]  # one run each
        parts = self.ablation.screened
        switches = np.array([np.isin(parts, self._off(row), invert=True) for row, _ in cells], bool)
        switches = switches.reshape(-1, len(parts))
        is_scored = np.array([cell in self._values[metric] for cell in cells], bool)
        column = MetricScores(
            metric, self.metric_goals.info(metric), {"screening": self.scores(metric, cells)}, self.units
        )
        return screen(column, switches[is_scored], switches[~is_scored], self.metric_goals)

    def is_too_capped(self, stage: str) -> bool:
        """Whether too many runs were capped. Replies cut off at the same point look alike, whatever the rules."""
        return self.capped[stage] > MAX_CAPPED * self.finished[stage]

    def keys_of(self, parts: list[int]) -> list[str]:
        return [key for index in parts for key in self.ablation.units[index].keys]

    def why_unfinished(self, stage: str) -> str | None:
        missing = self.planned[stage] - self.finished[stage]
        if missing:
            return f"{missing:,} of {count(self.planned[stage], f'{stage} run')} are missing"
        unjudged = self.states[stage, "unjudged"]
        return f"judging isn't finished for {count(unjudged, f'{stage} run')}" if unjudged else None


def _stage_of(variant: str) -> str:
    return "confirmation" if variant in (WHOLE, PRUNED) else "screening"
