"""Concurrency and retry delays: fewer calls while the API fails, and more while the machine has room."""

import random
import time
from collections import deque

from bench.running.job import Concurrency, Job
from bench.running.pool import resources

FIRST_DELAY = 0.5  # seconds
LONGEST_DELAY = 300
MAX_ROUNDS_UNANSWERED = 6


class Backoff:
    """Tells an outage, which is worth waiting out, from a prompt or variant that always fails, which isn't."""

    def __init__(self) -> None:
        self.concurrency = 1  # jobs that may run now
        self.target = 1  # what it returns to after failures
        self.until = 0.0  # by the wall clock, which goes on while a laptop sleeps
        self.failing_since: float | None = None
        self.has_answered = False
        self._ceiling: int | None = None  # how high the target may rise
        self._follows_slots = False
        self._processors = resources.Processors()
        self._lowered_at = 0.0
        self._succeeded_at = 0.0
        self._outage_rounds = 0
        self._working_variants: set[str] = set()
        self._recent_failures: list[Job] = []  # jobs that were first tried after the last success, and failed

    def begin(self, settings: Concurrency, jobs: deque[Job]) -> None:
        self.target = settings.concurrency
        # On a subscription the first run goes alone, since its reply says how much quota is left.
        self.concurrency = 1 if settings.is_subscription else settings.concurrency
        self._follows_slots = settings.follows_slots
        self._ceiling = settings.limit
        variants = {job.variant for job in jobs}
        if len(variants) == 1:  # with no other variant to compare, failures can't be blamed on this one
            self._working_variants |= variants

    def resize(self, slots: int) -> None:
        """Follow the number of slots that a Dask cluster has now."""
        if self._follows_slots:
            self.target = max(slots, 1)
            self.concurrency = min(self.concurrency, self.target)

    def succeeded(self, job: Job) -> None:
        self.record_answer()
        self._succeeded_at = time.time()
        self._outage_rounds = 0
        self._recent_failures = []
        self._working_variants.add(job.variant)
        may_rise = self._ceiling is not None and self.target < self._ceiling
        if may_rise and self.concurrency == self.target and self._processors.are_idle:
            self.target += 1
        if self._lowered_at:
            self.concurrency = min(self.target, self.concurrency + 1)
        else:
            self.concurrency = self.target

    def record_answer(self) -> None:
        """Note that the API is up, even if it only said that a limit was reached."""
        self.has_answered = True
        self.failing_since = None

    def has_room(self, running: int) -> bool:
        if running >= self.concurrency:
            return False
        if running and self._ceiling:
            return resources.free_memory() >= 2 * resources.MEMORY_PER_AGENT
        return True

    def throttle(self) -> None:
        self.concurrency = max(1, self.concurrency // 2)
        self._lowered_at = time.time()

    def record_failure(self, job: Job, started: float) -> None:
        self.failing_since = self.failing_since or time.time()
        if not job.failures and started >= self._succeeded_at:
            self._recent_failures.append(job)

    @property
    def is_outage(self) -> bool:
        failed_prompts = {job.prompt for job in self._recent_failures}
        return len(failed_prompts) > 1 and self._suspect_variant is None

    @property
    def _suspect_variant(self) -> str | None:
        """The variant that all recent failures belong to, if it has never worked."""
        variants = {job.variant for job in self._recent_failures}
        if len(variants) == 1 and variants.isdisjoint(self._working_variants):
            return variants.pop()
        return None

    def wait(self, job: Job, started: float, retry_after: float | None) -> None:
        """Lower the concurrency after a failure, and set the time before which no call starts."""
        delay = 0.0
        if started >= self._lowered_at:  # calls that were already under way say nothing new
            self.throttle()
            if self.is_outage:
                self._outage_rounds += 1
                rounds = self._outage_rounds
            else:
                rounds = job.failures
            doublings = min(rounds, 20) - 1
            delay = min(FIRST_DELAY * 2**doublings * random.uniform(1, 1.25), LONGEST_DELAY)
        self.until = max(self.until, time.time() + max(delay, retry_after or 0))

    @property
    def never_connected(self) -> bool:
        """Whether to give up on an API that has never answered. It is more likely misnamed than down."""
        return not self.has_answered and self._outage_rounds >= MAX_ROUNDS_UNANSWERED

    def choose(self, queue: deque[Job]) -> Job:
        """Choose the next job. After a failure, that is the one that best shows whether it is an outage."""
        if self.failing_since is None:
            return queue[0]
        failed_prompts = {job.prompt for job in self._recent_failures}
        suspect = self._suspect_variant
        for job in queue:
            if not job.failures and job.prompt not in failed_prompts and job.variant != suspect:
                return job
        return random.choice(queue) if self.is_outage else queue[0]
