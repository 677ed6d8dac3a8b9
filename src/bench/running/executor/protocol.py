"""The interface of an executor, which makes the calls that the pool has scheduled. It stores nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from bench.agents.protocol import StructuredRequest, StructuredResponse, SubscriptionUsage
from bench.experiment.model import Check, Experiment
from bench.running.workspace.prepared import WorkspaceHash
from bench.running.workspace.shell import CommandResult
from bench.running.workspace.stored_changes import WorkspaceChanges
from bench.store.live import LiveRun
from bench.store.records import Diff, Transcript


@dataclass(frozen=True)
class ExecutorConfig:
    """All that an executor needs to know of a batch."""

    experiment: Experiment
    results: Path
    is_simulated: bool


@dataclass(frozen=True)
class ExecutorCallbacks:
    on_usage: Callable[[SubscriptionUsage], None]
    on_throttle: Callable[[], None]
    on_slots: Callable[[int], None]  # how many calls a Dask cluster can now take


@dataclass
class RunOutput:
    transcript: Transcript
    work: WorkspaceChanges | None = None  # None if the changes couldn't be kept
    blobs: dict[str, bytes] = field(default_factory=dict)
    folder: str | None = None
    start: str | None = None
    diff: Diff | None = None
    touched_tests: list[str] = field(default_factory=list)
    records: dict[str, bytes] = field(default_factory=dict)
    awaits_checks: bool = False  # its folder is kept for them


class Executor(Protocol):
    """Variants and prompts are passed by name, so that a call is small enough to send to another machine."""

    async def run(self, variant: str, prompt: str, /) -> RunOutput:
        """Run the variant's agent on the prompt, once."""

    async def ask(self, request: StructuredRequest, /) -> StructuredResponse:
        """Ask a model for a structured reply, as the judge does."""

    async def check_left(self, variant: str, prompt: str, folder: str, checks: list[Check], /) -> list[CommandResult]:
        """Run checks on the workspace that a run has just left in `folder`."""

    async def check(
        self, variant: str, prompt: str, work: WorkspaceChanges, checks: list[Check], /
    ) -> list[CommandResult]:
        """Run checks on a fresh workspace with these changes applied."""

    async def probe(self, variant: str, /) -> list[str]:
        """Try Claude Code for free, and list the variant's settings that don't reach the API."""

    async def hash_workspace(self, variant: str, prompt: str, /) -> WorkspaceHash:
        """Fingerprint the workspace that a run would start with."""

    async def check_solution(self, variant: str, prompt: str, checks: list[Check], /) -> list[CommandResult]:
        """Run checks on a fresh workspace with the reference solution. Raises AgentError if that doesn't apply."""

    def live_runs(self) -> list[LiveRun]:
        """List the runs under way that `bench serve` should show."""

    async def close_agents(self) -> None:
        """Release all that belongs to the current event loop. The executor can then be used on another."""
