"""What a batch has spent, from its attempts."""

from collections.abc import Iterable
from dataclasses import dataclass

from bench.store.records import Attempt
from bench.text import count, dollars


@dataclass
class Spend:
    usd: float = 0
    priced: int = 0
    unpriced: int = 0  # cut off before their cost was reported, or on a model with no known price

    def add(self, cost_usd: float | None) -> None:
        if cost_usd is None:
            self.unpriced += 1
        else:
            self.priced += 1
            self.usd += cost_usd

    @classmethod
    def of(cls, attempts: Iterable[Attempt]) -> "Spend":
        spend = cls()
        for attempt in attempts:
            spend.add(attempt.cost_usd)
        return spend

    @property
    def is_unknown(self) -> bool:
        return self.unpriced > 0 and self.usd == 0

    def __str__(self) -> str:
        if self.is_unknown:
            return "unknown"
        if self.unpriced:
            return f"{dollars(self.usd)} + {count(self.unpriced, 'call')} of unknown cost"
        return dollars(self.usd)
