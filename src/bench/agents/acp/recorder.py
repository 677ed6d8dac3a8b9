"""An agent's updates, turned into a transcript."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from acp.connection import StreamDirection, StreamEvent

from bench.agents.acp.dialect import Dialect, Retry
from bench.agents.prices import run_cost
from bench.agents.protocol import SubscriptionUsage
from bench.agents.turn_clock import TurnClock
from bench.store.records import MAX_TRANSCRIPT_BYTES, Step, Tokens, Transcript, Turn

# Checks and metrics know tools by Claude Code's names. An agent that gives no name of its own gets these.
NAMES = {"read": "Read", "edit": "Edit", "search": "Grep", "execute": "Bash", "fetch": "WebFetch"}
CHUNKS = {"agent_message_chunk": "text", "agent_thought_chunk": "thinking"}


@dataclass
class ToolCall:
    step: Step
    kind: str = "other"
    title: str = ""
    name: str | None = None
    paths: list[str] = field(default_factory=list)


class AcpRecorder:
    def __init__(self, dialect: Dialect, on_usage: Callable[[SubscriptionUsage], None]) -> None:
        self.dialect = dialect
        self.on_usage = on_usage
        self.transcript = Transcript(is_verified=False)
        self.turn, self.clock = Turn(prompt=""), TurnClock(0, 0)  # what comes before the first prompt is no reply
        self.rounds = 0  # of tool calls, which is as near as the protocol comes to counting model calls
        self.heard_at = 0.0
        self.malformed: str | None = None
        self.session: str | None = None
        self.retry: Retry | None = None  # the latest, until a model call succeeds
        self.retried_for = 0.0  # seconds since the first of those retries
        self._first_retry_at = 0.0
        self._settled = 0  # how many of the turn's steps came from model calls that ended well
        self._size = 0
        self._has_running_total = False  # of tokens
        self._reported_cost: float | None = None
        self._calls: dict[str, ToolCall] = {}
        self._message: object = None

    def begin(self, prompt: str, clock: TurnClock) -> None:
        self.turn, self.clock, self.rounds, self.heard_at, self._calls = Turn(prompt=prompt), clock, 0, 0, {}
        self.transcript.turns.append(self.turn)
        self._settle()

    @property
    def is_too_large(self) -> bool:
        return self._size > MAX_TRANSCRIPT_BYTES

    @property
    def is_using_a_tool(self) -> bool:
        return any(call.step.seconds is None and not call.step.denied for call in self._calls.values())

    def observe(self, event: StreamEvent) -> None:
        if event.direction is not StreamDirection.INCOMING:
            return
        try:
            if event.message.get("method") == "session/update":
                if self.session in (None, event.message["params"]["sessionId"]):
                    self._update(event.message["params"]["update"])
            elif isinstance(result := event.message.get("result"), dict) and "stopReason" in result:
                self._count(self.dialect.usage(result.get("usage") or {}))
                self.transcript.model = self.dialect.model(result) or self.transcript.model
        except (LookupError, TypeError, AttributeError, ValueError):
            self.malformed = json.dumps(event.message)[:200]

    def _update(self, sent: dict[str, Any]) -> None:
        self.heard_at = self.clock.spent
        update = self.dialect.translate(sent)
        if update is None:
            return
        if isinstance(update, Retry):
            self._take_back(update)
            return
        kind = update["sessionUpdate"]
        if kind in CHUNKS:
            self._chunk(CHUNKS[kind], update)
        elif kind in ("tool_call", "tool_call_update"):
            self._tool_call(update)
            self._settle()
        elif kind == "plan":
            lines = (
                f"- [{'x' if one['status'] == 'completed' else ' '}] {one['content']}" for one in update["entries"]
            )
            self._add(Step(kind="plan", text="\n".join(lines)), update)
        elif kind == "usage_update":
            self._settle()
            if limits := (update.get("_meta") or {}).get("_claude/rateLimit"):
                self.on_usage(SubscriptionUsage.of(limits))
            self.transcript.model = (update.get("_meta") or {}).get("_claude/model") or self.transcript.model
            self._running_totals(update)

    def _settle(self) -> None:
        """Keep the steps and the time so far, whatever becomes of the next model call."""
        self.retry = None
        self._settled = len(self.turn.steps)
        self.clock.asked()

    def _take_back(self, retry: Retry) -> None:
        """Drop a failed model call's half of a reply, and stop its time from counting."""
        if self.retry is None:
            self._first_retry_at = time.monotonic()
        self.retry = retry
        self.retried_for = time.monotonic() - self._first_retry_at
        del self.turn.steps[self._settled :]
        self.clock.retrying(retry.delay)
        self.heard_at = self.clock.spent + retry.delay

    def _add(self, step: Step, update: dict[str, Any]) -> Step:
        step.at, step.in_subagent = self.clock.spent, bool(_claudes(update).get("parentToolUseId"))
        self._size += len(step.text) + 100
        self.turn.steps.append(step)
        return step

    def _chunk(self, kind: Any, update: dict[str, Any]) -> None:
        text, message = _text(update["content"]), (update.get("messageId"), _claudes(update).get("parentToolUseId"))
        if not (self.turn.steps and self.turn.steps[-1].kind == kind and message == self._message):
            self._add(Step(kind=kind), update)
        self.turn.steps[-1].text += text
        if "\udc00" <= text[:1] <= "\udfff":  # the second half of an emoji
            step = self.turn.steps[-1]
            step.text = step.text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        self._size, self._message = self._size + len(text), message

    def asked_about(self, tool_call: dict[str, Any]) -> ToolCall:
        """Record what a request for permission says of its tool call."""
        update = self.dialect.translate(tool_call | {"sessionUpdate": "tool_call_update"})
        assert isinstance(update, dict)
        return self._tool_call(update)

    def _tool_call(self, update: dict[str, Any]) -> ToolCall:
        """Each update holds only the fields that changed."""
        if (call := self._calls.get(update["toolCallId"])) is None:
            self.rounds += not self.is_using_a_tool and not _claudes(update).get("parentToolUseId")
            call = self._calls[update["toolCallId"]] = ToolCall(self._add(Step(kind="tool", input={}), update))
        step, content = call.step, update.get("content") or []
        call.kind, call.title = update.get("kind") or call.kind, update.get("title") or call.title
        call.name = update.get("name") or _claudes(update).get("toolName") or call.name
        call.paths += [one["path"] for one in (*(update.get("locations") or ()), *content) if one.get("path")]
        step.tool = str(call.name or NAMES.get(call.kind) or call.title or call.kind)
        if (given := update.get("rawInput")) is not None:
            step.input = given if isinstance(given, dict) else {"input": given}
        for diff in (one for one in content if one["type"] == "diff" and not step.input):
            step.input = {"file_path": diff["path"], "content": diff["newText"]}
        said = "\n".join(_text(one["content"]) for one in content if one["type"] == "content")
        if isinstance(output := update.get("rawOutput"), str) or said or output is not None:
            step.text = output if isinstance(output, str) else said or json.dumps(output, ensure_ascii=False)
            self._size += len(step.text)
        if update.get("status") in ("completed", "failed"):
            step.failed, step.seconds = update["status"] == "failed", self.clock.spent - step.at
            is_of_a_file = call.kind == "read" and call.paths
            step.input = step.input or ({"file_path": call.paths[0]} if is_of_a_file else {"title": call.title})
        return call

    def denied(self, tool: str, path: str) -> None:
        """A file request that was refused, which belongs to the tool call under way if there is one."""
        under_way = (call.step for call in reversed(self._calls.values()) if call.step.seconds is None)
        step = next(under_way, None) or self._add(Step(kind="tool", tool=tool, input={"file_path": path}), {})
        step.denied = True

    def _count(self, usage: dict[str, int]) -> None:
        """Add a turn's tokens, unless the agent keeps a running total itself."""
        if not self._has_running_total:
            turn = _tokens(usage)
            self.transcript.tokens = Tokens(**{name: n + getattr(turn, name) for name, n in self.transcript.tokens})

    def _running_totals(self, update: dict[str, Any]) -> None:
        if total := update.get("cumulativeUsage"):
            self.transcript.tokens = _tokens(total)
            self._has_running_total = True
        cost = update.get("cost")
        if cost and cost["currency"] == "USD":
            self._reported_cost = float(cost["amount"])

    def forget_totals(self) -> None:
        """Make the totals unknown, since those of the earlier turns would pass for the whole run's."""
        self.transcript.tokens = Tokens()
        self.transcript.cost_usd = self.cost

    @property
    def cost(self) -> float | None:
        """What the agent has reported so far, at the experiment's price."""
        transcript = self.transcript
        return run_cost(self._reported_cost, transcript.tokens, transcript.model, self.dialect.agent.price)


def _tokens(usage: dict[str, int]) -> Tokens:
    """Agents differ on whether `inputTokens` holds the cached ones. The total holds everything."""
    output, read, written = (usage.get(f"{key}Tokens") or 0 for key in ("output", "cachedRead", "cachedWrite"))
    total = usage.get("totalTokens")
    uncached = max(total - output - read - written, 0) if total else usage.get("inputTokens") or 0
    return Tokens(input=uncached, output=output, cache_read=read, cache_write=written)


def _text(block: dict[str, Any]) -> str:
    return "" + block["text"] if block["type"] == "text" else f"[{block['type']}]"


def _claudes(update: dict[str, Any]) -> dict[str, Any]:
    return (update.get("_meta") or {}).get("claudeCode") or {}
