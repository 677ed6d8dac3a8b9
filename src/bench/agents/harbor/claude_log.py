"""Claude Code's own output in a trial, which says more about a failure than Harbor's exception does."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.agents.protocol import CONTEXT_FULL, ERRORS, FaultKind, SubscriptionUsage, fault_kind


@dataclass
class ClaudeLog:
    exists: bool = False
    api_fault: FaultKind | None = None  # if it ended on the API's error, or amid retries
    is_context_full: bool = False
    cache_writes: int = 0  # tokens, which Harbor counts as plain input
    usage: list[SubscriptionUsage] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "ClaudeLog":
        path = folder / "claude-code.txt"
        if not path.is_file() or path.is_symlink():
            return cls()
        log = cls(exists=True)
        with path.open("rb") as lines:
            for line in lines:
                with suppress(
                    ValueError, LookupError, TypeError, AttributeError
                ):  # the file also has lines that are no events
                    log._record(json.loads(line))
        return log

    def _record(self, event: dict[str, Any]) -> None:
        if event["type"] == "rate_limit_event":
            self.usage.append(SubscriptionUsage.of(event["rate_limit_info"]))
        elif event["type"] == "result":
            self.is_context_full = event.get("terminal_reason") in CONTEXT_FULL
            models = (event.get("modelUsage") or {}).values()
            self.cache_writes = sum(model["cacheCreationInputTokens"] for model in models)
            status = event.get("api_error_status")
            if status:
                kind = fault_kind(status, event.get("result") or "")
                if kind == "spend_limit" or not self.api_fault:
                    self.api_fault = kind
        elif event.get("subtype") == "api_retry":
            self.api_fault = fault_kind(event.get("error_status"), "", event.get("error"))
        elif event["type"] in ("assistant", "user"):
            self.api_fault = ERRORS.get(event.get("error"))
