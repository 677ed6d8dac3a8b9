"""Claude Code's own output in a trial, which says more about a failure than Harbor's exception does."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.agents.protocol import CONTEXT_FULL, ERRORS, FaultKind, Usage, fault_kind


@dataclass
class ClaudeLog:
    exists: bool = False
    api_fault: FaultKind | None = None  # if it ended on the API's error, or amid retries
    is_context_full: bool = False
    usage: list[Usage] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "ClaudeLog":
        path = folder / "claude-code.txt"
        if not (log := cls(path.is_file() and not path.is_symlink())).exists:
            return log
        with path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, LookupError, TypeError, AttributeError):  # its errors go there too
                    log._take(json.loads(line))
        return log

    def _take(self, event: dict[str, Any]) -> None:
        if event["type"] == "rate_limit_event":
            self.usage.append(Usage.of(event["rate_limit_info"]))
        elif event["type"] == "result":
            self.is_context_full = event.get("terminal_reason") in CONTEXT_FULL
            if status := event.get("api_error_status"):
                self.api_fault = self.api_fault or fault_kind(status, event.get("result") or "")
        elif event.get("subtype") == "api_retry":
            self.api_fault = ERRORS.get(event.get("error")) or fault_kind(event.get("error_status"), "")
        elif event["type"] in ("assistant", "user"):
            self.api_fault = ERRORS.get(event.get("error"))
