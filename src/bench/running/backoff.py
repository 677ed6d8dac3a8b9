"""How hard to press an API that has been failing."""

import random
import time
from collections import deque

from bench.running.job import Job

FIRST_DELAY, LONGEST_DELAY = 0.5, 300
ROUNDS_BEFORE_A_FIRST_ANSWER = 6


class Backoff:
    """Tells an outage, which is worth waiting out, from a prompt or variant that always fails, which isn't."""

    def __init__(self, most: int) -> None:
        self.most = self.concurrency = most
        self.until = 0.0  # by the wall clock, which goes on while a laptop sleeps
        self.failing_since: float | None = None
        self._has_answered = False
        self._lowered_at = 0.0
        self._outage_rounds = 0
        self._shared_topics: set[str] = set()  # what all failures since the last success have in common

    def succeeded(self) -> None:
        self._has_answered, self._outage_rounds, self.failing_since = True, 0, None
        self.concurrency = min(self.most, self.concurrency + 1)

    def throttle(self) -> None:
        self.concurrency, self._lowered_at = max(1, self.concurrency // 2), time.time()

    def failed(self, job: Job, started: float, retry_after: float | None, *, will_retry: bool) -> None:
        now = time.time()
        self._shared_topics = job.topics if self.failing_since is None else self._shared_topics & job.topics
        self.failing_since = self.failing_since or now
        delay = 0.0
        if started >= self._lowered_at:  # calls that were already under way say nothing new
            self.throttle()
            is_outage = job.failures == 1 and not self._shared_topics
            self._outage_rounds += is_outage
            doublings = min(self._outage_rounds if is_outage else job.failures, 20) - 1
            delay = min(FIRST_DELAY * 2**doublings, LONGEST_DELAY) * random.uniform(1, 1.25) * will_retry
        self.until = max(self.until, now + max(delay, retry_after or 0))

    @property
    def is_hopeless(self) -> bool:
        """An API that never answered is more likely misnamed than down, and the user is probably still there."""
        return not self._has_answered and self._outage_rounds >= ROUNDS_BEFORE_A_FIRST_ANSWER

    def choose(self, queue: deque[Job]) -> Job:
        """After a failure, the job that best shows whether the fault is general."""
        untried = (job for job in queue if not job.failures and not job.topics & self._shared_topics)
        return queue[0] if self.failing_since is None else next(untried, queue[0])
