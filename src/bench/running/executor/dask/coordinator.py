"""The coordinator's side. The pool still decides what runs when, and Dask only carries each call to one worker."""

import asyncio
import logging
import pickle
import uuid
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from distributed import Client

from bench.agents.protocol import AgentError
from bench.agents.spend_meter import Approval, SpendMeter
from bench.content.files import MB
from bench.errors import BenchError, InputError, Stopped
from bench.running.executor.backend import Backend
from bench.running.executor.dask import worker
from bench.running.executor.local import ExecutorCallbacks, ExecutorConfig, LocalExecutor
from bench.store.live import LiveRun
from bench.text import count

T = TypeVar("T")
CONNECT_SECONDS = 10
ROLL_CALL_SECONDS = 0.5
PATIENCE_SECONDS = 30  # for the scheduler to answer, or for any worker to be there
PARCEL_BYTES = 32 * MB


@contextmanager
def connect(address: str, say: Callable[[str], None]) -> Iterator["Cluster"]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # what matters reaches users as a fault
    try:
        client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        fix = "Check that it runs, and for tls:// the certificates in Dask's configuration."
        raise InputError(f"--cluster: can't reach a scheduler at {address} ({error}). {fix}") from None
    with client:
        with suppress(TimeoutError):
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        if not (threads := client.nthreads()):
            raise InputError("--cluster: the scheduler has no workers. Start some with `dask worker`.")
        cluster = Cluster(client, sum(threads.values()), say)
        if others := set(cluster.on_each_machine(worker.own_version)) - {worker.own_version()}:
            raise InputError(f"--cluster: a worker has bench {min(others)}. Install {worker.own_version()} there.")
        say(f"The cluster has {count(len(threads), 'worker')}, with {count(sum(threads.values()), 'slot')} in all.")
        place = urlsplit(client.scheduler.address)
        if place.scheme != "tls" and place.hostname not in ("127.0.0.1", "localhost", "::1"):
            say("Prompts, files and transcripts travel unencrypted. A tls:// address would protect them.")
        yield cluster


class Cluster(Backend):
    def __init__(self, client: Any, slots: int, say: Callable[[str], None]) -> None:
        self.client, self.slots, self.say, self.unfit = client, slots, say, set[str]()

    def on_each_machine(self, function: Callable[[], T]) -> list[T]:
        answers = {at: one for at, one in self.client.run(function, on_error="return").items() if at not in self.unfit}
        for address, answer in answers.items():
            if isinstance(answer, ImportError):
                raise InputError(f"--cluster: the worker at {address} lacks bench. Install it there.")
            if isinstance(answer, BenchError):
                raise InputError(f"on the worker at {address}, {answer}")
        if not (found := [answer for answer in answers.values() if not isinstance(answer, Exception)]):
            raise Stopped(f"no worker answers: {next(iter(answers.values()), 'there is none')}.")
        return found

    @contextmanager
    def executor(self, executor_config: ExecutorConfig, callbacks: ExecutorCallbacks) -> Iterator[LocalExecutor]:
        workers = WorkerPool(self, executor_config, callbacks)
        roll_call = workers.on_dasks_loop(workers.poll_workers())
        try:
            yield cast(LocalExecutor, RemoteExecutor(workers))
        finally:
            addresses = list(workers.hands)
            roll_call.cancel()
            workers.on_dasks_loop(workers.tell_all(worker.end, addresses)).result()


@dataclass
class WorkerState:
    """One worker, as this sitting knows it."""

    free: int
    is_ready: bool = False
    paused_for: float = 0
    gone: asyncio.Event = field(default_factory=asyncio.Event)


