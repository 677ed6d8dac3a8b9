"""The checks that need files, as jobs for the pool. Editing one reruns no agent."""

from collections.abc import Iterator
from functools import partial

from bench.agents.host.shell_environment import withheld_note
from bench.errors import InputError
from bench.experiment.model import Check
from bench.running.job import Job, JobResult
from bench.running.session import RunSession
from bench.running.workspace.shell import CommandResult
from bench.running.workspace.stored_changes import WorkspaceChanges
from bench.store.batch import Batch
from bench.store.records import CheckResult, MissingCheck, Run


def job_for_new_run(session: RunSession, run: Run) -> Job:
    """Make the job that checks the very workspace that the agent has just left."""
    checks = _checks_of(session.batch, run.prompt)

    async def attempt(attempt_id: str) -> JobResult:
        assert run.folder
        outcomes = await session.executor.check_left(run.variant, run.prompt, run.folder, checks)
        return _job_result(session, run, checks, outcomes)

    return Job("check", run.key, attempt, run.variant, run.prompt)


def make_checks(session: RunSession) -> None:
    """Run the checks that have no result yet, on rebuilt workspaces."""
    jobs = []
    for run, checks in unmade_checks(session.batch):
        attempt = partial(_check_rebuilt_workspace, session, run.key, checks)
        jobs.append(Job("check", run.key, attempt, run.variant, run.prompt))
    session.run_local_jobs(jobs, "checks")


def unmade_checks(batch: Batch) -> Iterator[tuple[Run, list[Check]]]:
    """Find the runs that kept their files, and have checks with no result."""
    wanted = {prompt: _checks_of(batch, prompt) for prompt in batch.scoring.checks}
    if not any(wanted.values()):
        return
    done = {(result.run, result.check) for result in batch.check_results}
    for run in batch.runs():
        checks = [check for check in wanted.get(run.prompt, ()) if (run.id, check.fingerprint) not in done]
        if checks and run.changes is not None:
            yield run, checks


def _checks_of(batch: Batch, prompt: str) -> list[Check]:
    """List the prompt's distinct checks that need a workspace."""
    checks = batch.scoring.checks.get(prompt, ())
    by_fingerprint = {check.fingerprint: check for check in checks if check.needs_workspace}
    return list(by_fingerprint.values())


async def _check_rebuilt_workspace(session: RunSession, key: str, checks: list[Check], attempt_id: str) -> JobResult:
    run = session.batch.read_run(key)
    assert run and run.changes is not None
    digests = [file.digest for file in run.changes.values() if file and file.digest]
    try:
        blobs = {digest: session.experiment.contents.read(digest) for digest in digests}
        work = WorkspaceChanges(run.changes, blobs, run.folder, run.rebuild, run.start)
        outcomes = await session.executor.check(run.variant, run.prompt, work, checks)
    except InputError as damage:
        outcomes = [CommandResult.unknown(str(damage).rstrip("."))] * len(checks)
    return _job_result(session, run, checks, outcomes)


def _job_result(session: RunSession, run: Run, checks: list[Check], outcomes: list[CommandResult]) -> JobResult:
    results = []
    missing = []
    for check, outcome in zip(checks, outcomes, strict=True):
        if outcome.missing:
            missing.append(MissingCheck(run=run.id, check=check.fingerprint, reason=outcome.missing))
            continue
        if outcome.withheld:
            session.say_once(run.variant, withheld_note("a check that failed", outcome.withheld))
        result = CheckResult(
            run=run.id,
            check=check.fingerprint,
            passed=outcome.succeeded,
            output=outcome.output,
            withheld=list(outcome.withheld),
        )
        results.append(result)

    def save() -> None:
        if results:
            session.batch.check_results.append(*results)
        if missing:
            session.batch.missing_checks.append(*missing)

    return JobResult(save)
