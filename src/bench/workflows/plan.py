"""What an experiment would run, load and cost, and what it could detect. Nothing is spent or stored."""

import math
from collections import Counter
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bench.designs.registry import design_of, plan_for
from bench.errors import InputError
from bench.experiment.loading.judge import with_stored_judge
from bench.experiment.model import Experiment
from bench.planning.cost import Pilot, estimate_judging, estimate_runs
from bench.planning.power import PlanSummary, analyse_power, assess
from bench.progress import Observer
from bench.running.executor.backend import LOCAL
from bench.stats.sequential import look_sizes
from bench.store.results import batches_of, find_batch, latest_of
from bench.workflows.run import refuse_to_mix
from bench.workflows.support import consent
from bench.workflows.support.dry_run import dry_run
from bench.workflows.support.inputs import BatchName, as_experiment


def plan(
    experiment: Experiment | PathLike[str] | str,
    *,
    effect: float | str | None = None,
    pilot: BatchName = None,
    jobs: int | None = None,
    observer: Observer | None = None,
) -> PlanSummary:
    """`effect` is the smallest that matters. `pilot` is by default the experiment's latest real batch."""
    observer = observer or Observer()
    live = as_experiment(experiment, observer)
    measured = find_pilot(live, pilot)
    reach = analyse_power(live, measured, None if effect is None else str(effect))
    batch, cautions = latest_of(live.name, live.source, simulated=False), []
    slots = plan_for(live, batch)
    try:
        if batch:
            refuse_to_mix(batch, design_of(batch.experiment).resumed(batch, live), slots)
    except InputError as error:
        batch, cautions = None, [f"`bench run` needs --new: {error}"]
    slots = batch.plan if batch and design_of(live).is_staged and batch.finished_keys() else slots
    finished = batch.finished_keys() if batch else set()
    live = with_stored_judge(live, batch.scoring.judge) if batch else live
    left = Counter(
        (planned_run.variant, planned_run.prompt) for planned_run in slots if planned_run.key not in finished
    )
    variants, idle, trials = dry_run(live, observer)
    for variant in variants:
        own = [planned_run.key for planned_run in slots if planned_run.variant == variant.name]
        variant.runs, variant.reused = len(own), len(finished.intersection(own))
    plan_summary = PlanSummary(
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
        run_outlay=estimate_runs(live, left, {one.name: one.request_tokens for one in variants}, measured),
        judge_outlay=estimate_judging(live, left, measured),
        concurrency=jobs or _concurrency(live),
        reach=reach,
        idle=idle,
        solutions=trials,
        cautions=cautions,
    )
    if live.isolation == "swap":
        plan_summary.cautions.append(
            "Swapping runs on your own configuration, which loads on top of what is shown here."
        )
    assess(plan_summary, live, effect_was_given=effect is not None)
    return plan_summary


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
        return consent.announce_access(agents, None, LOCAL, Observer(), simulated=False).concurrency
    return consent.announce_access(agents, None, LOCAL, Observer(), simulated=True).concurrency
