"""The objective metrics of a run: the built-in ones, and the user's phrases and regular expressions."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from statistics import fmean

import markdown_it

from bench.content.files import fingerprint
from bench.experiment.metric_info import reward_metrics
from bench.experiment.model import Metric
from bench.metrics.patterns import Patterns
from bench.metrics.prose import HEDGE, WORD, Prose, phrase_pattern
from bench.store.records import Run, Turn

SUBAGENT_TOOLS = ("Agent", "Task")  # the tool's name now, and before


class MetricComputer:
    def __init__(self, own: Mapping[str, Metric]) -> None:
        self.own = own
        self.phrases = {name: phrase_pattern(metric.phrases) for name, metric in own.items() if metric.phrases}
        self.regexes = {name: metric.regex for name, metric in own.items() if metric.regex}
        self.patterns = Patterns()

    @cached_property
    def fingerprint(self) -> str:
        """A fingerprint of the code and the definitions that decide a turn's counts."""
        code = [Path(__file__).with_name(name).read_text("utf-8") for name in ("measure.py", "patterns.py", "prose.py")]
        definitions = {name: [metric.phrases, metric.regex] for name, metric in self.own.items()}
        return fingerprint(code, markdown_it.__version__, definitions)

    def turn(self, turn: Turn) -> dict[str, float]:
        """Count a turn's metrics. One whose regular expression takes too long is left out."""
        texts = turn.texts
        matches = {name: self.patterns.count(pattern, texts) for name, pattern in self.regexes.items()}
        prose = Prose.of(texts)
        return {
            "words_per_turn": prose.count(WORD),
            "chars_per_turn": sum(map(len, texts)),
            "bold_per_turn": prose.bold,
            "headings_per_turn": prose.headings,
            "bullets_per_turn": prose.bullets,
            "hedges_per_turn": prose.count(HEDGE),
            **{name: prose.count(pattern) for name, pattern in self.phrases.items()},
            **{name: number for name, number in matches.items() if number is not None},
        }

    def turns(self, run: Run) -> list[dict[str, float]]:
        """Count each turn. A metric that one of them lacks is left out of all."""
        turns = [self.turn(turn) for turn in run.turns if run.is_recorded and not turn.is_command]
        lacking = {name for name in self.regexes for turn in turns if name not in turn}
        for turn in turns:
            for name in lacking:
                turn.pop(name, None)
        return turns

    def run(self, run: Run, turns: list[dict[str, float]]) -> dict[str, float]:
        """Compute a run's metrics from it and its turns' counts. A value that can't be known is left out, never 0."""
        values: dict[str, float] = {}
        if turns:
            for name in turns[0]:
                values[name] = fmean(turn[name] for turn in turns)
        if run.is_recorded:
            values |= _tool_metrics(run)
        values |= reward_metrics(run.rewards)
        if run.diff:
            values["files_changed"] = run.diff.files
            values["lines_changed"] = run.diff.added + run.diff.removed
        if run.tokens.sent:
            values["input_tokens"] = run.tokens.sent
        if run.tokens.input or run.tokens.output:
            values["output_tokens"] = run.tokens.output
        if run.cost_usd is not None:
            values["cost_usd"] = run.cost_usd
        values["seconds"] = sum(turn.seconds for turn in run.turns)
        return {name: value for name, value in values.items() if math.isfinite(value)}


def _tool_metrics(run: Run) -> dict[str, float]:
    calls = run.tool_calls
    tools = [call.tool for call in calls]
    return {
        "tool_calls": len(calls),
        "denied_tools": sum(1 for call in calls if call.denied),
        "skill_calls": tools.count("Skill"),
        "subagent_calls": sum(1 for tool in tools if tool in SUBAGENT_TOOLS),
    }
