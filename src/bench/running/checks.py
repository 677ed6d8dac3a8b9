"""Checks that need files. Each gets a workspace rebuilt from what the run stored, so editing one reruns no agent."""

from functools import partial

from bench.agents.shell_environment import withheld_note
from bench.experiment.model import Check
from bench.running.job import Job, Result
from bench.running.sitting import Sitting
from bench.running.workshop import Work
from bench.store.records import CheckResult


def make_checks(sitting: Sitting) -> None:
    batch, checks = sitting.batch, sitting.experiment.scoring.checks
    wanted = {prompt: {c.fingerprint: c for c in some if c.needs_workspace} for prompt, some in checks.items()}
    if not any(wanted.values()):
        return
    done = {(result.run, result.check) for result in batch.check_results}
    jobs = [
        Job("check", run.key, partial(_check, sitting, run.key, check), run.variant, run.prompt)
        for run in batch.runs()
        for key, check in wanted.get(run.prompt, {}).items()
        if (run.id, key) not in done and run.changes is not None
    ]
    sitting.work_for_free(jobs, "checks")


async def _check(sitting: Sitting, key: str, check: Check, attempt_id: str) -> Result:
    run, read = sitting.batch.read_run(key), sitting.experiment.contents.read
    assert run and run.changes is not None
    blobs = {file.digest: read(file.digest) for file in run.changes.values() if file and file.digest}
    outcome = await sitting.workshop.check(run.variant, run.prompt, Work(run.changes, blobs, run.folder), check)
    result = CheckResult(
        run=run.id,
        check=check.fingerprint,
        passed=outcome.succeeded,
        output=outcome.output,
        withheld=list(outcome.withheld),
    )
    if result.withheld:
        sitting.say_once(run.variant, withheld_note("a check that failed", result.withheld))
    return Result(partial(sitting.batch.check_results.append, result))
