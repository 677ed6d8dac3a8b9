"""What bench asks of an agent, and the ways in which a call can fail."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from bench.experiment.model import AgentConfig, Experiment, Prompt, Variant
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
STATUSES: dict[int, FaultKind] = {
    401: "credential",
    403: "credential",
    404: "unknown_model",
    408: "outage",
    409: "outage",
    429: "rate_limit",
}
CONTEXT_FULL = ("prompt_too_long", "blocking_limit")  # Claude Code's reasons for ending a turn
STOP_REASONS: dict[str | None, Ending] = {  # those of the Messages API that end a reply early
    "max_tokens": "output_cap",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
}
SPEND_LIMIT = re.compile(r"API usage limits|spend_limit_(reached|exceeded)|Budget has been exceeded", re.IGNORECASE)


class AgentError(Exception):
    """A call that gave no result. It is never stored or scored. running/pool/fault_policy.py says what follows."""

    def __init__(self, kind: FaultKind, message: str, *, cost_usd: float | None = 0, wait: float | None = None) -> None:
        super().__init__(" ".join(message.split()))
        self.kind = kind
        self.cost_usd = cost_usd
        self.wait = wait  # seconds, if the API asked for a pause
        self.records: dict[str, bytes] = {}  # as in RunRequest

    def __reduce__(self) -> tuple[Any, ...]:
        return AgentError, (self.kind, str(self)), vars(self)


def fault_kind(status: int | None, message: str, name: str | None = None) -> FaultKind:
    """Classify an API's error by its words, Claude Code's `name` for it, or its status. No status means no reply."""
    if SPEND_LIMIT.search(message):
        return "spend_limit"
    if name in ERRORS:
        return ERRORS[name]
    if status == 402 or "credit balance" in message.lower():
        return "billing"
    if status is not None and 400 <= status < 500:
        return STATUSES.get(status, "rejected")
    return "outage"


@dataclass(frozen=True)
class SubscriptionUsage:
    """A subscription's state, as a reply reported it."""

    windows: dict[str, Window]
    has_overage: bool  # going past a limit would be billed rather than refused
    limited_until: float | None

    @classmethod
    def of(cls, info: dict[str, Any]) -> "SubscriptionUsage":
        """Read one of Claude Code's rate-limit events."""
        windows = {
            name: Window(used=window["utilization"], resets_at=window["resetsAt"])
            for name, window in (info.get("unifiedWindows") or {}).items()
            if window.get("utilization") is not None and window.get("resetsAt")
        }
        limited_until = None
        if info["status"] == "rejected":
            limited_until = info.get("resetsAt") or time.time() + 900
            limit = info.get("rateLimitType")
            if limit and limit not in windows:
                windows[limit] = Window(used=1, resets_at=limited_until)
        has_overage = info.get("overageStatus") in ("allowed", "allowed_warning")
        return cls(windows, has_overage, limited_until)


@dataclass
class AgentContext:
    """What all calls of one invocation share."""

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
    settings: AgentConfig
    system: str
    text: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class StructuredResponse:
    value: Any  # None if the model didn't reply in JSON
    cost_usd: float | None


class Agent(Protocol):
    needs_folder: bool

    async def run(self, request: RunRequest) -> Transcript: ...

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse: ...

    async def close(self) -> None: ...
