"""One stretch of work on a batch, with everything that must be set up for it and taken down after it."""

import asyncio
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from bench.agents.delivery import remove
from bench.agents.protocol import Agent, Surroundings
from bench.agents.registry import make_agent
from bench.errors import Interrupted, Stopped
from bench.experiment.files import MB, user_config_folder
from bench.experiment.model import Experiment
from bench.experiment.secrets import Secrets
from bench.running import scratch
from bench.running.job import Job, Observer, Pace, Progress
from bench.running.pool import Pool
from bench.running.swap import Swap
from bench.store.batch import Batch
from bench.store.log_file import LogFile

ROOM_FOR_A_RUN = 20 * MB


class Sitting:
    def __init__(self, batch: Batch, observer: Observer, until: float | None = None) -> None:
        self.batch, self.experiment, self.observer = batch, batch.experiment, observer
        self.secrets = Secrets(self.experiment)
        self._log = LogFile(batch.folder)
        self.pool = Pool(batch, observer, self._log.write, until)
        self.pool.scrub = self.secrets.scrub
        self._agents: dict[str, Agent] = {}

    def work(self, jobs: Sequence[Job], progress: Progress, pace: Pace) -> None:
        """Do the jobs. Raises Stopped if something ends the sitting first."""
        if not jobs:
            return
        kind = jobs[0].kind
        swaps = kind == "run" and self.experiment.isolation == "swap"
        with ExitStack() as stack:  # taken down in reverse: the user's files are back before the watcher leaves
            stack.enter_context(_signals_calling(lambda: setattr(self.pool, "is_interrupted", True)))
            stack.callback(self._log.release_file)
            self._folder = stack.enter_context(scratch.guarded_folder(user_config_folder() if swaps else None))
            rehearsal_url = None
            if kind != "check":
                stack.enter_context(self.pool.reserve.held())
                if self.batch.header.simulated:
                    from bench.agents.rehearsal import Endpoint

                    rehearsal_url = stack.enter_context(Endpoint()).url
                else:
                    stack.enter_context(_kept_awake())
            if swaps:
                self.pool.swap = Swap(self.experiment, self.secrets, self.observer.say)
                stack.enter_context(self.pool.swap.held())
            self.surroundings = Surroundings(
                experiment=self.experiment,
                secrets=self.secrets,
                unreadable=_unreadable(self.experiment, self.batch, self._folder),
                rehearsal_url=rehearsal_url,
                on_usage=self.pool.quota.observe,
                on_throttle=self.pool.backoff.throttle,
            )
            self._log.write(f"started {len(jobs)} {kind} jobs, {pace.concurrency} at a time")
            with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop already occupies this thread
                thread.submit(asyncio.run, self._drain(jobs, progress, pace)).result()
            self._log.write("interrupted" if self.pool.is_interrupted else self.pool.stop_reason or "finished")
        if self.pool.is_interrupted:
            raise Interrupted("interrupted.")
        if self.pool.stop_reason:
            raise Stopped(self.pool.stop_reason)

    async def _drain(self, jobs: Sequence[Job], progress: Progress, pace: Pace) -> None:
        try:
            await self.pool.drain(jobs, progress, pace)
        finally:
            while self._agents:
                await self._agents.popitem()[1].close()

    def agent(self, kind: str) -> Agent:
        if kind not in self._agents:
            self._agents[kind] = make_agent(kind, self.surroundings)
        return self._agents[kind]

    @asynccontextmanager
    async def folder(self, *, needed: bool = True) -> AsyncIterator[Path | None]:
        if not needed:
            yield None
            return
        if shutil.disk_usage(self._folder).free < ROOM_FOR_A_RUN:  # or the agent's tools would fail, and be scored
            raise Stopped(f"the disk that holds {self._folder.parent} is full. Free some space.")
        folder = scratch.new_folder(self._folder)
        try:
            yield folder
        finally:
            asyncio.get_running_loop().run_in_executor(None, remove, folder)


def _unreadable(experiment: Experiment, batch: Batch, folder: Path) -> list[Path]:
    """What an agent must not read: the experiment, hidden tests, results, other runs and the user's own set-up."""
    paths = {Path(experiment.source).parent, *map(Path, experiment.private_paths), folder.parent}
    paths |= {batch.folder.parent, batch.folder.parent.with_name("reports"), user_config_folder()}
    paths |= {Path.home() / ".claude.json", *(Path(source.file) for source in experiment.secrets.values())}
    # Hiding the home or the temporary folder whole would take the user's tools with it.
    needed = (Path.home().resolve(), folder.parent.parent)
    real = {path.resolve() for path in paths if path.exists()}
    real = {path for path in real if not any(one.is_relative_to(path) for one in needed)}
    return sorted(path for path in real if real.isdisjoint(path.parents))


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
