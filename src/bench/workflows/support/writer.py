"""A model that writes text for a command, outside any batch. Its calls go through the pool, as the judge's do."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from bench.agents.prices import cost_of
from bench.agents.protocol import StructuredRequest, StructuredResponse
from bench.content.yaml_reader import SourceLocation
from bench.errors import InputError, Stopped
from bench.experiment.loading.load import resolve
from bench.instructions.markdown import estimated_tokens
from bench.judging.jobs import judge_settings
from bench.progress import Observer, Progress
from bench.running.executor.backend import LOCAL
from bench.running.job import Job, JobResult
from bench.store.records import Tokens
from bench.text import count, dollars
from bench.workflows.support.consent import announce_credentials
from bench.workflows.support.scratch_batch import scratch_session

Ask = Callable[[StructuredRequest], Awaitable[StructuredResponse]]
Task = Callable[[Ask], Awaitable[JobResult]]


class Writer:
    def __init__(self, model: str, observer: Observer) -> None:
        """Raises InputError if there is no credential for the model."""
        data = {
            "agent": {"model": model},
            "variants": {"writer": {}},
            "prompts": ["None is run."],
            "judge": {"model": model},
            "max_wait": "2m",  # someone is waiting
        }
        self.observer = observer
        self._experiment = resolve(data, SourceLocation(Path.cwd() / "--model"))
        self.settings = judge_settings(self._experiment.scoring.judge, LOCAL, simulated=False)
        self._concurrency = announce_credentials([self.settings], None, LOCAL, observer, simulated=False)

    def confirm(self, what: str, requests: Sequence[StructuredRequest], tokens_per_reply: int) -> None:
        """Say what the requests will cost, and ask. Raises InputError if the user declines."""
        sent = sum(estimated_tokens(request.system + request.text) for request in requests)
        cost = cost_of(Tokens(input=sent, output=tokens_per_reply * len(requests)), self.settings.model, None)
        price = "at an unknown price" if cost is None else f"for about {dollars(cost)}"
        self.observer.say(f"{self.settings.model} will {what}: {count(len(requests), 'call')}, {price}.")
        if not self.observer.confirm("Go on?"):
            raise InputError("nothing was sent.")

    def work(self, what: str, tasks: Mapping[str, Task]) -> None:
        """Run the tasks, which are keyed by name. Raises Stopped if any is left undone."""
        model = self.settings.model
        progress = Progress(what, total=len(tasks))
        with scratch_session(self._experiment, self.observer) as session:

            async def attempt(task: Task, attempt_id: str) -> JobResult:
                return await task(session.executor.ask)

            jobs = [
                Job("judge", name, partial(attempt, task), model, name, judge=model) for name, task in tasks.items()
            ]
            try:
                session.work(jobs, progress, self._concurrency)
                if progress.failed:
                    raise Stopped(f"{progress.failed:,} of the {what} failed. The last: {session.pool.last_failure}.")
            except Stopped as stop:
                raise type(stop)(_without_an_experiment(str(stop))) from None


def _without_an_experiment(message: str) -> str:
    """Reword one of the pool's messages, which speak of a judge and of an experiment's keys."""
    message = re.sub(r"(?:judge )?`model`(?: and `base_url` in the experiment)?", "--model", message)
    return message.replace("the judge", "the model").replace("`max_wait`", "two minutes")
