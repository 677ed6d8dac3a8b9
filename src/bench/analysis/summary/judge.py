"""What a summary says about the judge, and about what only the judge can see."""

from typing import Literal

from bench.analysis.summary.base import SpendSummary, SummaryModel
from bench.stats.agreement import Agreement, wilson

STEADY = 0.5  # the share of pairs on which a judge must be consistent for its ties to show equivalence


class Proportion(SummaryModel):
    """A rate, whose interval counts prompts or pairs, since repeated looks at one say little more."""

    value: float
    low: float
    high: float
    of: int

    @classmethod
    def among(cls, value: float, size: int) -> "Proportion":
        low, high = wilson(value, size)
        return cls(value=value, low=low, high=high, of=size)


class RaterAgreement(SummaryModel):
    """How far two raters agree on one thing."""

    between: tuple[str, str]
    on: str
    agreement: Proportion
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None
    verdict: Literal["trusted", "not trusted", "unsettled"]
    more_pairs: int | None
    consistency: Proportion | None = None  # across the two orders of a pair
    rank_correlation: float | None = None

    @classmethod
    def of(cls, between: tuple[str, str], on: str, found: Agreement) -> "RaterAgreement":
        low, high = found.kappa_interval or (None, None)
        return cls(
            between=between,
            on=on,
            agreement=Proportion.among(found.share, found.pairs),
            kappa=found.kappa,
            kappa_low=low,
            kappa_high=high,
            verdict=found.verdict,
            more_pairs=found.more_pairs,
        )


class WinRecord(SummaryModel):
    """The win rate's interval is that of the metric's comparison, plus one half."""

    variant: str
    metric: str
    wins: int
    ties: int
    losses: int
    consistency: Proportion


class CriterionRecord(SummaryModel):
    text: str
    critical: bool
    passed: dict[str, float]  # by variant, the share of its runs


class RuleRecord(SummaryModel):
    text: str
    section: str
    loaded_by: list[str]
    with_rule: Proportion | None  # followed, of the runs in which it applied
    without_rule: Proportion | None
    p_adjusted: float | None
    verdict: Literal["works", "backfires", "ignored", "followed anyway", "followed", "unclear", "not exercised"]
    violation: str = ""  # an example, from a run that had the rule


class PanelRecord(SummaryModel):
    rulings: int
    debated: int
    with_dissent: int
    confidence: float  # the mean share of the judges that agreed


class JudgeSummary(SummaryModel):
    model: str
    axes: dict[str, str]
    scored: int
    unusable: int
    unjudged: int
    misquoted: int = 0
    spend: dict[str, SpendSummary] = {}  # by judge
    calibration: list[RaterAgreement] = []
    length_correlation: dict[str, float] = {}  # by metric
    agreement: list[RaterAgreement] = []
    panel: PanelRecord | None = None
    pairwise: list[WinRecord] = []
    criteria: list[CriterionRecord] = []
    rules: list[RuleRecord] = []
