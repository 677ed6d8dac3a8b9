"""Starting a batch, and continuing one."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from filelock import FileLock

from bench.errors import InputError, Stopped
from bench.experiment.changes import describe_changes
from bench.experiment.model import Experiment
from bench.experiment.plan import Slot, plan
from bench.judging.judge import Judging, judge_settings
from bench.running.checks import check_jobs
from bench.running.job import Observer, Pace, Progress
from bench.running.runs import run_jobs
from bench.running.sitting import Sitting
from bench.store.batch import Batch
from bench.store.results import find_batch, latest_of, results_folder
from bench.studies import briefing
from bench.studies.inputs import BatchName, follow_file, load, recover
from bench.studies.judge import judge_pending, require_questions
from bench.words import count, listing, short_path, suggestion


@dataclass(frozen=True)
class Options:
    """How to spend one sitting."""

    jobs: int | None = None
    judge: bool = False  # judge each run as it ends
    until: float | None = None  # start nothing after this time
    max_runs: int | None = None
    where: Mapping[str, str] = field(default_factory=dict)  # only prompts with this id or metadata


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
    live = experiment if isinstance(experiment, Experiment) else load(experiment, observer=observer)

    def latest() -> Batch | None:
        return None if new else latest_of(live.name, live.source, simulated=rehearse, results=results)

    with ExitStack() as stack:
        if batch := latest():
            stack.enter_context(batch.locked())
        finished = _finished(batch, observer) if batch else set()
        slots = plan(live, batch.plan if batch else ())
        if batch:
            _refuse_to_mix(batch, live, finished - {slot.key for slot in slots})
        chosen = _choose(live, _likeliest_first(slots, batch), finished, options)
        pace = _brief(live, chosen, options, observer, simulated=rehearse)
        if batch:
            batch.freeze(live, slots)
        else:
            results.mkdir(parents=True, exist_ok=True)
            with FileLock(results / ".lock"):
                if latest():
                    raise InputError(f"another bench has just started {live.name}. Wait for it, or stop it first.")
                batch = Batch.create(results, live, slots, simulated=rehearse)
                stack.enter_context(batch.locked())
        _sit(batch, chosen, pace, options, observer)
    return batch


def resume(batch: BatchName = None, *, options: Options | None = None, observer: Observer | None = None) -> Batch:
    """Continue a batch from its frozen inputs, whatever has happened to the originals."""
    options, observer, batch = options or Options(), observer or Observer(), find_batch(batch)
    recover(observer)
    with batch.locked():
        try:
            follow_file(batch)
        except InputError as error:
            observer.say(f"Keeping the batch's own scoring and budget, since its file can't be read: {error}")
        chosen = _choose(batch.experiment, _likeliest_first(batch.plan, batch), _finished(batch, observer), options)
        pace = _brief(batch.experiment, chosen, options, observer, simulated=batch.header.simulated)
        _sit(batch, chosen, pace, options, observer)
    return batch


def runs_left(batch: Batch) -> int:
    return len({slot.key for slot in batch.plan} - batch.finished_keys())


def _finished(batch: Batch, observer: Observer) -> set[str]:
    if damaged := batch.set_aside_damaged_runs():
        observer.say(
            f"Set aside {count(len(damaged), 'damaged run file')}, to run again: {listing(map(short_path, damaged), 3)}"
        )
    return batch.finished_keys() & {slot.key for slot in batch.plan}


def _refuse_to_mix(batch: Batch, live: Experiment, stranded: set[str]) -> None:
    if stranded:
        changes = describe_changes(batch.experiment, live, (slot for slot in batch.plan if slot.key in stranded))
        raise InputError(
            f"since {batch.id} began, {changes}. Its {count(len(stranded), 'finished run')} can't be mixed with new "
            f"ones. Continue from the frozen inputs with `bench resume {short_path(batch.folder)}`, or add --new."
        )


def _likeliest_first(slots: list[Slot], batch: Batch | None) -> list[Slot]:
    """Runs that an earlier sitting gave up on go last, so that they can't block those never tried."""
    given_up = {one.key for one in (batch.attempts() if batch else ()) if one.kind == "run" and one.gave_up}
    return sorted(slots, key=lambda slot: slot.key in given_up)


def _choose(experiment: Experiment, slots: list[Slot], finished: set[str], options: Options) -> list[Slot]:
    facts = {name: {"id": name, **prompt.metadata} for name, prompt in experiment.prompts.items()}
    for key, wanted in options.where.items():
        if not (values := {name: one[key] for name, one in facts.items() if key in one}):
            raise InputError(
                f"--where: no prompt has {key!r}. {suggestion(key, {k for one in facts.values() for k in one})}"
            )
        spelled = {
            name: [str(v).casefold() for v in (value if isinstance(value, list) else [value])]
            for name, value in values.items()
        }
        facts = {name: facts[name] for name, some in spelled.items() if wanted.casefold() in some}
        if not facts:
            fix = suggestion(wanted, {value for some in spelled.values() for value in some})
            raise InputError(f"--where: no prompt has {key}={wanted}. {fix}")
    return [slot for slot in slots if slot.key not in finished and slot.prompt in facts][: options.max_runs]


def _brief(
    experiment: Experiment, chosen: list[Slot], options: Options, observer: Observer, *, simulated: bool
) -> Pace:
    agents = [experiment.variants[name].agent for name in dict.fromkeys(slot.variant for slot in chosen)]
    if options.judge:
        require_questions(experiment)
        agents += [judge_settings(member, simulated=simulated) for member in experiment.scoring.judge.members]
    pace = briefing.announce_access(agents, options.jobs, observer, simulated=simulated)
    if chosen:
        briefing.brief(experiment, len(chosen), observer)
    return pace


def _sit(batch: Batch, chosen: list[Slot], pace: Pace, options: Options, observer: Observer) -> None:
    sitting = Sitting(batch, observer, options.until)
    judging = Judging(sitting) if options.judge else None
    left = runs_left(batch)
    progress = Progress("runs", total=len(batch.plan) - left + len(chosen), done=len(batch.plan) - left)
    observer.say(f"{short_path(batch.folder)}: {count(len(chosen), 'run')} to do, {progress.done:,} already done.")
    with _saying_how_to_go_on(batch, options):
        if judging:  # what earlier sittings left comes first, so that a stop leaves scored pairs
            judge_pending(judging, options.jobs, must_finish=False)
        sitting.work(run_jobs(sitting, chosen, judging.jobs_for if judging else lambda _: []), progress, pace)
        make_checks(sitting)
        if progress.failed:
            raise Stopped(f"{count(progress.failed, 'run')} failed, unscored. The last: {sitting.pool.last_failure}.")
        if judging:
            judge_pending(Judging(sitting), options.jobs, must_finish=True)


def make_checks(sitting: Sitting) -> None:
    jobs = check_jobs(sitting)
    sitting.work(jobs, Progress("checks", total=len(jobs)), Pace(os.cpu_count() or 1))


@contextmanager
def _saying_how_to_go_on(batch: Batch, options: Options) -> Iterator[None]:
    try:
        yield
    except Stopped as stop:
        done = len(batch.plan) - runs_left(batch)
        words = ["bench", "resume", short_path(batch.folder), *(["--judge"] if options.judge else [])]
        words += [f"--where={key}={value}" for key, value in options.where.items()]
        raise type(stop)(
            str(stop),
            f"{done:,} of {count(len(batch.plan), 'run')} are stored. To go on: `{shlex.join(words)}`, "
            f"or `bench run {shlex.quote(short_path(batch.header.source))}` to take up edits.",
        ) from None
