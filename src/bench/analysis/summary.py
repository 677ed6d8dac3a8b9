"""What a report says, as data. This is summary.json."""

from typing import Any, Literal, Self

from pydantic import Field

from bench.analysis.judge_summary import JudgeSummary
from bench.analysis.parts import Part, SpendSummary
from bench.experiment.model import Setpoints
from bench.stats.comparison import Estimate
from bench.stats.verdict import Finding, effect_label
from bench.store.records import FORMAT


class MetricSummary(Part):
    label: str
    judged: bool
    scale: tuple[int, int] | None = None
    goal: Literal["lower", "higher", "setpoint"] | None = None
    is_flat: bool = False  # zero in every run, so that there is nothing to show


class LoadedSummary(Part):
    """How many runs loaded each thing."""

    instructions: dict[str, int] = {}
    skills: dict[str, int] = {}
    subagents: dict[str, int] = {}
    plugins: dict[str, int] = {}
    mcp_servers: dict[str, int] = {}


class VariantSummary(Part):
    name: str
    runs: int = 0
    capped: int = 0
    missing: int = 0
    far_apart: int = 0  # runs that began over an hour from the baseline's
    means: dict[str, float | None] = {}
    setpoint_distance: dict[str, float] = {}
    group: str | None = None
    levels: dict[str, str] = {}
    identical_to: str | None = None
    endings: dict[str, int] = {}
    runs_with_denials: int = 0
    denied_tools: dict[str, int] = {}
    failed_attempts: int = 0
    cost_usd: float | None = None
    models: list[str] = []
    loaded: LoadedSummary | None = None
    is_verified: bool = True  # if not, `loaded` is only what was delivered
    left_out: list[str] = []


class Comparison(Part):
    variant: str
    metric: str
    prompts: int
    baseline_mean: float | None
    variant_mean: float | None
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    p_value: float | None
    p_adjusted: float | None
    cohens_d: float | None
    d_low: float | None
    d_high: float | None
    effect: str | None
    significant: bool
    verdict: Literal["higher", "lower", "equivalent", "inconclusive"]
    test: str
    margin: float | None
    prompts_needed: int | None
    is_rare: bool
    is_aa: bool = False
    exploratory: bool = False
    outcome: Literal["better", "worse"] | None = None
    most_harm: float | None = None  # that the interval allows; below 0 if it holds only gains
    # Leaving out the pairs that were capped, denied a tool or, for a judged score, cut by blinding:
    verdict_without_capped: str | None = None  # set only if that changes it
    outcome_without_capped: Literal["better", "worse"] | None = None
    is_blanked: bool = False  # blinding is among the reasons
    by_prompt: dict[str, float] = Field(default={}, exclude=True)

    @classmethod
    def of(cls, found: Estimate, finding: Finding, **labels: Any) -> Self:
        (ci_low, ci_high), (d_low, d_high) = found.interval or (None, None), finding.d_interval or (None, None)
        return cls(
            **labels,
            prompts=len(found.prompts),
            baseline_mean=found.baseline_mean,
            variant_mean=found.variant_mean,
            difference=found.difference,
            ci_low=ci_low,
            ci_high=ci_high,
            p_value=found.p,
            p_adjusted=finding.p_adjusted,
            cohens_d=finding.d,
            d_low=d_low,
            d_high=d_high,
            effect=effect_label(finding.d),
            significant=finding.significant,
            verdict=finding.verdict,
            test=found.test,
            margin=finding.margin,
            prompts_needed=finding.prompts_needed,
            is_rare=found.is_rare,
        )

    @property
    def is_real(self) -> bool:
        return self.verdict in ("higher", "lower")


class Effect(Comparison):
    """A main effect if it has one level, and an interaction if it has two."""

    levels: dict[str, str]
    against: dict[str, str]


class Breakdown(Comparison):
    """On the prompts whose metadata has this value."""

    key: str
    value: str


class Group(Comparison):
    """The mean effect of a group's variants. `variant` is the group's name."""

    variants: list[str]  # those that have runs
    significant_variants: list[str]


class Spread(Part):
    runs: int
    mean: float
    sd: float | None
    median: float
    min: float
    max: float


class PassRate(Part):
    variant: str
    metric: str
    k: int
    prompts: int
    pass_at_k: float
    pass_all_k: float


class Stop(Part):
    look: int
    prompts: int
    outcome: Literal["real", "futile", "final"]


class StoppingSummary(Part):
    looks: list[int]  # the prompts at each
    thresholds: list[float]
    taken: int
    stops: dict[str, Stop]  # by variant
    fixed_runs: int
    runs_saved: int
    runs_given_up: int


class TurnMean(Part):
    turn: float
    mean: float
    prompts: int


class DriftSummary(Part):
    """The slopes themselves are the comparisons of the metrics `drift.*`."""

    sequences: int
    descriptive: bool
    compacted_after: list[int]
    by_turn: dict[str, dict[str, list[TurnMean]]]  # by metric and variant


class Summary(Part):
    format: int = FORMAT
    name: str
    id: str
    description: str = ""
    simulated: bool = False
    baseline: str
    primary: str | None = None
    interim: str | None = None  # why, if the verdicts are
    exploratory: str | None = None  # likewise
    prompts: int = 0
    metrics: dict[str, MetricSummary] = {}
    variants: list[VariantSummary]
    comparisons: list[Comparison] = []
    baseline_spread: dict[str, Spread] = {}  # by metric
    ranking: list[str] = []  # the variants, by their impact on the primary metric
    groups: list[Group] = []
    unscored: int = 0  # finished runs that lack the primary metric, where others on their prompt have it
    stopping: StoppingSummary | None = None
    effects: list[Effect] = []
    breakdowns: list[Breakdown] = []
    pass_rates: list[PassRate] = []
    drift: DriftSummary | None = None
    setpoints: Setpoints | None = None
    judge: JudgeSummary | None = None
    spend: dict[str, SpendSummary] = {}
    agent_versions: list[str] = []
    notes: list[str] = []

    @property
    def ranked(self) -> list[Comparison]:
        found = {c.variant: c for c in self.comparisons if c.metric == self.primary}
        return [found[name] for name in self.ranking]
