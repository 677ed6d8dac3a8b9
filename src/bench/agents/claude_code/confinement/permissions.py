"""What a run may touch, and the sandbox settings that hold its shell to that. guard.py holds the other tools."""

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
from bench.experiment.model import AgentConfig
from bench.experiment.project_config import SETTINGS_FILES
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import holds_secret

SHELL_PREFIX = Path(__file__).with_name("prefix.sh")
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")
SHARED_CONFIG = ("skills", "agents", "commands", "rules", "plugins", "output-styles", "shell-snapshots", "plans")
WIDENING_RULE = re.compile(r"(?:Edit|Write)\(((?://|~|\.\.)[^*?\[)]*).*")


def without_wider_rights(settings: dict[str, Any]) -> dict[str, Any]:
    removed: dict[str, Any] = {"sandbox": None}
    if isinstance(settings.get("permissions"), dict):
        allow = [rule for rule in strings_at(settings, "permissions", "allow") if not WIDENING_RULE.fullmatch(rule)]
        removed["permissions"] = {"additionalDirectories": None, "allow": allow}
    narrowed: dict[str, Any] = patched(settings, removed)
    return narrowed


def has_shell(agent: AgentConfig) -> bool:
    return agent.tools is None or any(tool in agent.tools for tool in (*SHELL_TOOLS, "default"))


class Permissions:
    def __init__(self, task: RunRequest, folder: Path, context: AgentContext) -> None:
        self.agent, self.folder, self.context = task.variant.agent, folder, context
        self.workspace = folder / "workspace"
        self.extra = Sandbox.of(self.agent.sandbox)
        experiment = context.experiment
        self.in_own_config = in_own_config = experiment.isolation == "swap"
        self.config = user_config_folder() if in_own_config else config_folder(folder)
        self.home, self.tmp = folder / "home", temporary_folder(folder)
        self.programs = program_folders(experiment)
        self.shell = shell_environment(experiment, task.variant, task.prompt, folder, context.secrets)
        # Each of these means the run's own copy.
        live = [] if in_own_config else [user_config_folder(), Path.home() / ".claude"]
        self.copies = dict.fromkeys(live, self.config) | {
            Path(spelling): Path(copy.replace(CONFIG_FOLDER, str(self.config)))
            for spelling, copy in task.variant.redirects.items()
            if spelling.startswith("/")
        }

        self.writable = [self.workspace, self.tmp, self.home, *map(Path, self.extra.write)]
        self.readable = [*self.writable, folder / "plugins", *map(Path, self.extra.read)]
        if in_own_config:  # skills are often links into other folders
            shared = [project_folder(self.config, self.workspace), *(self.config / name for name in SHARED_CONFIG)]
            self.readable += [*shared, *(link.resolve() for link in self.config.glob("skills/*") if link.is_symlink())]
        else:
            self.readable.append(self.config)
        trees = {self.workspace: experiment.workspace_files(task.variant, task.prompt)}
        trees |= {folder / "plugins" / name: tree for name, tree in task.variant.plugins.items()}
        self.secret = [
            root / path for root, tree in trees.items() for path, file in tree.items() if file.kind == "concealed"
        ]
        self.secret += [self.config / "settings.json", self.config / ".claude.json"]

        files = [self.config / "settings.json", *(self.workspace / name for name in SETTINGS_FILES)]
        self.loaded_settings = [_read_settings(file) for file in files]
        self.secret_variables = {*KEYS, "CLAUDE_CODE_OAUTH_TOKEN", *context.secrets.variables}
        self.set_by_settings: set[str] = set()
        self.all_settings = [*self.loaded_settings, context.secrets.reveal(task.variant.settings)]
        for settings in self.all_settings:
            env = settings["env"] if isinstance(settings.get("env"), dict) else {}
            found = {name: str(value) for name, value in env.items() if holds_secret(name, str(value))}
            self.secret_variables |= found.keys()
            self.set_by_settings |= env.keys() - found.keys()
            context.secrets.add(found.values())

    @property
    def withheld(self) -> set[str]:
        """The variables that exist, but not for the shell."""
        from_settings = self.secret_variables - {*KEYS, "CLAUDE_CODE_OAUTH_TOKEN"} if self.is_sandboxed else set()
        return (self.shell.withheld | from_settings) - self.set_by_settings - self.shell.added.keys()

    @property
    def withheld_from_any_shell(self) -> set[str]:
        """The user's variables that commands start without. Claude Code's own aren't the user's, whatever they set."""
        names = (self.shell.withheld | self.shell.dropped) - self.set_by_settings
        names = {name for name in names if not name.startswith("CLAUDE") or name in self.secret_variables}
        return {name for name in names if name.isascii() and name.isidentifier()}

    @property
    def unset(self) -> set[str]:
        """Those and the secrets in settings, for the sandbox. It replaces the user's proxy with its own."""
        names = self.withheld_from_any_shell | self.secret_variables
        return {name for name in names if not PROXY.fullmatch(name)}

    @property
    def has_private_tmp(self) -> bool:
        return self.is_sandboxed and has_private_tmp(self.extra)

    @property
    def is_sandboxed(self) -> bool:
        return has_shell(self.agent) and is_confining(self.agent.sandbox)

    def sandbox(self) -> dict[str, Any] | None:
        if not self.is_sandboxed:
            return None
        unreadable = self.context.unreadable
        if not is_within(SYSTEM_TMP, self.readable):  # on Linux, an empty and writable folder takes its place
            unreadable = [SYSTEM_TMP, *unreadable]
        needed = toolchains_within(unreadable, self.programs)
        needed = [*needed, *shown_within(unreadable, [Path(executable()), SHELL_PREFIX])]
        # A folder that is hidden with its parent needn't be named to the model.
        shown = [*self.readable, *needed]
        unreadable = [one for one in unreadable if is_within(one, shown) or not is_within(one.parent, unreadable)]
        return {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {
                "disabled": False,
                "denyRead": [str(path) for path in (*unreadable, *self.secret)],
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
        """The folders that the user's real settings would let the shell write to."""
        settings = self.loaded_settings[0]
        rules = [
            match[1]
            for rule in strings_at(settings, "permissions", "allow")
            if (match := WIDENING_RULE.fullmatch(rule))
        ]
        names = strings_at(settings, "permissions", "additionalDirectories") + rules
        names += strings_at(settings, "sandbox", "filesystem", "allowWrite")
        paths = [locate(re.sub(r"^/+", "/", re.sub(r"[^/]*[*?\[].*", "", name)), self.workspace) for name in names]
        paths = [path for path in paths if not is_within(path, self.writable)]
        if above := next((path for path in paths if self.workspace.is_relative_to(path)), None):
            raise AgentError(
                "set_up",
                f"{self.config / 'settings.json'} lets commands write anywhere in {above}, which holds the workspaces. "
                "Set TMPDIR to another folder, or use isolation: private.",
            )
        return [str(path) for path in paths]


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError):  # Claude Code ignores a broken file too
        return {}
    return settings if isinstance(settings, dict) else {}


def strings_at(settings: Any, *keys: str) -> list[str]:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return [item for item in settings if isinstance(item, str)] if isinstance(settings, list) else []
