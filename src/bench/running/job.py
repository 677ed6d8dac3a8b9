"""A job for the pool, its result, and how many jobs may run at once."""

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
    attempt: Callable[[str], Awaitable[JobResult]]  # given the attempt's id; raises AgentError
    variant: str  # or the judge: what to suspect if only some jobs fail
    prompt: str
    give_up: Callable[[AgentError], object] | None = None  # makes an unusable reply final
    judge: str | None = None
    failures: int = 0
    failure: FaultKind | None = None  # why this invocation left it undone


@dataclass(frozen=True)
class Concurrency:
    concurrency: int
    is_subscription: bool = False
    limit: int | None = None  # how high it may rise while the machine has memory and processors to spare
    follows_slots: bool = False  # it changes as a Dask cluster's workers come and go
