"""How runs are scored: checks, metrics, setpoints, the judge and rubrics."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from pydantic import Field

from bench.content.files import Overlay, fingerprint
from bench.experiment.model.base import PLACEHOLDER, Frozen
from bench.experiment.model.variant import AgentConfig
from bench.experiment.schema.experiment import Condition


class Check(Condition):
    name: str | None = None
    files: Overlay = Field(default={})  # laid over the workspace once the agent is gone
    must_pass: list[str] | None = None  # if given, these tests decide, and not the command's exit status
    minutes: float = 5

    @property
    def description(self) -> str:
        kind = next(key for key in Condition.model_fields if getattr(self, key))
        value = f"{self.file_contains.path}: {self.file_contains.text}" if self.file_contains else getattr(self, kind)
        return self.name or f"{kind.replace('_', ' ')} {value}"

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.model_dump(mode="json", exclude={"name"}, exclude_defaults=True))


class PythonFunction(Frozen):
    file: str
    name: str
    code: str

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self.code)


class LoadedFunction(PythonFunction):
    """A function read from the user's own file by this process. Only these run, and no batch can hold one."""


class Metric(Frozen):
    phrases: list[str] | None = None
    regex: str | None = None
    python: PythonFunction | None = None


class Setpoints(Frozen):
    name: str
    note: str
    counter: Literal["bench", "other"]
    values: dict[str, float]
    intervals: dict[str, tuple[float, float]] = {}


class JudgeModel(Frozen):
    """One model that judges."""

    agent: AgentConfig
    kind_is_chosen: bool = False
    model_is_default: bool = False  # the experiment names no model, so a batch keeps this one

    @property
    def name(self) -> str:
        address = (self.agent.base_url or "").partition("://")[2].rstrip("/")
        return f"{self.agent.model} at {address}" if address else self.agent.model


class JudgeConfig(JudgeModel):
    axes: dict[str, str]
    pairwise: dict[str, str] = {}
    compliance: bool = False
    panel: list[JudgeModel] = []
    debate_rounds: int = 0
    is_blind: bool = True  # `bench check` has one configuration, and nothing to hide
    is_named: bool = False  # whether the experiment has a `judge` at all

    @property
    def members(self) -> list[JudgeModel]:
        return self.panel or [self]


class Dimension(Frozen):
    description: str
    scale: tuple[int, int]
    weight: float | None = None


class Rubric(Frozen):
    dimensions: dict[str, Dimension] = {}
    scale: tuple[int, int] = (0, 10)  # of the total
    guidelines: str | None = None
    expected: str | None = None
    solution: str | None = None  # the reference solution's patch, to compare the agent's change with
    criteria: list[str] = []
    critical: list[str] = []

    @property
    def has_total(self) -> bool:
        return any(dimension.weight for dimension in self.dimensions.values())


class Scoring(Frozen):
    """How runs become verdicts. Changing it reruns no agent."""

    baseline: str
    primary: str | None = None
    headline: list[str] = []  # several metrics that take the place of a primary one
    goals: dict[str, Literal["lower", "higher"]] = {}
    margins: dict[str, float] = {}
    metrics: dict[str, Metric] = {}
    checks: dict[str, list[Check]] = {}  # by prompt
    rubrics: dict[str, Rubric] = {}  # by prompt
    clusters: dict[str, str] = {}  # by prompt, for the prompts that are in a cluster
    setpoints: Setpoints | None = None
    judge: JudgeConfig
    outdated: list[str] = []  # prompts that keep their earlier checks and rubric, since the task has changed

    @property
    def placeholders(self) -> set[str]:
        """Collect the placeholders of the secrets in the checks' commands."""
        commands = (check.command or "" for checks in self.checks.values() for check in checks)
        return {placeholder for command in commands for placeholder in PLACEHOLDER.findall(command)}

    def units(self, prompts: Iterable[str]) -> list[list[str]]:
        """Group the prompts into what the statistics count as one: a prompt alone, or those of a cluster."""
        groups: dict[tuple[str, str], list[str]] = {}
        for prompt in prompts:
            key = ("cluster", self.clusters[prompt]) if prompt in self.clusters else ("prompt", prompt)
            groups.setdefault(key, []).append(prompt)
        return list(groups.values())

    @property
    def has_questions(self) -> bool:
        return bool(self.judge.axes or self.judge.pairwise or self.judge.compliance or self.rubrics)
