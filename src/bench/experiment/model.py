"""An experiment with every path, import and `extends` resolved: what a batch freezes."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from bench.content.files import BlobRef, BlobStore, Overlay, Tree, fingerprint, is_under, overlaid
from bench.experiment.agent_kinds import AGENT_KINDS, AgentKind, KindName
from bench.experiment.file_at_revision import original_of
from bench.experiment.project_config import without_configuration, without_sections
from bench.experiment.schema.experiment import AgentSpec, Condition, Limits, Sandbox
from bench.instructions.markdown import has_body
from bench.text import short_path

AGENTS_OWN = "default"  # stands for the model where an ACP agent is left to choose
PLACEHOLDER = re.compile(r"<secret [0-9a-f]{16}>")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)


class AgentConfig(AgentSpec):
    kind: KindName = "claude-code"
    model: str

    @property
    def traits(self) -> AgentKind:
        return AGENT_KINDS[self.kind]

    @property
    def names_model(self) -> bool:
        return self.model != AGENTS_OWN

    def runs(self, program: str) -> bool:
        """Whether its command names that program or npm package, and not just a folder or model of that name."""
        return any(
            re.search(rf"(?:^|/){program}(?:-acp|-cli)?(?:@[^/]*)?(?:/dist/.*|/bin/.*)?$", word)
            for word in self.command
        )

    @property
    def is_claude(self) -> bool:
        return self.harbor_agent == "claude-code" if self.kind == "harbor" else self.runs("claude-(?:agent|code)")


class Variant(Frozen):
    name: str
    agent: AgentConfig
    group: str | None = None
    config: Tree = {}  # the config folder: CLAUDE.md, its imports, rules/, skills/, agents/
    workspace: Overlay = {}
    elsewhere: Tree = {}  # by absolute path; only swapping can deliver these
    plugins: dict[str, Tree] = {}
    settings: dict[str, Any] = {}
    mcp_servers: dict[str, dict[str, Any]] = {}
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    patches: list[str] = []
    setup: str | None = None
    env: dict[str, str] = {}
    project_config: bool = True
    project_drops: list[str] = []  # the sections to drop from a workspace's own instruction files

    # What follows describes the fields above, and doesn't count towards the fingerprint.
    # Its paths are config/… or workspace/….
    instructions: list[str] = []  # files that must load at the start
    expected: list[str] = []  # likewise, the files of skills, commands and subagents
    own_names: list[str] = []  # of the skills and subagents that aren't built in
    project_instructions: list[str] = []  # those of every workspace's own files that load, at the start or later
    ignored: list[str] = []  # files that Claude Code passes over
    named: dict[str, list[str]] = {}  # for each file or folder that the experiment names, paths of which one must load
    unloadable: dict[str, str] = {}  # for each of those where none does, the user's file
    optional: list[str] = []  # what only `from` brought, and may fail: settings, mcp_servers/NAME, plugins/NAME
    redirects: dict[str, str] = {}  # how its files spell the user's live ones, and what a run reads in their place
    dropped: str = ""
    left_out: list[str] = []
    notes: list[str] = []
    origins: dict[str, str] = {}  # the user's files and folders behind its own, and behind the system prompts
    levels: dict[str, str] = {}  # by factor
    first_paths: dict[str, str] = {}  # for each path that has moved with its project, how fingerprints spell it
    scripts: list[str] = []  # digests of those that its hooks and servers run where they lie
    first_scripts: list[str] | None = None  # as its first batch found them. Only a change to them is in the fingerprint
    known_as: dict[str, str] = {}  # for its fingerprint, the one that it had while a key in it wasn't concealed

    def changed(self, **fields: Any) -> "Variant":
        """Unlike model_copy, this doesn't keep the fingerprint."""
        return Variant.model_construct(**{name: getattr(self, name) for name in Variant.model_fields} | fields)

    def behaviour(self) -> dict[str, Any]:
        """Everything that can change a run. Defaults are left out, so that new fields keep old fingerprints."""
        fields = list(Variant.model_fields)
        described = ["name", "group", *fields[fields.index("instructions") :]]
        exclude: dict[str, Any] = dict.fromkeys(described, True) | {"agent": {"api_key_env", "price", "login_files"}}
        unmoved = self.with_paths(lambda path: self.first_paths.get(path, path)) if self.first_paths else self
        behaviour = unmoved.model_dump(mode="json", exclude=exclude, exclude_defaults=True)
        if self.first_scripts not in (None, self.scripts):
            behaviour["scripts"] = self.scripts
        return behaviour

    def with_paths(self, change: Callable[[str], str]) -> "Variant":
        """Change each word that loading may have made an absolute path."""
        update: dict[str, Any] = {"command": list(map(change, self.agent.command))}
        rights = self.agent.sandbox
        if isinstance(rights, Sandbox):
            folders = {"read": list(map(change, rights.read)), "write": list(map(change, rights.write))}
            update["sandbox"] = rights.model_copy(update=folders)
        servers = {name: _server_with_paths(server, change) for name, server in self.mcp_servers.items()}
        return self.changed(agent=self.agent.model_copy(update=update), mcp_servers=servers)

    @cached_property
    def fingerprint(self) -> str:
        own = fingerprint(self.behaviour())
        return self.known_as.get(own, own)

    @cached_property
    def workspace_fingerprint(self) -> str:
        """A fingerprint of what it does to a workspace."""
        return fingerprint(self.workspace, self.patches, self.setup, self.project_config, self.project_drops)

    @property
    def instruction_files(self) -> dict[str, BlobRef]:
        return {path: file for path in self.instructions if (file := self.file(path))}

    def file(self, path: str) -> BlobRef | None:
        scope, _, name = path.partition("/")
        return (self.config if scope == "config" else self.workspace).get(name)


