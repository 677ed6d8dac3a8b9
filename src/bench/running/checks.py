"""Checks that need files. Each gets a workspace rebuilt from what the run stored, so editing one reruns no agent."""

import asyncio
from functools import partial
from pathlib import Path

from bench.agents.delivery import write_tree
from bench.agents.sandbox import confinement
from bench.experiment.model import Check
from bench.running import workspace
from bench.running.job import Job, Result
from bench.running.shell import Outcome, run_shell
from bench.running.sitting import Sitting
from bench.store.records import CheckResult


def check_jobs(sitting: Sitting) -> list[Job]:
    batch, checks = sitting.batch, sitting.experiment.scoring.checks
    wanted = {prompt: {c.fingerprint: c for c in some if c.needs_workspace} for prompt, some in checks.items()}
    if not any(wanted.values()):
        return []
    done = {(result.run, result.check) for result in batch.check_results}
    return [
        Job("check", run.key, partial(_check, sitting, run.key, check), run.variant, run.prompt)
        for run in batch.runs()
        for key, check in wanted.get(run.prompt, {}).items()
        if (run.id, key) not in done and run.changes is not None
    ]


async def _check(sitting: Sitting, key: str, check: Check, attempt_id: str) -> Result:
    experiment, secrets, run = sitting.experiment, sitting.secrets, sitting.batch.read_run(key)
    assert run and run.changes is not None
    variant = experiment.variant(run.variant)
    async with sitting.folder() as folder:
        assert folder
        await workspace.prepare(folder, experiment, variant, experiment.prompts[run.prompt], secrets)
        for overlay in (run.changes, check.files):
            await asyncio.to_thread(write_tree, overlay, folder / "workspace", experiment.contents, secrets)
        if check.command:
            prefix = confinement(folder, variant.agent.sandbox, sitting.surroundings.unreadable)
            outcome = await run_shell(check.command, folder, secrets, check.minutes, prefix)
        else:
            outcome = _look(check, folder / "workspace")
    result = CheckResult(run=run.id, check=check.fingerprint, passed=outcome.succeeded, output=outcome.output)
    return Result(partial(sitting.batch.check_results.append, result))


def _look(check: Check, root: Path) -> Outcome:
    path = root / (check.file_contains.path if check.file_contains else check.file_exists or "")
    if not path.exists() or not path.resolve().is_relative_to(root):
        return Outcome(False, "no such file")
    if check.file_contains is None:
        return Outcome(True, "")
    found = path.is_file() and check.file_contains.text in path.read_text(encoding="utf-8", errors="replace")
    return Outcome(found, "" if found else "the text isn't in the file")
