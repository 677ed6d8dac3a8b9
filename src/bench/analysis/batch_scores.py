"""Scoring a batch's runs from what they stored."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from bench.analysis.drift import slopes
from bench.analysis.table import ByTurn, RunScores
from bench.experiment.catalogue import PASSED, REWARD
from bench.experiment.grading import win_metric
from bench.experiment.model import Check
from bench.judging.casebook import Casebook, Entry
from bench.judging.panel import Ruling
from bench.judging.questionnaire import NO_RUBRIC
from bench.judging.scores import Contest, scores_of
from bench.metrics.checks import passes
from bench.metrics.measure import Meter
from bench.store.batch import Batch
from bench.store.records import CheckResult, Counts, Run

SLOW_TO_COUNT = 1000  # characters


class Scorer:
    def __init__(self, batch: Batch, baseline: str | None = None) -> None:
        self.batch, self.checks = batch, batch.scoring.checks
        self.meter = Meter(batch.scoring.metrics)
        self.casebook = Casebook(batch, baseline)
        self.casebook.index(map(Entry.of, batch.runs()) if batch.scoring.judge.pairwise else ())
        self.check_results = {(result.run, result.check): result for result in batch.check_results}
        self._latest: tuple[str, list[Ruling]] = "", []

    def __iter__(self) -> Iterator[tuple[Run, RunScores]]:
        return ((run, self.scores(run)) for run in self.batch.runs())

    def refresh(self) -> None:
        """Take in the judgements that have been stored since."""
        self.casebook.refresh()
        self._latest = "", []

    def scores(self, run: Run) -> RunScores:
        turns = self._counted(run)
        by_turn: ByTurn = {
            metric: {number: turn[metric] for number, turn in enumerate(turns, 1)} for metric in (turns or [{}])[0]
        }
        values = self.meter.run(run, turns) | slopes(by_turn)
        groups: dict[str, list[CheckResult | None]] = {}
        for check, result in self.checked(run):
            for name in (PASSED, *([f"check.{check.name}"] if check.name else [])):
                groups.setdefault(name, []).append(result)
        values |= {
            name: all(r and r.passed for r in results) for name, results in groups.items() if None not in results
        }
        if REWARD in values:
            values[PASSED] = values[REWARD] >= 1 and values.get(PASSED, True)
        values |= scores_of(self.rulings(run), self.batch.scoring.rubrics.get(run.prompt, NO_RUBRIC))
        wins = {win_metric(contest.shown_first.item.name): contest.win for contest in self.contests(run)}
        values |= {metric: win for metric, win in wins.items() if win is not None}
        return RunScores(run.variant, run.prompt, run.sample, values, by_turn)

    def _counted(self, run: Run) -> list[dict[str, float]]:
        if sum(len(text) for turn in run.turns for text in turn.texts) < SLOW_TO_COUNT:
            return self.meter.turns(run)
        if run.id not in self._counts:
            self._counts[run.id] = turns = self.meter.turns(run)
            with suppress(OSError):
                self.batch.counts.append(Counts(run=run.id, counter=self.meter.fingerprint, turns=turns), sync=False)
        return self._counts[run.id]

    @cached_property
    def _counts(self) -> dict[str, list[dict[str, float]]]:
        return {one.run: one.turns for one in self.batch.counts if one.counter == self.meter.fingerprint}

    def rulings(self, run: Run) -> list[Ruling]:
        if self._latest[0] != run.id:  # several readers ask in turn
            self._latest = run.id, self.casebook.rulings((Entry.of(run),))
        return self._latest[1]

    def contests(self, run: Run) -> list[Contest]:
        return self.casebook.contests(entry, other) if (other := self.casebook.opponent(entry := Entry.of(run))) else []

    def checked(self, run: Run) -> list[tuple[Check, CheckResult | None]]:
        """None for a check that couldn't be made."""
        return [
            (
                check,
                self.check_results.get((run.id, check.fingerprint))
                if check.needs_workspace
                else CheckResult(run=run.id, check=check.fingerprint, passed=passes(check, run)),
            )
            for check in self.checks.get(run.prompt, ())
        ]
