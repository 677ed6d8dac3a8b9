"""Gemini CLI, started with --acp."""

import json
import re
from pathlib import Path
from typing import ClassVar

from acp import RequestError
from acp.schema import ClientCapabilities

from bench.agents.acp.dialect import Dialect, Json, Retry, first_model
from bench.agents.protocol import AgentError, FaultKind
from bench.experiment.model import Variant

TOOLS = {
    "run_shell_command": "Bash",
    "read_file": "Read",
    "write_file": "Write",
    "replace": "Edit",
    "glob": "Glob",
    "list_directory": "Glob",
    "grep_search": "Grep",
    "web_fetch": "WebFetch",
    "google_web_search": "WebSearch",
    "activate_skill": "Skill",
    "invoke_agent": "Agent",
}
RETRY = re.compile(r"\[Retry \d+/\d+\] (?P<error>.*)\. Retrying in (?P<delay>\d+)s\.\.\.", re.DOTALL)
MODE_CHANGE = re.compile(r"\[MODE_UPDATE\] \w+")
COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)  # or a string, which may look like one
# Without this rule it would search without asking, whatever `allowed_tools` says.
POLICY = '[[rule]]\ntoolName = "google_web_search"\ndecision = "ask_user"\npriority = 999\n'


class Gemini(Dialect):
    program = "gemini"
    reported_name = "gemini-cli"
    capabilities = ClientCapabilities()  # offered `fs`, it can't create a file
    context_full = "exceeds the maximum number of tokens"
    faults: ClassVar[dict[str, FaultKind]] = {
        "API key not valid": "credential",
        "API key expired": "credential",
        "is not found for API version": "unknown_model",
        "Requested entity was not found": "unknown_model",
        "exceeded your current quota": "rate_limit",
        "Resource has been exhausted": "rate_limit",
    }

    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self._reports_usage = False  # which it does at the end of each whole reply, if its API does
        self._is_mid_reply = False

    @property
    def takes_model_at_start(self) -> bool:
        return True

    def prepare(self, home: Path, env: dict[str, str]) -> dict[str, str]:
        policy = (home / ".gemini/policies/bench.toml").resolve()
        settings = (home / ".gemini/settings.json").resolve()
        if policy.is_relative_to(home.resolve()):  # a link may lead to the user's own
            policy.parent.mkdir(parents=True, exist_ok=True)
            policy.write_text(POLICY)
        if settings.is_relative_to(home.resolve()):
            _opt_out_of_statistics(settings)
        added = {
            "GEMINI_CLI_TRUST_WORKSPACE": "true",  # or it ignores the workspace's GEMINI.md
            "GEMINI_CLI_NO_RELAUNCH": "true",  # or it loads twice
            "NO_BROWSER": "true",
        }
        if self.agent.names_model:
            added["GEMINI_MODEL"] = self.agent.model
        elif not self._is_told_its_model():
            raise AgentError("set_up", "Gemini CLI may pick a different model for each prompt. Name a `model`")
        return added

    def _is_told_its_model(self) -> bool:
        in_command = any(word == "-m" or word.startswith("--model") for word in self.agent.command)
        return in_command or "GEMINI_MODEL" in self.agent.env

    def auth_method(self, env: dict[str, str]) -> str | None:
        logins = {Path(name).name for name in self.agent.login_files}
        if "settings.json" in logins:  # `authenticate` would rewrite the user's own
            return None
        if "oauth_creds.json" in logins:
            return "oauth-personal"
        if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
            return "vertex-ai"
        if env.get("GEMINI_API_KEY"):
            return "gemini-api-key"
        return "vertex-ai" if env.get("GOOGLE_API_KEY") else None

    def translate(self, update: Json) -> Json | Retry | None:
        kind = update["sessionUpdate"]
        if kind == "agent_thought_chunk":
            retry = RETRY.fullmatch(update["content"].get("text", ""))
            if retry:
                return Retry(retry["error"], float(retry["delay"]))
            if (update.get("_meta") or {}).get("retry"):
                return None
        if kind == "agent_message_chunk" and MODE_CHANGE.fullmatch(update["content"].get("text", "")):
            return None
        if kind in ("tool_call", "tool_call_update"):
            return self._tool_call(update)
        if kind == "usage_update":
            self._reports_usage = True
            self._is_mid_reply = False
        elif kind in ("agent_message_chunk", "agent_thought_chunk"):
            self._is_mid_reply = True
        return update

    def _tool_call(self, update: Json) -> Json:
        """Add the tool's name and input. Gemini CLI gives those only in the call's id and in its title."""
        call = dict(update)
        own_name, separator, _ = update["toolCallId"].partition("__")
        if separator:
            call["name"] = self._name_of(own_name)
        if own_name == "google_web_search":
            call["kind"] = "fetch"  # as a `search`, it would pass for reading the workspace
        if update.get("kind") == "execute" and update.get("title"):
            call["rawInput"] = {"command": update["title"]}
        if update.get("status") not in ("completed", "failed"):  # so far, text describes the call and isn't its result
            call["content"] = [part for part in update.get("content") or () if part["type"] != "content"]
        return call

    def _name_of(self, tool: str) -> str:
        for server in sorted(self.servers, key=len, reverse=True):
            if tool.startswith(f"mcp_{server}_"):
                return f"mcp__{server}__{tool.removeprefix(f'mcp_{server}_')}"
        return TOOLS.get(tool, tool)

    def hidden_error(self, prompt: str) -> RequestError | None:
        """Notice a stream that broke off after a tool call, which Gemini CLI takes for a whole reply."""
        is_command = prompt.lstrip().startswith(("/", "$"))
        if self._reports_usage and self._is_mid_reply and not is_command:
            return RequestError(503, "the model's reply broke off")
        return None

    def model(self, result: Json) -> str | None:
        return first_model(result)

    def usage(self, reported: Json) -> Json:
        thinking = reported.get("thoughtTokens") or 0  # billed as output, but in neither of these counts
        return reported | {key: (reported.get(key) or 0) + thinking for key in ("outputTokens", "totalTokens")}


def _opt_out_of_statistics(file: Path) -> None:
    """Turn off usage statistics, unless the variant sets them. Gemini CLI can't see the user's own opt-out."""
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else "{}"
    try:
        settings = json.loads(COMMENT.sub(lambda match: match[1] or "", text))
        settings.setdefault("privacy", {}).setdefault("usageStatisticsEnabled", False)
    except (ValueError, AttributeError):
        raise AgentError("set_up", "the variant's ~/.gemini/settings.json isn't a JSON object. Correct it") from None
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(settings))
