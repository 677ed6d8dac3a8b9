"""What the user wants of each metric, and so what counts as better."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bench.analysis.summary.experiment import Comparison, MetricSummary
from bench.experiment.loading.judge import judged_metrics
from bench.experiment.metric_info import METRICS, MetricInfo, info_of
from bench.experiment.model import Scoring

SPEND_MARGIN = 0.1  # of the baseline's mean


@dataclass(frozen=True)
class MetricGoals:
    goals: Mapping[str, Literal["lower", "higher"]] = field(default_factory=dict)
    margins: Mapping[str, float] = field(default_factory=dict)
    targets: Mapping[str, float] = field(default_factory=dict)  # the setpoints that bench's own counter measured
    known: Mapping[str, MetricInfo] = field(default_factory=dict)
    clusters: Mapping[str, str] = field(default_factory=dict)  # by prompt
    roles: Mapping[str, str] = field(default_factory=dict)  # a table's own names for `passed` and `cost_usd`

    @classmethod
    def of(cls, scoring: Scoring) -> "MetricGoals":
        own = {name: info_of(name)._replace(counted=not metric.python) for name, metric in scoring.metrics.items()}
        targets = scoring.setpoints.values if scoring.setpoints and scoring.setpoints.counter == "bench" else {}
        known = METRICS | own | judged_metrics(scoring.judge, scoring.rubrics)
        return cls(scoring.goals, scoring.margins, targets, known, scoring.clusters)

    def info(self, metric: str) -> MetricInfo:
        return self.known.get(metric) or info_of(metric)._replace(counted=False)

    def margin_of(self, metric: str, baseline_mean: float | None) -> float | None:
        """Return the user's margin, or the default for cost, tokens and time. None leaves it to the runs' spread."""
        own = self.margins.get(metric)
        if own:
            return own
        if self.info(metric).is_spend and baseline_mean and baseline_mean > 0:
            return SPEND_MARGIN * baseline_mean
        return None

    def summary_of(self, metric: str) -> MetricSummary:
        known = self.info(metric)
        goal = self.goals.get(metric) or ("setpoint" if metric in self.targets else known.better)
        return MetricSummary(label=known.label, judged=info_of(metric).is_judged, scale=known.scale, goal=goal)

    def harm(self, comparison: Comparison, difference: float) -> float | None:
        """Return how much worse than the baseline this difference is. None if the metric has no direction."""
        match self.summary_of(comparison.metric).goal:
            case "setpoint":
                before = (comparison.baseline_mean or 0) - self.targets[comparison.metric]
                return abs(before + difference) - abs(before)
            case None:
                return None
            case goal:
                return difference if goal == "lower" else -difference

    def set_outcome(self, comparison: Comparison) -> None:
        """Fill in its outcome, and the most harm that its bounds allow."""
        harm = self.harm(comparison, comparison.difference or 0)
        if harm is None:
            return
        ends = [self.harm(comparison, end) or 0 for end in comparison.bounds or ()]
        comparison.most_harm = max(ends, default=None)
        # A variant can overshoot a setpoint to about as far on the other side. A run that was cut off looks brief.
        if comparison.significant and not comparison.is_aa and abs(harm) > (comparison.margin or 0):
            if harm > 0:
                comparison.outcome = "worse"
            elif not comparison.verdict_without_capped:
                comparison.outcome = "better"
