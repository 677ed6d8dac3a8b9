"""Scoring a batch's runs from what they stored."""

from collections.abc import Iterator

from bench.analysis.table import RunScores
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
        return ((run, RunScores(run.variant, run.prompt, run.sample, self.values(run))) for run in self.batch.runs())

    def values(self, run: Run) -> dict[str, float]:
        values = self.meter.run(run)
        groups: dict[str, list[CheckResult | None]] = {}
        for check, result in self.checked(run):
            for name in (PASSED, *([f"check.{check.name}"] if check.name else [])):
                groups.setdefault(name, []).append(result)
        values |= {
            name: all(r and r.passed for r in results) for name, results in groups.items() if None not in results
        }
        judged = self.judgements.get(run.id, {})
        return values | {f"judge.{axis}": one.score for axis, one in judged.items() if one.score is not None}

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
