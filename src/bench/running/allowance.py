"""What a sitting may still use: the budget, and a subscription's quota."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from bench.agents.protocol import Usage
from bench.experiment.model import Pacing
from bench.running.job import Account
from bench.store.records import Attempt, Window
from bench.store.spend import Spend
from bench.words import clock_time, dollars

NEAR_OVERAGE = 0.95
RESET_MARGIN = 2  # seconds, for clocks that disagree
UNPRICED_RESULTS_TO_STOP = 3
SURE_AFTER = 10


class Budget:
    def __init__(self, limit: float | None, attempts: Sequence[Attempt]) -> None:
        self.limit, self.spend = limit, Spend()
        self._results: dict[Account, Spend] = defaultdict(Spend)
        self._unpriced: Counter[Account] = Counter()
        for attempt in attempts:
            self.add(attempt)
        # Those of earlier sittings don't count against this one: the model may have a price now.
        self._unpriced_before = Counter({account: spend.unpriced for account, spend in self._results.items()})

    def add(self, attempt: Attempt) -> None:
        self.spend.add(attempt.cost_usd)
        self._unpriced[attempt.kind, attempt.judge] += attempt.cost_usd is None
        if attempt.state == "done":
            self._results[attempt.kind, attempt.judge].add(attempt.cost_usd)

    def _is_blind(self, account: Account) -> bool:
        results = self._results[account]
        return not results.priced and results.unpriced - self._unpriced_before[account] >= UNPRICED_RESULTS_TO_STOP

    def _typical(self, account: Account) -> float:
        return self._results[account].usd / max(self._results[account].priced, 1)

    def allows(self, account: Account, under_way: Sequence[Account]) -> bool:
        """Calls under way, and past ones of unknown cost, are taken to cost the average."""
        if self.limit is None:
            return True
        if self._is_blind(account):
            return False
        if not self._results[account].priced and account in under_way:  # learn what one costs before starting several
            return False
        unknown = sum(self._typical(one) * number for one, number in self._unpriced.items())
        expected = sum(map(self._typical, (account, *under_way)))
        if account in under_way and self._results[account].priced < SURE_AFTER:  # a few calls give a poor average
            expected *= 1 + SURE_AFTER / 2 / self._results[account].priced
        return self.spend.usd < self.limit and self.spend.usd + unknown + expected <= self.limit + 1e-9

    def refusal(self, account: Account) -> str:
        if self._is_blind(account):
            whose = f" of {account[1]}" if account[1] else ""
            return (
                f"the budget can't be kept, since each call's cost is unknown. Give the `price`{whose}, or more time."
            )
        return f"another call would pass the budget of {dollars(self.limit)} (spent: {self.spend}). Raise `budget_usd`."


class Quota:
    def __init__(self, pacing: Pacing) -> None:
        self.pacing = pacing
        self.windows: dict[str, Window] = {}
        self.overage_until: float | None = None
        self._last_known: dict[str, Window] = {}
        self.paused_until = 0.0
        self._week_ends: float | None = None

    def observe(self, usage: Usage) -> None:
        for name, window in usage.windows.items():
            known = self.windows.get(name)  # parallel runs report out of order
            if known is None or (window.resets_at, window.used) > (known.resets_at, known.used):
                self.windows[name] = window
            if _is_weekly(name) and window.resets_at > time.time():
                self._week_ends = min(self._week_ends or window.resets_at, window.resets_at)
        if usage.has_overage and not self.pacing.allow_overage:
            nearly_full = [window.resets_at for window in usage.windows.values() if window.used >= NEAR_OVERAGE]
            if resets := max([*nearly_full, usage.limited_until or 0]):
                self.overage_until = resets
                self.pause(resets)

    def recall(self, last: Attempt) -> None:
        """What an earlier sitting learnt, so that each resume doesn't pay to learn it again."""
        self._last_known = last.windows
        if last.overage_until and not self.pacing.allow_overage:
            self.pause(last.overage_until)

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until + RESET_MARGIN)

    def refusal(self) -> str | None:
        now = time.time()
        for name, window in (self._last_known | self.windows).items():
            if _is_weekly(name) and window.resets_at > now and window.used >= self.pacing.stop_at_usage:
                return (
                    f"{window.used:.0%} of the weekly quota is used, and `stop_at_usage` is "
                    f"{self.pacing.stop_at_usage:.0%}. It resets {clock_time(window.resets_at)}."
                )
        if self._week_ends and max(now, self.paused_until) >= self._week_ends:
            return f"going on would use next week's quota, which starts {clock_time(self._week_ends)}."
        if self.paused_until - RESET_MARGIN - now > self.pacing.max_wait:
            return f"the subscription's limit resets {clock_time(self.paused_until)}, which is beyond `max_wait`."
        return None


def _is_weekly(window: str) -> bool:
    return window.startswith("seven_day")
