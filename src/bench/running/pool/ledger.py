"""Recording each paid attempt in the batch's attempts.jsonl, and counting it against the budget and the quota."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from bench.experiment.model import WHOLE, JudgeModel
from bench.running.job import Job
from bench.running.pool.budget import Budget, CostGroup, Quota
from bench.store.batch import Batch
from bench.store.disk import Reserve
from bench.store.records import Attempt


class Ledger:
    """Checks are free, so they are never recorded or refused."""

    def __init__(self, batch: Batch, budget: Budget, quota: Quota, reserve: Reserve) -> None:
        self._batch = batch
        self._variants = batch.experiment.variants
        self._budget = budget
        self._quota = quota
        self._reserve = reserve

    def recall(self) -> list[Attempt]:
        """Count the attempts of earlier invocations, and return them. Any that the log has lost are put back."""
        by_id = {attempt.id: attempt for attempt in self._batch.attempt_log}
        for attempt in self._batch.lost_attempts(by_id.values()):
            by_id[attempt.id] = attempt
            with suppress(OSError):  # on a full disk
                self._batch.attempt_log.append(attempt, sync=False)
        variant_by_key = {run.key: run.variant for run in self._batch.full_plan}
        for attempt in by_id.values():
            self._budget.recall(self._cost_group(attempt.judge, variant_by_key.get(attempt.key)), attempt)
        return list(by_id.values())

    def can_afford(self, job: Job, running: Mapping[str, Job]) -> bool:
        """Whether the budget has room for this job beside those that are running, which are keyed by attempt id."""
        under_way = {}
        for attempt_id, other in running.items():
            if other.kind != "check":
                under_way[attempt_id] = self._cost_group(other.judge, other.variant)
        return self._budget.allows(self._cost_group(job.judge, job.variant), under_way)

    async def approve(self, job: Job, attempt_id: str, cost_usd: float | None) -> str | None:
        """Count an attempt's spend so far. Return why it may make no further model call, or None if it may."""
        if job.kind == "check":  # any model that it calls is simulated
            return None
        has_spent_more = bool(cost_usd) and cost_usd != self._budget.so_far(attempt_id)
        self._budget.observe(self._cost_group(job.judge, job.variant), attempt_id, cost_usd)
        if has_spent_more:  # recorded now, in case bench is killed
            with suppress(OSError):
                self.record_start(job, attempt_id, cost_usd)
        return self._budget.refusal() if self._budget.is_spent else None

    def record_start(self, job: Job, attempt_id: str, cost_usd: float | None = None) -> None:
        if job.kind == "check":
            return
        self._append(
            Attempt(
                id=attempt_id,
                kind=job.kind,
                judge=job.judge,
                key=job.key,
                at=time.time(),
                state="started",
                cost_usd=cost_usd,
            )
        )

    def record_end(
        self,
        job: Job,
        attempt_id: str,
        state: Literal["done", "failed"],
        cost_usd: float | None,
        error: str | None = None,
        *,
        gave_up: bool = False,
    ) -> None:
        if job.kind == "check":
            return
        reported = self._budget.so_far(attempt_id)
        if reported:  # that much was spent, even if the attempt's end says less or nothing
            cost_usd = max(cost_usd or 0, reported)
        attempt = Attempt(
            id=attempt_id,
            kind=job.kind,
            judge=job.judge,
            key=job.key,
            at=time.time(),
            state=state,
            cost_usd=cost_usd,
            error=error,
            gave_up=gave_up,
            windows=self._quota.windows,
            overage_until=self._quota.overage_until,
        )
        self._budget.add(self._cost_group(job.judge, job.variant), attempt)
        with suppress(OSError):  # a failure to log the result mustn't lose it
            self._append(attempt)

    def _append(self, attempt: Attempt) -> None:
        self._reserve.write(lambda: self._batch.attempt_log.append(attempt, sync=False))

    def _cost_group(self, judge: str | None, variant: str | None) -> CostGroup:
        if judge:
            return CostGroup("judge", judge)
        if variant is None:  # it has left the experiment
            return CostGroup("run", "")
        agent = (self._variants.get(variant) or self._variants[WHOLE]).agent  # an ablation's rows all have one agent
        return CostGroup(agent.kind, JudgeModel(agent=agent).name)
