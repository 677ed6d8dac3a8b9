"""What a run may touch. Claude Code's sandbox holds the shell, and a hook holds every other tool.

Permission rules can't do it: an allow rule in any loaded settings file would widen them.
"""

import json
import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from claude_agent_sdk import HookContext, HookInput, HookJSONOutput

from bench.agents.access import KEYS
from bench.agents.protocol import Fault, Surroundings, Task
from bench.agents.sandbox import why_no_sandbox
from bench.experiment.draft import patched
from bench.experiment.files import locate, user_config_folder
from bench.experiment.schema import Sandbox
from bench.experiment.secrets import holds_secret

SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")
READ_TOOLS = ("Read", "Glob", "Grep", "LSP")
WRITE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
OUTWARD_TOOLS = ("mcp__*", "*McpResource*", "WebFetch", "WebSearch", "RemoteTrigger", "PushNotification", "Artifact*")
SHARED_CONFIG = ("skills", "agents", "commands", "rules", "plugins", "output-styles", "shell-snapshots", "plans")
WIDENING_RULE = re.compile(r"(?:Edit|Write)\(((?://|~|\.\.)[^*?\[)]*).*")


def without_wider_rights(settings: dict[str, Any]) -> dict[str, Any]:
    removed: dict[str, Any] = {"sandbox": None}
    if isinstance(settings.get("permissions"), dict):
        allow = [rule for rule in _strings(settings, "permissions", "allow") if not WIDENING_RULE.fullmatch(rule)]
        removed["permissions"] = {"additionalDirectories": None, "allow": allow}
    narrowed: dict[str, Any] = patched(settings, removed)
    return narrowed


