"""The one pool for runs, judge calls and checks: concurrency, retries, pauses, budget and progress."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from bench.agents.protocol import AgentError
from bench.agents.spend_meter import set_approval
from bench.content.atomic import new_id
from bench.errors import BenchError
from bench.experiment.model import WHOLE, JudgeModel
from bench.progress import Observer, Progress
from bench.running.executor.swap import Swap
from bench.running.job import Concurrency, Job
from bench.running.pool.backoff import Backoff
from bench.running.pool.budget import Account, Budget, Quota
from bench.running.pool.fault_policy import NO_JUDGEMENT, POLICIES
from bench.running.pool.rejections import Rejections
from bench.store.batch import Batch
from bench.store.disk import Reserve, is_disk_full
from bench.store.records import Attempt
from bench.text import clock_time, duration

POLL_SECONDS = 0.1
LONG_WAIT = 5  # seconds; the user's own files go back for anything longer
GRACE_SECONDS = 5  # for calls under way when a fault dooms them all
HOPELESS_IN_A_ROW = 20
DISK_FULL = "the disk is full. Free some space."


class Pool:
    def __init__(self, batch: Batch, observer: Observer, log: Callable[[str], None], until: float | None) -> None:
        self.batch, self.observer, self.log, self.until = batch, observer, log, until
        self.pacing = batch.experiment.pacing
        self.budget = Budget(self.pacing.budget_usd)
        self.quota = Quota(self.pacing)
        self.rejections = Rejections(batch)
        self._experiment = batch.experiment
        attempts = self._recall_spend()
        self._last_usage = next((attempt for attempt in reversed(attempts) if attempt.windows), None)
        self.backoff = Backoff()
        self.reserve = Reserve(batch.folder)
        self.scrub: Callable[[str], str] = str
        self.swap: Swap | None = None
        self.is_interrupted = False
        self.stop_reason: str | None = None
        self.last_failure = ""
        self._queue: deque[Job] = deque()
        self._checks_due: list[Job] = []  # of runs that have just ended
        self._running: dict[asyncio.Task[None], Job] = {}  # each is named by its attempt's id
        self._cut_off_at = float("inf")
        self._given_up_in_a_row: Counter[str | None] = Counter()  # by judge, so that good runs can't hide a bad one
        self._announced_wait = 0.0

    def _recall_spend(self) -> list[Attempt]:
        """Put back what the ledger has lost, and count all of it against the budget."""
        by_id = {attempt.id: attempt for attempt in self.batch.attempt_log}
        for attempt in self.batch.lost_attempts(by_id.values()):
            by_id[attempt.id] = attempt
            with suppress(OSError):  # on a full disk
                self.batch.attempt_log.append(attempt, sync=False)
        attempts = list(by_id.values())
        variants = {planned_run.key: planned_run.variant for planned_run in self.batch.full_plan}
        for attempt in attempts:
            self.budget.recall(self._account(attempt.judge, variants.get(attempt.key)), attempt)
        return attempts

    def _account(self, judge: str | None, variant: str | None) -> Account:
        if judge:
            return Account("judge", judge)
        if variant is None:  # it has left the experiment
            return Account("run", "")
        variants = self._experiment.variants
        agent = (variants.get(variant) or variants[WHOLE]).agent  # an ablation's rows all have one agent
        return Account(agent.kind, JudgeModel(agent=agent).name)

    async def drain(self, jobs: Iterable[Job], progress: Progress, pace: Concurrency) -> None:
        """Progress counts the jobs of the first one's kind. Afterwards, `stop_reason` says why any are left."""
        self._queue, self._progress, self._wake = deque(jobs), progress, asyncio.Event()
        self._counted, observer = self._queue[0].kind, self.observer if progress.what else Observer()
        self.backoff.begin(pace, self._queue)
        if pace.is_subscription and self._last_usage:
            self.quota.recall(self._last_usage)
        progress.spend, progress.is_simulated = self.budget.spend, self.batch.header.simulated
        done_before, worked, last = progress.done, 0.0, time.monotonic()
        try:
            while not self.is_interrupted and time.time() < self._cut_off_at:
                self._start_jobs()
                if not self._running and (self.stop_reason or not self._queue):
                    break
                progress.running = len(self._running)
                if progress.done > done_before:
                    left = progress.total - progress.done - progress.failed
                    progress.seconds_left = worked / (progress.done - done_before) * left
                observer.update(progress)
                timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._wake.set)
                await self._wake.wait()
                self._wake.clear()
                timer.cancel()
                worked, last = worked + (time.monotonic() - last) * bool(progress.running), time.monotonic()
                for task in [task for task in self._running if task.done()]:
                    del self._running[task]
                    task.result()
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
            progress.running, progress.seconds_left = 0, None
            observer.update(progress)
            observer.update(None)

    def _start_jobs(self) -> None:
        while self._checks_due:  # even while the rest waits or stops, since their workspaces go with the sitting
            self._start(self._checks_due.pop())
        while self._queue and not self.stop_reason and self.backoff.has_room(len(self._running)):
            job = self.backoff.choose(self._queue)
            if not self._may_start(job):
                return
            self._queue.remove(job)
            self._start(job)

    def _start(self, job: Job) -> None:
        attempt_id = new_id()
        task = asyncio.create_task(self._attempt(job, attempt_id), name=attempt_id)
        task.add_done_callback(lambda _: self._wake.set())
        self._running[task] = job

    def _may_start(self, job: Job) -> bool:
        if job.kind == "check":
            return True
        now, resume_at = time.time(), max(self.backoff.until, self.quota.paused_until)
        if reason := self._reason_to_stop(now, resume_at):
            self.stop_reason = reason
            return False
        self._progress.waiting_until = resume_at if resume_at > now else None
        if resume_at > now:
            self._wait(resume_at - now, resume_at)
            return False
        if not self._fits_the_budget(job):
            self.stop_reason = None if self._running else self.budget.refusal()
            return False
        if self.swap and job.kind == "run" and self.swap.variant != job.variant:
            if any(other.kind == "run" for other in self._running.values()):
                return False
            self.swap.put_in(job.variant)
        return True

    def _fits_the_budget(self, job: Job) -> bool:
        if self.budget.limit is None:
            return True
        paid = {task.get_name(): one for task, one in self._running.items() if one.kind != "check"}
        under_way = {name: self._account(one.judge, one.variant) for name, one in paid.items()}
        return self.budget.allows(self._account(job.judge, job.variant), under_way)

    async def _approve(self, job: Job, attempt_id: str, cost_usd: float | None) -> str | None:
        """Count an attempt's spend so far, and say why it may make no further model call, if it may not."""
        if job.kind == "check":  # any model that it calls is simulated
            return None
        is_new = bool(cost_usd) and cost_usd != self.budget.so_far(attempt_id)
        self.budget.observe(self._account(job.judge, job.variant), attempt_id, cost_usd)
        if is_new:
            with suppress(OSError):  # in case bench is killed
                self._record(job, attempt_id, "started", cost_usd=cost_usd)
        return self.budget.refusal() if self.budget.is_spent else None

    def _reason_to_stop(self, now: float, resume_at: float) -> str | None:
        failing_for = max(now, self.backoff.until) - (self.backoff.failing_since or float("inf"))
        if self.reserve.is_spent:
            return DISK_FULL
        if self.until and max(now, resume_at) >= self.until:
            return f"no further call could start before {clock_time(self.until)} (--until)."
        if reason := self.rejections.reason_to_stop:
            return reason
        if self.backoff.never_connected or max(self._given_up_in_a_row.values(), default=0) >= HOPELESS_IN_A_ROW:
            return f"call after call has failed. The last: {self.last_failure}"
        if failing_for > self.pacing.max_wait:
            return f"calls have been failing for longer than `max_wait`. The last: {self.last_failure}"
        return self.quota.refusal()

    def _wait(self, seconds: float, resume_at: float) -> None:
        is_limit = resume_at == self.quota.paused_until
        if not is_limit and seconds < LONG_WAIT:
            return
        if resume_at > self._announced_wait + 1:
            self._announced_wait = resume_at
            cause = "the subscription's limit to reset" if is_limit else f"the API ({self.last_failure})"
            self.observer.say(message := f"Waiting {duration(seconds)}, until {clock_time(resume_at)}, for {cause}.")
            self.log(message)
        if self.swap and not self._running:
            self.swap.restore()

    async def _attempt(self, job: Job, attempt_id: str) -> None:
        started = time.time()
        set_approval(partial(self._approve, job, attempt_id))
        try:
            self._record(job, attempt_id, "started")
            try:
                result = await job.attempt(attempt_id)
            except AgentError as fault:
                self._failed(job, attempt_id, started, fault)
                return
            self._record(job, attempt_id, "done", cost_usd=result.cost_usd)
            if job.kind != "check":  # which says nothing of the API
                self.backoff.succeeded(job)
                self.rejections.succeeded(job)
                self._given_up_in_a_row[job.judge] = 0
            await asyncio.shield(asyncio.to_thread(self.reserve.write, result.save))
        except BenchError as error:
            self.stop_reason = self.stop_reason or str(error)
        except OSError as error:
            self.stop_reason = DISK_FULL if is_disk_full(error) else f"{error}. Put that right."
        else:
            self._progress.done += job.kind == self._counted
            self._checks_due += [one for one in result.follow_ups if one.kind == "check"]
            self._queue.extendleft(one for one in result.follow_ups if one.kind != "check")

    def _failed(self, job: Job, attempt_id: str, started: float, fault: AgentError) -> None:
        policy = POLICIES[fault.kind]
        self.last_failure = f"{policy.meaning}: {self.scrub(str(fault))[:600].rstrip('.')}"
        if fault.kind == "over_budget":  # no fault of the job's, so it is never given up
            self._record(job, attempt_id, "failed", cost_usd=fault.cost_usd, error=policy.meaning)
            self._queue.appendleft(job)
            return
        if fault.kind == "rejected":
            self.rejections.rejected(job, self.last_failure)
        is_transient = fault.kind in ("rate_limit", "outage")
        if is_transient:
            self.backoff.record_failure(job, started)
        # An outage isn't the job's fault, and uses up none of its attempts but the first.
        job.failures += policy.action != "pause" and not (job.failures and is_transient and self.backoff.is_outage)
        gives_up = job.failures >= policy.attempts
        self._record(job, attempt_id, "failed", cost_usd=fault.cost_usd, error=self.last_failure, gave_up=gives_up)
        if policy.action == "stop":
            self.stop_reason = self.stop_reason or f"{self.last_failure}. {policy.fix}".strip()
            if policy.cancels_running:
                self._cut_off_at = min(self._cut_off_at, time.time() + GRACE_SECONDS)
        elif gives_up:
            self._progress.failed += job.kind == self._counted
            self._given_up_in_a_row[job.judge] += 1
            if fault.kind in NO_JUDGEMENT and (give_up := job.give_up):
                self.reserve.write(lambda: give_up(fault))
            else:
                job.failure = fault.kind
        else:
            self._queue.appendleft(job)
            if is_transient:
                self.backoff.wait(job, started, fault.wait)
            elif policy.action == "pause":
                self.backoff.has_answered, self.backoff.failing_since = True, None
                self.quota.pause(time.time() + max(fault.wait or 0, 1))

    def _record(self, job: Job, attempt_id: str, state: Literal["started", "done", "failed"], **outcome: Any) -> None:
        if state != "started":
            self.log(f"{job.kind} {job.key} {outcome.get('error', state)}")
            outcome |= {"windows": self.quota.windows, "overage_until": self.quota.overage_until}
        if job.kind == "check":
            return
        attempt = Attempt(
            id=attempt_id, kind=job.kind, judge=job.judge, key=job.key, at=time.time(), state=state, **outcome
        )
        if state != "started":
            if so_far := self.budget.so_far(attempt_id):  # spent, even if the attempt's end says less or nothing
                attempt.cost_usd = max(attempt.cost_usd or 0, so_far)
            self.budget.add(self._account(job.judge, job.variant), attempt)
        with suppress(*() if state == "started" else (OSError,)):  # failing to note a result mustn't lose it
            self.reserve.write(lambda: self.batch.attempt_log.append(attempt, sync=False))
