"""What a run may touch, and the sandbox settings that limit its shell. tool_hook.py limits the other tools."""

import json
import re
from pathlib import Path
from typing import Any

from bench.agents.claude_code.files import config_folder, executable
from bench.agents.claude_code.leftovers import project_folder
from bench.agents.credentials import KEYS
from bench.agents.host.paths import is_within
from bench.agents.host.readable_folders import shown_within, toolchains_within
from bench.agents.host.sandbox import has_private_tmp, is_confining
from bench.agents.host.shell_environment import PROXY, program_folders, shell_environment
from bench.agents.host.temporary import SYSTEM_TMP, temporary_folder
from bench.agents.protocol import AgentContext, AgentError, RunRequest
from bench.content.files import CONFIG_FOLDER, locate, user_config_folder
from bench.experiment.loading.variants.builder import patched
from bench.experiment.model import AgentConfig, Variant
from bench.experiment.project_config import SETTINGS_FILES
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import holds_secret

SHELL_PREFIX = Path(__file__).with_name("prefix.sh")
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")
SHARED_CONFIG = ("skills", "agents", "commands", "rules", "plugins", "output-styles", "shell-snapshots", "plans")
WIDENING_RULE = re.compile(r"(?:Edit|Write)\(((?://|~|\.\.)[^*?\[)]*).*")
CREDENTIAL_NAMES = {*KEYS, "CLAUDE_CODE_OAUTH_TOKEN"}


