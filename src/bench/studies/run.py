"""Starting a batch, and continuing one."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from filelock import FileLock

from bench.errors import InputError, Stopped
from bench.experiment.ablation import with_confirmation
from bench.experiment.changes import describe_changes
from bench.experiment.model import WHOLE, Experiment
from bench.experiment.plan import Slot, plan
from bench.judging.judge import Judging, judge_settings
from bench.running.checks import make_checks
from bench.running.job import Observer, Pace, Progress
from bench.running.runs import run_jobs
from bench.running.site import Site, site_at
from bench.running.sitting import Sitting
from bench.running.survey import idle_variants
from bench.store.batch import Batch
from bench.store.results import find_batch, latest_of, results_folder
from bench.studies import briefing, stages
from bench.studies.inputs import BatchName, as_experiment, follow_file, recover, store_python_values
from bench.studies.judge import judge_pending, require_prices, require_questions, say_what_was_scored, unjudged
from bench.studies.options import Options, choose
from bench.words import count, listing, short_path


def run(
    experiment: Experiment | PathLike[str] | str,
    *,
    new: bool = False,
    rehearse: bool = False,
    options: Options | None = None,
    observer: Observer | None = None,
    results: Path | None = None,
) -> Batch:
    """Run an experiment, or continue its latest batch. Raises Stopped if that ends early."""
    options, observer, results = options or Options(), observer or Observer(), results or results_folder()
    live = as_experiment(experiment, observer)

    def latest() -> Batch | None:
        return None if new else latest_of(live.name, live.source, simulated=rehearse, results=results)

    with ExitStack() as stack:
        site = stack.enter_context(site_at(options.cluster, observer.say))
        if batch := latest():
            stack.enter_context(batch.locked())
            live = _with_decisions(live, batch)
        finished = _finished(batch, observer) if batch else set()
        slots = plan(live, batch.full_plan if batch else ())
        if batch:
            refuse_to_mix(batch, live, slots)
        planned = batch.plan if batch and finished and stages.is_staged(live) else slots
        pace = _brief(live, choose(live, planned, finished, options), options, site, observer, simulated=rehearse)
        if batch:
            batch.freeze(live, slots)
        else:
            results.mkdir(parents=True, exist_ok=True)
            with FileLock(results / ".lock"):
                if latest():
                    raise InputError(f"another bench has just started {live.name}. Wait for it, or stop it first.")
                batch = Batch.create(results, live, slots, simulated=rehearse)
                stack.enter_context(batch.locked())
        _sit(batch, pace, options, site, observer)
    return batch


def resume(batch: BatchName = None, *, options: Options | None = None, observer: Observer | None = None) -> Batch:
    """Continue a batch from its frozen inputs, whatever has happened to the originals."""
    options, observer, batch = options or Options(), observer or Observer(), find_batch(batch)
    recover(observer)
    with batch.locked(), site_at(options.cluster, observer.say) as site:
        try:
            follow_file(batch)
        except InputError as error:
            observer.say(f"Keeping the batch's own scoring and budget, since its file can't be read: {error}")
        stages.refuse_another_question(batch, batch.experiment)
        chosen = choose(batch.experiment, batch.plan, _finished(batch, observer), options)
        pace = _brief(batch.experiment, chosen, options, site, observer, simulated=batch.header.simulated)
        batch.recount()
        _sit(batch, pace, options, site, observer)
    return batch


def runs_left(batch: Batch) -> int:
    return len({slot.key for slot in batch.plan} - batch.finished_keys())


def _finished(batch: Batch, observer: Observer) -> set[str]:
    if damaged := batch.set_aside_damaged_runs():
        observer.say(
            f"Set aside {count(len(damaged), 'damaged run file')}, to run again: {listing(map(short_path, damaged), 3)}"
        )
    return batch.finished_keys() & {slot.key for slot in batch.plan}


def _with_decisions(live: Experiment, batch: Batch) -> Experiment:
    """An ablation's proposal is made once."""
    frozen = batch.experiment.ablation
    if not (live.ablation and frozen) or live.ablation.units != frozen.units:
        return live
    ablation = live.ablation.model_copy(update={"given_up": frozen.given_up})
    live = live.model_copy(update={"ablation": ablation})
    if not frozen.confirmation:
        return live
    now, then = ((one.margins, one.judge.compliance) for one in (live.scoring, batch.scoring))
    if (ablation.metrics, now) != (frozen.metrics, then):
        raise InputError(
            f"the metrics, margins or judge changed after {batch.id}'s proposal. Put them back, or use --new."
        )
    return with_confirmation(live.model_copy(update={"scoring": batch.scoring}), frozen.confirmation)


def refuse_to_mix(batch: Batch, live: Experiment, slots: list[Slot]) -> None:
    keys, frozen = {slot.key for slot in slots}, batch.experiment
    if not (finished := batch.finished_keys() & {slot.key for slot in batch.full_plan}):
        return
    is_same = keys == {slot.key for slot in batch.full_plan} and live.stopping == frozen.stopping
    if not is_same and (stages.is_staged(live) or stages.is_staged(frozen)):
        what = "An ablation" if live.ablation else "A batch that may stop early"
        raise InputError(
            f"the design or its inputs changed since {batch.id} began. {what} can't be changed or extended. "
            f"Continue from the frozen inputs with `bench resume {short_path(batch.folder)}`, or add --new."
        )
    stages.refuse_another_question(batch, live)
    if stranded := finished - keys:
        changes = describe_changes(batch.experiment, live, (slot for slot in batch.plan if slot.key in stranded))
        raise InputError(
            f"since {batch.id} began, {changes}. Its {count(len(stranded), 'finished run')} can't be mixed with new "
            f"ones. Continue from the frozen inputs with `bench resume {short_path(batch.folder)}`, or add --new."
        )