def _server_with_paths(server: Any, change: Callable[[str], str]) -> Any:
    if not isinstance(server, dict):  # a config folder's servers are taken as they are
        return server
    changed = dict(server)
    if isinstance(server.get("command"), str):
        changed["command"] = change(server["command"])
    if isinstance(server.get("args"), list):
        changed["args"] = [change(word) if isinstance(word, str) else word for word in server["args"]]
    return changed


class Solution(Frozen):
    files: Overlay
    patches: list[str]
    command: str | None


class HarborTask(Frozen):
    name: str
    files: Tree
    workdir: str | None  # where its agent works, if its files say
    is_root: bool = True  # its agent
    variables: list[str] = []  # that it wants from this machine


class Prompt(Frozen):
    id: str
    turns: list[str]
    workspace: str | None = None  # a key of Experiment.workspaces
    files: Overlay = {}
    setup: list[str] = []  # the experiment's command, then its own
    env: dict[str, str] = {}
    limits: Limits = Field(default_factory=Limits)
    metadata: dict[str, Any] = {}
    solution: Solution | None = None
    task: HarborTask | None = None
    known_as: dict[str, str] = {}  # as for a variant

    def behaviour(self) -> dict[str, Any]:
        limits = dict(Limits()) | self.limits.model_dump(exclude_defaults=True)  # 10 and 10.0 are spelt differently
        task = {"task": self.task.files} if self.task else {}
        shell = self.model_dump(include={"setup", "env"}, exclude_defaults=True)
        return {"input": self.turns, "workspace": self.workspace, "files": self.files, "limits": limits} | task | shell

    @cached_property
    def start(self) -> str:
        """A fingerprint of its files, before any variant or command changes them."""
        return fingerprint(self.workspace, self.files)

    @cached_property
    def fingerprint(self) -> str:
        own = fingerprint(self.behaviour())
        return self.known_as.get(own, own)


class Workspace(Frozen):
    files: Tree
    is_repository: bool
    withheld: list[str] = []  # its own files that are some prompt's hidden tests or solution
    origin: str | None = None  # the user's folder
    is_revision: bool = False