def without_wider_rights(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove the settings that would loosen the sandbox or open more folders."""
    removed: dict[str, Any] = {"sandbox": None}
    if isinstance(settings.get("permissions"), dict):
        allow = [rule for rule in strings_at(settings, "permissions", "allow") if not WIDENING_RULE.fullmatch(rule)]
        removed["permissions"] = {"additionalDirectories": None, "allow": allow}
    narrowed: dict[str, Any] = patched(settings, removed)
    return narrowed


def has_shell(agent: AgentConfig) -> bool:
    return agent.tools is None or any(tool in agent.tools for tool in (*SHELL_TOOLS, "default"))


class Permissions:
    def __init__(self, request: RunRequest, folder: Path, context: AgentContext) -> None:
        experiment = context.experiment
        self.agent = request.variant.agent
        self.folder = folder
        self.context = context
        self.workspace = folder / "workspace"
        self.home = folder / "home"
        self.tmp = temporary_folder(folder)
        self.extra = Sandbox.of(self.agent.sandbox)  # what the experiment opens besides
        self.in_own_config = experiment.isolation == "swap"
        self.config = user_config_folder() if self.in_own_config else config_folder(folder)
        self.programs = program_folders(experiment)
        self.shell = shell_environment(experiment, request.variant, request.prompt, folder, context.secrets)
        self.copies = self._copies(request.variant)

        self.writable = [self.workspace, self.tmp, self.home, *map(Path, self.extra.write)]
        self.readable = [*self.writable, folder / "plugins", *map(Path, self.extra.read), *self._readable_config()]
        self.secret_files = self._secret_files(request)

        files = [self.config / "settings.json", *(self.workspace / name for name in SETTINGS_FILES)]
        self.loaded_settings = [_read_settings(file) for file in files]
        self.secret_variables = {*CREDENTIAL_NAMES, *context.secrets.variables}
        self.set_by_settings: set[str] = set()  # variables that hold no secret
        self.all_settings = [*self.loaded_settings, context.secrets.reveal(request.variant.settings)]
        for settings in self.all_settings:
            env = settings["env"] if isinstance(settings.get("env"), dict) else {}
            secret_env = {name: str(value) for name, value in env.items() if holds_secret(name, str(value))}
            self.secret_variables |= secret_env.keys()
            self.set_by_settings |= env.keys() - secret_env.keys()
            context.secrets.add(secret_env.values())

    def _copies(self, variant: Variant) -> dict[Path, Path]:
        """Map each of the user's paths that the run has a copy of to that copy."""
        copies = {}
        if not self.in_own_config:
            copies[user_config_folder()] = self.config
            copies[Path.home() / ".claude"] = self.config
        for original, copy in variant.redirects.items():
            if original.startswith("/"):
                copies[Path(original)] = Path(copy.replace(CONFIG_FOLDER, str(self.config)))
        return copies

    def _readable_config(self) -> list[Path]:
        """List the readable parts of the config folder: all of a private one, but only some of the user's own."""
        if not self.in_own_config:
            return [self.config]
        shared = [self.config / name for name in SHARED_CONFIG]
        linked_skills = [skill.resolve() for skill in self.config.glob("skills/*") if skill.is_symlink()]
        return [project_folder(self.config, self.workspace), *shared, *linked_skills]

    def _secret_files(self, request: RunRequest) -> list[Path]:
        """List the run's files that may hold a secret."""
        trees = {self.workspace: self.context.experiment.workspace_files(request.variant, request.prompt)}
        trees |= {self.folder / "plugins" / name: tree for name, tree in request.variant.plugins.items()}
        paths = []
        for root, tree in trees.items():
            paths += [root / path for path, file in tree.items() if file.kind == "concealed"]
        return [*paths, self.config / "settings.json", self.config / ".claude.json"]

    @property
    def withheld(self) -> set[str]:
        """The variables that are set, but that the shell doesn't get."""
        from_settings = self.secret_variables - CREDENTIAL_NAMES if self.is_sandboxed else set()
        return (self.shell.withheld | from_settings) - self.set_by_settings - self.shell.added.keys()

    @property
    def withheld_from_any_shell(self) -> set[str]:
        """The user's variables that commands don't get, sandbox or not. Claude Code's own are kept, unless secret."""
        names = (self.shell.withheld | self.shell.dropped) - self.set_by_settings
        names = {name for name in names if not name.startswith("CLAUDE") or name in self.secret_variables}
        return {name for name in names if name.isascii() and name.isidentifier()}

    @property
    def unset(self) -> set[str]:
        """The variables that the sandbox removes. Proxy variables aren't among them, since it sets its own."""
        names = self.withheld_from_any_shell | self.secret_variables
        return {name for name in names if not PROXY.fullmatch(name)}

    @property
    def has_private_tmp(self) -> bool:
        return self.is_sandboxed and has_private_tmp(self.extra)

    @property
    def is_sandboxed(self) -> bool:
        return has_shell(self.agent) and is_confining(self.agent.sandbox)

    def sandbox(self) -> dict[str, Any] | None:
        """Return the `sandbox` settings for Claude Code, or None if the run has no sandboxed shell."""
        if not self.is_sandboxed:
            return None
        unreadable = self.context.unreadable
        if not is_within(SYSTEM_TMP, self.readable):  # on Linux, an empty and writable folder takes its place
            unreadable = [SYSTEM_TMP, *unreadable]
        needed = toolchains_within(unreadable, self.programs)
        needed = [*needed, *shown_within(unreadable, [Path(executable()), SHELL_PREFIX])]
        # A folder that is hidden with its parent needn't be named to the model.
        shown = [*self.readable, *needed]
        unreadable = [path for path in unreadable if is_within(path, shown) or not is_within(path.parent, unreadable)]
        return {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {
                "disabled": False,
                "denyRead": [str(path) for path in (*unreadable, *self.secret_files, *self.extra.hide)],
                "allowRead": [str(path) for path in (*self.readable, *needed)],
                "allowManagedReadPathsOnly": True,
                "allowWrite": [str(self.home), str(self.tmp), *self.extra.write],
                "denyWrite": self._opened_by_settings(),
            },
            "network": {
                "allowedDomains": self.extra.network,
                "allowManagedDomainsOnly": True,
                "allowAllUnixSockets": False,
            },
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in sorted(self.unset)]},
        }

    def _opened_by_settings(self) -> list[str]:
        """List the folders outside the run that the config folder's settings would let the shell write to."""
        settings = self.loaded_settings[0]
        patterns = strings_at(settings, "permissions", "additionalDirectories")
        for rule in strings_at(settings, "permissions", "allow"):
            widening = WIDENING_RULE.fullmatch(rule)
            if widening:
                patterns.append(widening[1])
        patterns += strings_at(settings, "sandbox", "filesystem", "allowWrite")
        paths = [locate(_before_wildcards(pattern), self.workspace) for pattern in patterns]
        paths = [path for path in paths if not is_within(path, self.writable)]
        for path in paths:
            if self.workspace.is_relative_to(path):
                raise AgentError(
                    "set_up",
                    f"{self.config / 'settings.json'} lets commands write anywhere in {path}, which holds the "
                    "workspaces. Set TMPDIR to another folder, or use `isolation: private`.",
                )
        return [str(path) for path in paths]


def _before_wildcards(pattern: str) -> str:
    """Return the part of a path pattern that has no wildcard. A rule's leading // becomes /."""
    fixed_part = re.sub(r"[^/]*[*?\[].*", "", pattern)
    return re.sub(r"^/+", "/", fixed_part)


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError):  # Claude Code ignores a broken file too
        return {}
    return settings if isinstance(settings, dict) else {}


def strings_at(settings: Any, *keys: str) -> list[str]:
    """Return the strings in the list under these nested keys, or none if the settings have another shape."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return [item for item in settings if isinstance(item, str)] if isinstance(settings, list) else []
