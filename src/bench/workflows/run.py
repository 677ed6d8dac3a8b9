"""Starting a batch, and continuing one."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from filelock import FileLock

from bench.designs.protocol import Stage
from bench.designs.registry import advance, design_of, plan_for
from bench.errors import InputError, Stopped
from bench.experiment.diff import describe_changes
from bench.experiment.loading.judge import with_stored_judge
from bench.experiment.model import WHOLE, Experiment
from bench.experiment.schedule import PlannedRun
from bench.judging.jobs import Judging, judge_settings
from bench.progress import Observer, Progress
from bench.running.checks import make_checks
from bench.running.executor.backend import Backend
from bench.running.executor.choose import open_backend
from bench.running.job import Concurrency
from bench.running.runs import run_jobs
from bench.running.session import RunSession
from bench.running.workspace_trials import idle_variants
from bench.store.batch import Batch
from bench.store.results import find_batch, latest_of, results_folder
from bench.text import count, listing, short_path
from bench.workflows.judge import judge_pending, require_prices, require_questions, say_what_was_scored, unjudged
from bench.workflows.support import consent
from bench.workflows.support.inputs import BatchName, as_experiment, follow_file, recover, store_python_values
from bench.workflows.support.options import Options, choose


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
        site = stack.enter_context(open_backend(options.cluster, observer.say))
        if batch := latest():
            stack.enter_context(batch.locked())
            live = with_stored_judge(live, batch.scoring.judge)
            live = design_of(batch.experiment).resumed(batch, live)
        finished = _finished(batch, observer) if batch else set()
        slots = plan_for(live, batch)
        if batch:
            refuse_to_mix(batch, live, slots)
        planned = batch.plan if batch and finished and design_of(live).is_staged else slots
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
        _run_stages(batch, pace, options, site, observer)
    return batch


def resume(batch: BatchName = None, *, options: Options | None = None, observer: Observer | None = None) -> Batch:
    """Continue a batch from its frozen inputs, whatever has happened to the originals."""
    options, observer, batch = options or Options(), observer or Observer(), find_batch(batch)
    recover(observer)
    with batch.locked(), open_backend(options.cluster, observer.say) as site:
        try:
            follow_file(batch)
        except InputError as error:
            observer.say(f"Keeping the batch's own scoring and budget, since its file can't be read: {error}")
        design_of(batch.experiment).resumed(batch, batch.experiment)
        chosen = choose(batch.experiment, batch.plan, _finished(batch, observer), options)
        pace = _brief(batch.experiment, chosen, options, site, observer, simulated=batch.header.simulated)
        batch.recount()
        _run_stages(batch, pace, options, site, observer)
    return batch


def runs_left(batch: Batch) -> int:
    return len({planned_run.key for planned_run in batch.plan} - batch.finished_keys())


def _finished(batch: Batch, observer: Observer) -> set[str]:
    if damaged := batch.set_aside_damaged_runs():
        observer.say(
            f"Set aside {count(len(damaged), 'damaged run file')}, to run again: {listing(map(short_path, damaged), 3)}"
        )
    return batch.finished_keys() & {planned_run.key for planned_run in batch.plan}


def refuse_to_mix(batch: Batch, live: Experiment, slots: list[PlannedRun]) -> None:
    keys, frozen = {planned_run.key for planned_run in slots}, batch.experiment
    if not (finished := batch.finished_keys() & {planned_run.key for planned_run in batch.full_plan}):
        return
    is_same = keys == {planned_run.key for planned_run in batch.full_plan} and live.stopping == frozen.stopping
    staged = [design for design in (design_of(live), design_of(frozen)) if design.is_staged]
    if staged and not is_same:
        what = staged[0].name.capitalize()
        raise InputError(
            f"the design or its inputs changed since {batch.id} began. {what} can't be changed or extended. "
            f"Continue from the frozen inputs with `bench resume {short_path(batch.folder)}`, or add --new."
        )
    if stranded := finished - keys:
        changes = describe_changes(
            batch.experiment, live, (planned_run for planned_run in batch.plan if planned_run.key in stranded)
        )
        raise InputError(
            f"since {batch.id} began, {changes}. Its {count(len(stranded), 'finished run')} can't be mixed with new "
            f"ones. Continue from the frozen inputs with `bench resume {short_path(batch.folder)}`, or add --new."
        )


def _likeliest_first(slots: list[PlannedRun], batch: Batch) -> list[PlannedRun]:
    """Runs that an earlier sitting gave up on go last, so that they can't block those never tried."""
    given_up = {one.key for one in batch.attempts() if one.kind == "run" and one.gave_up}
    return sorted(slots, key=lambda planned_run: planned_run.key in given_up)


