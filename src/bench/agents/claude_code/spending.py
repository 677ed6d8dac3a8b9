"""Holds one Claude Code process to the budget."""

import asyncio
from contextlib import suppress
from typing import Any

from claude_agent_sdk import Message, StreamEvent, SystemMessage

from bench.agents.claude_code.recorder import ClaudeCodeRecorder
from bench.agents.protocol import AgentError
from bench.agents.spend_meter import SpendMeter

ANSWER_SECONDS = 5


class Spending:
    """Asks Claude Code for its cost after each model call. By itself it reports that only at the end of a turn."""

    def __init__(self, recorder: ClaudeCodeRecorder) -> None:
        self.recorder = recorder
        self.meter = SpendMeter()
        self.client: Any = None
        self._reading: asyncio.Task[None] | None = None
        # Set once a call has been held back. The turn then seems to end well, but it is incomplete.
        self._refusal: str | None = None

    async def before_turn(self) -> None:
        if self.recorder.transcript.turns:
            await self._finish_reading()
            await self.meter.report(self.recorder.transcript.cost_usd)
            self.meter.check()

    async def after_tools(self, event: Any, tool_use_id: str | None, context: Any) -> Any:
        """Stop the agent if the budget is spent. This is the PostToolBatch hook, so the next model call waits."""
        await self._read()
        self._refusal = self._refusal or self.meter.refusal
        return {"continue_": False} if self._refusal else {}

    async def on_message(self, message: Message) -> None:
        """Raise an AgentError once the budget has stopped the run."""
        if self._refusal:
            raise AgentError("over_budget", self._refusal)
        if isinstance(message, StreamEvent) and message.event["type"] == "message_stop":
            # Not awaited: the answer comes down the same pipe as the messages, which must go on being read.
            self._reading = asyncio.create_task(self._read())
        elif isinstance(message, SystemMessage) and message.data.get("status") == "requesting":
            await self._finish_reading()  # a call that follows no tool, such as one that a Stop hook asks for
            self.meter.check()

    async def catch_up(self) -> None:
        """Count what a background subagent has spent since the last result, in a turn that was cut short."""
        if self.recorder.transcript.cost_usd is not None:
            self._reading = asyncio.create_task(self._read())
            await self._finish_reading()
            self.recorder.take_totals()

    async def _finish_reading(self) -> None:
        if self._reading:
            await asyncio.wait([self._reading], timeout=ANSWER_SECONDS)

    def stop(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self) -> None:
        request = {"subtype": "get_usage", "skip_behaviors": True}  # or it would scan every transcript on disk
        with suppress(Exception):  # the SDK raises plain Exception once the process is gone, and the run says why
            usage = await self.client._query._send_control_request(request)
            self.recorder.totals.update(usage["session"]["model_usage"])
        await self.meter.report(self.recorder.totals.cost(self.recorder.transcript.model))