class Bounds:
    def __init__(self, task: Task, folder: Path, surroundings: Surroundings) -> None:
        self.agent, self.folder, self.surroundings = task.variant.agent, folder, surroundings
        self.workspace = folder / "workspace"
        self.extra = self.agent.sandbox if isinstance(self.agent.sandbox, Sandbox) else Sandbox()
        experiment = surroundings.experiment
        in_own_config = experiment.isolation == "swap"
        self.config = user_config_folder() if in_own_config else folder / "config"

        self.writable = [self.workspace, folder / "tmp", *map(Path, self.extra.write)]
        self.readable = [*self.writable, folder / "plugins", *map(Path, self.extra.read)]
        if in_own_config:  # skills are often links into other folders
            shared = [self.config / name for name in SHARED_CONFIG]
            self.readable += [*shared, *(link.resolve() for link in self.config.glob("skills/*") if link.is_symlink())]
        else:
            self.readable.append(self.config)
        trees = {self.workspace: experiment.workspace_files(task.variant, task.prompt)}
        trees |= {folder / "plugins" / name: tree for name, tree in task.variant.plugins.items()}
        self.secret = [
            root / path for root, tree in trees.items() for path, file in tree.items() if file.kind == "concealed"
        ]
        self.secret.append(self.config / "settings.json")

        files = [self.config / "settings.json", self.workspace / ".claude/settings.json"]
        self.loaded_settings = [_read_settings(file) for file in files]
        self.secret_variables = {*KEYS, "CLAUDE_CODE_OAUTH_TOKEN", *surroundings.secrets.variables}
        for settings in (*self.loaded_settings, surroundings.secrets.reveal(task.variant.settings)):
            env = settings["env"] if isinstance(settings.get("env"), dict) else {}
            found = {name: str(value) for name, value in env.items() if holds_secret(name, str(value))}
            self.secret_variables |= found.keys()
            surroundings.secrets.add(found.values())

    def sandbox(self) -> dict[str, Any] | None:
        has_shell = self.agent.tools is None or any(tool in self.agent.tools for tool in (*SHELL_TOOLS, "default"))
        if not self.agent.sandbox or not has_shell or why_no_sandbox():
            return None
        unreadable = self.surroundings.unreadable
        toolchains = _toolchains(tuple(os.get_exec_path()), tuple(unreadable))
        return {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {
                "disabled": False,
                "denyRead": [str(path) for path in (*unreadable, *self.secret)],
                "allowRead": [str(path) for path in (*self.readable, *toolchains)],
                "allowManagedReadPathsOnly": True,
                "allowWrite": self.extra.write,
                "denyWrite": self._opened_by_settings(),
            },
            "network": {
                "allowedDomains": self.extra.network,
                "allowManagedDomainsOnly": True,
                "allowAllUnixSockets": False,
            },
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in sorted(self.secret_variables)]},
        }

    def _opened_by_settings(self) -> list[str]:
        """The folders that the user's real settings would let the shell write to."""
        settings = self.loaded_settings[0]
        rules = [
            match[1] for rule in _strings(settings, "permissions", "allow") if (match := WIDENING_RULE.fullmatch(rule))
        ]
        names = _strings(settings, "permissions", "additionalDirectories") + rules
        names += _strings(settings, "sandbox", "filesystem", "allowWrite")
        paths = [locate(re.sub(r"^/+", "/", re.sub(r"[^/]*[*?\[].*", "", name)), self.workspace) for name in names]
        paths = [path for path in paths if not _within(path, self.writable)]
        if above := next((path for path in paths if self.workspace.is_relative_to(path)), None):
            raise Fault(
                "set_up",
                f"{self.config / 'settings.json'} lets commands write anywhere in {above}, which holds the workspaces. "
                "Set TMPDIR to another folder, or use isolation: private.",
            )
        return [str(path) for path in paths]

    async def before_tool(self, event: HookInput, tool_use_id: str | None, context: HookContext) -> HookJSONOutput:
        call: Any = event
        try:
            refusal = self.refusal(call["tool_name"], call["tool_input"], Path(call["cwd"]))
        except (OSError, ValueError, TypeError, AttributeError):  # a hook that fails would let the call through
            refusal = "this call's arguments are malformed."
        if refusal:
            return _decision("deny", f"Denied: {refusal}")
        if call["tool_name"] in (*READ_TOOLS, *WRITE_TOOLS):
            # Nobody is there to say yes to a skill's own files, or to a folder that the experiment opened.
            opened = self.readable if call["tool_name"] in READ_TOOLS else list(map(Path, self.extra.write))
            if _within(_target(call["tool_input"], Path(call["cwd"])), [p for p in opened if p != self.workspace]):
                return _decision("allow", "This folder is open to the run.")
        return {}

    def refusal(self, tool: str, arguments: dict[str, Any], cwd: Path) -> str | None:
        if not self.agent.sandbox:
            return None
        if tool in SHELL_TOOLS:
            if why_no_sandbox():
                return "shell commands are unavailable in this session."
            if "command" not in arguments or self._leaves_sandbox(arguments["command"]):
                return "this command would run outside the sandbox."
        elif tool in READ_TOOLS:
            target = _target(arguments, cwd)
            if not _within(target, self.readable) or target in self.secret:
                return "that path is outside the working directory."
        elif tool in WRITE_TOOLS:
            if not _within(target := _target(arguments, cwd), [*self.writable, self.folder / "config/plans"]):
                return "that path is outside the working directory."
            if target.match(".claude/settings*.json"):  # Claude Code would reload it, and run its hooks unconfined
                return "Claude Code's settings can't be changed in this session."
        elif any(fnmatchcase(tool, pattern) for pattern in OUTWARD_TOOLS) and not self._is_allowed(tool, arguments):
            return "this tool is not permitted in this session."
        return None

    def _is_allowed(self, tool: str, arguments: dict[str, Any]) -> bool:
        for rule in self.agent.allowed_tools:
            if domain := re.fullmatch(r"WebFetch\(domain:(.+)\)", rule):
                host = re.match(r"\w+://([^/:@?#\\]+)(?::\d+)?(?:[/?#]|$)", arguments.get("url", ""))
                if tool == "WebFetch" and host and fnmatchcase(host[1], domain[1]):
                    return True
            elif fnmatchcase(tool, rule) or tool.startswith(f"{rule}__"):
                return True
        return False

    def _leaves_sandbox(self, command: str) -> bool:
        excluded = [rule for one in self.loaded_settings for rule in _strings(one, "sandbox", "excludedCommands")]
        programs = [re.split(r"[:\s]", rule.strip())[0] for rule in excluded]
        words = re.findall(r"[^\s;&|()`]+", re.sub(r"[\\'\"]", "", command))
        return any(fnmatchcase(word, program) for word in words for program in programs)


@cache
def _toolchains(search_path: tuple[str, ...], hidden: tuple[Path, ...]) -> list[Path]:
    """Programs on PATH must still start when they lie in a hidden folder, as a project's virtual environment does."""
    folders = [path for path in map(Path, search_path) if _within(path, hidden) and path not in hidden]
    return [folder.parent if (folder.parent / "pyvenv.cfg").exists() else folder for folder in folders]


def _decision(decision: Any, reason: str) -> HookJSONOutput:
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        }
    }


def _target(arguments: dict[str, Any], cwd: Path) -> Path:
    name = next(
        (arguments[key] for key in ("file_path", "filePath", "notebook_path", "path") if arguments.get(key)), "."
    )
    pattern = "" if "output_mode" in arguments else arguments.get("pattern", "")
    if pattern.startswith(("/", "~/", "../")) and "path" not in arguments:  # a glob can name its own folder
        name = re.sub(r"[^/]*[*?\[{].*", "", pattern)
    return Path(os.path.realpath(locate(name, cwd)))


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) or path.is_relative_to(os.path.realpath(folder)) for folder in folders)


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError):  # Claude Code reports a broken file, which stops the batch
        return {}
    return settings if isinstance(settings, dict) else {}


def _strings(settings: Any, *keys: str) -> list[str]:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return [item for item in settings if isinstance(item, str)] if isinstance(settings, list) else []
