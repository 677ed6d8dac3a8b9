"""Turns an agent's updates into a transcript."""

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
        self.turn = Turn(prompt="")  # not in the transcript: what comes before the first prompt is no reply
        self.clock = TurnClock(0, 0)
        self.rounds = 0  # of tool calls, which is as near as the protocol comes to counting model calls
        self.heard_at = 0.0
        self.malformed: str | None = None
        self.session: str | None = None
        self.retry: Retry | None = None  # the latest, until a model call succeeds
        self.retried_for = 0.0  # seconds since the first of those retries
        self._first_retry_at = 0.0
        self._kept_steps = 0  # how many of the turn's steps came from model calls that ended well
        self._size = 0
        self._has_running_total = False  # of tokens
        self._reported_cost: float | None = None
        self._calls: dict[str, ToolCall] = {}
        self._message_key: object = None

    def begin(self, prompt: str, clock: TurnClock) -> None:
        self.turn = Turn(prompt=prompt)
        self.clock = clock
        self.rounds = 0
        self.heard_at = 0
        self._calls = {}
        self.transcript.turns.append(self.turn)
        self._keep_steps()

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
            result = event.message.get("result")
            if event.message.get("method") == "session/update":
                if self.session in (None, event.message["params"]["sessionId"]):
                    self._update(event.message["params"]["update"])
            elif isinstance(result, dict) and "stopReason" in result:
                self._add_tokens(self.dialect.usage(result.get("usage") or {}))
                self.transcript.model = self.dialect.model(result) or self.transcript.model
        except (LookupError, TypeError, AttributeError, ValueError):
            self.malformed = json.dumps(event.message)[:200]

    def _update(self, sent: dict[str, Any]) -> None:
        self.heard_at = self.clock.spent
        update = self.dialect.translate(sent)
        if update is None:
            return
        if isinstance(update, Retry):
            self._drop_failed_call(update)
            return
        kind = update["sessionUpdate"]
        if kind in CHUNKS:
            self._chunk(CHUNKS[kind], update)
        elif kind in ("tool_call", "tool_call_update"):
            self._tool_call(update)
            self._keep_steps()
        elif kind == "plan":
            self._add(Step(kind="plan", text=_checklist(update["entries"])), update)
        elif kind == "usage_update":
            self._keep_steps()
            meta = update.get("_meta") or {}
            if meta.get("_claude/rateLimit"):
                self.on_usage(SubscriptionUsage.of(meta["_claude/rateLimit"]))
            self.transcript.model = meta.get("_claude/model") or self.transcript.model
            self._running_totals(update)

    def _keep_steps(self) -> None:
        """Keep the steps and the time so far, whatever becomes of the next model call."""
        self.retry = None
        self._kept_steps = len(self.turn.steps)
        self.clock.asked()

    def _drop_failed_call(self, retry: Retry) -> None:
        """Drop the partial reply of a failed model call, and stop its time from counting."""
        if self.retry is None:
            self._first_retry_at = time.monotonic()
        self.retry = retry
        self.retried_for = time.monotonic() - self._first_retry_at
        del self.turn.steps[self._kept_steps :]
        self.clock.retrying(retry.delay)
        self.heard_at = self.clock.spent + retry.delay

    def _add(self, step: Step, update: dict[str, Any]) -> Step:
        step.at = self.clock.spent
        step.in_subagent = bool(_claude_meta(update).get("parentToolUseId"))
        self._size += len(step.text) + 100
        self.turn.steps.append(step)
        return step

    def _chunk(self, kind: Any, update: dict[str, Any]) -> None:
        """Add text to the last step if it continues that, or else to a new step."""
        text = _text(update["content"])
        message_key = (update.get("messageId"), _claude_meta(update).get("parentToolUseId"))
        continues = self.turn.steps and self.turn.steps[-1].kind == kind and message_key == self._message_key
        if not continues:
            self._add(Step(kind=kind), update)
        step = self.turn.steps[-1]
        step.text += text
        if "\udc00" <= text[:1] <= "\udfff":  # the second half of an emoji
            step.text = step.text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        self._size += len(text)
        self._message_key = message_key

    def asked_about(self, tool_call: dict[str, Any]) -> ToolCall:
        """Record what a request for permission says of its tool call."""
        update = self.dialect.translate(tool_call | {"sessionUpdate": "tool_call_update"})
        assert isinstance(update, dict)
        return self._tool_call(update)

    def _tool_call(self, update: dict[str, Any]) -> ToolCall:
        """Record a new tool call, or a change to one. Each update holds only the fields that changed."""
        call = self._calls.get(update["toolCallId"]) or self._new_call(update)
        step = call.step
        content = update.get("content") or []
        locations = update.get("locations") or []
        call.kind = update.get("kind") or call.kind
        call.title = update.get("title") or call.title
        call.name = update.get("name") or _claude_meta(update).get("toolName") or call.name
        call.paths += [part["path"] for part in (*locations, *content) if part.get("path")]
        step.tool = str(call.name or NAMES.get(call.kind) or call.title or call.kind)

        raw_input = update.get("rawInput")
        if raw_input is not None:
            step.input = raw_input if isinstance(raw_input, dict) else {"input": raw_input}
        for part in content:
            if part["type"] == "diff" and not step.input:
                step.input = {"file_path": part["path"], "content": part["newText"]}
        output = _tool_output(update.get("rawOutput"), content)
        if output is not None:
            step.text = output
            self._size += len(output)

        if update.get("status") in ("completed", "failed"):
            step.failed = update["status"] == "failed"
            step.seconds = self.clock.spent - step.at
            if not step.input:
                reads_a_file = call.kind == "read" and call.paths
                step.input = {"file_path": call.paths[0]} if reads_a_file else {"title": call.title}
        return call

    def _new_call(self, update: dict[str, Any]) -> ToolCall:
        if not self.is_using_a_tool and not _claude_meta(update).get("parentToolUseId"):
            self.rounds += 1
        call = ToolCall(self._add(Step(kind="tool", input={}), update))
        self._calls[update["toolCallId"]] = call
        return call

    def denied(self, tool: str, path: str) -> None:
        """Record a refused file request. It belongs to the tool call under way, if there is one."""
        under_way = (call.step for call in reversed(self._calls.values()) if call.step.seconds is None)
        step = next(under_way, None) or self._add(Step(kind="tool", tool=tool, input={"file_path": path}), {})
        step.denied = True

    def _add_tokens(self, usage: dict[str, int]) -> None:
        """Add a turn's tokens, unless the agent keeps a running total itself."""
        if not self._has_running_total:
            added = _tokens(usage)
            totals = {name: count + getattr(added, name) for name, count in self.transcript.tokens}
            self.transcript.tokens = Tokens(**totals)

    def _running_totals(self, update: dict[str, Any]) -> None:
        total = update.get("cumulativeUsage")
        if total:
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
    """Read token counts. Agents differ on whether `inputTokens` holds the cached ones, so the total is preferred."""
    output = usage.get("outputTokens") or 0
    read = usage.get("cachedReadTokens") or 0
    written = usage.get("cachedWriteTokens") or 0
    total = usage.get("totalTokens")
    uncached = max(total - output - read - written, 0) if total else usage.get("inputTokens") or 0
    return Tokens(input=uncached, output=output, cache_read=read, cache_write=written)


def _checklist(entries: list[dict[str, Any]]) -> str:
    lines = []
    for entry in entries:
        box = "[x]" if entry["status"] == "completed" else "[ ]"
        lines.append(f"- {box} {entry['content']}")
    return "\n".join(lines)


def _tool_output(raw_output: Any, content: list[dict[str, Any]]) -> str | None:
    """Return a tool's result as text, or None if the update has none."""
    shown = "\n".join(_text(part["content"]) for part in content if part["type"] == "content")
    if isinstance(raw_output, str):
        return raw_output
    if shown:
        return shown
    return None if raw_output is None else json.dumps(raw_output, ensure_ascii=False)


def _text(block: dict[str, Any]) -> str:
    if block["type"] != "text":
        return f"[{block['type']}]"
    if not isinstance(block["text"], str):
        raise TypeError("the text isn't a string")  # `observe` reports the update as malformed
    return block["text"]


def _claude_meta(update: dict[str, Any]) -> dict[str, Any]:
    return (update.get("_meta") or {}).get("claudeCode") or {}
