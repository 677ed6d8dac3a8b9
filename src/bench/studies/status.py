"""Where each batch stands, what it burns, and what to do next."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bench.errors import InputError
from bench.judging.casebook import Casebook, Entry
from bench.store.batch import Batch
from bench.store.records import Attempt
from bench.store.results import all_batches, by_age
from bench.store.spend import Spend
from bench.words import dollars, short_path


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


def status_of(batch: Batch) -> Status:
    try:
        header, done, attempts = batch.header, len(batch.finished_keys()), batch.attempts()
        states, scoring = _judging(batch, attempts), batch.scoring
        judged, unusable = states["scored"] + states["unusable"], states["unusable"]
    except (InputError, OSError) as error:
        return Status(batch.id, "unreadable", str(error))
    state, command = "judged", "report"
    if done < header.planned:
        state, command = "unfinished", "resume"
    elif not scoring.has_questions:
        state = "finished"
    elif judged < done:
        state, command = "finished", "judge"
    is_running = batch.is_locked()
    return Status(
        id=batch.id,
        state=("running" if is_running else state) + (", simulated" if header.simulated else ""),
        next_step="" if is_running else f"bench {command} {short_path(batch.folder)}",
        done=done,
        planned=header.planned,
        judged=f"{judged - unusable:,} judged" + (f", {unusable:,} unusable" if unusable else ""),
        spend=str(Spend.of(attempts)),
        burn=_burn(attempts, done, header.planned) if 0 < done < header.planned else [],
    )


def _judging(batch: Batch, attempts: list[Attempt]) -> Counter[str]:
    """A run has the id of the attempt that made it, which saves reading every run."""
    if not batch.judgements.path.exists():
        return Counter()
    ids, finished = {one.key: one.id for one in attempts if one.kind == "run"}, batch.finished_keys()
    casebook = Casebook(batch)
    casebook.index(Entry(ids.get(slot.key, ""), *slot) for slot in batch.plan if slot.key in finished)
    return Counter(map(casebook.state, casebook.entries.values()))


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
