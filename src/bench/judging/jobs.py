"""Judge calls, as jobs for the pool."""

import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from bench.agents.credentials import has_api_key
from bench.agents.protocol import AgentError
from bench.experiment.model import AgentConfig, JudgeModel
from bench.judging import questions, request
from bench.judging.blinding import MAX_CHARACTERS, BlindedRun, Blinder
from bench.judging.judgements import JudgementIndex, RunRef, Subject, opponent_id
from bench.judging.panel import PendingAnswer
from bench.judging.question_set import NO_RUBRIC
from bench.judging.quotations import is_quoted_from, literals
from bench.judging.request import NO_REPLY, JudgeReply
from bench.running.executor.backend import Backend
from bench.running.job import Job, JobResult
from bench.running.pool.fault_policy import POLICIES
from bench.running.session import RunSession
from bench.store.judge_calls import JudgeCall, judge_calls
from bench.store.records import Judgement, Run

ALIAS = re.compile(r"(?:haiku|sonnet|opus|fable|opusplan|default|best)|.*\[1m\]")


def judge_settings(judge: JudgeModel, backend: Backend, *, simulated: bool) -> AgentConfig:
    """Choose how to call a judge. With an API key, calls go straight to the API.

    A subscription, or a model alias, works only in Claude Code.
    """
    agent = judge.agent
    if judge.kind_is_chosen or agent.traits.is_direct:
        return agent
    if not simulated:
        has_key_everywhere = all(backend.on_each_machine(partial(has_api_key, agent)))
        if not has_key_everywhere or ALIAS.fullmatch(agent.model):
            return agent
    return agent.model_copy(update={"kind": "messages"})


def calls_for(needs: Sequence[PendingAnswer]) -> Iterator[Sequence[PendingAnswer]]:
    """Group questions into calls. A call holds one judge's questions of one kind."""
    groups: dict[tuple[str, str, int], list[PendingAnswer]] = defaultdict(list)
    for need in needs:
        groups[need.judge.name, need.item.kind.name, need.round].append(need)
    for group in groups.values():
        size = group[0].item.kind.max_per_call
        for start in range(0, len(group), size):
            yield group[start : start + size]


