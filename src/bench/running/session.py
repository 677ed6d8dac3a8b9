"""One stretch of work on a batch, with everything that must be set up for it and taken down after it."""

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
from bench.running.executor.local import ExecutorCallbacks, ExecutorConfig, LocalExecutor
from bench.running.executor.swap import Swap
from bench.running.job import Concurrency, Job
from bench.running.pool.pool import Pool
from bench.store.batch import Batch
from bench.store.log_file import LogFile


class RunSession:
    """Its workshop opens with the first work, and closes with the `with` block."""

    def __init__(self, batch: Batch, observer: Observer, site: Backend = LOCAL, until: float | None = None) -> None:
        self.batch, self.experiment, self.observer, self.site = batch, batch.experiment, observer, site
        self._log, self._until, self._open = LogFile(batch.folder), until, ExitStack()
        self._executor: LocalExecutor | None = None
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with _signals_calling(lambda: None):
            self._open.close()

    @cached_property
    def pool(self) -> Pool:
        pool = Pool(self.batch, self.observer, self._log.write, self._until)
        pool.scrub = Secrets(self.experiment).scrub
        return pool

    @property
    def executor(self) -> LocalExecutor:
        assert self._executor
        return self._executor

    def say_once(self, variant: str, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            self.observer.say(f"{variant}: {note}.")

    def work(self, jobs: Sequence[Job], progress: Progress, pace: Concurrency) -> None:
        """Do the jobs. Raises Stopped if something ends the sitting first."""
        if not jobs:
            return
        kind, pool, is_simulated = jobs[0].kind, self.pool, self.batch.header.simulated
        with ExitStack() as stack:  # taken down in reverse: the user's files are back before the watcher leaves
            stack.enter_context(_signals_calling(lambda: setattr(pool, "is_interrupted", True)))
            stack.callback(self._log.release_file)
            stack.callback(lambda: self._open.close() if pool.is_interrupted else None)
            if self._executor is None:
                executor_config = ExecutorConfig(self.experiment, self.batch.folder.parent, is_simulated)
                callbacks = ExecutorCallbacks(pool.quota.observe, pool.backoff.throttle, pool.backoff.resize)
                self._executor = self._open.enter_context(self.site.executor(executor_config, callbacks))
            if kind != "check":
                stack.enter_context(pool.reserve.held())
                if not is_simulated:
                    stack.enter_context(_kept_awake())
            if kind == "run" and self.experiment.isolation == "swap":
                pool.swap = Swap(self.experiment, Secrets(self.experiment), self.observer.say)
                stack.enter_context(pool.swap.held())
            self._log.write(f"started {len(jobs)} {kind} jobs, {pace.concurrency} at a time")
            with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop already occupies this thread
                thread.submit(asyncio.run, self._drain(jobs, progress, pace)).result()
            self._log.write("interrupted" if pool.is_interrupted else pool.stop_reason or "finished")
        if pool.is_interrupted:
            raise Interrupted("interrupted.")
        if pool.stop_reason:
            raise Stopped(pool.stop_reason)

    def run_local_jobs(self, jobs: Sequence[Job], what: str) -> None:
        """Work that calls no model. With no name, it shows no progress."""
        self.work(
            jobs, progress := Progress(what, total=len(jobs)), Concurrency(self.site.slots or os.cpu_count() or 1)
        )
        if progress.failed:
            raise Stopped(f"{self.pool.last_failure}.")

    async def _drain(self, jobs: Sequence[Job], progress: Progress, pace: Concurrency) -> None:
        answering = asyncio.create_task(self._answer_watchers())
        try:
            await self.pool.drain(jobs, progress, pace)
        finally:
            answering.cancel()
            await self.executor.rest()

    async def _answer_watchers(self) -> None:
        live = self.batch.live
        while not live.is_asked_to_stop:
            if live.is_watched:
                live.show(self.executor.live_runs())
            await asyncio.sleep(0.3)
        self.pool.is_interrupted = True


@contextmanager
def _signals_calling(stop: Callable[[], None]) -> Iterator[None]:
    """A signal only asks for a stop, so a second one can't break into the clearing up."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGTSTP]  # Ctrl+Z would leave agents spending and files swapped
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, lambda *_: stop()) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _kept_awake() -> Iterator[None]:
    """Each of these holds off sleep while its command runs, and `cat` runs until bench's end closes the pipe."""
    inhibitor = (
        ["caffeinate", "-is"] if sys.platform == "darwin" else ["systemd-inhibit", "--what=sleep", "--who=bench"]
    )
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
