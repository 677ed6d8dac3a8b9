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

from bench.agents.meter import set_approval
from bench.agents.protocol import Fault, Usage
from bench.errors import BenchError, Stopped
from bench.experiment.secrets import require_secrets
from bench.running.workshop import Commission, Listener, open_workshop

LEASE_SECONDS = 8
RENEW_SECONDS = 1


class Report(NamedTuple):
    """A call's cost so far. The call waits for the budget's answer."""

    id: str
    call: str
    cost_usd: float | None


@dataclass
class Reply:
    """Errors come back as values, so that Dask neither logs nor retries them."""

    value: Any = None
    error: Exception | None = None
    usage: list[Usage] = field(default_factory=list)
    was_throttled: bool = False
    address: str = ""  # of its worker


class Lease:
    def __init__(self, commission: Commission) -> None:
        _forget_the_nannys_variables()
        require_secrets(commission.experiment.secrets)
        self.renewed, self.news, self.stack = time.monotonic(), Reply(), ExitStack()
        self.calls: set[asyncio.Task[Any]] = set()
        self.reports: list[Report] = []
        self.has_reports = asyncio.Event()
        self.answers: dict[str, asyncio.Future[str | None]] = {}  # by report
        listener = Listener(self._on_usage, lambda: setattr(self.news, "was_throttled", True), lambda _: None)
        self.workshop = self.stack.enter_context(open_workshop(commission, listener))
        commission.experiment.contents.frozen = self.blobs = self.workshop.folder / "blobs"
        self.blobs.mkdir()
        self.watch = asyncio.create_task(self._watch())

    def _on_usage(self, usage: Usage) -> None:
        """Machines may have different accounts, and one that is nearly used up mustn't hide behind another."""
        windows = {f"{name} on {socket.gethostname()}": window for name, window in usage.windows.items()}
        self.news.usage.append(replace(usage, windows=windows))

    async def approve(self, call: str, cost_usd: float | None) -> str | None:
        """Ask the coordinator's budget, which answers with the next renewal."""
        report = Report(uuid.uuid4().hex, call, cost_usd)
        self.answers[report.id] = asyncio.get_running_loop().create_future()
        self.reports.append(report)
        self.has_reports.set()
        try:
            return await self.answers[report.id]
        finally:
            del self.answers[report.id]

    async def work(self, call: str, method: str, arguments: bytes) -> Any:
        set_approval(partial(self.approve, call))
        return await getattr(self.workshop, method)(*pickle.loads(arguments))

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
        await self.workshop.rest()


def _forget_the_nannys_variables() -> None:
    """It sets these for its own worker, and agents and checks would inherit them."""
    for name, value in {"PYTHONHASHSEED": 6640, **dask.config.get("distributed.nanny.pre-spawn-environ")}.items():
        if multiprocessing.parent_process() and os.environ.get(name) == str(value):
            del os.environ[name]


LEASES: dict[str, Lease] = {}


def own_version() -> str:
    return version("ablation-bench")


async def begin(sitting: str, commission: bytes) -> None:
    await end(sitting)
    LEASES[sitting] = Lease(pickle.loads(commission))


async def receive(sitting: str, blobs: dict[str, bytes]) -> None:
    folder = LEASES[sitting].blobs
    await asyncio.to_thread(lambda: [(folder / digest).write_bytes(data) for digest, data in blobs.items()])


async def renew(sitting: str, answers: dict[str, str | None]) -> list[Report] | None:
    """Renew the lease, take the answers to the last reports, and wait a moment for more. None if it has ended."""
    lease = LEASES.get(sitting)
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


async def rest(sitting: str) -> None:
    if lease := LEASES.get(sitting):
        await lease.rest()


async def end(sitting: str) -> None:
    if lease := LEASES.get(sitting):
        lease.renewed = -LEASE_SECONDS
        await lease.watch


async def call(sitting: str, key: str, method: str, arguments: bytes) -> Reply:
    if not (lease := LEASES.get(sitting)):  # so a task that Dask repeats on a restarted worker spends nothing
        return Reply(error=Fault("outage", "a worker lost touch with this machine", cost_usd=None))
    lease.calls.add(task := asyncio.create_task(lease.work(key, method, arguments)))
    await asyncio.wait([task])
    lease.calls.discard(task)
    reply, lease.news = lease.news, Reply()
    scrub = lease.workshop.secrets.scrub
    try:
        reply.value = task.result()
    except asyncio.CancelledError:
        reply.error = Fault("outage", "a worker gave the call up", cost_usd=None)
    except Fault as fault:
        fault.args, reply.error = (scrub(str(fault)),), fault
    except (BenchError, OSError) as error:
        reply.error = Stopped(scrub(str(error)))
    return reply