class Judging:
    """Makes the jobs for the questions that a batch still has open, and stores their answers."""

    def __init__(self, session: RunSession, *, retry_missing: bool = False, second: JudgeModel | None = None) -> None:
        """A `second` judge answers the same questions, to be compared with the experiment's own."""
        self.session = session
        self.batch = session.batch
        self.judgement_index = JudgementIndex(self.batch, forget_unusable=retry_missing)
        self.blinder = Blinder(session.experiment)
        members = self.judgement_index.judge.members
        self.panels = [members]
        if second and all(second.name != member.name for member in members):
            self.panels.append([second])
        self.settings = {
            member.name: judge_settings(member, session.backend, simulated=self.batch.header.simulated)
            for member in chain(*self.panels)
        }
        self._tried: set[tuple[Subject, str]] = set()

    def pending(self) -> list[Job]:
        """Return the calls that can be made now, and haven't been tried.

        The answers may open a debate, so call this until it is empty. The order is shuffled, so that a judge that
        drifts, or a stop, hits every variant alike.
        """
        index = self.judgement_index
        index.refresh()
        index.index(map(RunRef.of, self.batch.runs()))
        jobs: list[Job] = []
        for run in index.entries.values():
            for subject in index.subjects(run):
                jobs += self._jobs(subject)
        random.Random(f"judge {self.session.experiment.seed}").shuffle(jobs)
        return jobs

    def jobs_for(self, run: Run) -> list[Job]:
        """Return the calls about this run alone, without its pairs."""
        return list(self._jobs((RunRef.of(run),)))

    def _jobs(self, subject: Subject) -> Iterator[Job]:
        needs = []
        for panel in self.panels:
            for result in self.judgement_index.panel_results(subject, panel):
                needs += [need for need in result.needs if (subject, need.key) not in self._tried]
        run = subject[0]
        for call in calls_for(needs):
            ask = partial(self._ask, subject, call)
            give_up = partial(self._give_up, subject, call)
            judge = call[0].judge.name
            yield Job("judge", run.key, ask, judge, run.prompt, give_up, judge)

    async def _ask(self, subject: Subject, needs: Sequence[PendingAnswer], attempt_id: str) -> JobResult:
        judge = needs[0].judge.name
        items = [need.item for need in needs]
        views = [self._view(run, items, MAX_CHARACTERS // len(subject)) for run in subject]
        opinions = [_anonymous_opinions(need) for need in needs if need.round]
        try:
            answer = await self.session.executor.ask(request.question(self.settings[judge], items, views, opinions))
        except AgentError:
            self._tried.update((subject, need.key) for need in needs)  # the pool does the retrying
            raise
        replies = request.read_replies(answer.value, items)
        if replies is None:
            raise AgentError(
                "unusable_reply",
                "it didn't follow the schema. Choose a judge `model` that can follow one.",
                cost_usd=answer.cost_usd,
            )
        call = JudgeCall(
            id=attempt_id,
            key=subject[0].key,
            judge=judge,
            kind=items[0].kind.name,
            at=time.time(),
            cost_usd=answer.cost_usd,
            cuts={run.id: sorted(view.cuts) for run, view in zip(subject, views, strict=True)},
        )

        def save() -> None:
            judge_calls(self.batch.folder).append(call, sync=False)
            self._store(subject, needs, replies, views)

        return JobResult(save, answer.cost_usd)

    def _view(self, ref: RunRef, items: Sequence[questions.JudgeQuestion], limit: int) -> BlindedRun:
        run = self.batch.read_run(ref.key)
        if run is None:
            raise AgentError("rejected", f"the file of {ref.key} is gone")
        expected = self.judgement_index.scoring.rubrics.get(ref.prompt, NO_RUBRIC).expected or ""
        kind = items[0].kind
        if kind is questions.AXES:
            return self.blinder.view(run, expected, is_whole=False)
        if kind is questions.SAME_CHANGE and run.diff:  # without a diff, the conversation shows the edits
            return self.blinder.view_of_change(run, run.diff.text, known=items[0].expected or "")
        asked = "\n".join(item.text for item in items)
        known = "\n".join([expected, *(literals(item.text) for item in items)])
        return self.blinder.view(run, known, asked, keeps_echoes=kind is questions.RULES, limit=limit)

    def _give_up(self, subject: Subject, needs: Sequence[PendingAnswer], fault: AgentError) -> None:
        reason = f"{NO_REPLY}{POLICIES[fault.kind].meaning}: {fault}."
        self._store(subject, needs, [JudgeReply(None, None, reason)] * len(needs), [])

    def _store(
        self,
        subject: Subject,
        needs: Sequence[PendingAnswer],
        replies: Sequence[JudgeReply],
        views: Sequence[BlindedRun],
    ) -> None:
        texts: list[str] = []
        cuts = set()
        for view in views:
            cuts |= view.cuts
            for entry in view.conversation:
                texts += entry.values()
        judgements = [
            Judgement(
                run=subject[0].id,
                opponent=opponent_id(subject),
                kind=need.item.kind.name,
                axis=need.item.name,
                question=need.key,
                topic=need.item.topic,
                judge=need.judge.name,
                round=need.round,
                **reply._asdict(),
                is_misquoted=bool(reply.evidence) and not is_quoted_from(reply.evidence, texts),
                shortened="long_run" in cuts,
                blanked="reply" in cuts or "name" in cuts,
            )
            for need, reply in zip(needs, replies, strict=True)
        ]
        self.batch.judgements.append(*judgements)


def _anonymous_opinions(need: PendingAnswer) -> dict[str, Judgement]:
    """Label a debate's opinions "you", "judge 1" and so on. A famous model's name would sway the others."""
    own_first = sorted(need.earlier, key=lambda opinion: opinion.judge != need.judge.name)
    return {f"judge {number}" if number else "you": opinion for number, opinion in enumerate(own_first)}
