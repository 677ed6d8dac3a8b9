"""Making an experiment's folder from other tools' files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path

from bench.agents.harbor.trial import HarborTrial
from bench.agents.protocol import AgentError
from bench.content.atomic import new_id
from bench.content.files import locate
from bench.errors import InputError
from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun, matrix
from bench.experiment.secrets.placeholders import Secrets
from bench.interop.importing.convert import SUFFIXES, convert
from bench.interop.importing.harbor_jobs import Jobs, convert_jobs, jobs_in
from bench.store.batch import Batch
from bench.store.records import Attempt, Run
from bench.store.results import results_folder
from bench.workflows.support.inputs import expanded_files
from bench.workflows.support.starters import write_experiment


@dataclass(frozen=True)
class Imported:
    file: Path
    experiment: Experiment
    notes: list[str]  # what wasn't carried over as it was
    batch: Batch | None = None  # if the files held results


def import_files(files: Sequence[PathLike[str] | str], folder: PathLike[str] | str) -> Imported:
    """Import claude-test-bench, claude-eval or acp-harness files, or Harbor's jobs, as an experiment in `folder`."""
    target = locate(str(folder), Path.cwd())
    experiment_file = Path(folder, "experiment.yaml")
    jobs_by_file = [jobs_in(locate(str(name), Path.cwd())) for name in files]
    if not any(jobs_by_file):
        conversion = convert(expanded_files(files, SUFFIXES), target)
        experiment = write_experiment(Path(folder), conversion.files)
        return Imported(experiment_file, experiment, conversion.notes)
    if not all(jobs_by_file):
        other = files[jobs_by_file.index([])]
        raise InputError(f"{other} isn't one of Harbor's job folders. Import it separately.")
    job_folders = list(dict.fromkeys(chain.from_iterable(jobs_by_file)))
    jobs = convert_jobs(job_folders, target.name)
    experiment = write_experiment(Path(folder), jobs.files)
    return Imported(experiment_file, experiment, jobs.notes, _batch_of(jobs, experiment))


def _batch_of(jobs: Jobs, experiment: Experiment) -> Batch:
    """Store the jobs' trials as the runs of a new batch."""
    trials = {}
    for run in matrix(experiment):
        folders = jobs.trials.get((run.variant, run.prompt), [])
        if run.sample <= len(folders):
            trials[run] = folders[run.sample - 1]
    results_folder().mkdir(exist_ok=True)
    batch = Batch.create(results_folder(), experiment, list(trials), simulated=False)
    secrets = Secrets(experiment)
    for run, folder in trials.items():
        _store(batch, run, HarborTrial(folder), experiment.prompts[run.prompt].turns, secrets)
    return batch


def _store(
    batch: Batch, planned_run: PlannedRun, trial: HarborTrial, instructions: list[str], secrets: Secrets
) -> None:
    at = trial.result.started_at.timestamp() if trial.result.started_at else time.time()
    attempt = Attempt(id=new_id(), kind="run", key=planned_run.key, at=at, state="done")
    try:
        transcript = secrets.scrub(trial.transcript(instructions).model_dump())
    except AgentError as error:
        attempt.state = "failed"
        attempt.cost_usd = error.cost_usd
        attempt.error = secrets.scrub(str(error))
    else:
        run = Run(**transcript, **planned_run._asdict(), id=attempt.id, simulated=False, started=at)
        batch.save_run(run, {})
        attempt.cost_usd = run.cost_usd
    batch.attempt_log.append(attempt, sync=False)
