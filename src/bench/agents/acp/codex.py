"""Codex, through the adapter @agentclientprotocol/codex-acp."""

import json
import re
import time
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar

from acp import RequestError
from acp.schema import ClientCapabilities

from bench.agents.acp.dialect import Dialect, Json, Retry, first_model
from bench.agents.credentials import OWN_KEYS
from bench.agents.protocol import AgentError, FaultKind
from bench.experiment.model import Variant

QUOTA_EXCEEDED = -32003
UNKNOWN_RESET_SECONDS = 900
# Codex passes on a 400 as the API's own message, with no status. It words the failures that are worth a retry itself.
TRANSIENT = re.compile(
    r"stream (disconnected|closed)|connection|high demand|at capacity|overloaded|timed out|incomplete response"
    r"|error while reading|internal error|try again",
    re.IGNORECASE,
)


class Codex(Dialect):
    program = "codex"
    reported_name = "@agentclientprotocol/codex-acp"
    capabilities = ClientCapabilities.model_validate({"session": {"notices": {}}})  # or warnings join the reply
    context_full = "ran out of room in the model's context window"
    faults: ClassVar[dict[str, FaultKind]] = {"rate limit": "rate_limit", "model_not_found": "unknown_model"}

    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self._adapter_text = ""  # what the adapter itself, and not the model, has said in this turn
        self._has_failed = False
        self._outputs: dict[str, str] = {}  # by tool call
        self._mcp_calls: set[str] = set()

    def prepare(self, home: Path, env: dict[str, str]) -> dict[str, str]:
        config: Json = {"allow_login_shell": False}  # with an empty home, /etc/profile would have the last word on PATH
        try:
            config |= json.loads(env.get("CODEX_CONFIG") or "{}")
        except (ValueError, TypeError):
            raise AgentError("set_up", "CODEX_CONFIG in `env` isn't a JSON object. Correct it") from None
        if not self._allows("WebSearch"):  # the API does the search, so bench would never be asked
            config["web_search"] = "disabled"
        return {"CODEX_CONFIG": json.dumps(config), "NO_BROWSER": "1"}

    def auth_method(self, env: dict[str, str]) -> str | None:
        if self.agent.login_files:  # `authenticate` would write the key over the user's login
            return None
        return "api-key" if any(map(env.get, OWN_KEYS["codex"])) else None

    def modes(self, *, is_confined: bool) -> list[str]:
        """Choose between Codex's sandbox and bench's. Inside bench's, Codex's own fails every command silently."""
        mode = self.agent.permission_mode
        if self.agent.sandbox:
            problem = self._why_not_full_access(is_confined=is_confined)
            if problem:
                raise AgentError("set_up", f"{problem}, or set `sandbox: false` to leave Codex to its own sandbox")
            return ["agent-full-access"]
        if mode == "bypassPermissions":
            return ["agent-full-access"]
        return ["read-only"] if mode == "plan" else ["workspace-write"]  # in `agent`, a model would answer for bench

    def _why_not_full_access(self, *, is_confined: bool) -> str | None:
        if not is_confined:
            return "bench's sandbox is unavailable. Run `bench doctor` to see why"
        if self.agent.permission_mode == "plan":
            return "Codex can't be kept read-only inside bench's sandbox. Remove `permission_mode`"
        if self.agent.permission_mode == "bypassPermissions":
            return None
        missing = [] if self._allows("Bash") else ["Bash"]
        for server in self.servers:
            if not self._allows(f"mcp__{server}") and not self._allows(f"mcp__{server}__*"):
                missing.append(f"mcp__{server}")
        if missing:
            return f"in bench's sandbox Codex never asks to use a tool. Add {', '.join(missing)} to `allowed_tools`"
        return None

    def _allows(self, tool: str) -> bool:
        return any(fnmatchcase(tool, rule) for rule in self.agent.allowed_tools)

    def translate(self, update: Json) -> Json | Retry | None:
        kind = update["sessionUpdate"]
        if kind == "agent_message_chunk" and not update.get("messageId"):  # whatever the model says has an id
            self._adapter_text += update["content"].get("text", "")
            return None
        if kind in ("tool_call", "tool_call_update"):
            return self._tool_call(update)
        codex_meta = (update.get("_meta") or {}).get("codex") or {}
        if "threadStatus" in codex_meta:
            self._has_failed = codex_meta["threadStatus"]["type"] == "systemError"
        error = codex_meta.get("error") or {}
        if error.get("willRetry"):
            return Retry(error.get("additionalDetails") or error["message"])
        return update

    def _tool_call(self, update: Json) -> Json:
        """Give the call Claude Code's name for the tool, and gather a command's output, which comes in pieces."""
        call = dict(update)
        call_id = update["toolCallId"]
        meta = update.get("_meta") or {}
        if update.get("name") in ("exec_command", "write_stdin"):
            del call["name"]  # its `kind` says whether the command reads, searches or does anything else
        raw_input = update.get("rawInput") or {}
        if meta.get("is_mcp_tool_call") and "server" in raw_input:
            self._mcp_calls.add(call_id)
            call["name"] = f"mcp__{raw_input['server']}__{raw_input['tool']}"
        if call_id in self._mcp_calls:
            call["kind"] = "other"  # as `execute`, it would be allowed with Bash
            call["rawInput"] = raw_input.get("arguments")
        diffs = [part for part in update.get("content") or () if part["type"] == "diff"]
        if diffs and all(diff.get("oldText") is None for diff in diffs):
            call["name"] = "Write"
        if "terminal_output_delta" in meta:
            self._outputs[call_id] = self._outputs.get(call_id, "") + meta["terminal_output_delta"]["data"]
        if call_id in self._outputs and update.get("status") in ("completed", "failed"):
            call["rawOutput"] = self._outputs.pop(call_id)
        return call

    def model(self, result: Json) -> str | None:
        return first_model(result)

    def usage(self, reported: Json) -> Json:
        return reported | {"totalTokens": 0}  # after a full context it is the window's size

    def hidden_error(self, prompt: str) -> RequestError | None:
        words = self._adapter_text.strip()
        self._adapter_text = ""
        answers_a_command = prompt.lstrip().startswith("/")  # such as /status
        if not self._has_failed and (answers_a_command or not words):
            return None
        status = 503 if not words or TRANSIENT.search(words) else 400
        return RequestError(status, words or "the turn failed")

    def fault(self, error: RequestError) -> AgentError:
        if error.code != QUOTA_EXCEEDED:
            return super().fault(error)
        message = f"the agent said: {error}"
        resets_at = error.data.get("resetsAt") if isinstance(error.data, dict) else None
        if resets_at:
            wait = datetime.fromisoformat(resets_at).timestamp() - time.time()
            return AgentError("usage_limit", message, wait=wait)
        if "hit your usage limit" in message:
            return AgentError("usage_limit", message, wait=UNKNOWN_RESET_SECONDS)
        return AgentError("billing", message)