class Check(Condition):
    name: str | None = None
    files: Overlay = Field(default={})  # laid over the workspace once the agent is gone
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
    """One that this process read from the user's own file. No other is ever run, and no batch can hold one."""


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
    criteria: list[str] = []
    critical: list[str] = []

    @property
    def has_total(self) -> bool:
        return any(dimension.weight for dimension in self.dimensions.values())


class Scoring(Frozen):
    """How runs become verdicts. Changing it reruns no agent."""

    baseline: str
    primary: str | None = None
    goals: dict[str, Literal["lower", "higher"]] = {}
    margins: dict[str, float] = {}
    metrics: dict[str, Metric] = {}
    checks: dict[str, list[Check]] = {}  # by prompt
    rubrics: dict[str, Rubric] = {}  # likewise
    clusters: dict[str, str] = {}  # likewise, of the prompts that are in one
    setpoints: Setpoints | None = None
    judge: JudgeConfig
    outdated: list[str] = []  # prompts that keep their earlier checks and rubric, since the task has changed

    @property
    def placeholders(self) -> set[str]:
        """Of the secrets in its checks' commands."""
        commands = (check.command or "" for checks in self.checks.values() for check in checks)
        return {placeholder for command in commands for placeholder in PLACEHOLDER.findall(command)}

    def units(self, prompts: Iterable[str]) -> list[list[str]]:
        """Group the prompts into what the statistics count as one: a prompt alone, or those of a cluster."""
        found: dict[tuple[bool, str], list[str]] = {}
        for prompt in prompts:
            found.setdefault((prompt in self.clusters, self.clusters.get(prompt, prompt)), []).append(prompt)
        return list(found.values())

    @property
    def has_questions(self) -> bool:
        return bool(self.judge.axes or self.judge.pairwise or self.judge.compliance or self.rubrics)


class SpendLimits(Frozen):
    budget_usd: float | None
    max_wait: float
    stall_after: float
    stop_at_usage: float
    allow_overage: bool


class SecretSource(Frozen):
    """Where to read a secret again, since it is never frozen."""

    file: str
    keys: list[str | int]
    blob: str | None = None  # if it is in git: `file` is then where a checkout would put it
    line: int | None = None  # `keys` start from that line, in a file that has a prompt on each
    around: list[str] = []  # if the value holds more than the secret: its text before, between and after its secrets
    part: int = 0  # which of those secrets
    is_words: bool = False  # the value is a command's words, which `around` joins with spaces

    @property
    def address(self) -> tuple[object, ...]:
        return self.file, self.blob, tuple(self.keys), self.part if self.around else None


SCREENING = "-screening"  # ends an ablation's name
WHOLE, PRUNED = "whole", "pruned"  # the two variants of an ablation's confirmation


class InstructionFile(Frozen):
    origin: str | None
    original: BlobRef
    delivered: BlobRef


class AblationUnit(Frozen):
    """A section or a rule, which screening switches on and off."""

    path: str  # of its document
    rules: list[int]  # by their place in the document
    keys: list[str]
    lines: list[int]
    section: str
    title: str
    text: str
    held: Literal["pinned", "structural"] | None  # why it is always on
    is_cited: bool


class DesignRow(Frozen):
    """The baseline, with some units off."""

    prompt: str | None  # the only one that runs under it
    off: list[int]
    files: dict[str, BlobRef]


class Confirmation(Frozen):
    dropped: list[int]
    samples: int
    power: float
    margins: dict[str, float]
    files: dict[str, BlobRef] = {}  # the proposal, by document


class Ablation(Frozen):
    by: str
    metrics: list[str]
    documents: dict[str, InstructionFile]  # by a path like config/CLAUDE.md, or a system prompt's key
    units: list[AblationUnit]
    rows: dict[str, DesignRow] = {}  # by the name that each has as a variant
    confirmation: Confirmation | None = None
    given_up: list[str] = []  # the keys of runs that kept failing

    @property
    def screened(self) -> list[int]:
        return [index for index, unit in enumerate(self.units) if not unit.held]


