"""A batch that is thrown away, for jobs that need the pool and store nothing in it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun
from bench.progress import Observer
from bench.running.session import RunSession
from bench.store.batch import Batch


@contextmanager
def scratch_session(
    experiment: Experiment, observer: Observer, plan: Sequence[PlannedRun] = (), *, simulated: bool = False
) -> Iterator[RunSession]:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results")
        results.mkdir()
        batch = Batch.create(results, experiment, list(plan), simulated=simulated)
        with RunSession(batch, observer) as session:
            yield session
