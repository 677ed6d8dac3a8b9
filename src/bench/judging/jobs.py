"""Judge calls, as jobs for the pool."""

import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from bench.agents.credentials import has_api_key
from bench.agents.protocol import AgentError
from bench.experiment.model import AgentConfig, JudgeModel
from bench.judging import questions, request
from bench.judging.blinding import MAX_CHARACTERS, BlindedRun, Blinder
from bench.judging.judgements import JudgementIndex, RunRef, Subject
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


def judge_settings(judge: JudgeModel, site: Backend, *, simulated: bool) -> AgentConfig:
    """Choose how to call a judge. With an API key, calls go straight to the API.

    A subscription, or a model alias, works only in Claude Code.
    """
    agent = judge.agent
    if judge.kind_is_chosen or agent.traits.is_direct:
        return agent
    if not simulated:
        has_key_everywhere = all(site.on_each_machine(partial(has_api_key, agent)))
        if not has_key_everywhere or ALIAS.fullmatch(agent.model):
            return agent
    return agent.model_copy(update={"kind": "messages"})


def calls_for(needs: Sequence[PendingAnswer]) -> Iterator[Sequence[PendingAnswer]]:
    """A call holds one judge's questions of one kind."""
    groups: dict[tuple[str, str, int], list[PendingAnswer]] = defaultdict(list)
    for need in needs:
        groups[need.judge.name, need.item.kind.name, need.round].append(need)
    for group in groups.values():
        size = group[0].item.kind.most_items
        yield from (group[start : start + size] for start in range(0, len(group), size))


class Judging:
    def __init__(self, session: RunSession, *, retry_missing: bool = False, second: JudgeModel | None = None) -> None:
        """A `second` judge answers the same questions, to be compared with the experiment's own."""
        self.session, self.batch = session, session.batch
        self.judgement_index = JudgementIndex(self.batch, forget_unusable=retry_missing)
        self.blinder = Blinder(session.experiment)
        self.panels = [members := self.judgement_index.judge.members]
        self.panels += [[second]] if second and second.name not in (member.name for member in members) else []
        self.settings = {
            member.name: judge_settings(member, session.site, simulated=self.batch.header.simulated)
            for panel in self.panels
            for member in panel
        }
        self._tried: set[tuple[Subject, str]] = set()

    def pending(self) -> list[Job]:
        """What can be asked now, and hasn't been tried. The answers may open a debate, so call this until it is empty.

        The order is shuffled, so that a judge that drifts, or a stop, hits every variant alike.
        """
        self.judgement_index.refresh()
        self.judgement_index.index(map(RunRef.of, self.batch.runs()))
        jobs = [
            job
            for entry in self.judgement_index.entries.values()
            for job in self._jobs(*self.judgement_index.cases(entry))
        ]
        random.Random(f"judge {self.session.experiment.seed}").shuffle(jobs)
        return jobs

    def jobs_for(self, run: Run) -> list[Job]:
        """The questions about this run alone."""
        return list(self._jobs((RunRef.of(run),)))

    def _jobs(self, *cases: Subject) -> Iterator[Job]:
        for case in cases:
            rulings = [ruling for panel in self.panels for ruling in self.judgement_index.rulings(case, panel)]
            needs = [need for ruling in rulings for need in ruling.needs if (case, need.key) not in self._tried]
            for call in calls_for(needs):
                ask, give_up, judge = partial(self._ask, case, call), partial(self._give_up, case, call), call[0].judge
                yield Job("judge", case[0].key, ask, judge.name, case[0].prompt, give_up, judge.name)

    async def _ask(self, case: Subject, needs: Sequence[PendingAnswer], attempt_id: str) -> JobResult:
        items, settings = [need.item for need in needs], self.settings[needs[0].judge.name]
        views = [self._view(entry, items, MAX_CHARACTERS // len(case)) for entry in case]
        opinions = [_anonymous(need) for need in needs if need.round]
        try:
            answer = await self.session.executor.ask(request.question(settings, items, views, opinions))
        except AgentError:
            self._tried.update((case, need.key) for need in needs)  # the pool does the retrying
            raise
        if (replies := request.read_replies(answer.value, items)) is None:
            raise AgentError(
                "unusable_reply",
                "it didn't follow the schema. Choose a judge `model` that can follow one.",
                cost_usd=answer.cost_usd,
            )
        call = JudgeCall(
            id=attempt_id,
            key=case[0].key,
            judge=needs[0].judge.name,
            kind=items[0].kind.name,
            at=time.time(),
            cost_usd=answer.cost_usd,
            cuts={entry.id: sorted(view.cuts) for entry, view in zip(case, views, strict=True)},
        )

        def save() -> None:
            judge_calls(self.batch.folder).append(call, sync=False)
            self._store(case, needs, replies, views)

        return JobResult(save, answer.cost_usd)

    def _view(self, entry: RunRef, items: Sequence[questions.JudgeQuestion], most: int) -> BlindedRun:
        if (run := self.batch.read_run(entry.key)) is None:
            raise AgentError("rejected", f"the file of {entry.key} is gone")
        expected = self.judgement_index.scoring.rubrics.get(entry.prompt, NO_RUBRIC).expected or ""
        if items[0].kind is questions.AXES:
            return self.blinder.view(run, expected, is_whole=False)
        asked = "\n".join(item.text for item in items)
        known = "\n".join([expected, *(literals(item.text) for item in items)])
        return self.blinder.view(run, known, asked, keeps_echoes=items[0].kind is questions.RULES, most=most)

    def _give_up(self, case: Subject, needs: Sequence[PendingAnswer], fault: AgentError) -> None:
        reason = f"{NO_REPLY}{POLICIES[fault.kind].meaning}: {fault}."
        self._store(case, needs, [JudgeReply(None, None, reason)] * len(needs), [])

    def _store(
        self, case: Subject, needs: Sequence[PendingAnswer], replies: Sequence[JudgeReply], views: Sequence[BlindedRun]
    ) -> None:
        texts = [text for view in views for entry in view.conversation for text in entry.values()]
        judgements = [
            Judgement(
                run=case[0].id,
                opponent=case[1].id if len(case) == 2 else None,
                kind=need.item.kind.name,
                axis=need.item.name,
                question=need.key,
                topic=need.item.topic,
                judge=need.judge.name,
                round=need.round,
                **reply._asdict(),
                is_misquoted=bool(reply.evidence) and not is_quoted_from(reply.evidence, texts),
                shortened=any("long_run" in view.cuts for view in views),
                blanked=any("reply" in view.cuts or "name" in view.cuts for view in views),
            )
            for need, reply in zip(needs, replies, strict=True)
        ]
        self.batch.judgements.append(*judgements)


def _anonymous(need: PendingAnswer) -> dict[str, Judgement]:
    """A famous model's name would sway the others."""
    own_first = sorted(need.earlier, key=lambda opinion: opinion.judge != need.judge.name)
    return {f"judge {number}" if number else "you": opinion for number, opinion in enumerate(own_first)}
