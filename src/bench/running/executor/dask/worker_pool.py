"""Keeping track of a Dask cluster's workers as they come and go, and giving each call to one of them."""

import asyncio
import pickle
import uuid
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any

from bench.agents.protocol import AgentError
from bench.agents.spend_meter import Approval
from bench.content.files import MB
from bench.errors import BenchError, Stopped
from bench.running.executor.dask import worker
from bench.running.executor.protocol import ExecutorCallbacks, ExecutorConfig

POLL_SECONDS = 0.5
TIMEOUT_SECONDS = 30  # for the scheduler to answer, or for any worker to be there
CHUNK_BYTES = 32 * MB


@dataclass
class WorkerState:
    """What the coordinator knows of one worker."""

    free_slots: int
    is_ready: bool = False  # it has all the frozen inputs
    paused_for: float = 0  # seconds
    gone: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_available(self) -> bool:
        return self.is_ready and self.free_slots > 0 and not self.paused_for


class WorkerPool:
    """Its coroutines run on the Dask client's own event loop, where the client's methods are awaited."""

    def __init__(
        self,
        client: Any,
        config: ExecutorConfig,
        callbacks: ExecutorCallbacks,
        excluded: set[str],
        say: Callable[[str], None],
    ) -> None:
        self.client = client
        self.config = config
        self.callbacks = callbacks
        self.excluded = excluded  # shared with the backend
        self.say = say
        self.session = uuid.uuid4().hex
        self.workers: dict[str, WorkerState] = {}  # by address
        self.failure: BenchError | None = None
        self._last_setup_error = ""
        self._changed = asyncio.Event()
        self._approvals: dict[str, Approval] = {}  # by call

    def on_dasks_loop(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)

    async def poll_workers(self) -> None:
        """Keep `workers` in step with the scheduler, and set each new worker up."""
        async with asyncio.TaskGroup() as group:
            while not self.failure:
                slots, unpaused = await self._ask_scheduler()
                for address in self.workers.keys() - slots.keys():
                    self._remove(address)
                for address in slots.keys() - self.workers.keys():
                    self.workers[address] = WorkerState(slots[address])
                    group.create_task(self._maintain(address, self.workers[address]))
                for address, state in self.workers.items():
                    state.paused_for = 0 if address in unpaused else state.paused_for + POLL_SECONDS
                    if state.paused_for > TIMEOUT_SECONDS:  # its calls would wait for ever
                        self._exclude(address, Stopped("Dask has paused it. Start it with `--memory-limit 0`."))
                self.callbacks.on_slots(sum(slots.values()))
                self._changed.set()
                await asyncio.sleep(POLL_SECONDS)

    async def _ask_scheduler(self) -> tuple[dict[str, int], set[str]]:
        """Return the slots of each usable worker, and the addresses of the workers that aren't paused."""
        try:
            threads = await asyncio.wait_for(self.client.nthreads(), TIMEOUT_SECONDS)
            unpaused = await asyncio.wait_for(self.client.scheduler.ncores_running(), TIMEOUT_SECONDS)
        except (OSError, RuntimeError, AttributeError):  # the last two come from a client that has closed
            self.failure = Stopped("the Dask scheduler is gone. Start it again.")
            return {}, set()
        slots = {address: number for address, number in threads.items() if address not in self.excluded}
        return slots, set(unpaused)

    def _remove(self, address: str) -> None:
        self.workers.pop(address).gone.set()

    def _exclude(self, address: str, why: Exception) -> None:
        """Stop using a worker. The invocation ends only if no other is left."""
        if self.workers.keys() - self.excluded - {address}:
            self.say(f"Going on without the worker at {address}: {why}")
        else:
            self.failure = Stopped(f"on the worker at {address}, {why}")
        self.excluded.add(address)
        if address in self.workers:
            self.workers[address].is_ready = False

    async def _maintain(self, address: str, state: WorkerState) -> None:
        """Set a worker up, and keep renewing its lease. One that loses it is set up again at the next poll."""
        sending = None
        try:
            await self._tell(address, worker.begin, pickle.dumps(self.config))
            sending = asyncio.create_task(self._send_inputs(address, state))
            answers: dict[str, str | None] = {}
            while not state.gone.is_set():
                reports = await self._tell(address, worker.renew, answers)
                if reports is None:  # the lease has ended
                    break
                answers = {report.id: await self._approve(report) for report in reports}
                if sending.done():
                    sending.result()  # raises if it failed
        except (OSError, KeyError, RuntimeError, AttributeError) as error:
            if not state.is_ready:
                self._last_setup_error = f": {error}"
        except Exception as error:
            self._exclude(address, error)
        finally:
            if sending:
                sending.cancel()
            if self.workers.get(address) is state:
                self._remove(address)

    async def _approve(self, report: worker.CostReport) -> str | None:
        approval = self._approvals.get(report.call)
        if approval is None:
            return "its call was given up"
        return await approval(report.cost_usd)

    async def _send_inputs(self, address: str, state: WorkerState) -> None:
        chunks = self._input_chunks()
        while chunk := await asyncio.to_thread(lambda: next(chunks, None)):
            await self._tell(address, worker.receive, chunk)
        state.is_ready = True
        self._changed.set()

    def _input_chunks(self) -> Iterator[dict[str, bytes]]:
        experiment = self.config.experiment
        chunk = {}
        size = 0
        for digest in experiment.digests():
            chunk[digest] = experiment.contents.read(digest)
            size += len(chunk[digest])
            if size > CHUNK_BYTES:
                yield chunk
                chunk = {}
                size = 0
        yield chunk

    async def _tell(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function of the `worker` module on one worker."""
        answers = await self.client.run(function, self.session, *arguments, workers=[address])
        return answers[address]

    async def tell_all(self, function: Callable[..., Any], addresses: list[str]) -> None:
        """Call a function on these workers. Failures are ignored, since a lease also ends by itself."""
        calls = [asyncio.wait_for(self._tell(address, function), worker.LEASE_SECONDS) for address in addresses]
        await asyncio.gather(*calls, return_exceptions=True)

    async def call(self, method: str, arguments: bytes, approval: Approval, at: str | None) -> worker.WorkerReply:
        """Make a call on the worker `at` that address if it is still there, or else on any with a free slot."""
        address = at if at and at in self.workers else await self._wait_for_free_worker()
        state = self.workers[address]
        state.free_slots -= 1
        key = f"bench-{uuid.uuid4().hex}"
        self._approvals[key] = approval
        # Pinned, or Dask would repeat a dead worker's paid call, with no record and whatever the budget.
        future = self.client.submit(worker.call, self.session, key, method, arguments, key=key, workers=[address])
        result = asyncio.ensure_future(future.result())
        gone = asyncio.create_task(state.gone.wait())
        try:
            await asyncio.wait([result, gone], return_when=asyncio.FIRST_COMPLETED)
            if result.done() and not result.cancelled() and result.exception() is None:
                return self._accept(address, result.result())
            why = "is gone" if gone.done() or result.cancelled() else f"failed ({result.exception()!r})"
            raise self.failure or AgentError("outage", f"the worker at {address} {why}", cost_usd=None)
        finally:
            result.cancel()
            gone.cancel()
            future.release()
            del self._approvals[key]
            state.free_slots += 1
            self._changed.set()

    def _accept(self, address: str, reply: worker.WorkerReply) -> worker.WorkerReply:
        """Return a reply, unless it says that the worker itself is broken."""
        if isinstance(reply.error, BenchError):
            self._exclude(address, reply.error)
            raise self.failure or AgentError("outage", f"on the worker at {address}, {reply.error}")
        reply.address = address
        return reply

    async def _wait_for_free_worker(self) -> str:
        """Return the address of the worker with the most free slots, once there is one."""
        now = asyncio.get_running_loop().time
        last_had_workers = now()
        while not self.failure:
            available = [address for address, state in self.workers.items() if state.is_available]
            if available:
                return max(available, key=lambda address: self.workers[address].free_slots)
            is_any_ready = any(state.is_ready for state in self.workers.values())
            is_any_starting = bool(self.workers) and not self._last_setup_error
            if is_any_ready or is_any_starting:
                last_had_workers = now()
            elif now() - last_had_workers > TIMEOUT_SECONDS:
                raise AgentError(
                    "outage", f"the Dask cluster has no worker that can take a call{self._last_setup_error}"
                )
            self._changed.clear()
            await self._changed.wait()
        raise self.failure
