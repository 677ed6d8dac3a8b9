"""What a report says, as data. This is summary.json."""

from typing import Literal

from pydantic import Field

from bench.analysis.summary.base import SpendSummary, SummaryModel
from bench.analysis.summary.judge import JudgeSummary, Proportion
from bench.experiment.model import Setpoints
from bench.store.records import FORMAT


class MetricSummary(SummaryModel):
    label: str
    judged: bool
    scale: tuple[int, int] | None = None
    goal: Literal["lower", "higher", "setpoint"] | None = None
    is_flat: bool = False  # zero in every run, so that there is nothing to show


class LoadedSummary(SummaryModel):
    """How many runs loaded each thing."""

    instructions: dict[str, int] = {}
    skills: dict[str, int] = {}
    subagents: dict[str, int] = {}
    plugins: dict[str, int] = {}
    mcp_servers: dict[str, int] = {}


class VariantSummary(SummaryModel):
    name: str
    runs: int = 0
    capped: int = 0
    missing: int = 0
    far_apart: int = 0  # runs that began over an hour from the baseline's
    means: dict[str, float | None] = {}
    pass_rate: Proportion | None = None  # if that is among the chosen metrics
    setpoint_distance: dict[str, float] = {}
    group: str | None = None
    levels: dict[str, str] = {}
    identical_to: str | None = None
    changes: list[str] = []  # how it differs from the baseline
    endings: dict[str, int] = {}
    runs_with_denials: int = 0
    denied_tools: dict[str, int] = {}
    failed_attempts: int = 0
    cost_usd: float | None = None
    models: list[str] = []
    loaded: LoadedSummary | None = None
    is_verified: bool = True  # if not, `loaded` is only what was delivered
    left_out: list[str] = []


class Comparison(SummaryModel):
    variant: str
    metric: str
    prompts: int
    units: int  # fewer than the prompts, if some form clusters
    baseline_mean: float | None
    variant_mean: float | None
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    bounds: tuple[float, float] | None  # what must lie within the margin for equivalence; it contains the interval
    shown_as: Literal["number", "points", "percent"] = "number"
    percent: float | None = None  # for cost, tokens and time: the difference and its interval, of the baseline's mean
    percent_low: float | None = None
    percent_high: float | None = None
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
    prompts_needed: int | None = None  # for a fresh batch to settle an inconclusive one
    is_rare: bool
    is_aa: bool = False
    exploratory: bool = False
    outcome: Literal["better", "worse"] | None = None
    most_harm: float | None = None  # that the bounds allow; below 0 if they hold only gains
    verdict_without_missing: str | None = None  # set only if it is withheld, since missing runs could overturn it
    # Leaving out the pairs that were capped, denied a tool or, for a judged score, cut by blinding:
    verdict_without_capped: str | None = None  # set only if that changes it
    outcome_without_capped: Literal["better", "worse"] | None = None
    is_blanked: bool = False  # blinding is among the reasons
    by_prompt: dict[str, float] = Field(default={}, exclude=True)

    def as_percent(self, size: float | None) -> float | None:
        return 100 * size / self.baseline_mean if size is not None and self.baseline_mean else None

    @property
    def is_within_margin(self) -> bool:
        """Whether every difference that the runs leave open is too small to matter."""
        return self.bounds is not None and max(map(abs, self.bounds)) < (self.margin or 0)

    @property
    def is_tested(self) -> bool:
        return self.test != "none"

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


class Spread(SummaryModel):
    runs: int
    mean: float
    sd: float | None
    median: float
    min: float
    max: float


class PassRate(SummaryModel):
    variant: str
    metric: str
    k: int
    prompts: int
    pass_at_k: float
    pass_all_k: float


class Stop(SummaryModel):
    look: int
    prompts: int
    outcome: Literal["real", "futile", "final"]


class StoppingSummary(SummaryModel):
    looks: list[int]  # the prompts at each
    thresholds: list[float]
    taken: int
    stops: dict[str, Stop]  # by variant
    fixed_runs: int
    runs_saved: int
    runs_given_up: int


class TurnMean(SummaryModel):
    turn: float
    mean: float
    prompts: int


class DriftSummary(SummaryModel):
    """The slopes themselves are the comparisons of the metrics `drift.*`."""

    sequences: int
    descriptive: bool
    compacted_after: list[int]
    by_turn: dict[str, dict[str, list[TurnMean]]]  # by metric and variant


class Summary(SummaryModel):
    format: int = FORMAT
    name: str
    id: str
    description: str = ""
    simulated: bool = False
    baseline: str
    primary: str | None = None
    chosen: list[str] = []  # the metrics that were named beforehand: the primary one, or those of `headline`
    interim: str | None = None  # why, if the verdicts are
    exploratory: str | None = None  # likewise
    options: dict[str, str] = {}  # those of `bench report` that were given
    prompts: int = 0
    units: int = 0  # fewer than the prompts, if some form clusters
    leading: list[str] = []  # the metrics that the answer opens with: the chosen ones, or else pass rate and cost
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
    source_notes: list[str] = []  # how a table's columns were read
    notes: list[str] = []

    def is_exploratory(self, metric: str) -> bool:
        return bool(self.exploratory) or (bool(self.chosen) and metric not in self.chosen)

    @property
    def headline(self) -> list[Comparison]:
        return [comparison for metric in self.leading for comparison in self.comparisons if comparison.metric == metric]

    @property
    def ranked(self) -> list[Comparison]:
        found = {comparison.variant: comparison for comparison in self.comparisons if comparison.metric == self.primary}
        return [found[name] for name in self.ranking]
