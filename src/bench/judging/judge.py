"""Judge calls, as jobs for the pool."""

import random
from collections.abc import Iterable, Mapping
from functools import partial

from bench.agents.access import has_api_key
from bench.agents.protocol import Fault
from bench.experiment.model import Agent, Judge
from bench.judging import axes
from bench.judging.blinding import Blinder
from bench.running.job import Job, Result
from bench.running.sitting import Sitting
from bench.store.batch import Batch
from bench.store.records import Judgement, Run


def judge_settings(judge: Judge, *, simulated: bool) -> Agent:
    """With an API key, calls go straight to the API. A subscription, or a model alias, works only in Claude Code."""
    is_direct = simulated or (has_api_key(judge.agent) and judge.agent.model.startswith("claude-"))
    return (
        judge.agent.model_copy(update={"kind": "messages"}) if is_direct and not judge.kind_is_chosen else judge.agent
    )


def current_judgements(batch: Batch) -> dict[str, dict[str, Judgement]]:
    """By run and axis, the answers to the questions as they now stand."""
    judge = batch.scoring.judge
    keys = {axes.question_key(judge, axis) for axis in judge.axes}
    found: dict[str, dict[str, Judgement]] = {}
    for judgement in batch.judgements:
        if judgement.question in keys:
            found.setdefault(judgement.run, {})[judgement.axis] = judgement
    return found


def count_unusable(by_run: Iterable[Mapping[str, Judgement]]) -> int:
    """The runs that lack a score because the judge gave no usable reply."""
    return sum(any(one.score is None for one in some.values()) for some in by_run)


class Judging:
    def __init__(self, sitting: Sitting, *, retry_missing: bool = False) -> None:
        self.sitting, self.batch, self.judge = sitting, sitting.batch, sitting.experiment.scoring.judge
        self.settings = judge_settings(self.judge, simulated=self.batch.header.simulated)
        self.blinder = Blinder(sitting.experiment)
        self.given_up = 0
        self.keys = {axis: axes.question_key(self.judge, axis) for axis in self.judge.axes}
        self.answered = {
            run: {axis for axis, judgement in some.items() if judgement.score is not None or not retry_missing}
            for run, some in current_judgements(self.batch).items()
        }

    def pending(self) -> list[Job]:
        """In seeded shuffled order, so that a judge that drifts, or a stop, hits every variant alike."""
        jobs = [job for run in self.batch.runs() for job in self.jobs_for(run)]
        random.Random(f"judge {self.sitting.experiment.seed}").shuffle(jobs)
        return jobs

    def jobs_for(self, run: Run) -> list[Job]:
        open_axes = {axis: text for axis, text in self.judge.axes.items() if axis not in self.answered.get(run.id, ())}
        attempt, give_up = partial(self._ask, run.key, open_axes), partial(self._give_up, run.id, open_axes)
        return [Job("judge", run.key, attempt, run.variant, run.prompt, give_up)] if open_axes else []

    async def _ask(self, key: str, open_axes: dict[str, str], attempt_id: str) -> Result:
        if (run := self.batch.read_run(key)) is None:
            raise Fault("rejected", f"the file of {key} is gone")
        view, agent = self.blinder.view(run), self.sitting.agent(self.settings.kind)
        async with self.sitting.folder(needed=agent.needs_folder) as folder:
            answer = await agent.ask(axes.question(self.settings, open_axes, view), folder)
        if (scores := axes.read_scores(answer.value, open_axes)) is None:
            raise Fault("unusable_reply", "it didn't follow the schema", cost_usd=answer.cost_usd)
        return Result(partial(self._store, run.id, dict(scores), view.is_shortened), answer.cost_usd)

    def _give_up(self, run_id: str, open_axes: dict[str, str], fault: Fault) -> None:
        self.given_up += 1
        self._store(run_id, dict.fromkeys(open_axes, (None, f"No usable reply: {fault}.")), is_shortened=False)

    def _store(self, run_id: str, scores: dict[str, tuple[int | None, str]], is_shortened: bool) -> None:
        judgements = [
            Judgement(
                run=run_id,
                axis=axis,
                question=self.keys[axis],
                judge=self.settings.model,
                score=score,
                reason=self.sitting.secrets.scrub(reason),
                shortened=is_shortened,
            )
            for axis, (score, reason) in scores.items()
        ]
        self.batch.judgements.append(*judgements)
