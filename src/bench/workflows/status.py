"""Where each batch stands, what it burns, and what to do next."""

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
from bench.workflows.support.report_cache import READ, state_of


@dataclass(frozen=True)
class Status:
    id: str
    state: str
    next_step: str
    done: int = 0
    planned: int = 0
    judged: str = ""
    spend: str = ""
    burn: list[str] = field(default_factory=list)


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
    burn: list[str]


def status_of(batch: Batch) -> Status:
    try:
        header, tally = batch.header, _tally(batch)
        damaged = len(damaged_runs(batch))
    except (InputError, OSError) as error:
        return Status(batch.id, "unreadable", str(error))
    state, command = "judged", "report"
    if damaged:
        state, command = f"unfinished, {count(damaged, 'run file')} damaged", "resume"
    elif tally.done < header.planned:
        state, command = "unfinished", "resume"
    elif not tally.has_questions:
        state = "finished"
    elif tally.judged + tally.unusable < tally.done:
        state, command = "finished", "judge"
    is_running = batch.is_locked()
    return Status(
        id=batch.id,
        state=("running" if is_running else state) + (", simulated" if header.simulated else ""),
        next_step="" if is_running else f"bench {command} {short_path(batch.folder)}",
        done=tally.done - damaged,
        planned=header.planned,
        judged=f"{tally.judged:,} judged" + f", {tally.unusable:,} unusable" * bool(tally.unusable),
        spend=tally.spend,
        burn=tally.burn,
    )


def _tally(batch: Batch) -> RunCounts:
    file, done = batch.folder / ".tally.json", len(batch.finished_keys())
    stamp = fingerprint(state_of(__file__), done, [state_of(batch.folder / name) for name in (*READ, "batch.json")])
    with suppress(OSError, ValueError):
        if (kept := RunCounts.model_validate_json(file.read_bytes())).stamp == stamp:
            return kept
    attempts, planned = batch.attempts(), batch.header.planned
    states = _judging(batch, attempts)
    tally = RunCounts(
        stamp=stamp,
        done=done,
        judged=states["scored"],
        unusable=states["unusable"],
        has_questions=batch.scoring.has_questions,
        spend=str(Spend.of(attempts)),
        burn=_burn(attempts, done, planned) if 0 < done < planned else [],
    )
    with suppress(OSError):
        file.write_text(tally.model_dump_json())
    return tally


def _judging(batch: Batch, attempts: list[Attempt]) -> Counter[str]:
    """A run has the id of the attempt that made it, which saves reading every run."""
    if not batch.judgements.path.exists():
        return Counter()
    ids, finished = {one.key: one.id for one in attempts if one.kind == "run"}, batch.finished_keys()
    judgement_index = JudgementIndex(batch)
    judgement_index.index(
        RunRef(ids.get(planned_run.key, ""), *planned_run) for planned_run in batch.plan if planned_run.key in finished
    )
    return Counter(map(judgement_index.state, judgement_index.entries.values()))


def _burn(attempts: list[Attempt], done: int, planned: int) -> list[str]:
    """Per finished run, with its share of failed attempts and judging."""
    spend = Spend.of(attempts)
    each = None if spend.is_unknown else spend.usd / done
    lines = [f"{dollars(each)} per run" + ("" if each is None else f", so about {dollars(each * planned)} in all")]

    readings: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for attempt in sorted(
        (one for one in attempts if one.kind == "run" and one.state == "done"), key=lambda one: one.at
    ):
        for name, window in attempt.windows.items():
            readings[name][window.resets_at].append(window.used)
    for name, periods in readings.items():
        if steps := sum(len(used) - 1 for used in periods.values()):
            share = sum(used[-1] - used[0] for used in periods.values()) / steps
            lines.append(
                f"{share:.2%} of the {name.replace('_', '-')} window per run, so about {share * planned:.0%} in all "
                f"and {share * (planned - done):.0%} still to go"
                if share > 0
                else f"too little of the {name.replace('_', '-')} window to measure yet"
            )
    return lines
