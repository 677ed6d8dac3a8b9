"""Blind scoring of a batch."""

from collections import Counter
from collections.abc import Iterable

from bench.agents.prices import has_price
from bench.errors import InputError, Stopped
from bench.experiment.loading.judge import second_judge
from bench.experiment.model import AgentConfig, Experiment
from bench.experiment.rule_index import RuleIndex
from bench.judging.jobs import Judging
from bench.judging.judgements import state_of
from bench.judging.request import NO_REPLY
from bench.progress import Observer, Progress
from bench.running.executor.choose import open_backend
from bench.running.job import Job
from bench.running.pool.budget import unpriced_message
from bench.running.session import RunSession
from bench.store.batch import Batch
from bench.store.results import find_batch
from bench.text import count, short_path
from bench.workflows.support.consent import announce_credentials
from bench.workflows.support.inputs import BatchName, follow_file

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
    batch = find_batch(batch)
    observer = observer or Observer()
    with batch.locked(), open_backend(cluster, observer.say) as backend:
        follow_file(batch)
        if not batch.finished_keys():
            raise InputError(
                f"{batch.id} has no finished runs. Make some with `bench resume {short_path(batch.folder)}`."
            )
        require_questions(batch.experiment)
        second = second_judge(batch.scoring.judge, model) if model else None
        try:
            with RunSession(batch, observer, backend) as session:
                judging = Judging(session, retry_missing=retry_missing, second=second)
                require_prices(batch.experiment, judging.settings.values())
                failed = judge_pending(judging, jobs, may_ask=True)
                if failed:
                    raise unjudged(session, failed)
        except Stopped as stop:
            command = f"bench judge {short_path(batch.folder)}"
            if model:
                command += f" --model {model}"
            if cluster:
                command += f" --cluster {cluster}"
            raise type(stop)(str(stop), f"To continue, run `{command}`.") from None
        failure = say_what_was_scored(judging)
        if failure:
            raise failure
    return batch


def require_questions(experiment: Experiment) -> None:
    judge = experiment.scoring.judge
    if judge.compliance and not RuleIndex(experiment).rules:
        raise InputError("no variant has an instruction file with rules in it. Give one some, or remove `compliance`.")
    if not experiment.scoring.has_questions:
        raise InputError("the judge has no question. Give it `axes`, `pairwise` or `compliance`, or write a `rubric`.")


def judge_pending(judging: Judging, jobs: int | None, *, may_ask: bool = False) -> list[Job]:
    """Make the judge calls that are due, and return those that failed."""
    session = judging.session
    observer = session.observer
    simulated = session.batch.header.simulated
    failed = []
    while pending := judging.pending():
        concurrency = announce_credentials(
            judging.settings.values(), jobs, session.backend, observer, simulated=simulated
        )
        if may_ask and len(pending) > ASK_ABOVE_CALLS and not observer.confirm(f"Make {len(pending):,} judge calls?"):
            raise InputError("nothing was started. Ask fewer questions, or set `budget_usd`.")
        session.work(pending, Progress("judge calls", total=len(pending)), concurrency)
        failed += [job for job in pending if job.failure]
        if not judging.judgement_index.judge.debate_rounds:
            break
    return failed


def unjudged(session: RunSession, failed: list[Job]) -> Stopped:
    runs = count(len({job.key for job in failed}), "run")
    return Stopped(f"{runs} couldn't be judged. The last: {session.pool.last_failure}.")


def say_what_was_scored(judging: Judging) -> Stopped | None:
    """Say how many runs have scores, and why any lack them. Returns the failure, if the judge scored none."""
    index = judging.judgement_index
    observer = judging.session.observer
    index.refresh()
    failure = None
    for panel in judging.panels:
        states: Counter[str] = Counter()
        reasons: Counter[str] = Counter()
        for entry in index.entries.values():
            results = [result for subject in index.subjects(entry) for result in index.panel_results(subject, panel)]
            if results:
                states[state_of(results)] += 1
            for result in results:
                reasons.update(opinion.reason for opinion in result.opinions if not opinion.is_usable)
        if panel is judging.panels[0]:
            by_whom = " by a simulated judge" if index.batch.header.simulated else ""
            observer.say(f"{count(states['scored'], 'run')} scored{by_whom}.")
        if not states["unusable"]:
            continue
        why = reasons.most_common(1)[0][0].removeprefix(NO_REPLY)
        message = (
            f"{' + '.join(member.name for member in panel)} gave no usable reply for "
            f"{count(states['unusable'], 'run')}, so those scores are missing: {why} "
            "Run `bench judge --retry-missing` to ask again."
        )
        if states["scored"]:
            observer.say(message)
        else:
            failure = Stopped(message)
    return failure


def require_prices(experiment: Experiment, agents: Iterable[AgentConfig]) -> None:
    """Refuse a budget that couldn't be kept. Other kinds of agent may know a price that bench doesn't."""
    if experiment.pacing.budget_usd is None:
        return
    for agent in agents:
        if agent.traits.is_direct and not has_price(agent.model, agent.price, agent.base_url):
            raise InputError(unpriced_message(agent.model))
