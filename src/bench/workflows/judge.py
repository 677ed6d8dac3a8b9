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
from bench.workflows.support.consent import announce_access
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
    batch, observer = find_batch(batch), observer or Observer()
    with batch.locked(), open_backend(cluster, observer.say) as site:
        follow_file(batch)
        if not batch.finished_keys():
            raise InputError(
                f"{batch.id} has no finished runs. Make some with `bench resume {short_path(batch.folder)}`."
            )
        require_questions(batch.experiment)
        second = second_judge(batch.scoring.judge, model) if model else None
        try:
            with RunSession(batch, observer, site) as session:
                judging = Judging(session, retry_missing=retry_missing, second=second)
                require_prices(batch.experiment, judging.settings.values())
                if failed := judge_pending(judging, jobs, may_ask=True):
                    raise unjudged(session, failed)
        except Stopped as stop:
            again = f"bench judge {short_path(batch.folder)}" + f" --model {model}" * bool(model)
            again += f" --cluster {cluster}" * bool(cluster)
            raise type(stop)(str(stop), f"To go on: `{again}`.") from None
        if failure := say_what_was_scored(judging):
            raise failure
    return batch


def require_questions(experiment: Experiment) -> None:
    judge = experiment.scoring.judge
    if judge.compliance and not RuleIndex(experiment).rules:
        raise InputError("no variant has an instruction file with rules in it. Give one some, or remove `compliance`.")
    if not experiment.scoring.has_questions:
        raise InputError("the judge has no question. Give it `axes`, `pairwise` or `compliance`, or write a `rubric`.")


def judge_pending(judging: Judging, jobs: int | None, *, may_ask: bool = False) -> list[Job]:
    """Returns the calls that failed, and are still to be made."""
    session, observer, failed = judging.session, judging.session.observer, []
    while pending := judging.pending():
        pace = announce_access(
            judging.settings.values(), jobs, session.site, observer, simulated=session.batch.header.simulated
        )
        if may_ask and len(pending) > ASK_ABOVE_CALLS and not observer.confirm(f"Make {len(pending):,} judge calls?"):
            raise InputError("nothing was started. Ask fewer questions, or set `budget_usd`.")
        session.work(pending, Progress("judge calls", total=len(pending)), pace)
        failed += [job for job in pending if job.failure]
        if not judging.judgement_index.judge.debate_rounds:
            break
    return failed


def unjudged(session: RunSession, failed: list[Job]) -> Stopped:
    runs = count(len({job.key for job in failed}), "run")
    return Stopped(f"{runs} couldn't be judged. The last: {session.pool.last_failure}.")


def say_what_was_scored(judging: Judging) -> Stopped | None:
    """Say how many runs have scores, and why any lack them. Returns the failure, if the judge scored none."""
    judgement_index, observer = judging.judgement_index, judging.session.observer
    judgement_index.refresh()
    failure = None
    for panel in judging.panels:
        states: Counter[str] = Counter()
        reasons: Counter[str] = Counter()
        for entry in judgement_index.entries.values():
            rulings = [
                ruling for case in judgement_index.cases(entry) for ruling in judgement_index.rulings(case, panel)
            ]
            if rulings:
                states[state_of(rulings)] += 1
            reasons.update(one.reason for ruling in rulings for one in ruling.opinions if not one.is_usable)
        if panel is judging.panels[0]:
            by_whom = " by a simulated judge" if judgement_index.batch.header.simulated else ""
            observer.say(f"{count(states['scored'], 'run')} scored{by_whom}.")
        if not states["unusable"]:
            continue
        why = reasons.most_common(1)[0][0].removeprefix(NO_REPLY)
        message = (
            f"{' + '.join(member.name for member in panel)} gave no usable reply for "
            f"{count(states['unusable'], 'run')}, so those scores are missing: {why} "
            "`bench judge --retry-missing` asks again."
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
