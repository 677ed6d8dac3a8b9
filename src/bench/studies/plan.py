"""What an experiment would run, load and cost, and what it could detect. Nothing is spent or stored."""

import tempfile
from collections import Counter
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bench.analysis.forecast import Pilot, judge_outlay, run_outlay
from bench.analysis.outlook import Outlook, VariantPlan, assess, reach_of
from bench.errors import InputError, Interrupted, Stopped
from bench.experiment import plan as planning
from bench.experiment.markdown import body, estimated_tokens
from bench.experiment.model import Experiment
from bench.experiment.rulebook import SYSTEM_PROMPTS
from bench.running.job import Observer
from bench.stats.sequential import look_sizes
from bench.store.batch import Batch
from bench.store.results import all_batches, by_age, find_batch, latest_of
from bench.studies import briefing
from bench.studies.inputs import BatchName, load
from bench.studies.run import refuse_to_mix, run

PROBE = "Hello."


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
    live = experiment if isinstance(experiment, Experiment) else load(experiment, observer=observer)
    measured = find_pilot(live, pilot)
    reach, variation = reach_of(live, measured, None if effect is None else str(effect))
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
    variants = probe(live, observer)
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
        looks=look_sizes(reach.prompts) if live.stopping == "sequential" else [],
        variants=variants,
        pilot=measured.batch.id if measured else None,
        run_outlay=run_outlay(live, left, {one.name: one.request_tokens for one in variants}, measured),
        judge_outlay=judge_outlay(live, left, measured),
        concurrency=jobs or _concurrency(live),
        reach=reach,
        cautions=cautions,
    )
    if live.isolation == "swap":
        outlook.cautions.append("Swapping runs on your own configuration, which loads on top of what is shown here.")
    assess(outlook, live, variation, effect_was_given=effect is not None)
    return outlook


def find_pilot(experiment: Experiment, wanted: BatchName = None) -> Pilot | None:
    if wanted is not None:
        if (batch := find_batch(wanted)).header.simulated or not batch.finished_keys():
            raise InputError(f"--pilot: {batch.id} has no real runs. Make some with `bench run --max-runs 20`.")
        return Pilot(batch)

    def is_fit(batch: Batch) -> bool:
        with suppress(InputError):
            header = batch.header
            is_own = header.source == experiment.source and header.name == experiment.name
            return is_own and not header.simulated and bool(batch.finished_keys())
        return False

    return next((Pilot(batch) for batch in reversed(by_age(all_batches())) if is_fit(batch)), None)


def _concurrency(experiment: Experiment) -> int:
    agents = [variant.agent for variant in experiment.variants.values()]
    with suppress(InputError):  # planning needs no credential
        return briefing.announce_access(agents, None, Observer(), simulated=False).concurrency
    return briefing.announce_access(agents, None, Observer(), simulated=True).concurrency


def probe(experiment: Experiment, observer: Observer) -> list[VariantPlan]:
    """Each variant is rehearsed once, in private, on the first prompt's workspace."""
    first = next(iter(experiment.prompts.values()))
    prompt = type(first)(id=first.id, turns=[PROBE], workspace=first.workspace, files=first.files)
    trial = experiment.model_copy(
        update={
            "prompts": {prompt.id: prompt},
            "workspaces": {key: one for key, one in experiment.workspaces.items() if key == prompt.workspace},
            "samples": 1,
            "isolation": "private",
            "stopping": "fixed",
            "ablation": None,
            "scoring": experiment.scoring.model_copy(update={"checks": {}}),
            "pacing": experiment.pacing.model_copy(update={"budget_usd": None}),
        }
    )
    briefing.brief(trial, 0, observer)
    with tempfile.TemporaryDirectory() as name:
        try:
            batch = run(trial, rehearse=True, results=Path(name) / "results")
        except Interrupted:
            raise Interrupted("interrupted.") from None
        except Stopped as stop:
            raise InputError(f"a rehearsal of the experiment failed: {stop.cause}") from None
        runs, text = {one.variant: one for one in batch.runs()}, batch.experiment.contents.text
        plans = []
        for variant in experiment.variants.values():
            loaded, tokens = runs[variant.name].loaded, runs[variant.name].tokens
            texts = {key: getattr(variant, key) for key in SYSTEM_PROMPTS if getattr(variant, key)}
            texts |= {path: body(text(file)) for path, file in loaded.instructions.items()}
            others = {
                kind: [one for one in names if not all(one in dict(run.loaded)[kind] for run in runs.values())]
                for kind, names in loaded
                if kind != "instructions"
            }
            plans.append(
                VariantPlan(
                    name=variant.name,
                    model=variant.agent.model,
                    runs=0,
                    reused=0,
                    files={path: estimated_tokens(one) for path, one in texts.items()},
                    others={kind: names for kind, names in others.items() if names},
                    is_verified=runs[variant.name].is_verified,
                    request_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
                )
            )
    return plans
