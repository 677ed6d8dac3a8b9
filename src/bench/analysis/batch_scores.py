"""Scoring a batch's runs from what they stored."""

from collections.abc import Iterator

from bench.analysis.drift import slopes
from bench.analysis.table import ByTurn, RunScores
from bench.experiment.catalogue import PASSED
from bench.experiment.model import Check
from bench.judging.judge import current_judgements
from bench.metrics.checks import passes
from bench.metrics.measure import Meter
from bench.store.batch import Batch
from bench.store.records import CheckResult, Run


class Scorer:
    def __init__(self, batch: Batch) -> None:
        self.batch, self.checks = batch, batch.scoring.checks
        self.meter = Meter(batch.scoring.metrics)
        self.judgements = current_judgements(batch)
        self.check_results = {(result.run, result.check): result for result in batch.check_results}

    def __iter__(self) -> Iterator[tuple[Run, RunScores]]:
        return ((run, self.scores(run)) for run in self.batch.runs())

    def scores(self, run: Run) -> RunScores:
        turns = self.meter.turns(run)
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
        judged = self.judgements.get(run.id, {})
        values |= {f"judge.{axis}": one.score for axis, one in judged.items() if one.score is not None}
        return RunScores(run.variant, run.prompt, run.sample, values, by_turn)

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
