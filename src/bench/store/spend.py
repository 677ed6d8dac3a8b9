"""What a batch has spent, from its attempts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bench.store.judge_calls import judge_calls
from bench.store.records import Attempt
from bench.words import count, dollars

if TYPE_CHECKING:
    from bench.store.batch import Batch


@dataclass
class Spend:
    usd: float = 0
    priced: int = 0
    unpriced: int = 0  # cut off before their cost was reported, or on a model with no known price

    def add(self, cost_usd: float | None) -> None:
        self.usd += cost_usd or 0
        self.priced += cost_usd is not None
        self.unpriced += cost_usd is None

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
        return dollars(self.usd) + (f" + {count(self.unpriced, 'call')} of unknown cost" if self.unpriced else "")


def all_attempts(batch: "Batch") -> list[Attempt]:
    """Return each attempt's last known state, with those that the ledger has lost."""
    attempts = {attempt.id: attempt for attempt in batch.attempt_log}
    attempts |= {attempt.id: attempt for attempt in lost_attempts(batch, attempts.values())}
    return list(attempts.values())


def lost_attempts(batch: "Batch", ledger: Iterable[Attempt]) -> list[Attempt]:
    """Rebuild the attempts that the ledger lacks from their stored results, which record their own cost."""
    done = {attempt.id: attempt for attempt in ledger if attempt.state == "done"}
    keys = batch.finished_keys() - {attempt.key for attempt in done.values() if attempt.kind == "run"}
    runs = filter(None, map(batch.read_run, sorted(keys)))
    lost = [
        Attempt(id=run.id, kind="run", key=run.key, at=run.started, state="done", cost_usd=run.cost_usd) for run in runs
    ]
    for call in judge_calls(batch.folder):
        if call.id not in done:
            lost.append(Attempt(kind="judge", state="done", **call.model_dump(exclude={"kind", "cuts"})))
    return lost
