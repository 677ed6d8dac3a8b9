"""The hook that holds every tool call to a run's bounds.

Permission rules can't do it: an allow rule in any loaded settings file would widen them.
"""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from claude_agent_sdk import HookContext, HookInput, HookJSONOutput

from bench.agents.claude_code.bounds import SHELL_TOOLS, Bounds, strings_at
from bench.agents.sandbox import is_within
from bench.experiment.files import locate

READ_TOOLS = ("Read", "Glob", "Grep", "LSP")
WRITE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
OUTWARD_TOOLS = ("mcp__*", "*McpResource*", "WebFetch", "WebSearch", "RemoteTrigger", "PushNotification", "Artifact*")


class Guard:
    def __init__(self, bounds: Bounds) -> None:
        self.bounds, self.agent = bounds, bounds.agent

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
            opened = (
                self.bounds.readable if call["tool_name"] in READ_TOOLS else list(map(Path, self.bounds.extra.write))
            )
            if is_within(
                _target(call["tool_input"], Path(call["cwd"])), [p for p in opened if p != self.bounds.workspace]
            ):
                return _decision("allow", "This folder is open to the run.")
        return {}

    def refusal(self, tool: str, arguments: dict[str, Any], cwd: Path) -> str | None:
        if not self.agent.sandbox:
            return None
        if tool in SHELL_TOOLS:
            if not self.bounds.is_sandboxed:
                return "shell commands are unavailable in this session."
            if "command" not in arguments or self._leaves_sandbox(arguments["command"]):
                return "this command would run outside the sandbox."
        elif tool in READ_TOOLS:
            target = _target(arguments, cwd)
            if not is_within(target, self.bounds.readable) or target in self.bounds.secret:
                return "that path is outside the working directory."
        elif tool in WRITE_TOOLS:
            if not is_within(
                target := _target(arguments, cwd), [*self.bounds.writable, self.bounds.folder / "config/plans"]
            ):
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
        excluded = [
            rule for one in self.bounds.loaded_settings for rule in strings_at(one, "sandbox", "excludedCommands")
        ]
        programs = [re.split(r"[:\s]", rule.strip())[0] for rule in excluded]
        words = re.findall(r"[^\s;&|()`]+", re.sub(r"[\\'\"]", "", command))
        return any(fnmatchcase(word, program) for word in words for program in programs)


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
