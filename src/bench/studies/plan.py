"""What an experiment would run, load and cost, and what it could detect. Nothing is spent or stored."""

import math
from collections import Counter
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bench.analysis.forecast import Pilot, judge_outlay, run_outlay
from bench.analysis.outlook import Outlook, assess, reach_of
from bench.errors import InputError
from bench.experiment import plan as planning
from bench.experiment.model import Experiment
from bench.running.job import Observer
from bench.running.site import HERE
from bench.stats.sequential import look_sizes
from bench.store.results import batches_of, find_batch, latest_of
from bench.studies import briefing
from bench.studies.inputs import BatchName, as_experiment
from bench.studies.run import refuse_to_mix
from bench.studies.trial import try_out


def plan(
    experiment: Experiment | PathLike[str] | str,
    *,
    effect: float | str | None = None,
    pilot: BatchName = None,
    jobs: int | None = None,
    observer: Observer | None = None,
) -> Outlook:
    """`effect` is the smallest that matters. `pilot` is by default the experiment's latest real batch."""
    observer = observer or Observer()
    live = as_experiment(experiment, observer)
    measured = find_pilot(live, pilot)
    reach = reach_of(live, measured, None if effect is None else str(effect))
    batch, cautions = latest_of(live.name, live.source, simulated=False), []
    slots = planning.plan(live, batch.full_plan if batch else ())
    try:
        if batch:
            refuse_to_mix(batch, live, slots)
    except InputError as error:
        batch, cautions = None, [f"`bench run` needs --new: {error}"]
    slots = batch.plan if batch and live.stopping == "sequential" and batch.finished_keys() else slots
    finished = batch.finished_keys() if batch else set()
    left = Counter((slot.variant, slot.prompt) for slot in slots if slot.key not in finished)
    variants, idle, trials = try_out(live, observer)
    for variant in variants:
        own = [slot.key for slot in slots if slot.variant == variant.name]
        variant.runs, variant.reused = len(own), len(finished.intersection(own))
    outlook = Outlook(
        name=live.name,
        baseline=live.scoring.baseline,
        prompts=len(live.prompts),
        samples=live.samples,
        runs=len(slots),
        reused=len(slots) - left.total(),
        batch=batch.id if batch else None,
        looks=[math.ceil(size * reach.prompts / reach.units) for size in look_sizes(reach.units) if size]
        if live.stopping == "sequential"
        else [],
        variants=variants,
        pilot=measured.batch.id if measured else None,
        run_outlay=run_outlay(live, left, {one.name: one.request_tokens for one in variants}, measured),
        judge_outlay=judge_outlay(live, left, measured),
        concurrency=jobs or _concurrency(live),
        reach=reach,
        idle=idle,
        solutions=trials,
        cautions=cautions,
    )
    if live.isolation == "swap":
        outlook.cautions.append("Swapping runs on your own configuration, which loads on top of what is shown here.")
    assess(outlook, live, effect_was_given=effect is not None)
    return outlook


def find_pilot(experiment: Experiment, wanted: BatchName = None) -> Pilot | None:
    if wanted is not None:
        if (batch := find_batch(wanted)).header.simulated or not batch.finished_keys():
            raise InputError(f"--pilot: {batch.id} has no real runs. Make some with `bench run --max-runs 20`.")
        batch.allow(experiment.scoring.metrics.values())
        return Pilot(batch)

    file = Path(experiment.source)
    for batch in reversed(batches_of(file)):
        if experiment.name in batch.names_at(file) and not batch.header.simulated and batch.finished_keys():
            batch.allow(experiment.scoring.metrics.values())
            return Pilot(batch)
    return None


def _concurrency(experiment: Experiment) -> int:
    agents = [variant.agent for variant in experiment.variants.values()]
    with suppress(InputError):  # planning needs no credential
        return briefing.announce_access(agents, None, HERE, Observer(), simulated=False).concurrency
    return briefing.announce_access(agents, None, HERE, Observer(), simulated=True).concurrency
