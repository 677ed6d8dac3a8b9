"""The coordinator's side. The pool still decides what runs when, and Dask only carries each call to one worker."""

import asyncio
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from distributed import Client

from bench.agents.protocol import StructuredRequest, StructuredResponse
from bench.agents.spend_meter import Approval, SpendMeter
from bench.errors import BenchError, InputError, Stopped
from bench.experiment.model import Check
from bench.running.executor.dask import worker
from bench.running.executor.dask.worker_pool import WorkerPool
from bench.running.executor.protocol import Executor, ExecutorCallbacks, ExecutorConfig, RunOutput
from bench.running.workspace.prepared import WorkspaceHash
from bench.running.workspace.shell import CommandResult
from bench.running.workspace.stored_changes import WorkspaceChanges
from bench.store.live import LiveRun
from bench.text import count

T = TypeVar("T")
CONNECT_SECONDS = 10


@contextmanager
def connect(address: str, say: Callable[[str], None]) -> Iterator["DaskCluster"]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # what matters reaches users as an error
    try:
        client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        fix = "Check that it runs, and for tls:// the certificates in Dask's configuration."
        raise InputError(f"--cluster: can't reach a scheduler at {address} ({error}). {fix}") from None
    with client:
        with suppress(TimeoutError):
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        threads = client.nthreads()
        if not threads:
            raise InputError("--cluster: the scheduler has no workers. Start some with `dask worker`.")
        cluster = DaskCluster(client, sum(threads.values()), say)
        version = worker.own_version()
        other_versions = set(cluster.on_each_machine(worker.own_version)) - {version}
        if other_versions:
            raise InputError(f"--cluster: a worker has bench {min(other_versions)}. Install {version} there.")
        say(
            f"The Dask cluster has {count(len(threads), 'worker')}, with {count(sum(threads.values()), 'slot')} in all."
        )
        url = urlsplit(client.scheduler.address)
        if url.scheme != "tls" and url.hostname not in ("127.0.0.1", "localhost", "::1"):
            say("Prompts, files and transcripts travel unencrypted. Use a tls:// address to protect them.")
        yield cluster


class DaskCluster:
    """A `Backend` whose calls are made by Dask's workers."""

    def __init__(self, client: Any, slots: int, say: Callable[[str], None]) -> None:
        self.client = client
        self.slots = slots
        self.say = say
        self.excluded: set[str] = set()  # the addresses of workers that can't take calls

    def on_each_machine(self, function: Callable[[], T]) -> list[T]:
        answers = self.client.run(function, on_error="return")
        results = []
        errors = []
        for address, answer in answers.items():
            if address in self.excluded:
                continue
            if isinstance(answer, ImportError):
                raise InputError(f"--cluster: the worker at {address} lacks bench. Install it there.")
            if isinstance(answer, BenchError):
                raise InputError(f"on the worker at {address}, {answer}")
            if isinstance(answer, Exception):
                errors.append(answer)
            else:
                results.append(answer)
        if not results:
            raise Stopped(f"no worker answers: {errors[0] if errors else 'there is none'}.")
        return results

    @contextmanager
    def executor(self, config: ExecutorConfig, callbacks: ExecutorCallbacks) -> Iterator[Executor]:
        pool = WorkerPool(self.client, config, callbacks, self.excluded, self.say)
        polling = pool.on_dasks_loop(pool.poll_workers())
        try:
            yield RemoteExecutor(pool)
        finally:
            addresses = list(pool.workers)
            polling.cancel()
            pool.on_dasks_loop(pool.tell_all(worker.end, addresses)).result()


def _approval_from_here() -> Approval:
    """Let Dask's thread ask the budget about the current attempt. The budget lives on the pool's event loop."""
    meter = SpendMeter()
    loop = asyncio.get_running_loop()

    async def approve(cost_usd: float | None) -> str | None:
        answer = asyncio.run_coroutine_threadsafe(meter.report(cost_usd), loop)
        with suppress(TimeoutError):  # the pool's loop may have ended
            await asyncio.wait_for(asyncio.wrap_future(answer), worker.RENEW_SECONDS)
        return meter.refusal

    return approve


class RemoteExecutor:
    """An `Executor` that forwards each call to the `LocalExecutor` of a worker with a free slot."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._worker_by_folder: dict[str, str] = {}  # where each run's folder waits for its checks

    async def run(self, variant: str, prompt: str) -> RunOutput:
        reply = await self._call("run", variant, prompt)
        output: RunOutput = reply.value
        if output.awaits_checks and output.folder:
            self._worker_by_folder[output.folder] = reply.address
        return output

    async def ask(self, request: StructuredRequest) -> StructuredResponse:
        reply = await self._call("ask", request)
        return cast(StructuredResponse, reply.value)

    async def check_left(self, variant: str, prompt: str, folder: str, checks: list[Check]) -> list[CommandResult]:
        address = self._worker_by_folder.pop(folder, None)
        reply = await self._call("check_left", variant, prompt, folder, checks, at=address)
        return cast(list[CommandResult], reply.value)

    async def check(
        self, variant: str, prompt: str, work: WorkspaceChanges, checks: list[Check]
    ) -> list[CommandResult]:
        reply = await self._call("check", variant, prompt, work, checks)
        return cast(list[CommandResult], reply.value)

    async def probe(self, variant: str) -> list[str]:
        reply = await self._call("probe", variant)
        return cast(list[str], reply.value)

    async def hash_workspace(self, variant: str, prompt: str) -> WorkspaceHash:
        reply = await self._call("hash_workspace", variant, prompt)
        return cast(WorkspaceHash, reply.value)

    async def check_solution(self, variant: str, prompt: str, checks: list[Check]) -> list[CommandResult]:
        reply = await self._call("check_solution", variant, prompt, checks)
        return cast(list[CommandResult], reply.value)

    def live_runs(self) -> list[LiveRun]:
        return []  # a run shows once it is back

    async def close_agents(self) -> None:
        closing = self._pool.tell_all(worker.close_agents, list(self._pool.workers))
        await asyncio.wrap_future(self._pool.on_dasks_loop(closing))

    async def _call(self, method: str, *arguments: Any, at: str | None = None) -> worker.WorkerReply:
        """Make a call on a worker, pass on the usage that it reports, and raise its error if it has one."""
        pool = self._pool
        call = pool.call(method, pickle.dumps(arguments), _approval_from_here(), at)
        reply: worker.WorkerReply = await asyncio.wrap_future(pool.on_dasks_loop(call))
        for usage in reply.usage:
            pool.callbacks.on_usage(usage)
        if reply.was_throttled:
            pool.callbacks.on_throttle()
        if reply.error:
            raise reply.error
        return reply
