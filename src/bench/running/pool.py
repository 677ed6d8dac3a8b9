"""The one pool for runs, judge calls and checks: concurrency, retries, pauses, budget and progress."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Literal

from bench.agents.protocol import Fault
from bench.errors import BenchError
from bench.running.allowance import Budget, Quota
from bench.running.backoff import Backoff
from bench.running.job import Job, Observer, Pace, Progress
from bench.running.policy import POLICIES
from bench.running.swap import Swap
from bench.store.batch import Batch
from bench.store.disk import Reserve, is_disk_full, new_id
from bench.store.records import Attempt
from bench.words import clock_time, duration

POLL_SECONDS = 0.1
LONG_WAIT = 5  # seconds; the user's own files go back for anything longer
GRACE_SECONDS = 5  # for calls under way when a fault dooms them all
HOPELESS_IN_A_ROW = 20
DISK_FULL = "the disk is full. Free some space."


class Pool:
    def __init__(self, batch: Batch, observer: Observer, log: Callable[[str], None], until: float | None) -> None:
        self.batch, self.observer, self.log, self.until = batch, observer, log, until
        self.pacing = batch.experiment.pacing
        attempts = batch.attempts()
        self.budget, self.quota = Budget(self.pacing.budget_usd, attempts), Quota(self.pacing)
        self._last_usage = next((attempt for attempt in reversed(attempts) if attempt.windows), None)
        self.backoff = Backoff()
        self.reserve = Reserve(batch.folder)
        self.scrub: Callable[[str], str] = str
        self.swap: Swap | None = None
        self.is_interrupted = False
        self.stop_reason: str | None = None
        self.last_failure = ""
        self._queue: deque[Job] = deque()
        self._running: dict[asyncio.Task[None], Job] = {}
        self._cut_off_at = float("inf")
        self._given_up_in_a_row = 0
        self._announced_wait = 0.0

    async def drain(self, jobs: Iterable[Job], progress: Progress, pace: Pace) -> None:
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
        while self._queue and not self.stop_reason and self.backoff.has_room(len(self._running)):
            job = self.backoff.choose(self._queue)
            if not self._may_start(job):
                return
            self._queue.remove(job)
            task = asyncio.create_task(self._attempt(job))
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
        under_way = list(self._running.values())
        if not self.budget.allows(job.account, [other.account for other in under_way]):
            self.stop_reason = None if under_way else self.budget.refusal(job.account)
            return False
        if self.swap and job.kind == "run" and self.swap.variant != job.variant:
            if any(other.kind == "run" for other in under_way):
                return False
            self.swap.put_in(job.variant)
        return True

    def _reason_to_stop(self, now: float, resume_at: float) -> str | None:
        failing_for = max(now, self.backoff.until) - (self.backoff.failing_since or float("inf"))
        if self.reserve.is_spent:
            return DISK_FULL
        if self.until and max(now, resume_at) >= self.until:
            return f"no further call could start before {clock_time(self.until)} (--until)."
        if self.backoff.is_hopeless or self._given_up_in_a_row >= HOPELESS_IN_A_ROW:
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

    async def _attempt(self, job: Job) -> None:
        attempt_id, started = new_id(), time.time()
        try:
            self._record(job, attempt_id, "started")
            try:
                result = await job.attempt(attempt_id)
            except Fault as fault:
                self._failed(job, attempt_id, started, fault)
                return
            self._record(job, attempt_id, "done", cost_usd=result.cost_usd)
            self.backoff.succeeded(job)
            self._given_up_in_a_row = 0
            await asyncio.shield(asyncio.to_thread(self.reserve.write, result.save))
        except BenchError as error:
            self.stop_reason = self.stop_reason or str(error)
        except OSError as error:
            self.stop_reason = DISK_FULL if is_disk_full(error) else f"{error}. Put that right."
        else:
            self._progress.done += job.kind == self._counted
            self._queue.extendleft(result.follow_ups)

    def _failed(self, job: Job, attempt_id: str, started: float, fault: Fault) -> None:
        policy = POLICIES[fault.kind]
        self.last_failure = f"{policy.meaning}: {self.scrub(str(fault))[:600].rstrip('.')}"
        is_transient = fault.kind in ("rate_limit", "outage")
        if is_transient:
            self.backoff.witness(job, started)
        # An outage isn't the job's fault, and uses up none of its attempts but the first.
        job.failures += policy.action != "pause" and not (job.failures and is_transient and self.backoff.is_outage)
        gives_up = job.failures >= policy.attempts
        self._record(job, attempt_id, "failed", cost_usd=fault.cost_usd, error=self.last_failure, gave_up=gives_up)
        if policy.action == "stop":
            self.stop_reason = self.stop_reason or f"{self.last_failure}. {policy.fix}".strip()
            if policy.dooms_all:
                self._cut_off_at = min(self._cut_off_at, time.time() + GRACE_SECONDS)
        elif gives_up:
            self._progress.failed += job.kind == self._counted
            self._given_up_in_a_row += 1
            if fault.kind == "unusable_reply" and (give_up := job.give_up):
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
            self.budget.add(attempt)
        with suppress(*() if state == "started" else (OSError,)):  # failing to note a result mustn't lose it
            self.reserve.write(lambda: self.batch.attempt_log.append(attempt, sync=False))
