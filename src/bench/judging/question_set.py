"""All that an experiment asks its judge, prompt by prompt."""

from collections.abc import Callable
from functools import cached_property

from bench.experiment.model import Experiment, Rubric, Scoring
from bench.experiment.rule_index import RuleIndex
from bench.judging import questions
from bench.judging.questions import JudgeQuestion
from bench.judging.scores import metrics_fed_by

NO_RUBRIC = Rubric()


class QuestionSet:
    def __init__(self, scoring: Scoring, experiment: Callable[[], Experiment]) -> None:
        """Only rules need the experiment, which may be large and still on disk."""
        self.scoring, self.judge, self._experiment = scoring, scoring.judge, experiment
        self._items: dict[tuple[int, str | None], list[JudgeQuestion]] = {}

    @staticmethod
    def of(experiment: Experiment) -> "QuestionSet":
        return QuestionSet(experiment.scoring, lambda: experiment)

    @cached_property
    def rule_index(self) -> RuleIndex:
        return RuleIndex(self._experiment())

    @cached_property
    def _of_every_run(self) -> list[JudgeQuestion]:
        rules = self.rule_index.rules.values() if self.judge.compliance else ()
        return [*questions.about_axes(self.judge), *map(questions.about_rule, rules)]

    def items(self, prompt: str, runs: int = 1) -> list[JudgeQuestion]:
        rubric = self.scoring.rubrics.get(prompt, NO_RUBRIC)
        if (key := (runs, prompt if rubric is not NO_RUBRIC else None)) not in self._items:
            of_one = [*questions.about_rubric(rubric), *self._of_every_run]
            self._items[key] = of_one if runs == 1 else questions.about_pairs(self.judge, rubric)
        return self._items[key]

    def items_behind(self, metric: str) -> list[JudgeQuestion]:
        """The questions that a judged metric is made from."""
        prompts = [*self.scoring.rubrics, ""]
        return [
            item
            for prompt in prompts
            for item in (*self.items(prompt), *self.items(prompt, 2))
            if metric in metrics_fed_by(item, self.scoring.rubrics.get(prompt, NO_RUBRIC))
        ]
