"""What an ablation's report says, as data. This is its summary.json."""

from typing import Literal

from bench.analysis.summary.base import SpendSummary, SummaryModel
from bench.analysis.summary.experiment import Comparison, MetricSummary
from bench.analysis.summary.judge import Proportion
from bench.store.records import FORMAT

Conduct = Literal["same", "no less", "differs", "unsure", "not exercised", "not judged"]
# "review": it made a metric worse, so remove or reword it. "wait": it may be needless, but that isn't confirmed yet.
Advice = Literal["keep", "review", "wait", "drop"]


class RuleEffect(SummaryModel):
    """The figures are the first metric's, with the rule on less with it off. A rule that was always on has none."""

    text: str
    title: str
    section: str
    file: str
    lines: list[int]  # from 1
    tokens: int
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_adjusted: float | None = None
    verdict: Literal["higher", "lower", "equivalent", "inconclusive", "pinned", "structural"]
    comparisons: list[Comparison] = []  # on every metric
    conduct: Conduct = "not judged"  # with and without it
    followed_with: Proportion | None = None
    followed_without: Proportion | None = None
    is_candidate: bool = False  # screening found no need for it
    drop: bool = False  # and the confirmation bore that out
    advice: Advice = "keep"
    why: str


class ConfirmationSummary(SummaryModel):
    """The pruned file less the whole one."""

    runs: int
    planned_runs: int
    samples: int
    power: float
    comparisons: list[Comparison]
    compliance: Comparison  # pooled over the dropped rules
    broken_rules: list[str]  # dropped ones that the agent kept to less often
    unchecked_rules: list[str]  # those that the fresh runs didn't exercise, or the judge didn't score
    verdict: Literal["equivalent", "different", "inconclusive", "unfinished"]
    recommended: bool


class AblationSummary(SummaryModel):
    format: int = FORMAT
    name: str
    id: str
    simulated: bool
    by: str
    interim: str | None = None
    runs: int
    screening_runs: int
    prompts: int
    metrics: dict[str, MetricSummary]
    margins: dict[str, float | None]
    rules: list[RuleEffect]
    pruned_file: str | None = None  # only if it is recommended
    pruned_files: dict[str, str] = {}  # by the file that each would replace
    diff_file: str | None = None
    confirmation: ConfirmationSummary | None = None
    is_judged: bool
    spend: SpendSummary
    notes: list[str] = []
