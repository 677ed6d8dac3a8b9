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
from bench.planning.cost import estimate_judging, estimate_runs
from bench.planning.pilot import Pilot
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
    """Work out an experiment's size, cost and power.

    `effect` is the smallest effect that matters. `pilot` is by default the experiment's latest real batch.
    """
    observer = observer or Observer()
    live = as_experiment(experiment, observer)
    measured = find_pilot(live, pilot)
    power = analyse_power(live, measured, None if effect is None else str(effect))
    batch = latest_of(live.name, live.source, simulated=False)
    runs = plan_for(live, batch)
    cautions = []
    if batch:
        try:
            refuse_to_mix(batch, design_of(batch.experiment).resumed(batch, live), runs)
        except InputError as error:
            batch = None
            cautions.append(f"`bench run` needs --new: {error}")
    if live.isolation == "swap":
        cautions.append("Swapping runs on your own configuration, which loads on top of what is shown here.")
    finished = batch.finished_keys() if batch else set()
    if batch and finished and design_of(live).is_staged:
        runs = batch.plan
    if batch:
        live = with_stored_judge(live, batch.scoring.judge)
    left = Counter((run.variant, run.prompt) for run in runs if run.key not in finished)
    variants, no_ops, solutions = dry_run(live, observer)
    for variant in variants:
        keys = [run.key for run in runs if run.variant == variant.name]
        variant.runs = len(keys)
        variant.reused = len(finished.intersection(keys))
    looks = []
    if live.stopping == "sequential":
        looks = [math.ceil(size * power.prompts / power.units) for size in look_sizes(power.units) if size]
    request_tokens = {variant.name: variant.request_tokens for variant in variants}
    summary = PlanSummary(
        name=live.name,
        baseline=live.scoring.baseline,
        prompts=len(live.prompts),
        samples=live.samples,
        runs=len(runs),
        reused=len(runs) - left.total(),
        batch=batch.id if batch else None,
        looks=looks,
        variants=variants,
        pilot=measured.batch.id if measured else None,
        run_outlay=estimate_runs(live, left, request_tokens, measured),
        judge_outlay=estimate_judging(live, left, measured),
        concurrency=jobs or _concurrency(live),
        reach=power,
        idle=no_ops,
        solutions=solutions,
        cautions=cautions,
    )
    assess(summary, live, effect_was_given=effect is not None)
    return summary


def find_pilot(experiment: Experiment, wanted: BatchName = None) -> Pilot | None:
    """Find the batch to estimate costs and variances from: the one named, or else the latest with real runs."""
    if wanted is not None:
        batch = find_batch(wanted)
        if batch.header.simulated or not batch.finished_keys():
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
        return consent.announce_credentials(agents, None, LOCAL, Observer(), simulated=False).concurrency
    return consent.announce_credentials(agents, None, LOCAL, Observer(), simulated=True).concurrency
