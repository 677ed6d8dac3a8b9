"""Making an experiment's folder from other tools' files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from bench.agents.harbor.trial import Trial
from bench.agents.protocol import Fault
from bench.errors import InputError
from bench.exchange.importing.convert import SUFFIXES, convert
from bench.exchange.importing.harbor_jobs import convert_jobs, jobs_in
from bench.experiment.files import locate
from bench.experiment.model import Experiment
from bench.experiment.plan import Slot, plan
from bench.experiment.secrets import Secrets
from bench.store.batch import Batch
from bench.store.disk import new_id
from bench.store.records import Attempt, Run
from bench.store.results import results_folder
from bench.studies.inputs import expanded_files
from bench.studies.starters import write_experiment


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
        slot: some[slot.sample - 1]
        for slot in plan(experiment)
        if len(some := jobs.trials.get((slot.variant, slot.prompt), [])) >= slot.sample
    }
    results_folder().mkdir(exist_ok=True)
    batch, secrets = Batch.create(results_folder(), experiment, list(trials), simulated=False), Secrets(experiment)
    for slot, trial in trials.items():
        _store(batch, slot, Trial(trial), experiment.prompts[slot.prompt].turns, secrets)
    return Imported(Path(folder, "experiment.yaml"), experiment, jobs.notes, batch)


def _store(batch: Batch, slot: Slot, trial: Trial, instructions: list[str], secrets: Secrets) -> None:
    at = trial.result.started_at.timestamp() if trial.result.started_at else time.time()
    attempt = Attempt(id=new_id(), kind="run", key=slot.key, at=at, state="done")
    try:
        transcript = secrets.scrub(trial.transcript(instructions).model_dump())
    except Fault as fault:
        attempt.state, attempt.cost_usd, attempt.error = "failed", fault.cost_usd, secrets.scrub(str(fault))
    else:
        batch.save_run(run := Run(**transcript, **slot._asdict(), id=attempt.id, simulated=False, started=at), {})
        attempt.cost_usd = run.cost_usd
    batch.attempt_log.append(attempt, sync=False)
