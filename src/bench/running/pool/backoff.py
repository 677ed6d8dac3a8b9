"""How hard to press the API: less when it has been failing, and more while the machine has room."""

import random
import time
from collections import deque

from bench.running.job import Concurrency, Job
from bench.running.pool import resources

FIRST_DELAY, LONGEST_DELAY = 0.5, 300
ROUNDS_BEFORE_A_FIRST_ANSWER = 6


class Backoff:
    """Tells an outage, which is worth waiting out, from a prompt or variant that always fails, which isn't."""

    def __init__(self) -> None:
        self.most = self.concurrency = 1
        self._ceiling: int | None = None
        self._processors = resources.Processors()
        self.until = 0.0  # by the wall clock, which goes on while a laptop sleeps
        self.failing_since: float | None = None
        self.has_answered = self._follows_slots = False
        self._lowered_at = self._succeeded_at = 0.0
        self._outage_rounds = 0
        self._working_variants: set[str] = set()
        self._witnesses: list[Job] = []  # jobs that were first tried after the last success, and failed

    def begin(self, pace: Concurrency, jobs: deque[Job]) -> None:
        # On a subscription, the first reply says how much quota is left.
        self.most, self.concurrency = pace.concurrency, 1 if pace.is_subscription else pace.concurrency
        self._follows_slots, self._ceiling = pace.follows_slots, pace.most
        if len(variants := {job.variant for job in jobs}) == 1:  # nothing could clear it of suspicion
            self._working_variants |= variants

    def resize(self, slots: int) -> None:
        if self._follows_slots:
            self.most = max(slots, 1)
            self.concurrency = min(self.concurrency, self.most)

    def succeeded(self, job: Job) -> None:
        self.has_answered, self._succeeded_at, self.failing_since = True, time.time(), None
        self._outage_rounds, self._witnesses = 0, []
        self._working_variants.add(job.variant)
        if self._ceiling and self.concurrency == self.most < self._ceiling and self._processors.are_idle:
            self.most += 1
        self.concurrency = min(self.most, self.concurrency + 1) if self._lowered_at else self.most

    def has_room(self, running: int) -> bool:
        is_short_of_memory = running and self._ceiling and resources.free_memory() < 2 * resources.MEMORY_PER_AGENT
        return running < self.concurrency and not is_short_of_memory

    def throttle(self) -> None:
        self.concurrency, self._lowered_at = max(1, self.concurrency // 2), time.time()

    def record_failure(self, job: Job, started: float) -> None:
        self.failing_since = self.failing_since or time.time()
        if not job.failures and started >= self._succeeded_at:
            self._witnesses.append(job)

    @property
    def is_outage(self) -> bool:
        return len({job.prompt for job in self._witnesses}) > 1 and self._suspect_variant is None

    @property
    def _suspect_variant(self) -> str | None:
        variants = {job.variant for job in self._witnesses}
        return min(variants) if len(variants) == 1 and not variants & self._working_variants else None

    def wait(self, job: Job, started: float, retry_after: float | None) -> None:
        delay = 0.0
        if started >= self._lowered_at:  # calls that were already under way say nothing new
            self.throttle()
            self._outage_rounds += self.is_outage
            doublings = min(self._outage_rounds if self.is_outage else job.failures, 20) - 1
            delay = min(FIRST_DELAY * 2**doublings * random.uniform(1, 1.25), LONGEST_DELAY)
        self.until = max(self.until, time.time() + max(delay, retry_after or 0))

    @property
    def never_connected(self) -> bool:
        """An API that never answered is more likely misnamed than down, and the user is probably still there."""
        return not self.has_answered and self._outage_rounds >= ROUNDS_BEFORE_A_FIRST_ANSWER

    def choose(self, queue: deque[Job]) -> Job:
        """After a failure, the job that best shows whether the fault is general."""
        if self.failing_since is None:
            return queue[0]
        prompts, variant = {job.prompt for job in self._witnesses}, self._suspect_variant
        fresh = (job for job in queue if not job.failures and job.prompt not in prompts and job.variant != variant)
        return next(fresh, None) or (random.choice(queue) if self.is_outage else queue[0])
