"""One run: a variant on a prompt, once."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from functools import partial

from bench.agents.processes import end_processes
from bench.agents.protocol import Task
from bench.experiment.files import Overlay
from bench.experiment.plan import Slot
from bench.running import workspace
from bench.running.job import Job, Result
from bench.running.sitting import Sitting
from bench.store.records import Run

PROMPTS_PER_BLOCK = 4
FollowUp = Callable[[Run], list[Job]]


def run_jobs(sitting: Sitting, slots: Sequence[Slot], follow_up: FollowUp) -> list[Job]:
    if sitting.experiment.isolation == "swap":
        slots = _in_blocks(slots, sitting.experiment.seed)
    return [Job("run", slot.key, partial(_run, sitting, slot, follow_up), slot.variant, slot.prompt) for slot in slots]


def _in_blocks(slots: Sequence[Slot], seed: int) -> list[Slot]:
    """Only one variant can be swapped in at a time, so they take turns, in shuffled order, a few prompts each."""
    rounds = {pair: number for number, pair in enumerate(dict.fromkeys((slot.prompt, slot.sample) for slot in slots))}

    def order(slot: Slot) -> tuple[int, float]:
        block = rounds[slot.prompt, slot.sample] // PROMPTS_PER_BLOCK
        return block, random.Random(f"{seed} {block} {slot.variant}").random()

    return sorted(slots, key=order)


async def _run(sitting: Sitting, slot: Slot, follow_up: FollowUp, attempt_id: str) -> Result:
    experiment, secrets, started = sitting.experiment, sitting.secrets, time.time()
    variant, prompt = experiment.variant(slot.variant), experiment.prompts[slot.prompt]
    agent = sitting.agent(variant.agent.kind)
    changes: Overlay | None = {}
    async with sitting.folder(needed=agent.needs_folder) as folder:
        task = Task(variant, prompt, folder)
        if folder is None:
            transcript = await agent.run(task)
        else:
            await workspace.prepare(folder, experiment, variant, prompt, secrets)
            before = await asyncio.to_thread(workspace.snapshot, folder / "workspace")
            transcript = await agent.run(task)
            if transcript.tool_calls:  # a command may still be running in the background
                end_processes(folder)
            changes = await asyncio.to_thread(workspace.changes, folder / "workspace", before, task.blobs, secrets)
    run = Run(
        **secrets.scrub(transcript.model_dump()),
        **slot._asdict(),
        id=attempt_id,
        simulated=sitting.batch.header.simulated,
        started=started,
        folder=folder and str(folder),
        changes=changes,
    )
    return Result(partial(sitting.batch.save_run, run, task.blobs), run.cost_usd, follow_up(run))
