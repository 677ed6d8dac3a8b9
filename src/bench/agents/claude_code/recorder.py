"""Turns Claude Code's messages into a transcript. An API error arrives like an answer, and is raised instead."""

import re
import time
from collections.abc import Callable
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    ContentBlock,
    ConversationResetMessage,
    Message,
    RateLimitEvent,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from bench.agents.claude_code.load_check import LoadCheck
from bench.agents.claude_code.totals import Totals
from bench.agents.protocol import CONTEXT_FULL, STOP_REASONS, AgentContext, AgentError, SubscriptionUsage, fault_kind
from bench.agents.structured_replies import EARLY_ENDINGS
from bench.agents.turn_clock import TurnClock
from bench.experiment.model import AgentConfig
from bench.store.records import MAX_TRANSCRIPT_BYTES, Step, Transcript, Turn

LONG_RETRY_AFTER = 60  # Claude Code gives up at once on a longer retry-after, without saying how long it was
SANDBOX_FAILED = re.compile(r"Sandbox is required but failed|Exit code 1\n(bwrap|apply-seccomp): ")


class TooLarge(Exception):
    """The transcript has grown past what a run may store."""


class ClaudeCodeRecorder:
    def __init__(self, settings: AgentConfig, context: AgentContext, load_check: LoadCheck | None = None) -> None:
        self.context = context
        self.load_check = load_check
        self.transcript = Transcript(cost_usd=0)
        self.totals = Totals(settings.price)
        self.structured_output: Any = None
        self.is_question = False
        self.is_interrupted = False  # by bench; later messages only add text and cost
        self.background_commands: set[str] = set()  # those that are still running
        self.on_reply: Callable[[], None] = lambda: None
        self._calls: dict[str, Step] = {}
        self._size = 0
        self._has_replied = False
        self._has_retried = False
        self._error: AssistantMessage | None = None
        self._limited_until: float | None = None
        self._streaming_id: str | None = None
        self._broken_ids: set[str | None] = set()
        self._recorded_ids: set[str | None] = set()

    def begin(self, prompt: str, clock: TurnClock) -> None:
        self.turn = Turn(prompt=prompt, is_command=True)  # until the model is called
        self.clock = clock
        self.transcript.turns.append(self.turn)

    def finish(self) -> None:
        self.turn.seconds = max(self.clock.spent, 0)
        if self.turn.ending == "completed" and not self.turn.is_command and not "".join(self.turn.texts).strip():
            self.turn.ending = "empty"

    def record(self, message: Message) -> None:
        match message:
            case StreamEvent(parent_tool_use_id=None):
                self._stream_event(message.event)
            case AssistantMessage():
                self._assistant(message)
            case UserMessage(content=list() as blocks):
                results = [block for block in blocks if isinstance(block, ToolResultBlock)]
                self._tool_results(results)
                if results and message.parent_tool_use_id:
                    self.clock.asked(message.parent_tool_use_id)
            case ResultMessage():
                self._result(message)
            case ConversationResetMessage():
                self.totals.carry_over()
            case RateLimitEvent():
                self._usage(message.rate_limit_info.raw)
            case SystemMessage() if not self.is_interrupted:
                self._system(message.subtype, message.data)
        if self.is_interrupted:
            return
        if self._broken_ids & self._recorded_ids:  # what follows would repeat or continue half a reply
            raise AgentError("outage", "the reply was cut off")
        if self._size > MAX_TRANSCRIPT_BYTES:
            raise TooLarge

    def _stream_event(self, event: dict[str, Any]) -> None:
        if event["type"] != "ping":
            self.clock.heard()
        if event["type"] == "message_start":
            self._streaming_id = event["message"]["id"]
            self.transcript.cost_usd = None  # unknown until the next result
            self.on_reply()
        elif event["type"] == "message_delta":
            self._streaming_id = None
            self.clock.answered()
            ending = STOP_REASONS.get(event["delta"].get("stop_reason"))
            if ending and self.is_question and not self.is_interrupted:  # Claude Code would pay to ask again
                raise AgentError(*EARLY_ENDINGS[ending])
        elif event["type"] == "message_stop" and self._streaming_id:  # Claude Code closes a broken stream itself
            self._broken_ids.add(self._streaming_id)

    def _system(self, subtype: str, data: dict[str, Any]) -> None:
        if subtype == "init" and not self.transcript.agent_version:
            self.transcript.agent_version = f"Claude Code {data['claude_code_version']}"
            self.transcript.model = data["model"]
            if self.load_check:
                self.load_check.on_start(data)
        elif subtype == "status" and data.get("status") == "requesting":
            if self._limited_until and not self.context.experiment.pacing.allow_overage:
                raise self._usage_limit("going on would be billed as overage")
            self.turn.is_command = False
            self.clock.asked()
        elif subtype == "status" and "Error during compaction" in data.get("compact_error", ""):
            if self._limited_until:
                raise self._usage_limit(data["compact_error"])
            raise AgentError("outage", data["compact_error"])
        elif subtype == "task_started" and data.get("task_type") == "local_agent":
            self.clock.asked(data.get("tool_use_id") or data["task_id"])
        elif subtype == "task_started" and data.get("task_type") == "local_bash":
            self.background_commands.add(data["task_id"])
        elif subtype == "task_updated" and data.get("patch", {}).get("status") in ("completed", "failed", "killed"):
            self.background_commands.discard(data["task_id"])
        elif subtype == "task_notification":
            self.background_commands.discard(data["task_id"])
            self.clock.answered(data.get("tool_use_id") or data["task_id"])
        elif subtype == "api_retry":
            self._retry(data)
        elif data.get("tag") == "settings_not_in_effect" and self.load_check:
            self.load_check.on_unused_settings(data["content"])
        elif subtype == "hook_response" and self.load_check:
            self.load_check.on_hook_end(data)

    def _retry(self, data: dict[str, Any]) -> None:
        """Let Claude Code retry a failed call, or raise so that the pool deals with it."""
        status = data.get("error_status")
        delay = data["retry_delay_ms"] / 1000
        kind = fault_kind(status, "", data.get("error"))
        self._has_retried = True
        # A login gets one retry, in which Claude Code refreshes it. Other faults go to the pool, which backs off for
        # all runs. But once a reply has been paid for, waiting here saves what the run has cost so far.
        may_retry = data["attempt"] <= 1 if kind == "credential" else self._has_replied
        if not may_retry:
            message = f"the API answered {status}" if status else "the API didn't answer, or the connection broke"
            raise AgentError(kind, message, wait=delay)
        self.clock.retrying(delay)
        self.context.on_throttle()

    def _assistant(self, message: AssistantMessage) -> None:
        in_subagent = message.parent_tool_use_id is not None
        if message.model == "<synthetic>":  # Claude Code's own words
            if message.error and not in_subagent:
                self._error = message
            elif message.error and not self.is_interrupted and not _is_models_doing(message):
                raise self._agent_error(message, None)
            return
        self._has_replied = True
        self.turn.is_command = False
        self._recorded_ids.add(message.message_id)
        caller = message.parent_tool_use_id
        if not caller:
            self.transcript.model = message.model
            self._error = None
        # A subagent's stream isn't passed on, so only its finished blocks can drive the clock.
        elif any(isinstance(block, ToolUseBlock) for block in message.content):
            self.clock.answered(caller)
        else:
            self.clock.heard(caller)
        for block in message.content:
            self._block(block, in_subagent=in_subagent)

    def _block(self, block: ContentBlock, *, in_subagent: bool) -> None:
        step = Step(kind="text", at=self.clock.spent, in_subagent=in_subagent)
        if isinstance(block, TextBlock):
            step.text = block.text
        elif isinstance(block, ThinkingBlock):
            step.kind = "thinking"
            step.text = block.thinking
        elif isinstance(block, ToolUseBlock):
            step.kind = "tool"
            step.tool = block.name
            step.input = block.input
            self._calls[block.id] = step
        else:
            return
        self._size += len(step.text) + len(str(step.input))
        self.turn.steps.append(step)

    def _tool_results(self, results: list[ToolResultBlock]) -> None:
        for result in results:
            step = self._calls.get(result.tool_use_id)
            if not step:
                continue
            parts = result.content if isinstance(result.content, list) else [{"text": result.content or ""}]
            step.text = "\n".join(part.get("text", f"[{part.get('type')}]") for part in parts)
            step.failed = bool(result.is_error)
            step.seconds = max(self.clock.spent - step.at, 0)
            step.denied = "<sandbox_violations>" in step.text
            self._size += len(step.text)
            if step.failed and not self.is_interrupted and SANDBOX_FAILED.match(step.text):
                raise AgentError("set_up", f"{step.text} Run `bench doctor`, or set `sandbox: false`")

    def _usage(self, raw: dict[str, Any]) -> None:
        usage = SubscriptionUsage.of(raw)
        self.context.on_usage(usage)
        self._limited_until = usage.limited_until

    def _result(self, result: ResultMessage) -> None:
        self.clock.answered()
        self.structured_output = result.structured_output
        self.totals.update(result.model_usage)
        self.take_totals()
        for denial in result.permission_denials or ():
            if denial["tool_use_id"] in self._calls:
                self._calls[denial["tool_use_id"]].denied = True
        error = self._error
        self._error = None
        if self.is_interrupted:
            return
        if not (result.is_error or error):
            if result.result and not self.turn.is_command and not self.turn.texts:  # a forked skill's reply
                self.turn.steps.append(Step(kind="text", at=self.clock.spent, text=result.result))
            return
        if result.subtype in ("error_max_turns", "error_max_structured_output_retries"):
            self.turn.ending = "turn_cap"
        elif error and _is_models_doing(error):
            self.turn.ending = "refused" if error.stop_reason == "refusal" else "output_cap"
        elif result.terminal_reason in CONTEXT_FULL and self._has_replied:
            self.turn.ending = "context_full"
        elif error:
            raise self._agent_error(error, result.api_error_status)
        else:
            raise AgentError("outage", f"Claude Code ended with {result.subtype}: {result.errors or result.result}")

    def take_totals(self) -> None:
        self.transcript.tokens = self.totals.tokens
        self.transcript.cost_usd = self.totals.cost(self.transcript.model)

    def _agent_error(self, error: AssistantMessage, status: int | None) -> AgentError:
        text = " ".join(block.text for block in error.content if isinstance(block, TextBlock))
        kind = fault_kind(status, text, error.error)
        if kind == "rate_limit" and self._limited_until:
            return self._usage_limit(text)
        if kind == "rate_limit" and not self._has_retried:
            return AgentError(kind, text, wait=LONG_RETRY_AFTER)
        return AgentError(kind, text)

    def _usage_limit(self, message: str) -> AgentError:
        return AgentError("usage_limit", message, wait=(self._limited_until or 0) - time.time())


def _is_models_doing(error: AssistantMessage) -> bool:
    """Tell whether the model caused the error, by refusing or by writing too much. Such a turn is scored."""
    return error.stop_reason == "refusal" or str(error.error) == "max_output_tokens"
