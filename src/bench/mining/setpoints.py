"""Setpoints, measured by the counter that scores runs."""

import heapq
import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from statistics import fmean
from typing import Any

from bench.errors import InputError
from bench.metrics.measure import MetricComputer
from bench.metrics.patterns import SIMPLER
from bench.mining.history import History, HistoryFilter
from bench.stats.means import clustered_mean
from bench.store.batch import Batch
from bench.store.records import Step, Turn
from bench.text import count, listing, period, suggestion

MAX_CHARACTERS = 5_000_000  # thousands of turns: more would take longer, and hardly narrow the intervals
CLEAN_UP = "Claude Code deletes transcripts after `cleanupPeriodDays` (30 by default)"

Values = Mapping[str, float]


@dataclass
class MinedSetpoints:
    name: str
    about: list[str]  # sentences that go in the file
    metrics: dict[str, dict[str, Any]]
    remarks: list[str] = field(default_factory=list)  # those that don't

    def document(self) -> dict[str, Any]:
        return {"name": self.name, "note": " ".join(self.about), "counter": "bench", "metrics": self.metrics}


def from_history(
    history: History, wanted: HistoryFilter, model: str | None, computer: MetricComputer
) -> MinedSetpoints:
    """Measure the mean over all turns that a model answered to the end."""
    sample: list[tuple[float, str, list[str]]] = []
    rng = random.Random(0)
    size = 0
    turns = 0
    models: Counter[str] = Counter()
    chosen: set[str] = set()
    days: set[date] = set()
    every_day: set[date] = set()
    for exchange in history.transcribed():
        every_day.add(exchange.day)
        if not wanted.admits(exchange) or not exchange.replies or exchange.was_cut_off or exchange.is_command:
            continue
        models.update(exchange.models)
        if all(_is_model(model, name) for name in exchange.models):
            turns += 1
            chosen.update(exchange.models)
            days.add(exchange.day)
            heapq.heappush(sample, (rng.random(), exchange.session or "", exchange.replies))
            size += sum(map(len, exchange.replies))
            while size > MAX_CHARACTERS and len(sample) > 1000:
                size -= sum(map(len, heapq.heappop(sample)[2]))

    cleaned_up = _say_what_was_cleaned_up(history, wanted, every_day)
    if not turns:
        problem = f"no transcript has replies from {model}" if model and models else "found no replies to measure"
        left = f"Transcripts cover {period(every_day)}." if every_day else "No transcript is left."
        fix = suggestion(model or "", models) if models else "Choose another period, or measure a batch with --batch."
        raise InputError(" ".join([f"{problem}.", *cleaned_up, left, fix]))

    conversations: dict[str, list[Values]] = defaultdict(list)
    for _, session, replies in sample:
        turn = Turn(prompt="", steps=[Step(kind="text", text=reply) for reply in replies])
        conversations[session].append(computer.turn(turn))
        _refuse_slow_patterns(computer)
    measured = f"a random {len(sample):,} of {turns:,} turns" if len(sample) < turns else count(turns, "turn")
    remarks = []
    if len(conversations) < 2:
        remarks.append("There are no intervals, since those need two conversations or more.")
    if history.damaged:
        remarks.append(f"Skipped {count(history.damaged, 'damaged line')}.")
    return MinedSetpoints(
        name=f"{listing(sorted(chosen), 3)}, {period(days)}",
        about=[f"Measured from {measured} in {count(len(conversations), 'conversation')}.", *cleaned_up],
        metrics=_means(list(conversations.values()), len(sample)),
        remarks=remarks,
    )


def _say_what_was_cleaned_up(history: History, wanted: HistoryFilter, transcribed_days: set[date]) -> list[str]:
    logged = filter(wanted.admits, history.untranscribed())
    lost = [exchange.day for exchange in logged if not exchange.is_command and not history.has_transcript(exchange)]
    if lost:
        return [f"The replies to {count(len(lost), 'prompt')} of {period(lost)} were cleaned up: {CLEAN_UP}."]
    if wanted.since and transcribed_days and wanted.since < min(transcribed_days):
        return [f"Transcripts before {min(transcribed_days)} may have been cleaned up: {CLEAN_UP}."]
    return []


def _is_model(wanted: str | None, model: str) -> bool:
    """Match a model's id. `opus` names a family, and `opus-4.6` a version of any date. `opus-4` is not `opus-4-6`."""
    name = re.escape(re.sub(r"[. ]", "-", (wanted or "").lower()))
    return bool(re.search(rf"{name}(?!(?<=\d)(?:\d|-\d\d?\b))", model.lower().replace(".", "-")))


def from_batch(batch: Batch, variant: str | None) -> MinedSetpoints:
    """Measure one variant of a batch. As in a report, each prompt counts once, whatever its turns and samples."""
    variant = variant or batch.scoring.baseline
    computer = MetricComputer(batch.scoring.metrics)
    if variant not in batch.experiment.variants:
        raise InputError(f"--variant: there is no {variant!r}. {suggestion(variant, batch.experiment.variants)}")
    prompts: dict[str, list[Values]] = defaultdict(list)
    turns = 0
    for run in batch.runs():
        if run.variant != variant:
            continue
        values = computer.turns(run)
        _refuse_slow_patterns(computer)
        if values:
            prompts[run.prompt].append(_mean_of(values))
            turns += len(values)
    if not prompts:
        raise InputError(f"{batch.id} has no finished run of {variant!r}. Make some with `bench resume`.")
    name = variant
    about = [f"Measured from {count(turns, 'turn')} on {count(len(prompts), 'prompt')} in the batch {batch.id}."]
    if batch.header.simulated:
        name += " (simulated)"
        about.append("No model wrote those replies.")
    return MinedSetpoints(name, about, _means([[_mean_of(runs)] for runs in prompts.values()], turns))


def _refuse_slow_patterns(computer: MetricComputer) -> None:
    if computer.patterns.too_slow:
        raise InputError(f"the regex {min(computer.patterns.too_slow)!r} takes too long. {SIMPLER}")


def _mean_of(rows: Sequence[Values]) -> Values:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def _means(conversations: Sequence[Sequence[Values]], turns: int) -> dict[str, dict[str, Any]]:
    metrics: dict[str, dict[str, Any]] = {}
    for name in conversations[0][0]:
        mean, interval = clustered_mean([[turn[name] for turn in conversation] for conversation in conversations])
        figures = {"value": mean}
        if interval:
            figures["low"], figures["high"] = interval
        figures = {key: round(max(value, 0), 4) for key, value in figures.items()}
        metrics[name] = {**figures, "turns": turns, "conversations": len(conversations)}
    return metrics
