"""Blind scoring of a batch."""

from bench.errors import InputError, Stopped
from bench.judging.judge import Judging, count_unusable, current_judgements
from bench.running.job import Observer, Progress
from bench.running.sitting import Sitting
from bench.store.batch import Batch
from bench.store.results import find_batch
from bench.studies.briefing import announce_access
from bench.studies.inputs import BatchName, follow_file
from bench.words import count, short_path


def judge(
    batch: BatchName = None, *, jobs: int | None = None, retry_missing: bool = False, observer: Observer | None = None
) -> Batch:
    """Score each run on each axis that it lacks. Raises Stopped if that ends early."""
    batch, observer = find_batch(batch), observer or Observer()
    with batch.locked():
        follow_file(batch)
        if not batch.finished_keys():
            raise InputError(
                f"{batch.id} has no finished runs. Make some with `bench resume {short_path(batch.folder)}`."
            )
        try:
            if left := judge_pending(sitting := Sitting(batch, observer), jobs, retry_missing=retry_missing):
                raise unjudged(sitting, left)
        except Stopped as stop:
            raise type(stop)(f"{stop} To go on: `bench judge {short_path(batch.folder)}`.") from None
        finally:
            _say_what_is_missing(batch, observer)
    return batch


def judge_pending(sitting: Sitting, jobs: int | None, *, retry_missing: bool = False) -> int:
    """Returns how many runs are left because their calls failed."""
    judging = Judging(sitting, retry_missing=retry_missing)
    if not (pending := judging.pending()):
        return 0
    pace = announce_access([judging.settings], jobs, sitting.observer, simulated=sitting.batch.header.simulated)
    progress = Progress("judgements", total=len(pending))
    sitting.work(pending, progress, pace)
    return len(pending) - progress.done - judging.given_up


def unjudged(sitting: Sitting, left: int) -> Stopped:
    return Stopped(f"{count(left, 'run')} couldn't be judged. The last: {sitting.pool.last_failure}.")


def _say_what_is_missing(batch: Batch, observer: Observer) -> None:
    judged = current_judgements(batch).values()
    missing = count_unusable(judged)
    observer.say(f"{count(len(judged) - missing, 'run')} scored{' by a simulated judge' * batch.header.simulated}.")
    if missing:
        observer.say(
            f"The judge gave no usable reply for {count(missing, 'run')}, so those scores are missing. "
            "Choose a judge model that can follow a JSON schema, or ask again with --retry-missing."
        )
