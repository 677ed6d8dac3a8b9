"""The objective metrics of a run: the built-in ones, and the user's phrases and regular expressions."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from statistics import fmean

import markdown_it

from bench.content.files import fingerprint
from bench.experiment.metric_info import REWARD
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
        """Of all that decides what a turn counts."""
        code = [Path(__file__).with_name(name).read_text("utf-8") for name in ("measure.py", "patterns.py", "prose.py")]
        return fingerprint(
            code, markdown_it.__version__, {name: [one.phrases, one.regex] for name, one in self.own.items()}
        )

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
        return [{name: turn[name] for name in turn if name not in lacking} for turn in turns] if lacking else turns

    def run(self, run: Run, turns: list[dict[str, float]]) -> dict[str, float]:
        """A value that can't be known is left out, never 0."""
        tools = [step.tool for step in run.tool_calls]
        values: dict[str, float | None] = (
            {name: fmean(turn[name] for turn in turns) for name in turns[0]} if turns else {}
        )
        tokens = run.tokens
        calls = {
            "tool_calls": len(tools),
            "denied_tools": sum(step.denied for step in run.tool_calls),
            "skill_calls": tools.count("Skill"),
            "subagent_calls": sum(tool in SUBAGENT_TOOLS for tool in tools),
        }
        values |= calls if run.is_recorded else {}
        values |= {
            **{
                REWARD if name == REWARD or len(run.rewards) == 1 else f"{REWARD}.{name}": value
                for name, value in run.rewards.items()
            },
            "files_changed": run.diff.files if run.diff else None,
            "lines_changed": run.diff.added + run.diff.removed if run.diff else None,
            "input_tokens": tokens.sent or None,
            "output_tokens": tokens.output if tokens.input or tokens.output else None,
            "cost_usd": run.cost_usd,
            "seconds": sum(turn.seconds for turn in run.turns),
        }
        return {name: value for name, value in values.items() if value is not None and math.isfinite(value)}
