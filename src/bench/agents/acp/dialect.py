"""What bench expects of any ACP agent. gemini.py and codex.py say how those two differ."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from acp import RequestError
from acp.schema import ClientCapabilities, FileSystemCapabilities

from bench.agents.protocol import ERRORS, SPEND_LIMIT, AgentError, FaultKind, fault_kind
from bench.experiment.model import Variant

Json = dict[str, Any]

AUTH_REQUIRED = -32000
INVALID_REQUEST = -32600
HTTP_STATUS = re.compile(r"\b(?:error|status|code|http)\W{1,4}([45]\d\d)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Retry:
    """The agent's notice that a model call failed, and that it will try again in `delay` seconds."""

    error: str
    delay: float = 0


def first_model(result: Json) -> str | None:
    """Return the first model in the usage list that Gemini CLI and Codex add to a prompt's result."""
    quota = (result.get("_meta") or {}).get("quota") or {}
    models = (entry["model"] for entry in quota.get("model_usage") or ())
    return next((model for model in models if model != "auto"), None)


class Dialect:
    """The behaviour of a standard ACP agent. Each run has its own instance."""

    program: ClassVar[str] = ""  # as `command` names it
    reported_name: ClassVar[str] = ""  # as the agent introduces itself
    capabilities: ClassVar = ClientCapabilities(fs=FileSystemCapabilities(read_text_file=True, write_text_file=True))
    context_full: ClassVar[str] = "Prompt is too long"  # words of the error
    faults: ClassVar[dict[str, FaultKind]] = {}  # by words of the error, where its HTTP status is absent or misleads

    def __init__(self, variant: Variant) -> None:
        self.agent = variant.agent
        self.servers = list(variant.mcp_servers)

    @property
    def takes_model_at_start(self) -> bool:
        """Whether `model` goes through the environment, and not through the session's options."""
        return self.agent.is_claude

    @property
    def reports_tokens(self) -> bool:
        """Whether the agent is known to report tokens. If so, a turn with none made no model call."""
        return self.agent.is_claude or bool(self.program)

    def prepare(self, home: Path, env: dict[str, str]) -> dict[str, str]:
        """Write the files that the agent needs in its home, and return the variables to add to `env`."""
        return {}

    def auth_method(self, env: dict[str, str]) -> str | None:
        """Return the method to `authenticate` with, if the agent needs that request."""
        return None

    def modes(self, *, is_confined: bool) -> list[str]:
        """Return the modes that fit `permission_mode`, best first."""
        if self.agent.permission_mode == "plan":
            return ["plan", "read-only"]
        if self.agent.permission_mode == "bypassPermissions":
            return ["bypassPermissions", "yolo", "full-access"]
        return ["default"]  # the agent asks, and bench's client decides

    def translate(self, update: Json) -> Json | Retry | None:
        """Return the update as the recorder knows it, or None if it doesn't come from the model."""
        return update

    def usage(self, reported: Json) -> Json:
        """Return a turn's token counts, with thinking counted as output."""
        return reported

    def model(self, result: Json) -> str | None:
        """Return the model that answered a prompt, if the result says. It may not be the one asked for."""
        return None

    def hidden_error(self, prompt: str) -> RequestError | None:
        """Return the error behind a turn that the agent ended as if all were well."""
        return None

    def fault(self, error: RequestError) -> AgentError:
        """Classify an error of the agent or of its API."""
        data = error.data if isinstance(error.data, dict) else {}
        message = f"the agent said: {error} {data.get('details') or data.get('message') or ''}".strip()
        if error.code == AUTH_REQUIRED:
            return AgentError(
                "credential", f"{message.rstrip('.')}. Name its key in `env`, or its login in `login_files`"
            )
        if error.code == INVALID_REQUEST:  # such as /clear, to Claude's adapter
            return AgentError("rejected", message)
        if SPEND_LIMIT.search(message):
            return AgentError("spend_limit", message)
        if str(data.get("errorKind")) in ERRORS:
            return AgentError(ERRORS[data["errorKind"]], message)
        for words, kind in self.faults.items():
            if words.lower() in message.lower():
                return AgentError(kind, message)
        status_match = HTTP_STATUS.search(message)
        status = int(status_match[1]) if status_match else error.code
        return AgentError(fault_kind(status, message), message)
