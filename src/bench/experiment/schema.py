"""What users write in an experiment file. docs/experiments.md describes each key."""

import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from bench.experiment.files import inside_workspace
from bench.words import SECONDS_IN, suggestion

T = TypeVar("T")


def _as_written(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return getattr(value, "written", str(value)) if isinstance(value, int | float) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty. Write something here, or remove it.")
    return text.encode(errors="replace").decode()  # JSON can spell half of an emoji, which nothing can store


def _compiles(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError("between double quotes, \\b is a backspace. Use single quotes, or in JSON write \\\\b.")
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a valid regular expression ({error}). Escape symbols with a backslash.") from None
    return pattern


def _seconds(value: Any) -> Any:
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([smhd])[a-z]*)?", str(value)):
        return float(match[1]) * SECONDS_IN[match[2] or "h"]
    raise ValueError(f"{value!r} isn't a duration. Write it like 90s, 30m or 6h.")


def _share(value: Any) -> Any:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(%?)", str(value))
    if match and 0 < (share := float(match[1])) <= 100:
        return share / 100 if match[2] or share > 1 else share
    raise ValueError(f"{value!r} isn't a share. Write it like 90%.")


def _url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?]+(/[^\s?]*)?", value):
        raise ValueError("expected an address like http://localhost:8080, with any key in `api_key_env` instead.")
    return value


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):  # don't repeat the value: it may be the key itself
        raise ValueError("expected the name of an environment variable, not the key. Export the key under a name.")
    return name


Words = Annotated[str, BeforeValidator(_as_written), AfterValidator(_not_blank)]
Name = Annotated[Words, AfterValidator(str.strip)]
Pattern = Annotated[Words, AfterValidator(_compiles)]
WorkspacePath = Annotated[Words, AfterValidator(inside_workspace)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]
Many = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class Spec(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True)

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {} if data is None else data

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls.from_shorthand(data)
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                fix = suggestion(key, known)
                if " " in key or cls is Source:
                    fix = "Put quotes around text that holds ': ', or ',' inside { }."
                if re.fullmatch(r"(api|auth|oauth)_?(key|token)", key, re.IGNORECASE):
                    fix = "Keys never go in this file: export the key, and name its variable in `api_key_env`."
                raise PydanticCustomError("unknown_key", "unknown key '{key}'. {fix}", {"key": key, "fix": fix})
        return data

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields if name in self.model_fields_set}

    def exactly_one_of(self, *keys: str) -> Self:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"give exactly one of: {', '.join(keys)}.")
        return self


class Source(Spec):
    """A path, or `{text: ...}`."""

    path: Words | None = None
    text: Annotated[str, BeforeValidator(_as_written)] | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"path": data}

    @model_validator(mode="after")
    def _one(self) -> Self:
        return self.exactly_one_of("path", "text")


Named = dict[str, Source | None] | Many[Source]


class Limits(Spec):
    max_turns: int = Field(15, ge=1)
    minutes: Positive = 10


class Price(Spec):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Sandbox(Spec):
    """Rights beyond the workspace."""

    read: Many[Words] = []
    write: Many[Words] = []
    network: Many[Words] = []


class Endpoint(Spec):
    kind: Literal["claude-code", "messages"] | None = None
    model: Name | None = None
    base_url: Annotated[Name, AfterValidator(_url)] | None = None
    api_key_env: Annotated[Name, AfterValidator(_variable)] | None = None
    price: Price | None = None
    max_tokens: int | None = Field(None, ge=1)


class AgentSpec(Endpoint):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    thinking: Annotated[int, Field(strict=True, ge=1024)] | Literal["adaptive", "off"] | None = None
    tools: Many[Name] | None = None
    allowed_tools: Many[Name] = []
    disallowed_tools: Many[Name] = []
    permission_mode: Literal["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"] = "acceptEdits"
    sandbox: Sandbox | bool = True

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(thinking := data.get("thinking"), bool | str):
            spelled = {True: "adaptive", "on": "adaptive", False: "off", "disabled": "off"}
            return data | {"thinking": spelled.get(thinking, thinking)}
        return super().from_shorthand(data)


class McpServer(Spec):
    type: Literal["stdio", "http", "sse"] | None = None
    command: Words | None = None
    args: list[Annotated[str, BeforeValidator(_as_written)]] = []
    env: dict[str, Annotated[str, BeforeValidator(_as_written)]] = {}
    url: Name | None = None
    headers: dict[str, Words] = {}

    @model_validator(mode="after")
    def _transport(self) -> Self:
        self.exactly_one_of("command", "url")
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
    setup: Words | None = None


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
    def _one(self) -> Self:
        return self.exactly_one_of(*Condition.model_fields)


class CheckSpec(Condition):
    name: Name | None = None
    files: dict[str, Source] = {}
    minutes: Positive = 5


class WorkspaceSpec(Spec):
    """A folder as it is now, or as git had it at a revision."""

    path: Words
    revision: Name | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"path": data}


class PromptSpec(Spec):
    id: Name | None = None
    input: Many[Words] = Field(min_length=1)
    workspace: WorkspaceSpec | None = None
    files: dict[str, Source | None] = {}
    checks: Many[CheckSpec] = []
    expected: Words | None = None
    expected_behavior: Many[Words] = []
    metadata: dict[str, Any] = {}
    limits: Limits = Field(default_factory=Limits)

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {"input": data}
        return {key: value for key, value in data.items() if value is not None}  # exported tables are full of nulls


class MetricSpec(Spec):
    phrases: Annotated[list[Words], Field(min_length=1)] | Words | None = None
    regex: Pattern | None = None
    python: Words | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        return self.exactly_one_of("phrases", "regex", "python")


class JudgeSpec(Endpoint):
    axes: dict[str, Words | None] | Many[Name] | None = None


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


class ExperimentSpec(Spec):
    name: Name | None = None
    description: str = ""
    agent: AgentSpec = Field(default_factory=AgentSpec)
    samples: int = Field(1, ge=1)
    seed: int = 0
    limits: Limits = Field(default_factory=Limits)
    isolation: Literal["private", "swap"] = "private"
    variants: dict[str, VariantSpec] = Field(min_length=1)
    prompts: Words | Annotated[list[Any], Field(min_length=1)]

    budget_usd: Positive | None = None
    max_wait: Annotated[float, BeforeValidator(_seconds)] = 6 * 3600
    stall_after: Annotated[float, BeforeValidator(_seconds), Field(gt=0)] = 180
    stop_at_usage: Annotated[float, BeforeValidator(_share)] = 0.9
    allow_overage: bool = False

    baseline: Name | None = None
    primary: Name | None = None
    goals: dict[str, Literal["lower", "higher"]] = {}
    margins: dict[str, Positive] = {}
    metrics: dict[str, MetricSpec] = {}
    setpoints: Words | dict[str, Any] | None = None
    judge: JudgeSpec = Field(default_factory=JudgeSpec)
