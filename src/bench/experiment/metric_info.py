"""What bench knows about each metric. This is the only place that reads a meaning from a metric's name."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

PASSED = "passed"
COST = "cost_usd"
REWARD = "reward"  # from a Harbor task's own tests
WIN = "judge.win"
DRIFT = "drift."  # before a per-turn metric's name: its slope over the turns of a run
JUDGED_PASS_OR_FAIL = ("judge.critical", "judge.match", "judge.same_change")

Source = Literal["count", "check", "judge", "win", "drift", "reward", "own"]


class MetricInfo(NamedTuple):
    label: str
    better: Literal["lower", "higher"] | None = None
    counted: bool = True  # in whole units
    scale: tuple[int, int] | None = None  # its lowest and highest possible values
    is_spend: bool = False  # cost, tokens or time, whose changes count as a percentage
    source: Source = "count"
    subject: str = ""  # the check, the judge's axis, or the metric that drifts
    is_pass_or_fail: bool = False  # known before any run; it decides the estimator that `bench plan` assumes
    usual_sd: float | None = None  # what `bench plan` assumes without a pilot

    @property
    def is_judged(self) -> bool:
        return self.source in ("judge", "win")

    def why_not_a_margin(self, margin: float) -> str | None:
        """Explain a margin within which every variant would be equivalent, such as 5 for five points of a rate."""
        if self.scale == (0, 1) and margin > 1:
            return "a rate goes from 0 to 1. For five points, write 0.05."
        if self.scale and margin > self.scale[1] - self.scale[0]:
            return f"the metric only goes from {self.scale[0]} to {self.scale[1]}. Choose a smaller margin."
        return None if math.isfinite(margin) else "give a finite number."


METRICS = {
    "words_per_turn": MetricInfo("words per turn", usual_sd=80),
    "chars_per_turn": MetricInfo("characters per turn", usual_sd=550),
    "bold_per_turn": MetricInfo("bold spans per turn", usual_sd=3),
    "headings_per_turn": MetricInfo("headings per turn", usual_sd=1.5),
    "bullets_per_turn": MetricInfo("bullets per turn", usual_sd=4),
    "hedges_per_turn": MetricInfo("hedges per turn", usual_sd=1),
    "tool_calls": MetricInfo("tool calls", usual_sd=5),
    "denied_tools": MetricInfo("denied tool calls"),
    "skill_calls": MetricInfo("skill calls"),
    "subagent_calls": MetricInfo("subagent calls"),
    "files_changed": MetricInfo("files changed"),
    "lines_changed": MetricInfo("lines changed"),
    "input_tokens": MetricInfo("input tokens", "lower", is_spend=True),
    "output_tokens": MetricInfo("output tokens", "lower", is_spend=True, usual_sd=400),
    COST: MetricInfo("cost in dollars", "lower", counted=False, is_spend=True),
    "seconds": MetricInfo("seconds", "lower", counted=False, is_spend=True),
}
PER_TURN = [name for name in METRICS if name.endswith("_per_turn")]
PASS_RATE = MetricInfo("pass rate", "higher", scale=(0, 1), source="check", is_pass_or_fail=True)


@lru_cache(maxsize=1024)
def info_of(metric: str) -> MetricInfo:
    """Describe a metric by its name alone. An experiment adds what only it knows, such as a rubric's scale."""
    if metric == PASSED:
        return PASS_RATE
    prefix, dot, subject = metric.partition(".")
    words = subject.replace("_", " ")
    if metric == WIN or metric.startswith(f"{WIN}."):
        axis = words.partition(".")[2]
        label = f"win rate on “{axis}”" if axis else "win rate"
        return PASS_RATE._replace(label=label, source="win", subject=subject)
    if prefix == REWARD:
        return MetricInfo(f"{words} reward".strip(), "higher", counted=False, source="reward", subject=subject)
    match prefix + dot:
        case "judge.":
            is_pass_or_fail = metric in JUDGED_PASS_OR_FAIL
            return MetricInfo(
                f"“{words}” score", "higher", source="judge", subject=subject, is_pass_or_fail=is_pass_or_fail
            )
        case "drift.":
            return MetricInfo(f"drift in {info_of(subject).label}", counted=False, source="drift", subject=subject)
        case "check.":
            return PASS_RATE._replace(label=f"pass rate of {subject}", subject=subject)
    return METRICS.get(metric) or MetricInfo(metric.replace("_", " "), counted=False, source="own")


def underlying(metric: str) -> str:
    """Return the metric whose drift this is, or else the metric itself."""
    info = info_of(metric)
    return info.subject if info.source == "drift" else metric


def metrics_of_check(name: str | None) -> tuple[str, ...]:
    """List the metrics that a check with this name, or with none, counts towards."""
    return (PASSED, f"check.{name}") if name else (PASSED,)


def reward_metrics(rewards: Mapping[str, float]) -> dict[str, float]:
    """Name a Harbor task's rewards as metrics. A lone one is `reward`, whatever the task calls it."""
    return {
        REWARD if name == REWARD or len(rewards) == 1 else f"{REWARD}.{name}": value for name, value in rewards.items()
    }
