"""One run: a variant on a prompt, once."""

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


def run_jobs(session: RunSession, slots: Sequence[PlannedRun], follow_up: FollowUp) -> list[Job]:
    _refuse_unloadable(session, slots)
    if slots:
        Preflight(session).run(slots)
    if session.experiment.isolation == "swap":
        slots = _in_blocks(slots, session.experiment.seed)
    return [
        Job(
            "run",
            planned_run.key,
            partial(_run, session, planned_run, follow_up),
            planned_run.variant,
            planned_run.prompt,
        )
        for planned_run in slots
    ]


def _refuse_unloadable(session: RunSession, slots: Sequence[PlannedRun]) -> None:
    """Stop before any run if Claude Code passes over something that the experiment names."""
    names = {planned_run.variant for planned_run in slots}
    for name, variant in session.experiment.variants.items():
        if variant.unloadable and name in names:
            place, path = next(iter(variant.unloadable.items()))
            fix = "Check its front matter or manifest, and `claudeMdExcludes` in the settings."
            raise Stopped(f"{place}: {path} didn't load in the variant {name!r}. {fix}")


def _in_blocks(slots: Sequence[PlannedRun], seed: int) -> list[PlannedRun]:
    """Only one variant can be swapped in at a time, so they take turns, in shuffled order, a few prompts each."""
    rounds = {
        pair: number
        for number, pair in enumerate(dict.fromkeys((planned_run.prompt, planned_run.sample) for planned_run in slots))
    }

    def order(planned_run: PlannedRun) -> tuple[int, float]:
        block = rounds[planned_run.prompt, planned_run.sample] // PROMPTS_PER_BLOCK
        return block, random.Random(f"{seed} {block} {planned_run.variant}").random()

    return sorted(slots, key=order)


async def _run(session: RunSession, planned_run: PlannedRun, follow_up: FollowUp, attempt_id: str) -> JobResult:
    started = time.time()
    try:
        made = await session.executor.run(planned_run.variant, planned_run.prompt)
    except AgentError as fault:
        with suppress(OSError):
            session.batch.keep(fault.records)
        raise
    for note in made.transcript.notes:
        session.say_once(planned_run.variant, note)
    run = Run(
        **dict(made.transcript),
        **planned_run._asdict(),
        id=attempt_id,
        simulated=session.batch.header.simulated,
        started=started,
        folder=made.folder,
        start=made.start,
        changes=made.work.changes if made.work else None,
        diff=made.diff,
        rebuild=made.work.rebuild if made.work else None,
        touched_tests=made.touched_tests,
    )
    follow_ups = follow_up(run)
    if made.awaits_checks:  # a job of its own, so that the run is stored first
        follow_ups.append(job_for_new_run(session, run))
    return JobResult(partial(session.batch.save_run, run, made.blobs, made.records), run.cost_usd, follow_ups)
