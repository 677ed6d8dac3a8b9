"""The experiment file, with its variants and prompts."""

import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from bench.experiment.agent_kinds import KindName
from bench.experiment.schema.fields import (
    AS_ONE,
    SCALAR,
    AlsoWritten,
    Duration,
    EndpointSpec,
    Finite,
    Many,
    Name,
    Pattern,
    Positive,
    Share,
    Spec,
    Text,
    Variable,
    Words,
    WorkspacePath,
)
from bench.experiment.schema.judge import JudgeSpec, RubricSpec
from bench.text import nearest


class Source(Spec):
    """A path, now or at a git revision, or `{text: ...}`."""

    shorthand = SCALAR

    path: Words | None = None
    revision: Name | None = None
    text: Text | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"path": data}

    @model_validator(mode="after")
    def _has_path_or_text(self) -> Self:
        if self.revision and self.path is None:
            raise ValueError("a `revision` goes with a `path`. Add one.")
        return self.exactly_one_of("path", "text")


Named = dict[str, Source | None] | Many[Source]


class Limits(Spec):
    max_turns: int = Field(15, ge=1)
    minutes: Positive = 10


class Sandbox(Spec):
    """Rights beyond the workspace, and system folders to hide."""

    read: Many[Words] = []
    write: Many[Words] = []
    network: Many[Words] = []
    hide: Many[Words] = []

    @classmethod
    def of(cls, setting: "Sandbox | bool") -> "Sandbox":
        """Read the rights that a `sandbox` setting adds. A plain true or false adds none."""
        return setting if isinstance(setting, Sandbox) else cls()