class WorkerPool:
    """Its coroutines run on the client's own event loop, where the client's methods are awaited."""

    def __init__(self, cluster: Cluster, executor_config: ExecutorConfig, callbacks: ExecutorCallbacks) -> None:
        self.cluster, self.client, self.executor_config, self.callbacks = (
            cluster,
            cluster.client,
            executor_config,
            callbacks,
        )
        self.session, self.hands = uuid.uuid4().hex, dict[str, WorkerState]()
        self.failure: BenchError | None = None
        self.last_trouble = ""  # in briefing a worker
        self._changed = asyncio.Event()
        self._approvals: dict[str, Approval] = {}  # by call

    def on_dasks_loop(self, coroutine: Coroutine[Any, Any, T]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)

    async def poll_workers(self) -> None:
        async with asyncio.TaskGroup() as group:
            while not self.failure:
                try:
                    threads = await asyncio.wait_for(self.client.nthreads(), PATIENCE_SECONDS)
                    running = await asyncio.wait_for(self.client.scheduler.ncores_running(), PATIENCE_SECONDS)
                except (OSError, RuntimeError, AttributeError):  # the last two come from a client that has closed
                    threads, running, self.failure = {}, {}, Stopped("the cluster's scheduler is gone. Start it again.")
                threads = {address: slots for address, slots in threads.items() if address not in self.cluster.unfit}
                for address in self.hands.keys() - threads.keys():
                    self._dismiss(address)
                for address in threads.keys() - self.hands.keys():
                    self.hands[address] = WorkerState(threads[address])
                    group.create_task(self._keep(address, self.hands[address]))
                for address, hand in self.hands.items():
                    hand.paused_for = 0 if address in running else hand.paused_for + ROLL_CALL_SECONDS
                    if hand.paused_for > PATIENCE_SECONDS:  # its calls would wait for ever
                        self._leave_out(address, Stopped("Dask has paused it. Start it with `--memory-limit 0`."))
                self.callbacks.on_slots(sum(threads.values()))
                self._changed.set()
                await asyncio.sleep(ROLL_CALL_SECONDS)

    def _dismiss(self, address: str) -> None:
        self.hands.pop(address).gone.set()

    def _leave_out(self, address: str, why: Exception) -> None:
        """The sitting ends only if no other worker is left."""
        if self.hands.keys() - self.cluster.unfit - {address}:
            self.cluster.say(f"Going on without the worker at {address}: {why}")
        else:
            self.failure = Stopped(f"on the worker at {address}, {why}")
        self.cluster.unfit.add(address)
        if hand := self.hands.get(address):
            hand.is_ready = False

    async def _keep(self, address: str, hand: WorkerState) -> None:
        """Brief a worker, and renew its lease. One that loses it is briefed again at the next roll call."""
        tell, briefing = partial(self._tell, address), None
        try:
            await tell(worker.begin, pickle.dumps(self.executor_config))
            briefing = asyncio.create_task(self._send_inputs(address, hand))
            answers: dict[str, str | None] = {}
            while not hand.gone.is_set() and (reports := await tell(worker.renew, answers)) is not None:
                answers = {report.id: await self._approve(report) for report in reports}
                if briefing.done():
                    briefing.result()
        except (OSError, KeyError, RuntimeError, AttributeError) as error:
            if not hand.is_ready:
                self.last_trouble = f": {error}"
        except Exception as error:
            self._leave_out(address, error)
        finally:
            if briefing:
                briefing.cancel()
            if self.hands.get(address) is hand:
                self._dismiss(address)

    async def _approve(self, report: worker.WorkerStatus) -> str | None:
        approval = self._approvals.get(report.call)
        return await approval(report.cost_usd) if approval else "its call was given up"

    async def _send_inputs(self, address: str, hand: WorkerState) -> None:
        parcels = self._parcels()
        while parcel := await asyncio.to_thread(lambda: next(parcels, None)):
            await self._tell(address, worker.receive, parcel)
        hand.is_ready = True
        self._changed.set()

    def _parcels(self) -> Iterator[dict[str, bytes]]:
        experiment, parcel, size = self.executor_config.experiment, {}, 0
        for digest in experiment.digests():
            parcel[digest] = experiment.contents.read(digest)
            if (size := size + len(parcel[digest])) > PARCEL_BYTES:
                yield parcel
                parcel, size = {}, 0
        yield parcel

    async def _tell(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return (await self.client.run(function, self.session, *arguments, workers=[address]))[address]

    async def tell_all(self, function: Callable[..., Any], addresses: list[str]) -> None:
        """As far as they can be reached: a lease ends by itself too."""
        told = (asyncio.wait_for(self._tell(address, function), worker.LEASE_SECONDS) for address in addresses)
        await asyncio.gather(*told, return_exceptions=True)

    async def call(self, method: str, arguments: bytes, approval: Approval, at: str | None) -> worker.WorkerReply:
        """Make a call on the worker `at` that address if it is still there, or else on any with a free slot."""
        address, hand = (at, self.hands[at]) if at and at in self.hands else await self._free_hand()
        hand.free -= 1
        key = f"bench-{uuid.uuid4().hex}"
        self._approvals[key] = approval
        # Pinned, or Dask would repeat a dead worker's paid call, with no record and whatever the budget.
        future = self.client.submit(worker.call, self.session, key, method, arguments, key=key, workers=[address])
        result, gone = asyncio.ensure_future(future.result()), asyncio.create_task(hand.gone.wait())
        try:
            await asyncio.wait([result, gone], return_when=asyncio.FIRST_COMPLETED)
            if result.done() and not result.cancelled() and result.exception() is None:
                reply: worker.WorkerReply = result.result()
                if isinstance(reply.error, BenchError):
                    self._leave_out(address, reply.error)
                    raise self.failure or AgentError("outage", f"on the worker at {address}, {reply.error}")
                reply.address = address
                return reply
            why = "is gone" if gone.done() or result.cancelled() else f"failed ({result.exception()!r})"
            raise self.failure or AgentError("outage", f"the worker at {address} {why}", cost_usd=None)
        finally:
            for task in (result, gone):
                task.cancel()
            future.release()
            del self._approvals[key]
            hand.free += 1
            self._changed.set()

    async def _free_hand(self) -> tuple[str, WorkerState]:
        now = asyncio.get_running_loop().time
        alone_since = now()
        while not self.failure:
            if free := [
                (address, hand)
                for address, hand in self.hands.items()
                if hand.is_ready and hand.free > 0 and not hand.paused_for
            ]:
                return max(free, key=lambda pair: pair[1].free)
            if any(hand.is_ready for hand in self.hands.values()) or (self.hands and not self.last_trouble):
                alone_since = now()
            elif now() - alone_since > PATIENCE_SECONDS:
                raise AgentError("outage", f"the cluster has no worker that can take a call{self.last_trouble}")
            self._changed.clear()
            await self._changed.wait()
        raise self.failure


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
    """A workshop whose methods run on whichever worker has a slot."""

    def __init__(self, workers: WorkerPool) -> None:
        self._workers = workers
        self._left_at: dict[str, str] = {}  # by a run's folder, the worker that keeps it for its checks

    def __getattr__(self, method: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        return partial(self._call, method)

    async def check_left(self, variant: str, prompt: str, folder: str, checks: Any) -> Any:
        return await self._call("check_left", variant, prompt, folder, checks, at=self._left_at.pop(folder, None))

    async def _call(self, method: str, *arguments: Any, at: str | None = None) -> Any:
        workers = self._workers
        call = workers.call(method, pickle.dumps(arguments), _approval_from_here(), at)
        reply: worker.WorkerReply = await asyncio.wrap_future(workers.on_dasks_loop(call))
        for usage in reply.usage:
            workers.callbacks.on_usage(usage)
        if reply.was_throttled:
            workers.callbacks.on_throttle()
        if reply.error:
            raise reply.error
        if method == "run" and reply.value.awaits_checks:
            self._left_at[reply.value.folder] = reply.address
        return reply.value

    def live_runs(self) -> list[LiveRun]:
        return []  # a run shows once it is back

    async def rest(self) -> None:
        await asyncio.wrap_future(
            self._workers.on_dasks_loop(self._workers.tell_all(worker.rest, list(self._workers.hands)))
        )
