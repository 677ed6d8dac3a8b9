"""The hook that holds every tool call to what a run may touch.

Permission rules can't do it: an allow rule in any loaded settings file would widen them.
"""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from claude_agent_sdk import HookContext, HookInput, HookJSONOutput

from bench.agents.claude_code.confinement.permissions import SHELL_TOOLS, Permissions, strings_at
from bench.agents.claude_code.files import config_folder
from bench.agents.host.paths import folded, is_open, is_within
from bench.agents.host.temporary import SYSTEM_TMP, private_tmp
from bench.content.files import locate

READ_TOOLS = ("Read", "Glob", "Grep", "LSP")
WRITE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
CLOCK_TICK_NS = 10_000_000  # of the file system, within which two changes get the same time
OUTWARD_TOOLS = ("mcp__*", "*McpResource*", "WebFetch", "WebSearch", "RemoteTrigger", "PushNotification", "Artifact*")


class ToolHook:
    def __init__(self, permissions: Permissions) -> None:
        self.permissions = permissions
        self.agent = permissions.agent

    async def before_tool(self, event: HookInput, tool_use_id: str | None, context: HookContext) -> HookJSONOutput:
        call: Any = event
        tool = call["tool_name"]
        cwd = Path(call["cwd"])
        try:
            arguments = self._redirected(tool, call["tool_input"], cwd)
            refusal = self._refusal(tool, arguments, cwd)
        except (OSError, ValueError, TypeError, AttributeError):  # a hook that fails would let the call through
            return _decision("deny", "Denied: this call's arguments are malformed.")
        if refusal:
            return _decision("deny", f"Denied: {refusal}")
        if tool in (*SHELL_TOOLS, *WRITE_TOOLS):
            self._mark_first_action()
        if tool not in (*READ_TOOLS, *WRITE_TOOLS):
            return {}
        # Nobody is there to say yes to a skill's own files, or to a folder that the experiment opened.
        opened = self.permissions.readable if tool in READ_TOOLS else self.permissions.writable
        outside_workspace = [path for path in opened if path != self.permissions.workspace]
        is_opened = is_within(_target(arguments, cwd), outside_workspace)
        is_redirected = arguments is not call["tool_input"]
        if is_redirected:
            return _decision("allow" if is_opened else "deny", "This path means the run's own copy.", arguments)
        return _decision("allow", "This folder is open to the run.") if is_opened else {}

    def _mark_first_action(self) -> None:
        """Note when the agent first acts. prefix.sh starts no MCP server once a workspace file is newer than that."""
        mark = self.permissions.folder / "private/first-action"
        if not mark.exists():
            mark.touch()
            before = mark.stat().st_mtime_ns - CLOCK_TICK_NS
            os.utime(mark, ns=(before, before))

    def _redirected(self, tool: str, arguments: dict[str, Any], cwd: Path) -> dict[str, Any]:
        """Point a file tool at what the shell would find. Claude Code itself keeps the real home and the real /tmp."""
        key = next((key for key in PATH_KEYS if arguments.get(key)), None)
        if tool not in (*READ_TOOLS, *WRITE_TOOLS) or key is None:
            return arguments
        path = locate(arguments[key], cwd)
        if is_within(path, self.permissions.readable):
            return arguments
        for live, copy in self.permissions.copies.items():
            if path.is_relative_to(live):
                return arguments | {key: str(copy / path.relative_to(live))}
        if path.is_relative_to(Path.home()):
            private = self.permissions.home / path.relative_to(Path.home())
            is_there = private.exists() and private.resolve().is_relative_to(self.permissions.home)
            return arguments | {key: str(private)} if is_there else arguments
        is_hidden = is_within(path, self.permissions.context.unreadable)
        if self.permissions.has_private_tmp and SYSTEM_TMP in path.parents and not is_hidden:
            return arguments | {key: str(private_tmp(self.permissions.folder) / path.relative_to(SYSTEM_TMP))}
        return arguments

    def _refusal(self, tool: str, arguments: dict[str, Any], cwd: Path) -> str | None:
        """Return why the call is denied, in words for the model, or None."""
        if not self.agent.sandbox:
            return None
        hidden = self.permissions.context.unreadable
        if tool in SHELL_TOOLS:
            if not self.permissions.is_sandboxed:
                return "shell commands are unavailable in this session."
            if "command" not in arguments or self._leaves_sandbox(arguments["command"]):
                return "this command would run outside the sandbox."
        elif tool in READ_TOOLS:
            target = _target(arguments, cwd)
            if not is_open(target, self.permissions.readable, [*hidden, *self.permissions.secret_files]):
                return "that path is outside the working directory."
        elif tool in WRITE_TOOLS:
            target = _target(arguments, cwd)
            if not is_open(
                target, [*self.permissions.writable, config_folder(self.permissions.folder) / "plans"], hidden
            ):
                return "that path is outside the working directory."
            # Claude Code would reload such a file, and run its hooks unconfined.
            if folded(target).match(".claude/settings*.json"):
                return "Claude Code's settings can't be changed in this session."
        elif any(fnmatchcase(tool, pattern) for pattern in OUTWARD_TOOLS) and not self._is_allowed(tool, arguments):
            return "this tool is not permitted in this session."
        return None

    def _is_allowed(self, tool: str, arguments: dict[str, Any]) -> bool:
        for rule in self.agent.allowed_tools:
            domain = re.fullmatch(r"WebFetch\(domain:(.+)\)", rule)
            if domain:
                host = re.match(r"\w+://([^/:@?#\\]+)(?::\d+)?(?:[/?#]|$)", arguments.get("url", ""))
                if tool == "WebFetch" and host and fnmatchcase(host[1], domain[1]):
                    return True
            elif fnmatchcase(tool, rule) or tool.startswith(f"{rule}__"):
                return True
        return False

    def _leaves_sandbox(self, command: str) -> bool:
        """Tell whether the command names a program that loaded settings exclude from the sandbox."""
        excluded = []
        for settings in self.permissions.loaded_settings:
            excluded += strings_at(settings, "sandbox", "excludedCommands")
        programs = [re.split(r"[:\s]", rule.strip())[0] for rule in excluded]
        unquoted = re.sub(r"[\\'\"]", "", command)
        words = re.findall(r"[^\s;&|()`]+", unquoted)
        return any(fnmatchcase(word, program) for word in words for program in programs)


def _decision(decision: str, reason: str, arguments: dict[str, Any] | None = None) -> HookJSONOutput:
    output: Any = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    if arguments:
        output["updatedInput"] = arguments
    return {"hookSpecificOutput": output}


def _target(arguments: dict[str, Any], cwd: Path) -> Path:
    """Return the real path that a file tool's call is about."""
    name = next((arguments[key] for key in PATH_KEYS if arguments.get(key)), ".")
    pattern = "" if "output_mode" in arguments else arguments.get("pattern", "")
    if pattern.startswith(("/", "~/", "../")) and "path" not in arguments:  # a glob can name its own folder
        name = re.sub(r"[^/]*[*?\[{].*", "", pattern)
    return Path(os.path.realpath(locate(name, cwd)))
