"""Where each batch stands, what a run costs, and what to do next."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from bench.content.files import fingerprint
from bench.errors import InputError
from bench.judging.judgements import JudgementIndex, RunRef
from bench.store.batch import Batch
from bench.store.damage import damaged_runs
from bench.store.records import Attempt, Record
from bench.store.results import all_batches, by_age
from bench.store.spend import Spend
from bench.text import count, dollars, short_path
from bench.workflows.support.report_cache import REPORT_INPUTS, state_of


@dataclass(frozen=True)
class Status:
    id: str
    state: str
    next_step: str
    done: int = 0
    planned: int = 0
    judged: str = ""
    spend: str = ""
    spend_per_run: list[str] = field(default_factory=list)  # sentences on the spend per run


def status() -> list[Status]:
    return [status_of(batch) for batch in by_age(all_batches())]


class RunCounts(Record):
    """What is slow to count. It is kept in the batch's folder until one of its files changes."""

    stamp: str
    done: int
    judged: int
    unusable: int
    has_questions: bool
    spend: str
    spend_per_run: list[str]


def status_of(batch: Batch) -> Status:
    try:
        header = batch.header
        counts = _counts(batch)
        damaged = len(damaged_runs(batch))
    except (InputError, OSError) as error:
        return Status(batch.id, "unreadable", str(error))
    state, command = _state_and_command(counts, header.planned, damaged)
    next_step = f"bench {command} {short_path(batch.folder)}"
    if batch.is_locked():
        state = "running"
        next_step = ""
    if header.simulated:
        state += ", simulated"
    judged = f"{counts.judged:,} judged"
    if counts.unusable:
        judged += f", {counts.unusable:,} unusable"
    return Status(
        id=batch.id,
        state=state,
        next_step=next_step,
        done=counts.done - damaged,
        planned=header.planned,
        judged=judged,
        spend=counts.spend,
        spend_per_run=counts.spend_per_run,
    )


def _state_and_command(counts: RunCounts, planned: int, damaged: int) -> tuple[str, str]:
    if damaged:
        return f"unfinished, {count(damaged, 'run file')} damaged", "resume"
    if counts.done < planned:
        return "unfinished", "resume"
    if not counts.has_questions:
        return "finished", "report"
    if counts.judged + counts.unusable < counts.done:
        return "finished", "judge"
    return "judged", "report"


def _counts(batch: Batch) -> RunCounts:
    file = batch.folder / ".tally.json"
    done = len(batch.finished_keys())
    inputs = [state_of(batch.folder / name) for name in (*REPORT_INPUTS, "batch.json")]
    stamp = fingerprint(state_of(__file__), done, inputs)
    with suppress(OSError, ValueError):
        kept = RunCounts.model_validate_json(file.read_bytes())
        if kept.stamp == stamp:
            return kept
    attempts = batch.attempts()
    planned = batch.header.planned
    states = _judging_states(batch, attempts)
    spend_per_run = []
    if 0 < done < planned:
        spend_per_run = [_cost_per_run(attempts, done, planned), *_usage_per_run(attempts, done, planned)]
    counts = RunCounts(
        stamp=stamp,
        done=done,
        judged=states["scored"],
        unusable=states["unusable"],
        has_questions=batch.scoring.has_questions,
        spend=str(Spend.of(attempts)),
        spend_per_run=spend_per_run,
    )
    with suppress(OSError):
        file.write_text(counts.model_dump_json())
    return counts


def _judging_states(batch: Batch, attempts: list[Attempt]) -> Counter[str]:
    """Count the runs by how far they are judged. A run has its attempt's id, which saves reading every run."""
    if not batch.judgements.path.exists():
        return Counter()
    ids = {attempt.key: attempt.id for attempt in attempts if attempt.kind == "run"}
    finished = batch.finished_keys()
    index = JudgementIndex(batch)
    index.index(RunRef(ids.get(run.key, ""), *run) for run in batch.plan if run.key in finished)
    return Counter(map(index.state, index.entries.values()))


def _cost_per_run(attempts: list[Attempt], done: int, planned: int) -> str:
    """Describe what a finished run costs, with its share of failed attempts and judging."""
    spend = Spend.of(attempts)
    if spend.is_unknown:
        return "unknown per run"
    each = spend.usd / done
    return f"{dollars(each)} per run, so about {dollars(each * planned)} in all"


def _usage_per_run(attempts: list[Attempt], done: int, planned: int) -> list[str]:
    """Describe how much of each of a subscription's usage windows a run takes."""
    runs = [attempt for attempt in attempts if attempt.kind == "run" and attempt.state == "done"]
    readings: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for attempt in sorted(runs, key=lambda attempt: attempt.at):
        for name, window in attempt.windows.items():
            readings[name.replace("_", "-")][window.resets_at].append(window.used)
    lines = []
    for name, periods in readings.items():
        steps = sum(len(used) - 1 for used in periods.values())
        if not steps:
            continue
        share = sum(used[-1] - used[0] for used in periods.values()) / steps
        if share > 0:
            lines.append(
                f"{share:.2%} of the {name} window per run, so about {share * planned:.0%} in all "
                f"and {share * (planned - done):.0%} still to go"
            )
        else:
            lines.append(f"too little of the {name} window to measure yet")
    return lines
