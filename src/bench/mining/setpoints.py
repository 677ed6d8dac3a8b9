"""Setpoints, measured by the counter that scores runs."""

import heapq
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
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


def from_history(history: History, wanted: HistoryFilter, model: str | None, meter: MetricComputer) -> MinedSetpoints:
    """The mean over all turns that a model answered to the end."""
    sample: list[tuple[float, str, list[str]]] = []
    rng, size, turns = random.Random(0), 0, 0
    models: Counter[str] = Counter()
    chosen: set[str] = set()
    days: set[date] = set()
    every_day: set[date] = set()
    for exchange in history.transcribed():
        every_day.add(exchange.day)
        if not wanted.admits(exchange) or not exchange.replies or exchange.was_cut_off or exchange.is_command:
            continue
        models.update(exchange.models)
        if all(_is_model(model, one) for one in exchange.models):
            turns += 1
            chosen.update(exchange.models)
            days.add(exchange.day)
            heapq.heappush(sample, (rng.random(), exchange.session or "", exchange.replies))
            size += sum(map(len, exchange.replies))
            while size > MAX_CHARACTERS and len(sample) > 1000:
                size -= sum(map(len, heapq.heappop(sample)[2]))

    lost = [
        one.day
        for one in history.untranscribed()
        if wanted.admits(one) and not one.is_command and not history.has_transcript(one)
    ]
    cleaned_up = []
    if lost:
        cleaned_up = [f"The replies to {count(len(lost), 'prompt')} of {period(lost)} were cleaned up: {CLEAN_UP}."]
    elif wanted.since and every_day and wanted.since < min(every_day):
        cleaned_up = [f"Transcripts before {min(every_day)} may have been cleaned up: {CLEAN_UP}."]
    if not turns:
        problem = f"no transcript has replies from {model}" if model and models else "found no replies to measure"
        left = f"Transcripts cover {period(every_day)}." if every_day else "No transcript is left."
        fix = suggestion(model or "", models) if models else "Choose another period, or measure a batch with --batch."
        raise InputError(" ".join([f"{problem}.", *cleaned_up, left, fix]))

    conversations: dict[str, list[Values]] = defaultdict(list)
    for _, session, replies in sample:
        turn = Turn(prompt="", steps=[Step(kind="text", text=reply) for reply in replies])
        conversations[session].append(meter.turn(turn))
        _refuse_slow_patterns(meter)
    measured = f"a random {len(sample):,} of {turns:,} turns" if len(sample) < turns else count(turns, "turn")
    return MinedSetpoints(
        name=f"{listing(sorted(chosen), 3)}, {period(days)}",
        about=[f"Measured from {measured} in {count(len(conversations), 'conversation')}.", *cleaned_up],
        metrics=_means(list(conversations.values()), len(sample)),
        remarks=["An interval takes two conversations."] * (len(conversations) < 2)
        + [f"Skipped {count(history.damaged, 'damaged line')}."] * bool(history.damaged),
    )


def _is_model(wanted: str | None, model: str) -> bool:
    """`opus` names a family and `opus-4.6` a version, with any date. `opus-4` is not `opus-4-6`."""
    name = re.escape(re.sub(r"[. ]", "-", (wanted or "").lower()))
    return bool(re.search(rf"{name}(?!(?<=\d)(?:\d|-\d\d?\b))", model.lower().replace(".", "-")))


def from_batch(batch: Batch, variant: str | None) -> MinedSetpoints:
    """As in a report, each prompt counts once, however many turns and samples it has."""
    variant, meter = variant or batch.scoring.baseline, MetricComputer(batch.scoring.metrics)
    if variant not in (variants := batch.experiment.variants):
        raise InputError(f"--variant: there is no {variant!r}. {suggestion(variant, variants)}")
    prompts: dict[str, list[Values]] = defaultdict(list)
    turns = 0
    for run in (run for run in batch.runs() if run.variant == variant):
        if values := meter.turns(run):
            prompts[run.prompt].append(_mean_of(values))
            turns += len(values)
        _refuse_slow_patterns(meter)
    if not prompts:
        raise InputError(f"{batch.id} has no finished run of {variant!r}. Make some with `bench resume`.")
    about = [f"Measured from {count(turns, 'turn')} on {count(len(prompts), 'prompt')} in the batch {batch.id}."]
    return MinedSetpoints(
        name=variant + " (simulated)" * batch.header.simulated,
        about=about + ["No model wrote those replies."] * batch.header.simulated,
        metrics=_means([[_mean_of(runs)] for runs in prompts.values()], turns),
    )


def _refuse_slow_patterns(meter: MetricComputer) -> None:
    if meter.patterns.too_slow:
        raise InputError(f"the regex {min(meter.patterns.too_slow)!r} takes too long. {SIMPLER}")


def _mean_of(some: Sequence[Values]) -> Values:
    return {name: fmean(one[name] for one in some) for name in some[0]}


def _means(conversations: Sequence[Sequence[Values]], turns: int) -> dict[str, dict[str, Any]]:
    metrics: dict[str, dict[str, Any]] = {}
    for name in conversations[0][0]:
        mean, interval = clustered_mean([[turn[name] for turn in conversation] for conversation in conversations])
        ends: Iterable[tuple[str, float]] = zip(("low", "high"), interval or (), strict=False)
        figures = {key: round(max(value, 0), 4) for key, value in (("value", mean), *ends)}
        metrics[name] = {**figures, "turns": turns, "conversations": len(conversations)}
    return metrics