def _likeliest_first(slots: list[Slot], batch: Batch) -> list[Slot]:
    """Runs that an earlier sitting gave up on go last, so that they can't block those never tried."""
    given_up = {one.key for one in batch.attempts() if one.kind == "run" and one.gave_up}
    return sorted(slots, key=lambda slot: slot.key in given_up)


def _brief(
    experiment: Experiment, chosen: list[Slot], options: Options, site: Site, observer: Observer, *, simulated: bool
) -> Pace:
    names = dict.fromkeys(WHOLE if experiment.ablation else slot.variant for slot in chosen)
    agents = [experiment.variants[name].agent for name in names]
    if options.judge or stages.needs_judge(experiment):
        require_questions(experiment)
        agents += [judge_settings(member, site, simulated=simulated) for member in experiment.scoring.judge.members]
    require_prices(experiment, agents)
    pace = briefing.announce_access(agents, options.jobs, site, observer, simulated=simulated)
    if chosen:
        briefing.brief(experiment, len(chosen), site, observer)
    return pace


def _sit(batch: Batch, pace: Pace, options: Options, site: Site, observer: Observer) -> None:
    """Most batches are one stage. Others decide after each what comes next."""
    tried: set[str] = set()
    with _saying_how_to_go_on(batch, options):
        while True:
            allowed = replace(options, max_runs=options.max_runs and options.max_runs - len(tried))
            slots = _likeliest_first(stages.due(batch), batch)
            chosen = choose(batch.experiment, slots, batch.finished_keys() | tried, allowed)
            tried.update(slot.key for slot in chosen)
            with Sitting(batch, observer, site, options.until) as sitting:
                failure = _stage(sitting, chosen, pace, options)
            if not stages.advance(batch, observer):
                break
        store_python_values(batch, observer)
        if failure:
            raise failure


def _stage(sitting: Sitting, chosen: list[Slot], pace: Pace, options: Options) -> Stopped | None:
    batch, observer = sitting.batch, sitting.observer
    judging = Judging(sitting) if options.judge or stages.needs_judge(sitting.experiment) else None
    done = len(batch.plan) - runs_left(batch)
    progress = Progress("runs", total=done + len(chosen), done=done)
    if chosen or not stages.is_staged(sitting.experiment):
        observer.say(f"{short_path(batch.folder)}: {count(len(chosen), 'run')} to do, {done:,} already done.")
    _refuse_idle_variants(sitting, chosen)
    if judging and chosen:  # what earlier sittings left comes first, so that a stop leaves scored pairs
        judge_pending(judging, options.jobs)
    sitting.work(run_jobs(sitting, chosen, judging.jobs_for if judging else lambda _: []), progress, pace)
    make_checks(sitting)
    failure = None
    if progress.failed:
        failure = Stopped(f"{count(progress.failed, 'run')} failed, unscored. The last: {sitting.pool.last_failure}.")
    if not judging:
        return failure
    judging = Judging(sitting)
    if failed := judge_pending(judging, options.jobs):
        failure = failure or unjudged(sitting, failed)
        if any(job.failure != "rejected" for job in failed):  # an outage: no decision may be taken without these
            raise failure
    unscored = say_what_was_scored(judging)
    return failure or unscored


def _refuse_idle_variants(sitting: Sitting, chosen: list[Slot]) -> None:
    """Stop before a variant's first run if it leaves its workspace unchanged."""
    finished = sitting.batch.finished_keys()
    untried = {slot.variant for slot in chosen} - {slot.variant for slot in sitting.batch.plan if slot.key in finished}
    names = [name for name in sitting.experiment.variants if name in untried]
    found = idle_variants(sitting, names, {slot.prompt for slot in chosen})
    for idle in (idle for idle in found if not idle.is_total):
        sitting.observer.say(idle.text)
    if total := [idle.text for idle in found if idle.is_total]:
        raise InputError(
            f"{' '.join(total)} No run was spent on that. Correct its `files`, `patch` or `setup`, or remove it."
        )


@contextmanager
def _saying_how_to_go_on(batch: Batch, options: Options) -> Iterator[None]:
    try:
        yield
    except Stopped as stop:
        done = len(batch.plan) - runs_left(batch)
        words = ["bench", "resume", short_path(batch.folder), *options.as_arguments()]
        edits = f", or `bench run {shlex.quote(short_path(batch.header.source))}` to take up edits"
        raise type(stop)(
            str(stop),
            f"{done:,} of {count(len(batch.plan), 'run')} are stored. To go on: `{shlex.join(words)}`"
            f"{edits * (Path(batch.header.source).is_file() and not stages.is_staged(batch.experiment))}.",
        ) from None
