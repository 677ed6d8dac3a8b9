"""Making an experiment's folder from other tools' files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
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
from bench.interop.importing.harbor_jobs import convert_jobs, jobs_in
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
    """From claude-test-bench's scenarios and providers, claude-eval's files, acp-harness's prompts or Harbor's jobs."""
    target, found = locate(str(folder), Path.cwd()), [jobs_in(locate(str(name), Path.cwd())) for name in files]
    if not any(found):
        conversion = convert(expanded_files(files, SUFFIXES), target)
        return Imported(
            Path(folder, "experiment.yaml"), write_experiment(Path(folder), conversion.files), conversion.notes
        )
    if not all(found):
        raise InputError(f"{files[found.index([])]} isn't one of Harbor's job folders. Import it apart from them.")
    jobs = convert_jobs(list(dict.fromkeys(job for some in found for job in some)), target.name)
    experiment = write_experiment(Path(folder), jobs.files)
    trials = {
        planned_run: some[planned_run.sample - 1]
        for planned_run in matrix(experiment)
        if len(some := jobs.trials.get((planned_run.variant, planned_run.prompt), [])) >= planned_run.sample
    }
    results_folder().mkdir(exist_ok=True)
    batch, secrets = Batch.create(results_folder(), experiment, list(trials), simulated=False), Secrets(experiment)
    for planned_run, trial in trials.items():
        _store(batch, planned_run, HarborTrial(trial), experiment.prompts[planned_run.prompt].turns, secrets)
    return Imported(Path(folder, "experiment.yaml"), experiment, jobs.notes, batch)


def _store(
    batch: Batch, planned_run: PlannedRun, trial: HarborTrial, instructions: list[str], secrets: Secrets
) -> None:
    at = trial.result.started_at.timestamp() if trial.result.started_at else time.time()
    attempt = Attempt(id=new_id(), kind="run", key=planned_run.key, at=at, state="done")
    try:
        transcript = secrets.scrub(trial.transcript(instructions).model_dump())
    except AgentError as fault:
        attempt.state, attempt.cost_usd, attempt.error = "failed", fault.cost_usd, secrets.scrub(str(fault))
    else:
        batch.save_run(
            run := Run(**transcript, **planned_run._asdict(), id=attempt.id, simulated=False, started=at), {}
        )
        attempt.cost_usd = run.cost_usd
    batch.attempt_log.append(attempt, sync=False)
