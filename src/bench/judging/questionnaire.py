"""All that an experiment asks its judge, prompt by prompt."""

from collections.abc import Callable
from functools import cached_property

from bench.experiment.model import Experiment, Rubric, Scoring
from bench.experiment.rulebook import Rulebook
from bench.judging import questions
from bench.judging.questions import Item
from bench.judging.scores import metrics_fed_by

NO_RUBRIC = Rubric()


class Questionnaire:
    def __init__(self, scoring: Scoring, experiment: Callable[[], Experiment]) -> None:
        """Only rules need the experiment, which may be large and still on disk."""
        self.scoring, self.judge, self._experiment = scoring, scoring.judge, experiment
        self._items: dict[tuple[int, str | None], list[Item]] = {}

    @staticmethod
    def of(experiment: Experiment) -> "Questionnaire":
        return Questionnaire(experiment.scoring, lambda: experiment)

    @cached_property
    def rulebook(self) -> Rulebook:
        return Rulebook(self._experiment())

    @cached_property
    def _of_every_run(self) -> list[Item]:
        rules = self.rulebook.rules.values() if self.judge.compliance else ()
        return [*questions.about_axes(self.judge), *map(questions.about_rule, rules)]

    def items(self, prompt: str, runs: int = 1) -> list[Item]:
        rubric = self.scoring.rubrics.get(prompt, NO_RUBRIC)
        if (key := (runs, prompt if rubric is not NO_RUBRIC else None)) not in self._items:
            of_one = [*questions.about_rubric(rubric), *self._of_every_run]
            self._items[key] = of_one if runs == 1 else questions.about_pairs(self.judge, rubric)
        return self._items[key]

    def items_behind(self, metric: str) -> list[Item]:
        """The questions that a judged metric is made from."""
        prompts = [*self.scoring.rubrics, ""]
        return [
            item
            for prompt in prompts
            for item in (*self.items(prompt), *self.items(prompt, 2))
            if metric in metrics_fed_by(item, self.scoring.rubrics.get(prompt, NO_RUBRIC))
        ]
