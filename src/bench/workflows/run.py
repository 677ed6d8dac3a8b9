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
from bench.running.workspace_trials import no_op_variants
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
    options = options or Options()
    observer = observer or Observer()
    results = results or results_folder()
    live = as_experiment(experiment, observer)

    def latest() -> Batch | None:
        return None if new else latest_of(live.name, live.source, simulated=rehearse, results=results)

    with ExitStack() as stack:
        backend = stack.enter_context(open_backend(options.cluster, observer.say))
        batch = latest()
        finished = set()
        if batch:
            stack.enter_context(batch.locked())
            live = with_stored_judge(live, batch.scoring.judge)
            live = design_of(batch.experiment).resumed(batch, live)
            finished = _finished(batch, observer)
        plan = plan_for(live, batch)
        if batch:
            refuse_to_mix(batch, live, plan)
        current_plan = batch.plan if batch and finished and design_of(live).is_staged else plan
        chosen = choose(live, current_plan, finished, options)
        concurrency = _check_and_confirm(live, chosen, options, backend, observer, simulated=rehearse)
        if batch:
            batch.freeze(live, plan)
        else:
            results.mkdir(parents=True, exist_ok=True)
            with FileLock(results / ".lock"):
                if latest():
                    raise InputError(f"another bench has just started {live.name}. Wait for it, or stop it first.")
                batch = Batch.create(results, live, plan, simulated=rehearse)
                stack.enter_context(batch.locked())
        _run_stages(batch, concurrency, options, backend, observer)
    return batch


def resume(batch: BatchName = None, *, options: Options | None = None, observer: Observer | None = None) -> Batch:
    """Continue a batch from its frozen inputs, whatever has happened to the originals."""
    options = options or Options()
    observer = observer or Observer()
    batch = find_batch(batch)
    recover(observer)
    with batch.locked(), open_backend(options.cluster, observer.say) as backend:
        try:
            follow_file(batch)
        except InputError as error:
            observer.say(f"Keeping the batch's own scoring and budget, since its file can't be read: {error}")
        design_of(batch.experiment).resumed(batch, batch.experiment)
        chosen = choose(batch.experiment, batch.plan, _finished(batch, observer), options)
        simulated = batch.header.simulated
        concurrency = _check_and_confirm(batch.experiment, chosen, options, backend, observer, simulated=simulated)
        batch.recount()
        _run_stages(batch, concurrency, options, backend, observer)
    return batch


def runs_left(batch: Batch) -> int:
    return len(_keys(batch.plan) - batch.finished_keys())


def _keys(plan: list[PlannedRun]) -> set[str]:
    return {run.key for run in plan}


def _finished(batch: Batch, observer: Observer) -> set[str]:
    """Return the keys of the finished runs, after setting aside those whose files are damaged."""
    damaged = batch.set_aside_damaged_runs()
    if damaged:
        files = listing(map(short_path, damaged), 3)
        observer.say(f"Set aside {count(len(damaged), 'damaged run file')}, to run again: {files}")
    return batch.finished_keys() & _keys(batch.plan)


def refuse_to_mix(batch: Batch, live: Experiment, plan: list[PlannedRun]) -> None:
    """Raise InputError if the batch's finished runs don't fit the experiment as it is now."""
    frozen = batch.experiment
    frozen_keys = _keys(batch.full_plan)
    finished = batch.finished_keys() & frozen_keys
    if not finished:
        return
    keys = _keys(plan)
    fix = f"Continue from the frozen inputs with `bench resume {short_path(batch.folder)}`, or add --new."
    is_same = keys == frozen_keys and live.stopping == frozen.stopping
    staged = [design for design in (design_of(live), design_of(frozen)) if design.is_staged]
    if staged and not is_same:
        what = staged[0].name.capitalize()
        raise InputError(
            f"the design or its inputs changed since {batch.id} began. {what} can't be changed or extended. {fix}"
        )
    outdated = finished - keys
    if outdated:
        changes = describe_changes(frozen, live, (run for run in batch.plan if run.key in outdated))
        runs = count(len(outdated), "finished run")
        raise InputError(f"since {batch.id} began, {changes}. Its {runs} can't be mixed with new ones. {fix}")


def _given_up_last(plan: list[PlannedRun], batch: Batch) -> list[PlannedRun]:
    """Move runs that an earlier invocation gave up on to the end, so that they can't block those never tried."""
    given_up = {attempt.key for attempt in batch.attempts() if attempt.kind == "run" and attempt.gave_up}
    return sorted(plan, key=lambda run: run.key in given_up)


