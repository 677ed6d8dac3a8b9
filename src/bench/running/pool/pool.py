"""The one pool for runs, judge calls and checks: concurrency, retries, pauses, budget and progress."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from functools import partial

from bench.agents.protocol import AgentError
from bench.agents.spend_meter import set_approval
from bench.content.atomic import new_id
from bench.errors import BenchError
from bench.progress import Observer, Progress
from bench.running.executor.swap import Swap
from bench.running.job import Concurrency, Job
from bench.running.pool.backoff import Backoff
from bench.running.pool.budget import Budget, Quota
from bench.running.pool.fault_policy import NO_JUDGEMENT, POLICIES
from bench.running.pool.ledger import Ledger
from bench.running.pool.rejections import Rejections
from bench.store.batch import Batch
from bench.store.disk import Reserve, is_disk_full
from bench.text import clock_time, duration

POLL_SECONDS = 0.1
LONG_WAIT = 5  # seconds; the user's own files go back for anything longer
GRACE_SECONDS = 5  # for calls under way after an error that will hit them all
HOPELESS_IN_A_ROW = 20
TRANSIENT = ("rate_limit", "outage")
DISK_FULL = "the disk is full. Free some space."


class Pool:
    def __init__(self, batch: Batch, observer: Observer, log: Callable[[str], None], until: float | None) -> None:
        self.batch = batch
        self.observer = observer
        self.log = log
        self.until = until
        self.limits = batch.experiment.pacing
        self.budget = Budget(self.limits.budget_usd)
        self.quota = Quota(self.limits)
        self.reserve = Reserve(batch.folder)
        self.ledger = Ledger(batch, self.budget, self.quota, self.reserve)
        self.rejections = Rejections(batch)
        self.backoff = Backoff()
        self.scrub: Callable[[str], str] = str
        self.swap: Swap | None = None
        self.is_interrupted = False
        self.stop_reason: str | None = None
        self.last_failure = ""
        attempts = self.ledger.recall()
        self._last_usage = next((attempt for attempt in reversed(attempts) if attempt.windows), None)
        self._queue: deque[Job] = deque()
        self._checks_due: list[Job] = []  # of runs that have just ended
        self._running: dict[asyncio.Task[None], Job] = {}  # each task is named by its attempt's id
        self._cancel_at = float("inf")
        self._given_up_in_a_row: Counter[str | None] = Counter()  # by judge, so that good runs can't hide a bad one
        self._announced_wait = 0.0

    def interrupt(self) -> None:
        """Ask the pool to cancel its jobs and stop. This is safe in a signal handler."""
        self.is_interrupted = True

    async def drain(self, jobs: Iterable[Job], progress: Progress, concurrency: Concurrency) -> None:
        """Run the jobs and their follow-ups. Afterwards, `stop_reason` says why any are left.

        `progress` counts only the jobs of the first one's kind.
        """
        self._queue = deque(jobs)
        self._counted_kind = self._queue[0].kind
        self._progress = progress
        self._wake = asyncio.Event()
        self.backoff.begin(concurrency, self._queue)
        if concurrency.is_subscription and self._last_usage:
            self.quota.recall(self._last_usage)
        progress.spend = self.budget.spend
        progress.is_simulated = self.batch.header.simulated
        observer = self.observer if progress.what else Observer()
        try:
            await self._schedule(observer)
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
            progress.running = 0
            progress.seconds_left = None
            observer.update(progress)
            observer.update(None)

    async def _schedule(self, observer: Observer) -> None:
        """Start jobs and show the progress, until none is left or the pool stops."""
        progress = self._progress
        done_before = progress.done
        busy_seconds = 0.0  # without pauses, which say nothing of how long a job takes
        last_tick = time.monotonic()
        while not self.is_interrupted and time.time() < self._cancel_at:
            self._start_jobs()
            if not self._running and (self.stop_reason or not self._queue):
                return
            progress.running = len(self._running)
            if progress.done > done_before:
                jobs_left = progress.total - progress.done - progress.failed
                progress.seconds_left = busy_seconds / (progress.done - done_before) * jobs_left
            observer.update(progress)

            await self._sleep_until_woken()
            now = time.monotonic()
            if progress.running:
                busy_seconds += now - last_tick
            last_tick = now
            finished = [task for task in self._running if task.done()]
            for task in finished:
                del self._running[task]
                task.result()  # raises whatever the attempt didn't expect

    async def _sleep_until_woken(self) -> None:
        """Sleep until a job ends, or for POLL_SECONDS."""
        timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._wake.set)
        await self._wake.wait()
        self._wake.clear()
        timer.cancel()

    def _start_jobs(self) -> None:
        while self._checks_due:  # even during a pause or a stop, since their workspaces won't outlast the invocation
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
        """Decide whether a job can start now, and swap its variant in if so. Sets `stop_reason` if it never can."""
        if job.kind == "check":
            return True
        now = time.time()
        resume_at = max(self.backoff.until, self.quota.paused_until)
        reason = self._reason_to_stop(now, resume_at)
        if reason:
            self.stop_reason = reason
            return False
        if resume_at > now:
            self._progress.waiting_until = resume_at
            self._handle_wait(resume_at - now, resume_at)
            return False
        self._progress.waiting_until = None
        if not self._fits_the_budget(job):
            if not self._running:  # otherwise those may turn out cheaper than expected
                self.stop_reason = self.budget.refusal()
            return False
        if self.swap and job.kind == "run" and self.swap.variant != job.variant:
            if any(other.kind == "run" for other in self._running.values()):
                return False
            self.swap.put_in(job.variant)
        return True

    def _fits_the_budget(self, job: Job) -> bool:
        if self.budget.limit is None:
            return True
        running = {task.get_name(): other for task, other in self._running.items()}
        return self.ledger.can_afford(job, running)

    def _reason_to_stop(self, now: float, resume_at: float) -> str | None:
        if self.reserve.is_spent:
            return DISK_FULL
        if self.until and max(now, resume_at) >= self.until:
            return f"no further call could start before {clock_time(self.until)} (--until)."
        if reason := self.rejections.reason_to_stop:
            return reason
        given_up_in_a_row = max(self._given_up_in_a_row.values(), default=0)
        if self.backoff.never_connected or given_up_in_a_row >= HOPELESS_IN_A_ROW:
            return f"call after call has failed. The last: {self.last_failure}"
        failing_since = self.backoff.failing_since
        if failing_since and max(now, self.backoff.until) - failing_since > self.limits.max_wait:
            return f"calls have been failing for longer than `max_wait`. The last: {self.last_failure}"
        return self.quota.refusal()

    def _handle_wait(self, seconds: float, resume_at: float) -> None:
        """Announce a long wait once, and put the user's swapped files back while it lasts."""
        is_limit = resume_at == self.quota.paused_until
        if not is_limit and seconds < LONG_WAIT:
            return
        if resume_at > self._announced_wait + 1:
            self._announced_wait = resume_at
            cause = "the subscription's limit to reset" if is_limit else f"the API ({self.last_failure})"
            message = f"Waiting {duration(seconds)}, until {clock_time(resume_at)}, for {cause}."
            self.observer.say(message)
            self.log(message)
        if self.swap and not self._running:
            self.swap.restore()

    async def _attempt(self, job: Job, attempt_id: str) -> None:
        started = time.time()
        set_approval(partial(self.ledger.approve, job, attempt_id))
        try:
            self.ledger.record_start(job, attempt_id)
            try:
                result = await job.attempt(attempt_id)
            except AgentError as error:
                self._failed(job, attempt_id, started, error)
                return
            self._succeeded(job, attempt_id, result.cost_usd)
            await asyncio.shield(asyncio.to_thread(self.reserve.write, result.save))
        except BenchError as error:
            self.stop_reason = self.stop_reason or str(error)
        except OSError as error:
            self.stop_reason = DISK_FULL if is_disk_full(error) else f"{error}. Fix the cause."
        else:
            if job.kind == self._counted_kind:
                self._progress.done += 1
            for follow_up in result.follow_ups:
                if follow_up.kind == "check":
                    self._checks_due.append(follow_up)
                else:
                    self._queue.appendleft(follow_up)

    def _succeeded(self, job: Job, attempt_id: str, cost_usd: float | None) -> None:
        self.log(f"{job.kind} {job.key} done")
        self.ledger.record_end(job, attempt_id, "done", cost_usd)
        if job.kind != "check":  # a check says nothing of the API
            self.backoff.succeeded(job)
            self.rejections.succeeded(job)
            self._given_up_in_a_row[job.judge] = 0

    def _failed(self, job: Job, attempt_id: str, started: float, error: AgentError) -> None:
        """Record a failed attempt. Then stop, give the job up or queue it again, as its policy says."""
        policy = POLICIES[error.kind]
        detail = self.scrub(str(error))[:600].rstrip(".")
        self.last_failure = f"{policy.meaning}: {detail}"
        if error.kind == "over_budget":  # not the job's fault, so it is never given up
            self.log(f"{job.kind} {job.key} {policy.meaning}")
            self.ledger.record_end(job, attempt_id, "failed", error.cost_usd, policy.meaning)
            self._queue.appendleft(job)
            return
        self._count_failure(job, started, error)
        gives_up = job.failures >= policy.attempts
        self.log(f"{job.kind} {job.key} {self.last_failure}")
        self.ledger.record_end(job, attempt_id, "failed", error.cost_usd, self.last_failure, gave_up=gives_up)
        if policy.action == "stop":
            self.stop_reason = self.stop_reason or f"{self.last_failure}. {policy.fix}".strip()
            if policy.cancels_running:
                self._cancel_at = min(self._cancel_at, time.time() + GRACE_SECONDS)
        elif gives_up:
            self._give_up(job, error)
        else:
            self._queue.appendleft(job)
            if error.kind in TRANSIENT:
                self.backoff.wait(job, started, error.wait)
            elif policy.action == "pause":
                self.backoff.record_answer()
                self.quota.pause(time.time() + max(error.wait or 0, 1))

    def _count_failure(self, job: Job, started: float, error: AgentError) -> None:
        """Use up one of the job's attempts. A pause uses none, and an outage only the first."""
        if error.kind == "rejected":
            self.rejections.rejected(job, self.last_failure)
        if error.kind in TRANSIENT:
            self.backoff.record_failure(job, started)
            if job.failures and self.backoff.is_outage:
                return
        if POLICIES[error.kind].action != "pause":
            job.failures += 1

    def _give_up(self, job: Job, error: AgentError) -> None:
        if job.kind == self._counted_kind:
            self._progress.failed += 1
        self._given_up_in_a_row[job.judge] += 1
        if error.kind in NO_JUDGEMENT and job.give_up:
            self.reserve.write(partial(job.give_up, error))
        else:
            job.failure = error.kind
