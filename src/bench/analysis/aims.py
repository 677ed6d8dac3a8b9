"""What the user wants of each metric, and so what counts as better."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bench.analysis.summary import Comparison, MetricSummary
from bench.experiment.catalogue import METRICS, About, about
from bench.experiment.grading import judged_metrics
from bench.experiment.model import Scoring


@dataclass(frozen=True)
class Aims:
    goals: Mapping[str, Literal["lower", "higher"]] = field(default_factory=dict)
    margins: Mapping[str, float] = field(default_factory=dict)
    targets: Mapping[str, float] = field(default_factory=dict)  # the setpoints that bench's own counter measured
    known: Mapping[str, About] = field(default_factory=dict)

    @classmethod
    def of(cls, scoring: Scoring) -> "Aims":
        own = {name: about(name)._replace(counted=not metric.python) for name, metric in scoring.metrics.items()}
        targets = scoring.setpoints.values if scoring.setpoints and scoring.setpoints.counter == "bench" else {}
        known = METRICS | own | judged_metrics(scoring.judge, scoring.rubrics)
        return cls(scoring.goals, scoring.margins, targets, known)

    def about(self, metric: str) -> About:
        return self.known.get(metric) or about(metric)._replace(counted=False)

    def summary_of(self, metric: str) -> MetricSummary:
        known = self.about(metric)
        goal = self.goals.get(metric) or ("setpoint" if metric in self.targets else known.better)
        return MetricSummary(label=known.label, judged=metric.startswith("judge."), scale=known.scale, goal=goal)

    def harm(self, comparison: Comparison, difference: float) -> float | None:
        """How much worse than the baseline this difference would be. None if the metric has no direction."""
        match self.summary_of(comparison.metric).goal:
            case "setpoint":
                before = (comparison.baseline_mean or 0) - self.targets[comparison.metric]
                return abs(before + difference) - abs(before)
            case None:
                return None
            case goal:
                return difference if goal == "lower" else -difference

    def weigh(self, comparison: Comparison) -> None:
        """Fill in its outcome, and the most harm that its interval allows."""
        if (harm := self.harm(comparison, comparison.difference or 0)) is None:
            return
        ends = [self.harm(comparison, end) or 0 for end in (comparison.ci_low, comparison.ci_high) if end is not None]
        comparison.most_harm = max(ends, default=None)
        # A variant can overshoot a setpoint to about as far on the other side. A run that was cut off looks brief.
        if comparison.significant and not comparison.is_aa and abs(harm) > (comparison.margin or 0):
            comparison.outcome = "worse" if harm > 0 else None if comparison.verdict_without_capped else "better"