def _needs_judge(experiment: Experiment, options: Options) -> bool:
    return options.judge or design_of(experiment).needs_judge(experiment)


def _check_and_confirm(
    experiment: Experiment,
    chosen: list[PlannedRun],
    options: Options,
    backend: Backend,
    observer: Observer,
    *,
    simulated: bool,
) -> Concurrency:
    """Check and announce what it takes to start spending. Returns how many calls to make at once."""
    names = dict.fromkeys(WHOLE if experiment.ablation else run.variant for run in chosen)
    agents = [experiment.variants[name].agent for name in names]
    if _needs_judge(experiment, options):
        require_questions(experiment)
        agents += [judge_settings(member, backend, simulated=simulated) for member in experiment.scoring.judge.members]
    require_prices(experiment, agents)
    concurrency = consent.announce_credentials(agents, options.jobs, backend, observer, simulated=simulated)
    if chosen:
        consent.warn_and_confirm(experiment, len(chosen), backend, observer)
    return concurrency


def _run_stages(batch: Batch, concurrency: Concurrency, options: Options, backend: Backend, observer: Observer) -> None:
    """Run stage after stage, until the design has no more. A fixed design has only one."""
    tried: set[str] = set()
    with _saying_how_to_continue(batch, options):
        while True:
            allowed = replace(options, max_runs=options.max_runs - len(tried)) if options.max_runs else options
            due = _given_up_last(design_of(batch.experiment).due(batch), batch)
            chosen = choose(batch.experiment, due, batch.finished_keys() | tried, allowed)
            tried |= _keys(chosen)
            with RunSession(batch, observer, backend, options.until) as session:
                failure = _run_stage(session, chosen, concurrency, options)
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


def _run_stage(
    session: RunSession, chosen: list[PlannedRun], concurrency: Concurrency, options: Options
) -> Stopped | None:
    """Make, check and judge one stage's runs. Returns a failure that should be raised once no stage is left."""
    batch = session.batch
    observer = session.observer
    judging = Judging(session) if _needs_judge(session.experiment, options) else None
    done = len(batch.plan) - runs_left(batch)
    progress = Progress("runs", total=done + len(chosen), done=done)
    observer.working_on(batch.folder)
    if chosen or not design_of(session.experiment).is_staged:
        observer.say(f"{short_path(batch.folder)}: {count(len(chosen), 'run')} to do, {done:,} already done.")
    _refuse_no_op_variants(session, chosen)
    if judging and chosen:  # runs from earlier invocations come first, so that a stop leaves scored pairs
        judge_pending(judging, options.jobs)
    session.work(run_jobs(session, chosen, judging.jobs_for if judging else lambda _: []), progress, concurrency)
    make_checks(session)
    failure = None
    if progress.failed:
        failure = Stopped(f"{count(progress.failed, 'run')} failed, unscored. The last: {session.pool.last_failure}.")
    if not judging:
        return failure
    judging = Judging(session)
    failed = judge_pending(judging, options.jobs)
    if failed:
        failure = failure or unjudged(session, failed)
        if any(job.failure != "rejected" for job in failed):  # an outage: no decision may be taken without these
            raise failure
    unscored = say_what_was_scored(judging)
    return failure or unscored


def _refuse_no_op_variants(session: RunSession, chosen: list[PlannedRun]) -> None:
    """Stop before a variant's first run if it leaves its workspace unchanged."""
    finished = session.batch.finished_keys()
    begun = {run.variant for run in session.batch.plan if run.key in finished}
    untried = {run.variant for run in chosen} - begun
    names = [name for name in session.experiment.variants if name in untried]
    problems = []
    for no_op in no_op_variants(session, names, {run.prompt for run in chosen}):
        if no_op.is_total:
            problems.append(no_op.text)
        else:
            session.observer.say(no_op.text)
    if problems:
        raise InputError(
            f"{' '.join(problems)} No run was spent on that. Correct its `files`, `patch` or `setup`, or remove it."
        )


@contextmanager
def _saying_how_to_continue(batch: Batch, options: Options) -> Iterator[None]:
    try:
        yield
    except Stopped as stop:
        done = len(batch.plan) - runs_left(batch)
        command = shlex.join(["bench", "resume", short_path(batch.folder), *options.as_arguments()])
        advice = f"{done:,} of {count(len(batch.plan), 'run')} are stored. To continue, run `{command}`."
        source = Path(batch.header.source)
        if source.is_file() and not design_of(batch.experiment).is_staged:
            advice += f" If you edit the experiment, run `bench run {shlex.quote(short_path(source))}` instead."
        raise type(stop)(str(stop), advice) from None
