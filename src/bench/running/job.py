"""A piece of work for the pool, and what the pool tells whoever is watching."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bench.agents.protocol import Fault, FaultKind
from bench.store.spend import Spend


@dataclass(frozen=True)
class Result:
    save: Callable[[], object]
    cost_usd: float | None = 0
    follow_ups: Sequence["Job"] = ()


@dataclass(eq=False, slots=True)
class Job:
    kind: Literal["run", "judge", "check"]  # only checks are free
    key: str
    attempt: Callable[[str], Awaitable[Result]]  # given the attempt's id; raises Fault
    variant: str  # or the judge: what to suspect if only some jobs fail
    prompt: str
    give_up: Callable[[Fault], object] | None = None  # makes an unusable reply final
    judge: str | None = None
    failures: int = 0
    failure: FaultKind | None = None  # why this sitting left it undone


@dataclass(frozen=True)
class Pace:
    concurrency: int
    is_subscription: bool = False
    most: int | None = None  # if the machine's memory and processors are to decide, how high it may rise
    follows_slots: bool = False  # as a cluster's workers come and go


@dataclass
class Progress:
    what: str
    total: int
    done: int = 0
    running: int = 0
    failed: int = 0
    spend: Spend = field(default_factory=Spend)
    is_simulated: bool = False
    seconds_left: float | None = None
    waiting_until: float | None = None


class Observer:
    """Silent, and agrees to everything. The command line has its own."""

    def say(self, message: str) -> None:
        pass

    def update(self, progress: Progress | None) -> None:
        """None ends the display."""

    def confirm(self, question: str) -> bool:
        return True