class Experiment(Frozen):
    name: str
    description: str
    source: str
    samples: int
    seed: int
    isolation: Literal["private", "swap"]
    stopping: Literal["fixed", "sequential"] = "fixed"
    variants: dict[str, Variant]
    ablation: Ablation | None = None
    prompts: dict[str, Prompt]
    workspaces: dict[str, Workspace]
    env: dict[str, str] = {}  # for `setup`; each prompt has these too
    scoring: Scoring
    pacing: SpendLimits
    secrets: dict[str, SecretSource]  # by the placeholder that stands for each
    private_paths: list[str]  # the user's files that an agent must not read
    contents: BlobStore = Field(default_factory=BlobStore, exclude=True, repr=False)

    @property
    def has_sequences(self) -> bool:
        return any(len(prompt.turns) > 1 for prompt in self.prompts.values())

    @property
    def design(self) -> str:
        return "ablation" if self.ablation else self.stopping

    @property
    def variant_names(self) -> list[str]:
        return [*self.variants, *(self.ablation.rows if self.ablation else ())]

    def variant(self, name: str) -> Variant:
        """One of `variants`, or a row of an ablation."""
        if name in self.variants or not self.ablation:
            return self.variants[name]
        whole, files = self.variants[WHOLE], self.ablation.rows[name].files
        fields: dict[str, Any] = {"name": name, "config": dict(whole.config), "workspace": dict(whole.workspace)}
        for path, file in files.items():
            scope, _, inner = path.partition("/")
            fields[scope] = fields[scope] | {inner: file} if inner else self.contents.text(file)
        emptied = [path for path, file in files.items() if not has_body(self.contents.text(file))]
        return whole.changed(**fields, instructions=[path for path in whole.instructions if path not in emptied])

    def identical_variants(self) -> dict[str, str]:
        """For each variant that is identical to an earlier one, the first such."""
        first: dict[str, str] = {}
        found = {name: first.setdefault(variant.fingerprint, name) for name, variant in self.variants.items()}
        return {name: twin for name, twin in found.items() if twin != name}

    def digests(self) -> set[str]:
        """The content that the experiment refers to. Loading reads more, such as the files that hold secrets."""
        return {file.digest for tree in self.trees() for file in tree.values() if file}

    def trees(self) -> list[Mapping[str, BlobRef | None]]:
        trees: list[Mapping[str, BlobRef | None]] = [workspace.files for workspace in self.workspaces.values()]
        trees += [prompt.files for prompt in self.prompts.values()]
        trees += [prompt.solution.files for prompt in self.prompts.values() if prompt.solution]
        trees += [prompt.task.files for prompt in self.prompts.values() if prompt.task]
        trees += [check.files for checks in self.scoring.checks.values() for check in checks]
        for variant in self.variants.values():
            trees += [variant.config, variant.workspace, variant.elsewhere, *variant.plugins.values()]
        if ablation := self.ablation:
            trees += [row.files for row in ablation.rows.values()]
            trees += [{"original": one.original, "delivered": one.delivered} for one in ablation.documents.values()]
            trees += [ablation.confirmation.files] if ablation.confirmation else []
        return trees

    def workspace_files(self, variant: Variant, prompt: Prompt) -> Tree:
        tree = self.start_files(prompt)
        if not variant.project_config:
            tree = without_configuration(tree)
        tree = overlaid(tree, variant.workspace)
        return without_sections(tree, variant.project_drops, self.contents) if variant.project_drops else tree

    def start_files(self, prompt: Prompt) -> Tree:
        return overlaid(self.workspaces[prompt.workspace].files if prompt.workspace else {}, prompt.files)

    def users_path(self, path: str, variant: Variant, prompt: Prompt) -> str:
        """Turn config/… or workspace/… into the path of the user's own file, for a message."""
        origins = dict(variant.origins)
        if prompt.workspace and (origin := self.workspaces[prompt.workspace].origin):
            origins["workspace"] = origin
        known = max((one for one in origins if is_under(path, one)), key=len, default=None)
        return short_path(original_of(origins[known]) + path.removeprefix(known)) if known else path
