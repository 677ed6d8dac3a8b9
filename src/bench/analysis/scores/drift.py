"""How the per-turn metrics move over a conversation."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from bench.analysis.scores.table import ByTurn, RunScores
from bench.analysis.summary.experiment import DriftSummary, TurnMean
from bench.experiment.metric_info import DRIFT
from bench.experiment.model import Prompt
from bench.stats.means import slope

MIN_SEQUENCES = 8  # for a test


def slopes(by_turn: ByTurn) -> dict[str, float]:
    """Fit each metric's slope over a run's turns. Slopes are then compared like any other score."""
    return {DRIFT + metric: slope(points) for metric, points in by_turn.items() if len(points) > 1}


class Curves:
    def __init__(self) -> None:
        self._values: dict[str, dict[str, dict[tuple[float, str], list[float]]]] = defaultdict(dict)
        self._sequences: set[str] = set()

    def add(self, run: RunScores) -> None:
        for metric, points in run.by_turn.items():
            if len(points) > 1:
                self._sequences.add(run.prompt)
                cells = self._values[metric].setdefault(run.variant, {})
                for turn, value in points.items():
                    cells.setdefault((turn, run.prompt), []).append(value)

    def summary(self, prompts: Mapping[str, Prompt]) -> DriftSummary | None:
        if not self._sequences:
            return None
        scripts = [prompts[name].turns for name in self._sequences if name in prompts]
        return DriftSummary(
            sequences=len(self._sequences),
            descriptive=len(self._sequences) < MIN_SEQUENCES,
            compacted_after=sorted({turn for script in scripts for turn in _compactions(script)}),
            by_turn={metric: _means(by_variant) for metric, by_variant in self._values.items()},
        )


def _means(by_variant: Mapping[str, Mapping[tuple[float, str], list[float]]]) -> dict[str, list[TurnMean]]:
    """Average each turn over the prompts on which every variant reached it."""
    prompts_at: dict[float, list[str]] = defaultdict(list)
    for turn, prompt in sorted(set.intersection(*(set(cells) for cells in by_variant.values()))):
        prompts_at[turn].append(prompt)
    return {
        variant: [
            TurnMean(turn=turn, prompts=len(prompts), mean=fmean(fmean(cells[turn, prompt]) for prompt in prompts))
            for turn, prompts in prompts_at.items()
        ]
        for variant, cells in by_variant.items()
    }


def _compactions(script: list[str]) -> Iterable[int]:
    positions = [index for index, turn in enumerate(script) if turn.split()[0] == "/compact"]
    return (position - earlier for earlier, position in enumerate(positions))
