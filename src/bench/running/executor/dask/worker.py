"""What runs on a worker's event loop: a workshop for each sitting, kept only while its coordinator is heard from."""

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
from bench.running.executor.local import ExecutorCallbacks, ExecutorConfig, open_executor

LEASE_SECONDS = 8
RENEW_SECONDS = 1


class WorkerStatus(NamedTuple):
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
    def __init__(self, executor_config: ExecutorConfig) -> None:
        _forget_the_nannys_variables()
        require_secrets(executor_config.experiment.secrets)
        self.renewed, self.news, self.stack = time.monotonic(), WorkerReply(), ExitStack()
        self.calls: set[asyncio.Task[Any]] = set()
        self.reports: list[WorkerStatus] = []
        self.has_reports = asyncio.Event()
        self.answers: dict[str, asyncio.Future[str | None]] = {}  # by report
        callbacks = ExecutorCallbacks(self._on_usage, lambda: setattr(self.news, "was_throttled", True), lambda _: None)
        self.executor = self.stack.enter_context(open_executor(executor_config, callbacks))
        executor_config.experiment.contents.frozen = self.blobs = self.executor.folder / "blobs"
        self.blobs.mkdir()
        self.watch = asyncio.create_task(self._watch())

    def _on_usage(self, usage: SubscriptionUsage) -> None:
        """Machines may have different accounts, and one that is nearly used up mustn't hide behind another."""
        windows = {f"{name} on {socket.gethostname()}": window for name, window in usage.windows.items()}
        self.news.usage.append(replace(usage, windows=windows))

    async def approve(self, call: str, cost_usd: float | None) -> str | None:
        """Ask the coordinator's budget, which answers with the next renewal."""
        report = WorkerStatus(uuid.uuid4().hex, call, cost_usd)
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
            for name in [name for name, lease in LEASES.items() if lease is self]:
                del LEASES[name]
            self.has_reports.set()  # so that a renewal doesn't wait on
            await self.rest()
            await asyncio.to_thread(self.stack.close)

    async def rest(self) -> None:
        for task in self.calls:
            task.cancel()
        await asyncio.gather(*self.calls, return_exceptions=True)
        await self.executor.rest()


def _forget_the_nannys_variables() -> None:
    """It sets these for its own worker, and agents and checks would inherit them."""
    for name, value in {"PYTHONHASHSEED": 6640, **dask.config.get("distributed.nanny.pre-spawn-environ")}.items():
        if multiprocessing.parent_process() and os.environ.get(name) == str(value):
            del os.environ[name]


LEASES: dict[str, Lease] = {}


def own_version() -> str:
    return version("ablation-bench")


async def begin(session: str, executor_config: bytes) -> None:
    await end(session)
    LEASES[session] = Lease(pickle.loads(executor_config))


async def receive(session: str, blobs: dict[str, bytes]) -> None:
    folder = LEASES[session].blobs
    await asyncio.to_thread(lambda: [(folder / digest).write_bytes(data) for digest, data in blobs.items()])


async def renew(session: str, answers: dict[str, str | None]) -> list[WorkerStatus] | None:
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


async def rest(session: str) -> None:
    if lease := LEASES.get(session):
        await lease.rest()


async def end(session: str) -> None:
    if lease := LEASES.get(session):
        lease.renewed = -LEASE_SECONDS
        await lease.watch


async def call(session: str, key: str, method: str, arguments: bytes) -> WorkerReply:
    if not (lease := LEASES.get(session)):  # so a task that Dask repeats on a restarted worker spends nothing
        return WorkerReply(error=AgentError("outage", "a worker lost touch with this machine", cost_usd=None))
    lease.calls.add(task := asyncio.create_task(lease.work(key, method, arguments)))
    await asyncio.wait([task])
    lease.calls.discard(task)
    reply, lease.news = lease.news, WorkerReply()
    scrub = lease.executor.secrets.scrub
    try:
        reply.value = task.result()
    except asyncio.CancelledError:
        reply.error = AgentError("outage", "a worker gave the call up", cost_usd=None)
    except AgentError as fault:
        fault.args, reply.error = (scrub(str(fault)),), fault
    except (BenchError, OSError) as error:
        reply.error = Stopped(scrub(str(error)))
    return reply
