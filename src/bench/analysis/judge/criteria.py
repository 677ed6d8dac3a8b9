"""A batch's criteria, passed or failed, for test-driven work."""

from dataclasses import dataclass, field
from typing import Literal

from bench.judging.judgements import JudgementIndex, RunRef
from bench.judging.questions import CRITERIA
from bench.store.batch import Batch


@dataclass
class Tested:
    """One criterion of one prompt, over its samples."""

    text: str
    samples: int
    passed: int = 0
    failed: int = 0
    reason: str = ""  # of a failure, if there was one
    is_misquoted: bool = False

    @property
    def state(self) -> Literal["passed", "failed", "flaky", "error"]:
        if self.failed:
            return "flaky" if self.passed else "failed"
        return "passed" if self.is_complete else "error"

    @property
    def is_complete(self) -> bool:
        return self.passed + self.failed == self.samples


@dataclass
class Suite:
    name: str
    criteria: list[Tested]
    seconds: float = 0
    remarks: list[str] = field(default_factory=list)


def suites_of(batch: Batch) -> list[Suite]:
    judgement_index = JudgementIndex(batch)
    samples = batch.experiment.samples
    suites = {
        name: Suite(name, [Tested(text, samples) for text in rubric.criteria])
        for name, rubric in batch.scoring.rubrics.items()
    }
    for run in batch.runs():
        suite = suites[run.prompt]
        suite.seconds += sum(turn.seconds for turn in run.turns)
        if run.ending != "completed":
            suite.remarks.append(
                f"Sample {run.sample} ended early ({run.ending.replace('_', ' ')}), and was judged as is."
            )
        panel_results = [
            result for result in judgement_index.panel_results((RunRef.of(run),)) if result.item.kind is CRITERIA
        ]
        for tested, result in zip(suite.criteria, panel_results, strict=True):
            if result.score is not None:
                if not tested.failed:
                    tested.reason = result.agreeing[0].reason
                    tested.is_misquoted = result.agreeing[0].is_misquoted
                tested.passed += result.score == 1
                tested.failed += result.score != 1
    return list(suites.values())
