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
        self.scoring = scoring
        self.judge = scoring.judge
        self._experiment = experiment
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
        """Return the questions about one run of a prompt, or with `runs=2` about a pair."""
        rubric = self.scoring.rubrics.get(prompt, NO_RUBRIC)
        key = (runs, None if rubric is NO_RUBRIC else prompt)
        if key not in self._items:
            if runs == 1:
                self._items[key] = [*questions.about_rubric(rubric), *self._of_every_run]
            else:
                self._items[key] = questions.about_pairs(self.judge, rubric)
        return self._items[key]

    def items_behind(self, metric: str) -> list[JudgeQuestion]:
        """Find the questions that a judged metric is made from."""
        behind = []
        for prompt in [*self.scoring.rubrics, ""]:  # "" stands for the prompts that have no rubric
            rubric = self.scoring.rubrics.get(prompt, NO_RUBRIC)
            items = self.items(prompt) + self.items(prompt, 2)
            behind += [item for item in items if metric in metrics_fed_by(item, rubric)]
        return behind
