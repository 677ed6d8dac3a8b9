"""Scoring a batch's runs from what they stored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from bench.analysis.scores.drift import slopes
from bench.analysis.scores.table import RunScores
from bench.errors import Stopped
from bench.experiment.loading.judge import win_metric
from bench.experiment.metric_info import PASSED, REWARD, metrics_of_check, reward_metrics
from bench.experiment.model import Check
from bench.experiment.schedule import PlannedRun
from bench.judging.judgements import JudgementIndex, RunRef
from bench.judging.panel import PanelResult
from bench.judging.question_set import NO_RUBRIC
from bench.judging.scores import PairwiseResult, scores_of
from bench.metrics.checks import passes
from bench.metrics.measure import MetricComputer
from bench.metrics.patterns import SIMPLER
from bench.metrics.python_metrics import PythonMetrics
from bench.store.batch import Batch
from bench.store.records import CheckResult, Counts, Run
from bench.text import listing

SLOW_TO_COUNT = 1000  # characters


class Scorer:
    def __init__(self, batch: Batch, baseline: str | None = None) -> None:
        self.batch = batch
        self.checks = batch.scoring.checks
        self.meter = MetricComputer(batch.scoring.metrics)
        self.python = PythonMetrics(batch)
        self.judgement_index = JudgementIndex(batch, baseline)
        self.judgement_index.index(map(RunRef.of, batch.runs()) if batch.scoring.judge.pairwise else ())
        self.check_results = {(result.run, result.check): result for result in batch.check_results}
        self._latest: tuple[str, list[PanelResult]] = "", []

    def __iter__(self) -> Iterator[tuple[Run, RunScores]]:
        return ((run, self.scores(run)) for run in self.batch.runs())

    def started(self, plan: Iterable[PlannedRun] | None = None) -> Counter[tuple[str, str]]:
        """Count the runs that have begun, by variant and prompt. The rest wait in random order, so bias nothing."""
        keys = self.batch.finished_keys() | {one.key for one in self.batch.attempts() if one.kind == "run"}
        return Counter(
            (planned.variant, planned.prompt) for planned in plan or self.batch.full_plan if planned.key in keys
        )

    def refresh(self) -> None:
        """Take in the judgements that have been stored since."""
        self.judgement_index.refresh()
        self._latest = "", []

    def scores(self, run: Run) -> RunScores:
        turns = self._counted(run)
        by_turn: dict[str, dict[float, float]] = defaultdict(dict)
        for number, turn in enumerate(turns, 1):
            for metric, value in turn.items():
                by_turn[metric][number] = value
        values = self.meter.run(run, turns) | self.python.of(run) | slopes(by_turn) | self._pass_or_fail(run)
        values |= scores_of(self.panel_results(run), self.batch.scoring.rubrics.get(run.prompt, NO_RUBRIC))
        wins = {win_metric(pairwise.shown_first.item.name): pairwise.win for pairwise in self.pairwise_results(run)}
        values |= {metric: win for metric, win in wins.items() if win is not None}
        return RunScores(run.variant, run.prompt, run.sample, values, by_turn)

    def passed(self, run: Run) -> bool | None:
        """Whether a run passed its checks, and any tests of a Harbor task. None if it has none, or one is missing."""
        return self._pass_or_fail(run).get(PASSED)

    def _pass_or_fail(self, run: Run) -> dict[str, bool]:
        outcomes: dict[str, list[bool | None]] = defaultdict(list)
        for check, result in self.checked(run):
            for metric in metrics_of_check(check.name):
                outcomes[metric].append(result.passed if result else None)
        reward = reward_metrics(run.rewards).get(REWARD)
        if reward is not None:
            outcomes[PASSED].append(reward >= 1)
        return {metric: all(results) for metric, results in outcomes.items() if None not in results}

    def _counted(self, run: Run) -> list[dict[str, float]]:
        """Count each turn's prose. The counts of long replies are stored, since they are slow to make."""
        if sum(len(text) for turn in run.turns for text in turn.texts) < SLOW_TO_COUNT:
            return self.meter.turns(run)
        if run.id not in self._counts:
            turns = self.meter.turns(run)
            self._counts[run.id] = turns
            if not self.meter.patterns.too_slow:  # or a timeout would be for good
                with suppress(OSError):
                    counts = Counts(run=run.id, counter=self.meter.fingerprint, turns=turns)
                    self.batch.counts.append(counts, sync=False)
        return self._counts[run.id]

    @cached_property
    def _counts(self) -> dict[str, list[dict[str, float]]]:
        return {one.run: one.turns for one in self.batch.counts if one.counter == self.meter.fingerprint}

    def panel_results(self, run: Run) -> list[PanelResult]:
        if self._latest[0] != run.id:  # several readers ask in turn
            self._latest = run.id, self.judgement_index.panel_results((RunRef.of(run),))
        return self._latest[1]

    def pairwise_results(self, run: Run) -> list[PairwiseResult]:
        own = RunRef.of(run)
        opponent = self.judgement_index.opponent(own)
        return self.judgement_index.pairwise_results(own, opponent) if opponent else []

    def checked(self, run: Run) -> list[tuple[Check, CheckResult | None]]:
        """Pair each check with its result, which is None if the check couldn't be made."""
        return [(check, self._result(check, run)) for check in self.checks.get(run.prompt, ())]

    def _result(self, check: Check, run: Run) -> CheckResult | None:
        if check.needs_workspace:
            return self.check_results.get((run.id, check.fingerprint))
        passed = passes(check, run, self.meter.patterns)
        return None if passed is None else CheckResult(run=run.id, check=check.fingerprint, passed=passed)

    def require_every_score(self) -> None:
        """Stop before a decision that is taken only once, if a Python metric or a regex has left scores missing."""
        if self.python.lacking or self.meter.patterns.too_slow:
            raise Stopped(" ".join(self.notes()))

    def notes(self) -> list[str]:
        """Say why scores are missing or out of date, of the runs that have been scored so far."""
        notes = [
            f"The regex `{pattern}` took too long on some replies, so scores that need it are missing. {SIMPLER}"
            for pattern in self.meter.patterns.too_slow
        ]
        if self.python.lacking:
            notes.append(
                f"Runs have no stored value for {listing(sorted(self.python.lacking))}, and the Python code in a batch "
                "is never run. To compute them, put the batch in the `results` of a project whose experiment file has "
                "those metrics, read their code, and run `bench report` on that file."
            )
        outdated = self.batch.scoring.outdated
        if outdated:
            notes.append(
                f"The checks and rubric of {listing(outdated)} are those from before your edit, since the task's input "
                "or files have changed too, or can't be read. To use the new ones, run the experiment with --new."
            )
        return notes
