"""One invocation's work on a batch, with all that must be set up for it and taken down after it."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Self

from bench.errors import Interrupted, Stopped
from bench.experiment.secrets.placeholders import Secrets
from bench.progress import Observer, Progress
from bench.running.executor.backend import LOCAL, Backend
from bench.running.executor.protocol import Executor, ExecutorCallbacks, ExecutorConfig
from bench.running.executor.swap import Swap
from bench.running.job import Concurrency, Job
from bench.running.pool.pool import Pool
from bench.store.batch import Batch
from bench.store.log_file import LogFile


class RunSession:
    """Runs jobs on a batch. Its executor opens with the first job, and closes at the end of the `with` block."""

    def __init__(self, batch: Batch, observer: Observer, backend: Backend = LOCAL, until: float | None = None) -> None:
        self.batch = batch
        self.experiment = batch.experiment
        self.observer = observer
        self.backend = backend
        self._log = LogFile(batch.folder)
        self._until = until
        self._executor: Executor | None = None
        self._executor_stack = ExitStack()
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with _signals_calling(lambda: None):
            self._executor_stack.close()

    @cached_property
    def pool(self) -> Pool:
        pool = Pool(self.batch, self.observer, self._log.write, self._until)
        pool.scrub = Secrets(self.experiment).scrub
        return pool

    @property
    def executor(self) -> Executor:
        assert self._executor
        return self._executor

    def say_once(self, variant: str, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self.observer.say(f"{variant}: {note}.")

    def work(self, jobs: Sequence[Job], progress: Progress, concurrency: Concurrency) -> None:
        """Run the jobs. Raises Stopped if the pool stops before they are done."""
        if not jobs:
            return
        kind = jobs[0].kind
        pool = self.pool
        with ExitStack() as stack:  # unwound in reverse, so the user's files are back before the watchdog leaves
            stack.enter_context(_signals_calling(pool.interrupt))
            stack.callback(self._log.release_file)
            stack.callback(self._close_executor_if_interrupted)
            self._open_executor()
            if kind != "check":
                stack.enter_context(pool.reserve.held())
                if not self.batch.header.simulated:
                    stack.enter_context(_kept_awake())
            if kind == "run" and self.experiment.isolation == "swap":
                pool.swap = Swap(self.experiment, Secrets(self.experiment), self.observer.say)
                stack.enter_context(pool.swap.held())
            self._log.write(f"started {len(jobs)} {kind} jobs, {concurrency.concurrency} at a time")
            with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop already occupies this thread
                thread.submit(asyncio.run, self._drain(jobs, progress, concurrency)).result()
            self._log.write("interrupted" if pool.is_interrupted else pool.stop_reason or "finished")
        if pool.is_interrupted:
            raise Interrupted("interrupted.")
        if pool.stop_reason:
            raise Stopped(pool.stop_reason)

    def run_local_jobs(self, jobs: Sequence[Job], what: str) -> None:
        """Run jobs that call no model. `what` labels the progress; if it is empty, none is shown."""
        progress = Progress(what, total=len(jobs))
        self.work(jobs, progress, Concurrency(self.backend.slots or os.cpu_count() or 1))
        if progress.failed:
            raise Stopped(f"{self.pool.last_failure}.")

    def _open_executor(self) -> None:
        if self._executor is not None:
            return
        pool = self.pool
        config = ExecutorConfig(self.experiment, self.batch.folder.parent, self.batch.header.simulated)
        callbacks = ExecutorCallbacks(pool.quota.observe, pool.backoff.throttle, pool.backoff.resize)
        self._executor = self._executor_stack.enter_context(self.backend.executor(config, callbacks))

    def _close_executor_if_interrupted(self) -> None:
        if self.pool.is_interrupted:
            self._executor_stack.close()

    async def _drain(self, jobs: Sequence[Job], progress: Progress, concurrency: Concurrency) -> None:
        live_view = asyncio.create_task(self._serve_live_view())
        try:
            await self.pool.drain(jobs, progress, concurrency)
        finally:
            live_view.cancel()
            await self.executor.close_agents()

    async def _serve_live_view(self) -> None:
        """Show `bench serve` the runs under way, and stop when it asks."""
        live = self.batch.live
        while not live.is_asked_to_stop:
            if live.is_watched:
                live.show(self.executor.live_runs())
            await asyncio.sleep(0.3)
        self.pool.interrupt()


@contextmanager
def _signals_calling(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on a signal. No exception is raised, so a second signal can't break into the clean-up."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGTSTP]  # Ctrl+Z would leave agents spending and files swapped
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    old_handlers = {}
    if threading.current_thread() is threading.main_thread():
        old_handlers = {number: signal.signal(number, lambda *_: stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


@contextmanager
def _kept_awake() -> Iterator[None]:
    """Keep the machine from sleeping. The inhibitor lasts as long as its `cat`, which ends when bench does."""
    if sys.platform == "darwin":
        inhibitor = ["caffeinate", "-is"]
    else:
        inhibitor = ["systemd-inhibit", "--what=sleep", "--who=bench"]
    if not shutil.which(inhibitor[0]):
        yield
        return
    quiet = subprocess.DEVNULL
    command = [*inhibitor, "cat"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        try:
            yield
        finally:
            process.terminate()
