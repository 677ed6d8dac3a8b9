"""The worker's side: an executor for each invocation, kept only while the coordinator renews its lease."""

import asyncio
import multiprocessing
import os
import pickle
import socket
import time
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import dask

from bench.agents.protocol import AgentError, SubscriptionUsage
from bench.agents.spend_meter import set_approval
from bench.errors import BenchError, Stopped
from bench.experiment.secrets.placeholders import require_secrets
from bench.running.executor.local import open_executor
from bench.running.executor.protocol import ExecutorCallbacks, ExecutorConfig

LEASE_SECONDS = 8
RENEW_SECONDS = 1


class CostReport(NamedTuple):
    """A call's cost so far. The call waits for the budget's answer."""

    id: str
    call: str
    cost_usd: float | None


@dataclass
class WorkerReply:
    """Errors come back as values, so that Dask neither logs nor retries them."""

    value: Any = None
    error: Exception | None = None
    usage: list[SubscriptionUsage] = field(default_factory=list)
    was_throttled: bool = False
    address: str = ""  # of its worker


class Lease:
    """One invocation's executor on this worker. It closes by itself if the coordinator goes silent."""

    def __init__(self, config: ExecutorConfig) -> None:
        _forget_the_nannys_variables()
        require_secrets(config.experiment.secrets)
        self.renewed = time.monotonic()
        self.next_reply = WorkerReply()  # collects usage and throttling until a call ends
        self.calls: set[asyncio.Task[Any]] = set()
        self.reports: list[CostReport] = []
        self.has_reports = asyncio.Event()
        self.answers: dict[str, asyncio.Future[str | None]] = {}  # by report
        self.stack = ExitStack()
        callbacks = ExecutorCallbacks(self._on_usage, self._on_throttle, on_slots=lambda _: None)
        self.executor = self.stack.enter_context(open_executor(config, callbacks))
        self.blobs = self.executor.folder / "blobs"
        self.blobs.mkdir()
        config.experiment.contents.frozen = self.blobs
        self.watch = asyncio.create_task(self._watch())

    def _on_throttle(self) -> None:
        self.next_reply.was_throttled = True

    def _on_usage(self, usage: SubscriptionUsage) -> None:
        """Pass usage on under this machine's name. Machines may have different accounts, and any can run out."""
        windows = {f"{name} on {socket.gethostname()}": window for name, window in usage.windows.items()}
        self.next_reply.usage.append(replace(usage, windows=windows))

    async def approve(self, call: str, cost_usd: float | None) -> str | None:
        """Ask the coordinator's budget, which answers with the next renewal."""
        report = CostReport(uuid.uuid4().hex, call, cost_usd)
        self.answers[report.id] = asyncio.get_running_loop().create_future()
        self.reports.append(report)
        self.has_reports.set()
        try:
            return await self.answers[report.id]
        finally:
            del self.answers[report.id]

    async def work(self, call: str, method: str, arguments: bytes) -> Any:
        set_approval(partial(self.approve, call))
        return await getattr(self.executor, method)(*pickle.loads(arguments))

    async def _watch(self) -> None:
        try:
            while time.monotonic() - self.renewed < LEASE_SECONDS:
                await asyncio.sleep(0.2)
        finally:
            for session, lease in list(LEASES.items()):
                if lease is self:
                    del LEASES[session]
            self.has_reports.set()  # so that a renewal doesn't wait on
            await self.close_agents()
            await asyncio.to_thread(self.stack.close)

    async def close_agents(self) -> None:
        for task in self.calls:
            task.cancel()
        await asyncio.gather(*self.calls, return_exceptions=True)
        await self.executor.close_agents()


def _forget_the_nannys_variables() -> None:
    """Unset what Dask's nanny process sets for its worker. Agents and checks would inherit it."""
    if not multiprocessing.parent_process():
        return
    variables = {"PYTHONHASHSEED": 6640, **dask.config.get("distributed.nanny.pre-spawn-environ")}
    for name, value in variables.items():
        if os.environ.get(name) == str(value):
            del os.environ[name]


LEASES: dict[str, Lease] = {}


def own_version() -> str:
    return version("ablation-bench")


async def begin(session: str, config: bytes) -> None:
    await end(session)
    LEASES[session] = Lease(pickle.loads(config))


async def receive(session: str, blobs: dict[str, bytes]) -> None:
    folder = LEASES[session].blobs

    def write() -> None:
        for digest, data in blobs.items():
            (folder / digest).write_bytes(data)

    await asyncio.to_thread(write)


async def renew(session: str, answers: dict[str, str | None]) -> list[CostReport] | None:
    """Renew the lease, take the answers to the last reports, and wait a moment for more. None if it has ended."""
    lease = LEASES.get(session)
    if lease is None:
        return None
    lease.renewed = time.monotonic()
    for report, refusal in answers.items():
        if report in lease.answers and not lease.answers[report].done():
            lease.answers[report].set_result(refusal)
    with suppress(TimeoutError):
        await asyncio.wait_for(lease.has_reports.wait(), RENEW_SECONDS)
    lease.has_reports.clear()
    reports = lease.reports
    lease.reports = []
    return reports


async def close_agents(session: str) -> None:
    lease = LEASES.get(session)
    if lease:
        await lease.close_agents()


async def end(session: str) -> None:
    lease = LEASES.get(session)
    if lease:
        lease.renewed = -LEASE_SECONDS
        await lease.watch


async def call(session: str, key: str, method: str, arguments: bytes) -> WorkerReply:
    lease = LEASES.get(session)
    if lease is None:  # so a task that Dask repeats on a restarted worker spends nothing
        return WorkerReply(error=AgentError("outage", "a worker lost touch with this machine", cost_usd=None))
    task = asyncio.create_task(lease.work(key, method, arguments))
    lease.calls.add(task)
    await asyncio.wait([task])
    lease.calls.discard(task)
    reply = lease.next_reply
    lease.next_reply = WorkerReply()
    scrub = lease.executor.secrets.scrub
    try:
        reply.value = task.result()
    except asyncio.CancelledError:
        reply.error = AgentError("outage", "a worker gave the call up", cost_usd=None)
    except AgentError as error:
        error.args = (scrub(str(error)),)
        reply.error = error
    except (BenchError, OSError) as error:
        reply.error = Stopped(scrub(str(error)))
    return reply
