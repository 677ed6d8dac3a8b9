"""A variant and its agent, as a batch freezes them."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from bench.content.files import BlobRef, Overlay, Tree, fingerprint
from bench.experiment.agent_kinds import AGENT_KINDS, AgentKind, KindName
from bench.experiment.model.base import Frozen
from bench.experiment.schema.experiment import AgentSpec, Sandbox

UNNAMED_MODEL = "default"  # stands for the model where an ACP agent is left to choose


class AgentConfig(AgentSpec):
    kind: KindName = "claude-code"
    model: str

    @property
    def traits(self) -> AgentKind:
        return AGENT_KINDS[self.kind]

    @property
    def names_model(self) -> bool:
        return self.model != UNNAMED_MODEL

    def runs(self, program: str) -> bool:
        """Say whether the command starts that program or npm package, not just a folder or model of that name."""
        return any(
            re.search(rf"(?:^|/){program}(?:-acp|-cli)?(?:@[^/]*)?(?:/dist/.*|/bin/.*)?$", word)
            for word in self.command
        )

    @property
    def is_claude(self) -> bool:
        return self.harbor_agent == "claude-code" if self.kind == "harbor" else self.runs("claude-(?:agent|code)")


class Variant(Frozen):
    """One configuration of the agent, with the content of all its files."""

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

    # The fields from `instructions` on describe those above, and don't count towards the fingerprint.
    # Their paths are config/… or workspace/….
    instructions: list[str] = []  # files that must load at the start
    expected: list[str] = []  # the files of skills, commands and subagents that must load
    own_names: list[str] = []  # of the skills and subagents that aren't built in
    project_instructions: list[str] = []  # the workspaces' own files that load, at the start or later
    ignored: list[str] = []  # files that Claude Code passes over
    named: dict[str, list[str]] = {}  # for each file or folder that the experiment names, paths of which one must load
    unloadable: dict[str, str] = {}  # for each entry of `named` where none loads, the user's file
    optional: list[str] = []  # what only `from` brought, and may fail: settings, mcp_servers/NAME, plugins/NAME
    redirects: dict[str, str] = {}  # how its files spell the user's live ones, and what a run reads in their place
    dropped: str = ""
    left_out: list[str] = []
    notes: list[str] = []
    origins: dict[str, str] = {}  # the user's files and folders behind its own, and behind the system prompts
    levels: dict[str, str] = {}  # by factor
    first_paths: dict[str, str] = {}  # for each path that has moved with its project, how fingerprints spell it
    scripts: list[str] = []  # digests of the scripts that its hooks and servers run in place
    first_scripts: list[str] | None = None  # as its first batch found them; only a change is fingerprinted
    known_as: dict[str, str] = {}  # maps its fingerprint to the one from before its keys were concealed

    def changed(self, **fields: Any) -> "Variant":
        """Copy the variant with these fields replaced. Unlike model_copy, this drops the cached fingerprint."""
        current = {name: getattr(self, name) for name in Variant.model_fields}
        return Variant.model_construct(**current | fields)

    def behaviour(self) -> dict[str, Any]:
        """Return all that can change a run. Defaults are left out, so that new fields keep old fingerprints."""
        fields = list(Variant.model_fields)
        described = ["name", "group", *fields[fields.index("instructions") :]]
        exclude: dict[str, Any] = dict.fromkeys(described, True) | {"agent": {"api_key_env", "price", "login_files"}}
        unmoved = self.with_paths(lambda path: self.first_paths.get(path, path)) if self.first_paths else self
        behaviour = unmoved.model_dump(mode="json", exclude=exclude, exclude_defaults=True)
        if self.first_scripts not in (None, self.scripts):
            behaviour["scripts"] = self.scripts
        return behaviour

    def with_paths(self, change: Callable[[str], str]) -> "Variant":
        """Apply `change` to each word that loading may have made an absolute path."""
        update: dict[str, Any] = {"command": list(map(change, self.agent.command))}
        sandbox = self.agent.sandbox
        if isinstance(sandbox, Sandbox):
            folders = {"read": list(map(change, sandbox.read)), "write": list(map(change, sandbox.write))}
            update["sandbox"] = sandbox.model_copy(update=folders)
        servers = {name: _server_with_paths(server, change) for name, server in self.mcp_servers.items()}
        return self.changed(agent=self.agent.model_copy(update=update), mcp_servers=servers)

    @cached_property
    def fingerprint(self) -> str:
        own = fingerprint(self.behaviour())
        return self.known_as.get(own, own)

    @cached_property
    def workspace_fingerprint(self) -> str:
        """Fingerprint what the variant does to a workspace."""
        return fingerprint(self.workspace, self.patches, self.setup, self.project_config, self.project_drops)

    @property
    def instruction_files(self) -> dict[str, BlobRef]:
        files = {path: self.file(path) for path in self.instructions}
        return {path: file for path, file in files.items() if file}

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
