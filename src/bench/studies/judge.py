"""Blind scoring of a batch."""

from collections import Counter

from bench.errors import InputError, Stopped
from bench.experiment.grading import second_judge
from bench.experiment.model import Experiment
from bench.experiment.rulebook import Rulebook
from bench.judging.casebook import Casebook
from bench.judging.judge import Judging
from bench.running.job import Job, Observer, Progress
from bench.running.site import site_at
from bench.running.sitting import Sitting
from bench.store.batch import Batch
from bench.store.results import find_batch
from bench.studies.briefing import announce_access
from bench.studies.inputs import BatchName, follow_file
from bench.words import count, short_path

ASK_ABOVE_CALLS = 2000


def judge(
    batch: BatchName = None,
    *,
    jobs: int | None = None,
    retry_missing: bool = False,
    model: str | None = None,
    cluster: str | None = None,
    observer: Observer | None = None,
) -> Batch:
    """Ask every question that lacks an answer, and put them to `model` too. Raises Stopped if that ends early."""
    batch, observer = find_batch(batch), observer or Observer()
    with batch.locked(), site_at(cluster, observer.say) as site:
        follow_file(batch)
        if not batch.finished_keys():
            raise InputError(
                f"{batch.id} has no finished runs. Make some with `bench resume {short_path(batch.folder)}`."
            )
        require_questions(batch.experiment)
        second = second_judge(batch.scoring.judge, model) if model else None
        try:
            with Sitting(batch, observer, site) as sitting:
                judging = Judging(sitting, retry_missing=retry_missing, second=second)
                if failed := judge_pending(judging, jobs, may_ask=True):
                    raise unjudged(sitting, failed)
        except Stopped as stop:
            again = f"bench judge {short_path(batch.folder)}" + f" --model {model}" * bool(model)
            again += f" --cluster {cluster}" * bool(cluster)
            raise type(stop)(str(stop), f"To go on: `{again}`.") from None
        _say_what_is_missing(judging.casebook, observer)
    return batch


def require_questions(experiment: Experiment) -> None:
    judge = experiment.scoring.judge
    if judge.compliance and not Rulebook(experiment).rules:
        raise InputError("no variant has an instruction file with rules in it. Give one some, or remove `compliance`.")
    if not experiment.scoring.has_questions:
        raise InputError("the judge has no question. Give it `axes`, `pairwise` or `compliance`, or write a `rubric`.")


def judge_pending(judging: Judging, jobs: int | None, *, may_ask: bool = False) -> list[Job]:
    """Returns the calls that failed, and are still to be made."""
    sitting, observer, failed = judging.sitting, judging.sitting.observer, []
    while pending := judging.pending():
        pace = announce_access(
            judging.settings.values(), jobs, sitting.site, observer, simulated=sitting.batch.header.simulated
        )
        if may_ask and len(pending) > ASK_ABOVE_CALLS and not observer.confirm(f"Make {len(pending):,} judge calls?"):
            raise InputError("nothing was started. Ask fewer questions, or set `budget_usd`.")
        sitting.work(pending, Progress("judge calls", total=len(pending)), pace)
        failed += [job for job in pending if job.failure]
        if not judging.casebook.judge.debate_rounds:
            break
    return failed


def unjudged(sitting: Sitting, failed: list[Job]) -> Stopped:
    runs = count(len({job.key for job in failed}), "run")
    return Stopped(f"{runs} couldn't be judged. The last: {sitting.pool.last_failure}.")


def _say_what_is_missing(casebook: Casebook, observer: Observer) -> None:
    casebook.refresh()
    states = Counter(map(casebook.state, casebook.entries.values()))
    observer.say(f"{count(states['scored'], 'run')} scored{' by a simulated judge' * casebook.batch.header.simulated}.")
    if states["unusable"]:
        observer.say(
            f"The judge gave no usable reply for {count(states['unusable'], 'run')}, so those scores are missing. "
            "Choose a judge model that can follow a JSON schema, or ask again with --retry-missing."
        )