def _words(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


def _passed_on(env: Any) -> Any:
    """Expand a list of names, which is short for passing each variable on as it is."""
    if isinstance(env, list) and all(isinstance(name, str) for name in env):
        return {name: f"${{{name}}}" for name in env}
    return env


Env = Annotated[dict[Variable, Text], BeforeValidator(_passed_on, json_schema_input_type=dict[str, Text] | list[str])]


class AgentSpec(EndpointSpec):
    kind: KindName | None = None
    command: Annotated[list[Text], BeforeValidator(_words), AS_ONE] = []
    env: Env = {}
    login_files: Many[Words] = []
    harbor_agent: Name = "claude-code"
    environment: Name | None = None
    workdir: Annotated[Name, Field(pattern="^/")] | None = None
    arguments: Annotated[list[Text], BeforeValidator(_words), AS_ONE] = []
    job: Words | None = None
    tools: Many[Name] | None = None
    allowed_tools: Many[Name] = []
    disallowed_tools: Many[Name] = []
    permission_mode: Literal["default", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"] = "acceptEdits"
    sandbox: Sandbox | bool = True


class McpServer(BaseModel):
    """What bench itself needs to know of a server. Claude Code gets the other keys too, and checks them."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    type: Name | None = None
    command: Words | None = None
    args: list[Text] = []
    env: dict[str, Text] = {}
    url: Name | None = None
    headers: dict[str, Words] = {}

    @model_validator(mode="after")
    def _transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            typos = filter(None, (nearest(key, ("command", "url")) for key in self.model_extra or ()))
            fix = "".join(f" Did you mean {key!r}?" for key in typos)
            raise ValueError(f"give exactly one of: command, url.{fix}")
        self.type = self.type or ("stdio" if self.command else "http")
        if (self.type == "stdio") != bool(self.command):
            raise ValueError("a stdio server takes `command`; http and sse take `url`. Change `type`.")
        return self


class VariantSpec(Spec):
    extends: Name | None = None
    from_: Words | None = Field(None, alias="from")
    group: Name | None = None
    agent: AgentSpec = Field(default_factory=AgentSpec)
    user_claude_md: Source | None = None
    claude_md: Source | None = None
    system_prompt: Source | None = None
    append_system_prompt: Source | None = None
    drop_sections: Many[Name] = []
    rules: Named | None = None
    skills: Named | None = None
    subagents: Named | None = None
    plugins: Named | None = None
    mcp_servers: dict[str, McpServer | None] | Words | None = None
    settings: dict[str, Any] | Words | None = None
    files: dict[str, Source | None] = {}
    patch: Many[Source] | None = None
    setup: Words | None = None
    env: Env = {}
    project_config: bool | None = None


class FileContains(Spec):
    path: WorkspacePath
    text: Words


class Condition(Spec):
    contains: Words | None = None
    not_contains: Words | None = None
    regex: Pattern | None = None
    not_regex: Pattern | None = None
    tool_used: Name | None = None
    tool_not_used: Name | None = None
    file_exists: WorkspacePath | None = None
    file_contains: FileContains | None = None
    command: Words | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        return self.exactly_one_of(*Condition.model_fields)

    @property
    def needs_workspace(self) -> bool:
        return bool(self.file_exists or self.file_contains or self.command)


class CheckSpec(Condition):
    name: Name | None = None
    files: dict[str, Source | None] = {}
    fail_to_pass: list[Words] | Words | None = None  # the names of tests, or a file with one on each line
    pass_to_pass: list[Words] | Words | None = None
    minutes: Positive = 5


class WorkspaceSpec(Spec):
    """A folder as it is now, or as git had it at a revision."""

    shorthand = SCALAR

    path: Words
    revision: Name | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"path": data}


class DependenciesSpec(Spec):
    """A command that runs once, on the workspace at a revision. Prompts that name the same get what it installed."""

    setup: Words
    revision: Name | None = None


class SolutionSpec(Spec):
    """A task done right, to prove its checks. A lone path names a patch."""

    shorthand = SCALAR

    files: dict[str, Source | None] = {}
    patch: Many[Source] = []
    command: Words | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"patch": data}


class PromptSpec(Spec):
    shorthand = SCALAR

    id: Name | None = None
    input: Many[Words] = Field(min_length=1)
    task: Words | None = None
    cluster: Name | None = None
    workspace: WorkspaceSpec | None = None
    files: dict[str, Source | None] = {}
    dependencies: DependenciesSpec | None = None
    setup: Words | None = None
    env: Env = {}
    checks: Many[CheckSpec] = []
    solution: SolutionSpec | None = None
    expected: Words | None = None
    expected_behavior: Many[Words] = []
    rubric: RubricSpec = Field(default_factory=RubricSpec)
    metadata: dict[str, Any] = {}
    limits: Limits = Field(default_factory=Limits)

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {"input": data}
        return {key: value for key, value in data.items() if value is not None}  # exported tables are full of nulls


class DatasetSpec(Spec):
    """Harbor's tasks, by their name in a registry."""

    dataset: Name
    registry: Words | None = None


class MetricSpec(Spec):
    phrases: Annotated[list[Words], Field(min_length=1)] | Words | None = None
    regex: Pattern | None = None
    python: Words | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        return self.exactly_one_of("phrases", "regex", "python")


class Rate(Spec):
    count: float = Field(ge=0)
    turns: Positive

    @property
    def value(self) -> float:
        return self.count / self.turns


class Measured(Spec):
    """A mean with its 95% interval, and how much it was measured from."""

    value: Finite
    low: Finite | None = None
    high: Finite | None = None
    turns: int | None = None
    conversations: int | None = None


class SetpointsSpec(Spec):
    name: Words = "Setpoints"
    note: str = ""
    counter: Literal["bench", "other"] = "other"
    metrics: dict[str, Finite | Rate | Measured]

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"metrics": data} if isinstance(data, dict) and "metrics" not in data else data


OR_A_LIST = AlsoWritten(lambda levels: {"anyOf": [levels, {"type": "array", "minItems": 2}]})


class ExperimentSpec(Spec):
    name: Name | None = None
    description: str = ""
    agent: AgentSpec = Field(default_factory=AgentSpec)
    samples: int = Field(1, ge=1)
    seed: int = 0
    limits: Limits = Field(default_factory=Limits)
    isolation: Literal["private", "swap"] = "private"
    stopping: Literal["fixed", "sequential"] = "fixed"
    variants: dict[str, VariantSpec] = {}
    factors: dict[str, Annotated[dict[str, VariantSpec], Field(min_length=2), OR_A_LIST]] = {}
    prompts: Words | Annotated[list[Any], Field(min_length=1)] | DatasetSpec
    workspace: WorkspaceSpec | None = None  # for the prompts that name none
    setup: Words | None = None
    env: Env = {}

    budget_usd: Positive | None = None
    max_wait: Duration = 6 * 3600
    stall_after: Annotated[Duration, Field(gt=0)] = 180
    stop_at_usage: Share = 0.9
    allow_overage: bool = False

    baseline: Name | None = None
    primary: Name | None = None
    headline: Many[Name] = []
    goals: dict[str, Literal["lower", "higher"]] = {}
    margins: dict[str, Positive] = {}
    metrics: dict[str, MetricSpec] = {}
    setpoints: Words | dict[str, Any] | None = None
    judge: JudgeSpec = Field(default_factory=JudgeSpec)
    rubric: RubricSpec = Field(default_factory=RubricSpec)

    @field_validator("factors", mode="before")
    @classmethod
    def _listed_levels(cls, factors: Any) -> Any:
        """Expand `model: [a, b]`, which is short for levels that each set that key of the agent."""
        if not isinstance(factors, dict):
            return factors
        expanded = dict(factors)
        for key, values in factors.items():
            if isinstance(values, list) and key in AgentSpec.model_fields:
                expanded[key] = {str(getattr(value, "written", value)): {"agent": {key: value}} for value in values}
        return expanded

    @model_validator(mode="after")
    def _has_variants(self) -> Self:
        if not (self.variants or self.factors):
            raise ValueError("'variants' is missing or empty. Add at least one, or some `factors`.")
        return self
