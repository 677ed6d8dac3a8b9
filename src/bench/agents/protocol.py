"""What bench asks of an agent, and the ways in which a call can fail."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from bench.experiment.model import AgentConfig as AgentSettings
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.secrets.placeholders import Secrets
from bench.store.records import Ending, Transcript, Window

FaultKind = Literal[
    "rate_limit",
    "outage",
    "unusable_reply",
    "judge_cut_off",
    "judge_refused",
    "rejected",
    "usage_limit",
    "credential",
    "billing",
    "spend_limit",
    "over_budget",
    "unknown_model",
    "wrong_load",
    "set_up",
]

ERRORS: dict[str | None, FaultKind] = {  # by Claude Code's name for each
    "authentication_failed": "credential",
    "billing_error": "billing",
    "model_not_found": "unknown_model",
    "rate_limit": "rate_limit",
}
CONTEXT_FULL = ("prompt_too_long", "blocking_limit")  # its reasons for ending a turn
STOP_REASONS: dict[str | None, Ending] = {  # those of the Messages API that end a reply early
    "max_tokens": "output_cap",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
}
SPEND_LIMIT = re.compile(r"API usage limits|spend_limit_(reached|exceeded)|Budget has been exceeded", re.IGNORECASE)


class AgentError(Exception):
    """A call that gave no result. It is never stored or scored as an answer; running/policy.py says what follows."""

    def __init__(self, kind: FaultKind, message: str, *, cost_usd: float | None = 0, wait: float | None = None) -> None:
        super().__init__(" ".join(message.split()))
        self.kind, self.cost_usd, self.wait = kind, cost_usd, wait
        self.records: dict[str, bytes] = {}  # as for a task

    def __reduce__(self) -> tuple[Any, ...]:
        return AgentError, (self.kind, str(self)), vars(self)


def fault_kind(status: int | None, message: str, name: str | None = None) -> FaultKind:
    """Classify an API's error by its words, Claude Code's `name` for it, or its status. With none, it never came."""
    if SPEND_LIMIT.search(message):
        return "spend_limit"
    if name in ERRORS:
        return ERRORS[name]
    if status == 402 or "credit balance" in message.lower():
        return "billing"
    known: dict[int | None, FaultKind] = {401: "credential", 403: "credential", 404: "unknown_model", 429: "rate_limit"}
    is_ours = status is not None and 400 <= status < 500 and status not in (408, 409)
    return known.get(status, "rejected" if is_ours else "outage")


@dataclass(frozen=True)
class SubscriptionUsage:
    """A subscription's state, as a reply reported it."""

    windows: dict[str, Window]
    has_overage: bool  # going past a limit would be billed rather than refused
    limited_until: float | None

    @classmethod
    def of(cls, info: dict[str, Any]) -> "SubscriptionUsage":
        """From one of Claude Code's rate-limit events."""
        windows = {
            name: Window(used=window["utilization"], resets_at=window["resetsAt"])
            for name, window in (info.get("unifiedWindows") or {}).items()
            if window.get("utilization") is not None and window.get("resetsAt")
        }
        until = (info.get("resetsAt") or time.time() + 900) if info["status"] == "rejected" else None
        if until and (limit := info.get("rateLimitType")) and limit not in windows:
            windows[limit] = Window(used=1, resets_at=until)
        return cls(windows, info.get("overageStatus") in ("allowed", "allowed_warning"), until)


@dataclass
class AgentContext:
    """What all calls of one sitting share."""

    experiment: Experiment
    secrets: Secrets
    unreadable: list[Path]
    rehearsal_url: str | None
    on_usage: Callable[[SubscriptionUsage], None]
    on_throttle: Callable[[], None]


@dataclass(eq=False)
class RunRequest:
    variant: Variant
    prompt: Prompt
    folder: Path | None  # holds the prepared `workspace`, for agents that need a folder
    blobs: dict[str, bytes] = field(default_factory=dict)  # filled with the content that the transcript refers to
    records: dict[str, bytes] = field(default_factory=dict)  # and with the agent's own files to keep, by path
    so_far: Transcript | None = None  # the transcript while it grows, for whoever watches


@dataclass(frozen=True)
class StructuredRequest:
    settings: AgentSettings
    system: str
    text: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class StructuredResponse:
    value: Any  # None if the model didn't reply in JSON
    cost_usd: float | None


class Agent(Protocol):
    needs_folder: bool

    async def run(self, task: RunRequest) -> Transcript: ...

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse: ...

    async def close(self) -> None: ...