def _brief(
    experiment: Experiment,
    chosen: list[PlannedRun],
    options: Options,
    site: Backend,
    observer: Observer,
    *,
    simulated: bool,
) -> Concurrency:
    names = dict.fromkeys(WHOLE if experiment.ablation else planned_run.variant for planned_run in chosen)
    agents = [experiment.variants[name].agent for name in names]
    if options.judge or design_of(experiment).needs_judge(experiment):
        require_questions(experiment)
        agents += [judge_settings(member, site, simulated=simulated) for member in experiment.scoring.judge.members]
    require_prices(experiment, agents)
    pace = consent.announce_access(agents, options.jobs, site, observer, simulated=simulated)
    if chosen:
        consent.warn_and_confirm(experiment, len(chosen), site, observer)
    return pace


def _run_stages(batch: Batch, pace: Concurrency, options: Options, site: Backend, observer: Observer) -> None:
    """Most batches are one stage. Others decide after each what comes next."""
    tried: set[str] = set()
    with _saying_how_to_go_on(batch, options):
        while True:
            allowed = replace(options, max_runs=options.max_runs and options.max_runs - len(tried))
            slots = _likeliest_first(design_of(batch.experiment).due(batch), batch)
            chosen = choose(batch.experiment, slots, batch.finished_keys() | tried, allowed)
            tried.update(planned_run.key for planned_run in chosen)
            with RunSession(batch, observer, site, options.until) as session:
                failure = _stage(session, chosen, pace, options)
            stage = advance(batch)
            if stage is None:
                break
            _announce(stage, observer)
        store_python_values(batch, observer)
        if failure:
            raise failure


def _announce(stage: Stage, observer: Observer) -> None:
    if stage.message:
        observer.say(stage.message)
    if stage.added_runs > consent.ASK_ABOVE_RUNS and not observer.confirm(f"Start {count(stage.added_runs, 'run')}?"):
        raise Stopped("the next stage wasn't started.")


def _stage(session: RunSession, chosen: list[PlannedRun], pace: Concurrency, options: Options) -> Stopped | None:
    batch, observer = session.batch, session.observer
    judging = (
        Judging(session) if options.judge or design_of(session.experiment).needs_judge(session.experiment) else None
    )
    done = len(batch.plan) - runs_left(batch)
    progress = Progress("runs", total=done + len(chosen), done=done)
    if chosen or not design_of(session.experiment).is_staged:
        observer.say(f"{short_path(batch.folder)}: {count(len(chosen), 'run')} to do, {done:,} already done.")
    _refuse_idle_variants(session, chosen)
    if judging and chosen:  # what earlier sittings left comes first, so that a stop leaves scored pairs
        judge_pending(judging, options.jobs)
    session.work(run_jobs(session, chosen, judging.jobs_for if judging else lambda _: []), progress, pace)
    make_checks(session)
    failure = None
    if progress.failed:
        failure = Stopped(f"{count(progress.failed, 'run')} failed, unscored. The last: {session.pool.last_failure}.")
    if not judging:
        return failure
    judging = Judging(session)
    if failed := judge_pending(judging, options.jobs):
        failure = failure or unjudged(session, failed)
        if any(job.failure != "rejected" for job in failed):  # an outage: no decision may be taken without these
            raise failure
    unscored = say_what_was_scored(judging)
    return failure or unscored


def _refuse_idle_variants(session: RunSession, chosen: list[PlannedRun]) -> None:
    """Stop before a variant's first run if it leaves its workspace unchanged."""
    finished = session.batch.finished_keys()
    untried = {planned_run.variant for planned_run in chosen} - {
        planned_run.variant for planned_run in session.batch.plan if planned_run.key in finished
    }
    names = [name for name in session.experiment.variants if name in untried]
    found = idle_variants(session, names, {planned_run.prompt for planned_run in chosen})
    for idle in (idle for idle in found if not idle.is_total):
        session.observer.say(idle.text)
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
            f"{edits * (Path(batch.header.source).is_file() and not design_of(batch.experiment).is_staged)}.",
        ) from None
