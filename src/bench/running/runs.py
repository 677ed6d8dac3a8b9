"""One run: a variant on a prompt, once."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from bench.agents.protocol import Fault
from bench.errors import Stopped
from bench.experiment.plan import Slot
from bench.running.checks import job_for_new_run
from bench.running.job import Job, Result
from bench.running.preflight import Preflight
from bench.running.sitting import Sitting
from bench.store.records import Run

PROMPTS_PER_BLOCK = 4
FollowUp = Callable[[Run], list[Job]]


def run_jobs(sitting: Sitting, slots: Sequence[Slot], follow_up: FollowUp) -> list[Job]:
    _refuse_unloadable(sitting, slots)
    if slots:
        Preflight(sitting).run(slots)
    if sitting.experiment.isolation == "swap":
        slots = _in_blocks(slots, sitting.experiment.seed)
    return [Job("run", slot.key, partial(_run, sitting, slot, follow_up), slot.variant, slot.prompt) for slot in slots]


def _refuse_unloadable(sitting: Sitting, slots: Sequence[Slot]) -> None:
    """Stop before any run if Claude Code passes over something that the experiment names."""
    names = {slot.variant for slot in slots}
    for name, variant in sitting.experiment.variants.items():
        if variant.unloadable and name in names:
            place, path = next(iter(variant.unloadable.items()))
            fix = "Check its front matter or manifest, and `claudeMdExcludes` in the settings."
            raise Stopped(f"{place}: {path} didn't load in the variant {name!r}. {fix}")


def _in_blocks(slots: Sequence[Slot], seed: int) -> list[Slot]:
    """Only one variant can be swapped in at a time, so they take turns, in shuffled order, a few prompts each."""
    rounds = {pair: number for number, pair in enumerate(dict.fromkeys((slot.prompt, slot.sample) for slot in slots))}

    def order(slot: Slot) -> tuple[int, float]:
        block = rounds[slot.prompt, slot.sample] // PROMPTS_PER_BLOCK
        return block, random.Random(f"{seed} {block} {slot.variant}").random()

    return sorted(slots, key=order)


async def _run(sitting: Sitting, slot: Slot, follow_up: FollowUp, attempt_id: str) -> Result:
    started = time.time()
    try:
        made = await sitting.workshop.run(slot.variant, slot.prompt)
    except Fault as fault:
        with suppress(OSError):
            sitting.batch.keep(fault.records)
        raise
    for note in made.transcript.notes:
        sitting.say_once(slot.variant, note)
    run = Run(
        **dict(made.transcript),
        **slot._asdict(),
        id=attempt_id,
        simulated=sitting.batch.header.simulated,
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
        follow_ups.append(job_for_new_run(sitting, run))
    return Result(partial(sitting.batch.save_run, run, made.blobs, made.records), run.cost_usd, follow_ups)
