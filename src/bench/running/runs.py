"""Runs, as jobs for the pool. A run is one variant on one prompt, once."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from bench.agents.protocol import AgentError
from bench.errors import Stopped
from bench.experiment.schedule import PlannedRun
from bench.running.checks import job_for_new_run
from bench.running.job import Job, JobResult
from bench.running.preflight import Preflight
from bench.running.session import RunSession
from bench.store.records import Run

PROMPTS_PER_BLOCK = 4
FollowUp = Callable[[Run], list[Job]]


def run_jobs(session: RunSession, plan: Sequence[PlannedRun], follow_up: FollowUp) -> list[Job]:
    """Make a job for each planned run, after the free trials have passed."""
    _refuse_unloadable(session, plan)
    if plan:
        Preflight(session).run(plan)
    if session.experiment.isolation == "swap":
        plan = _in_blocks(plan, session.experiment.seed)
    return [Job("run", run.key, partial(_run, session, run, follow_up), run.variant, run.prompt) for run in plan]


def _refuse_unloadable(session: RunSession, plan: Sequence[PlannedRun]) -> None:
    """Stop before any run if Claude Code would ignore a file that the experiment names."""
    names = {run.variant for run in plan}
    for name, variant in session.experiment.variants.items():
        if variant.unloadable and name in names:
            place, path = next(iter(variant.unloadable.items()))
            fix = "Check its front matter or manifest, and `claudeMdExcludes` in the settings."
            raise Stopped(f"{place}: {path} didn't load in the variant {name!r}. {fix}")


def _in_blocks(plan: Sequence[PlannedRun], seed: int) -> list[PlannedRun]:
    """Order the runs so that variants take turns, a few prompts each. Only one can be swapped in at a time."""
    samples = dict.fromkeys((run.prompt, run.sample) for run in plan)
    positions = {sample: position for position, sample in enumerate(samples)}

    def order(run: PlannedRun) -> tuple[int, float]:
        block = positions[run.prompt, run.sample] // PROMPTS_PER_BLOCK
        return block, random.Random(f"{seed} {block} {run.variant}").random()

    return sorted(plan, key=order)


async def _run(session: RunSession, planned_run: PlannedRun, follow_up: FollowUp, attempt_id: str) -> JobResult:
    started = time.time()
    try:
        output = await session.executor.run(planned_run.variant, planned_run.prompt)
    except AgentError as error:
        with suppress(OSError):
            session.batch.keep(error.records)
        raise
    for note in output.transcript.notes:
        session.say_once(planned_run.variant, note)
    run = Run(
        **dict(output.transcript),
        **planned_run._asdict(),
        id=attempt_id,
        simulated=session.batch.header.simulated,
        started=started,
        folder=output.folder,
        start=output.start,
        changes=output.work.changes if output.work else None,
        diff=output.diff,
        rebuild=output.work.rebuild if output.work else None,
        touched_tests=output.touched_tests,
    )
    follow_ups = follow_up(run)
    if output.awaits_checks:  # a job of its own, so that the run is stored first
        follow_ups.append(job_for_new_run(session, run))
    return JobResult(partial(session.batch.save_run, run, output.blobs, output.records), run.cost_usd, follow_ups)
