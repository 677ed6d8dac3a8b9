"""A piece of work for the pool."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from bench.agents.protocol import AgentError, FaultKind


@dataclass(frozen=True)
class JobResult:
    save: Callable[[], object]
    cost_usd: float | None = 0
    follow_ups: Sequence["Job"] = ()


@dataclass(eq=False, slots=True)
class Job:
    kind: Literal["run", "judge", "check"]  # only checks are free
    key: str
    attempt: Callable[[str], Awaitable[JobResult]]  # given the attempt's id; raises Fault
    variant: str  # or the judge: what to suspect if only some jobs fail
    prompt: str
    give_up: Callable[[AgentError], object] | None = None  # makes an unusable reply final
    judge: str | None = None
    failures: int = 0
    failure: FaultKind | None = None  # why this sitting left it undone


@dataclass(frozen=True)
class Concurrency:
    concurrency: int
    is_subscription: bool = False
    most: int | None = None  # if the machine's memory and processors are to decide, how high it may rise
    follows_slots: bool = False  # as a cluster's workers come and go
