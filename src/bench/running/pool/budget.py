"""What an invocation may still use: the budget, and a subscription's quota."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from bench.agents.protocol import SubscriptionUsage
from bench.experiment.model import SpendLimits
from bench.store.records import Attempt, Window
from bench.store.spend import Spend
from bench.text import clock_time, dollars

NEAR_OVERAGE = 0.95
RESET_MARGIN = 2  # seconds, for clocks that disagree
RELIABLE_SAMPLE_SIZE = 10  # with fewer results, their average cost is a poor guide


class CostGroup(NamedTuple):
    """Attempts that cost about the same: one model's runs, or one judge's calls."""

    kind: str
    model: str


class Budget:
    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self.spend = Spend()  # of the attempts that have ended
        self._so_far: dict[str, float] = {}  # by id, the cost of each that hasn't
        self._results: dict[CostGroup, Spend] = defaultdict(Spend)
        self._unknown: Counter[CostGroup] = Counter()
        self._unpriced: CostGroup | None = None

    def recall(self, group: CostGroup, attempt: Attempt) -> None:
        """Count an earlier invocation's attempt. An unknown cost stops nothing, as the model may have a price now."""
        self.spend.add(attempt.cost_usd)
        if attempt.cost_usd is None:
            self._unknown[group] += 1
        if attempt.state == "done":
            self._results[group].add(attempt.cost_usd)

    def add(self, group: CostGroup, attempt: Attempt) -> None:
        """Count an attempt that has just ended."""
        self._so_far.pop(attempt.id, None)
        self.recall(group, attempt)
        if attempt.state == "done" and not self._results[group].priced:
            self._unpriced = group

    def observe(self, group: CostGroup, attempt_id: str, cost_usd: float | None) -> None:
        """Count what an attempt under way has spent. None says that its model has no price."""
        if cost_usd is None:
            self._unpriced = group
        else:
            self._so_far[attempt_id] = cost_usd

    def so_far(self, attempt_id: str) -> float | None:
        return self._so_far.get(attempt_id)

    def _average_cost(self, group: CostGroup) -> float:
        return self._results[group].usd / max(self._results[group].priced, 1)

    @property
    def _used(self) -> float:
        """The spend so far. Each past attempt of unknown cost counts at the average for its model."""
        unknown = sum(self._average_cost(group) * number for group, number in self._unknown.items())
        return self.spend.usd + unknown + sum(self._so_far.values())

    @property
    def is_spent(self) -> bool:
        """Whether no further model call may be made, even by a run under way."""
        return self.limit is not None and (self._unpriced is not None or self._used >= self.limit)

    def allows(self, group: CostGroup, under_way: Mapping[str, CostGroup]) -> bool:
        """Whether another attempt would fit, if it and those under way cost the average."""
        if self.limit is None:
            return True
        if self.is_spent:
            return False
        priced = self._results[group].priced
        has_others_running = group in under_way.values()
        if has_others_running and not priced:  # learn what one costs before starting several
            return False
        expected = self._average_cost(group)
        for attempt_id, other in under_way.items():
            expected += max(self._average_cost(other) - self._so_far.get(attempt_id, 0), 0)
        if has_others_running and priced < RELIABLE_SAMPLE_SIZE:
            expected *= 1 + RELIABLE_SAMPLE_SIZE / 2 / priced
        return self._used + expected <= self.limit + 1e-9

    def refusal(self) -> str:
        if self._unpriced:
            return f"{unpriced_message(self._unpriced.model)} If it has a price and was cut off, give it more time."
        spend = replace(self.spend, usd=self.spend.usd + sum(self._so_far.values()))
        return f"another call would pass the budget of {dollars(self.limit)} (spent: {spend}). Raise `budget_usd`."


def unpriced_message(model: str) -> str:
    return f"the budget can't be kept, since the cost of {model} is unknown. Give its `price`, or remove `budget_usd`."


class Quota:
    def __init__(self, limits: SpendLimits) -> None:
        self.limits = limits
        self.windows: dict[str, Window] = {}
        self.overage_until: float | None = None
        self._last_known: dict[str, Window] = {}
        self.paused_until = 0.0
        self._week_ends: float | None = None

    def observe(self, usage: SubscriptionUsage) -> None:
        for name, window in usage.windows.items():
            known = self.windows.get(name)  # parallel runs report out of order
            if known is None or (window.resets_at, window.used) > (known.resets_at, known.used):
                self.windows[name] = window
            if _is_weekly(name) and window.resets_at > time.time():
                self._week_ends = min(self._week_ends or window.resets_at, window.resets_at)
        if usage.has_overage and not self.limits.allow_overage:
            nearly_full = [window.resets_at for window in usage.windows.values() if window.used >= NEAR_OVERAGE]
            resets = max([*nearly_full, usage.limited_until or 0])
            if resets:
                self.overage_until = resets
                self.pause(resets)

    def recall(self, last: Attempt) -> None:
        """Restore the usage that an earlier invocation saw, so that a resume doesn't pay to learn it again."""
        self._last_known = last.windows
        if last.overage_until and not self.limits.allow_overage:
            self.pause(last.overage_until)

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until + RESET_MARGIN)

    def refusal(self) -> str | None:
        """Say why the quota allows no further call, or return None."""
        now = time.time()
        for name, window in (self._last_known | self.windows).items():
            if _is_weekly(name) and window.resets_at > now and window.used >= self.limits.stop_at_usage:
                return (
                    f"{window.used:.0%} of the weekly quota is used, and `stop_at_usage` is "
                    f"{self.limits.stop_at_usage:.0%}. It resets {clock_time(window.resets_at)}."
                )
        if self._week_ends and max(now, self.paused_until) >= self._week_ends:
            return f"going on would use next week's quota, which starts {clock_time(self._week_ends)}."
        if self.paused_until - RESET_MARGIN - now > self.limits.max_wait:
            return f"the subscription's limit resets {clock_time(self.paused_until)}, which is beyond `max_wait`."
        return None


def _is_weekly(window: str) -> bool:
    return window.startswith("seven_day")
