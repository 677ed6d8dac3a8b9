"""What a report says, as data. This is summary.json."""

from typing import Literal

from pydantic import Field

from bench.analysis.judge_summary import JudgeSummary
from bench.analysis.parts import Part, SpendSummary
from bench.experiment.model import Setpoints
from bench.store.records import FORMAT


class MetricSummary(Part):
    label: str
    judged: bool
    scale: tuple[int, int] | None = None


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
    means: dict[str, float | None] = {}
    setpoint_distance: dict[str, float] = {}
    group: str | None = None
    identical_to: str | None = None
    endings: dict[str, int] = {}
    runs_with_denials: int = 0
    denied_tools: dict[str, int] = {}
    failed_attempts: int = 0
    cost_usd: float | None = None
    models: list[str] = []
    loaded: LoadedSummary | None = None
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
    verdict_without_capped: str | None = None  # set only if leaving out capped and tool-denied pairs changes it
    by_prompt: dict[str, float] = Field(default={}, exclude=True)

    @property
    def is_real(self) -> bool:
        return self.verdict in ("higher", "lower")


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
    drift: DriftSummary | None = None
    setpoints: Setpoints | None = None
    judge: JudgeSummary | None = None
    spend: dict[str, SpendSummary] = {}
    agent_versions: list[str] = []
    notes: list[str] = []
