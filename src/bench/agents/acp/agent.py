"""Runs an ACP agent, with a new process and session for each run."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import RequestError
from acp.client import ClientSideConnection
from acp.schema import TextContentBlock
from pydantic import ValidationError

from bench.agents import slash_commands
from bench.agents.acp.client import Client
from bench.agents.acp.launch import prepare
from bench.agents.acp.process import started
from bench.agents.acp.recorder import AcpRecorder
from bench.agents.acp.session import open_session
from bench.agents.host.shell_environment import notes_on_withheld
from bench.agents.host.write_files import check_ancestors
from bench.agents.protocol import (
    AgentContext,
    AgentError,
    RunRequest,
    StructuredRequest,
    StructuredResponse,
    SubscriptionUsage,
)
from bench.agents.simulated.model import reply_under
from bench.agents.spend_meter import SpendMeter
from bench.agents.turn_clock import TICK, TurnClock
from bench.store.records import Ending, Loaded, Step, Tokens, Transcript, Turn

WIND_DOWN_SECONDS = 3
RETRY_SECONDS = 300  # how long an agent may retry one model call; some would never give up
COMPACTS = re.compile(r"/(compact|compress|clear)( .*)?")
ENDINGS: dict[str, Ending] = {"max_tokens": "output_cap", "max_turn_requests": "turn_cap", "refusal": "refused"}

logging.getLogger("acp").addHandler(logging.NullHandler())  # users get what matters as AgentErrors
logging.getLogger("acp").propagate = False


class Acp:
    needs_folder = True

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.stall_after = context.experiment.pacing.stall_after
        self._has_started: set[str] = set()  # the variants whose agent has opened a session at least once

    async def run(self, request: RunRequest) -> Transcript:
        assert request.folder
        check_ancestors(request.folder)
        variant = request.variant
        launch = prepare(request, request.folder, self.context)
        recorder = AcpRecorder(launch.dialect, self.context.on_usage)
        transcript = recorder.transcript
        request.so_far = transcript
        session = None
        client: Any = Client(request, self.context, recorder, is_confined=launch.is_confined)
        async with started(launch, request.folder) as process:
            connection = ClientSideConnection(client, process.requests, process.messages, observers=[recorder.observe])
            try:
                async with asyncio.timeout(self.stall_after):
                    session = await open_session(connection, request, launch, transcript)
                recorder.session = session
                self._has_started.add(variant.name)
                await self._converse(connection, session, request, recorder)
            except AgentError as fault:
                fault.cost_usd = recorder.cost if session else 0
                raise
            except RequestError as error:
                raise self._agent_error(error, recorder, has_session=session is not None) from error
            except (OSError, ValidationError) as error:  # a timeout and a closed pipe are both OSErrors
                what = "didn't answer" if isinstance(error, TimeoutError) else "ended or broke the protocol"
                raise AgentError(
                    "outage" if variant.name in self._has_started else "set_up",
                    f"the agent {what}: {process.output_tail()}",
                    cost_usd=recorder.cost if session else 0,
                ) from error
            finally:
                with suppress(OSError):
                    await asyncio.wait_for(connection.close(), WIND_DOWN_SECONDS)
        transcript.notes = notes_on_withheld(transcript, launch.withheld)
        transcript.loaded = Loaded(instructions=variant.instruction_files)
        return transcript

    def _agent_error(self, error: RequestError, recorder: AcpRecorder, *, has_session: bool) -> AgentError:
        """Classify an error that the agent sent. Before it has a session, most errors mean that it isn't set up."""
        limits = error.data.get("rateLimit") if isinstance(error.data, dict) else None
        if isinstance(limits, dict):
            usage = SubscriptionUsage.of(limits)
            self.context.on_usage(usage)
            wait = (usage.limited_until or 0) - time.time()
            return AgentError("usage_limit", str(error), cost_usd=recorder.cost, wait=wait)
        fault = recorder.dialect.fault(error)
        if has_session:
            fault.cost_usd = recorder.cost
        elif fault.kind != "credential":
            fault.kind = "set_up"
        return fault

    async def _converse(
        self, connection: ClientSideConnection, session: str, request: RunRequest, recorder: AcpRecorder
    ) -> None:
        """Send the prompt's turns in order, until a cap ends the conversation."""
        meter = SpendMeter()
        for number, prompt in enumerate(request.prompt.turns, 1):
            recorder.begin(prompt, TurnClock(request.prompt.limits.minutes * 60, self.stall_after))
            if self.context.rehearsal_url and not request.variant.agent.is_claude:
                self._simulate(request, recorder)
                continue
            if number > 1:
                await meter.report(recorder.cost)
                meter.check()
            tokens_before = recorder.transcript.tokens
            cap = await self._turn(connection, session, request, recorder, meter)
            recorder.transcript.cost_usd = recorder.cost
            used_no_tokens = recorder.transcript.tokens == tokens_before
            if cap:
                if used_no_tokens and cap != "context_full":
                    recorder.forget_totals()
                return
            reports_tokens = recorder.dialect.reports_tokens or tokens_before != Tokens()
            called_no_model = reports_tokens and used_no_tokens
            turn = recorder.turn
            turn.is_command = bool(COMPACTS.fullmatch(prompt.strip())) or (called_no_model and prompt.startswith("/"))
            if turn.is_command and not slash_commands.is_command(prompt):
                raise slash_commands.never_sent(request.prompt.id, number)
            if turn.ending == "completed" and not turn.is_command and not "".join(turn.texts).strip():
                turn.ending = "empty"
        if all(turn.is_command for turn in recorder.transcript.turns):
            raise slash_commands.never_sent(request.prompt.id, 1)

    async def _turn(
        self,
        connection: ClientSideConnection,
        session: str,
        request: RunRequest,
        recorder: AcpRecorder,
        meter: SpendMeter,
    ) -> Ending | None:
        """Send the turn's prompt, and wait for its end. Return the cap that ended the conversation, if one did."""
        turn = recorder.turn
        blocks: list[Any] = [TextContentBlock(type="text", text=turn.prompt)]
        reply = asyncio.create_task(connection.prompt(session_id=session, prompt=blocks))
        try:
            cap = await self._watch(reply, request, recorder, meter)
            turn.seconds = recorder.clock.spent
            if not reply.done():
                await _wind_down(connection, session, reply)
                if not cap:
                    meter.check()
            else:
                error = reply.exception() or _hidden_error(recorder, reply.result().stop_reason)
                if error:
                    if not _has_filled_the_context(recorder, error):
                        raise error
                    cap = "context_full"
                elif reply.result().stop_reason == "cancelled" and not _was_just_denied(turn):
                    raise AgentError("outage", "the agent cancelled the turn by itself")
        finally:
            reply.cancel()
        if recorder.malformed:
            raise AgentError("outage", f"the agent sent an update that can't be read: {recorder.malformed}")
        turn.ending = cap or ENDINGS.get(reply.result().stop_reason, "completed")
        return cap

    async def _watch(
        self, reply: asyncio.Task[Any], request: RunRequest, recorder: AcpRecorder, meter: SpendMeter
    ) -> Ending | None:
        """Wait until the reply has come, a cap is reached or the budget is spent. Return the cap, if any."""
        while True:
            done, _ = await asyncio.wait([reply], timeout=TICK)
            if done:
                return None
            cap = self._cap(request, recorder)
            if cap:
                return cap
            if meter.refusal:  # from the previous tick, so that a turn which was just ending is kept
                return None
            if recorder.transcript.cost_usd != recorder.cost or recorder.is_using_a_tool:
                recorder.transcript.cost_usd = recorder.cost
                await meter.report(recorder.cost or 0)

    def _cap(self, request: RunRequest, recorder: AcpRecorder) -> Ending | None:
        """Return the cap that the turn has reached, if any.

        An agent that is silent with no tool running may be waiting for its API. That is no result, so it raises.
        """
        clock = recorder.clock
        is_late = clock.spent > clock.cap
        is_silent = clock.spent - recorder.heard_at > self.stall_after and not recorder.is_using_a_tool
        if recorder.retry and (is_late or is_silent or recorder.retried_for >= RETRY_SECONDS):
            raise RequestError(500, recorder.retry.error)
        if is_silent or (is_late and not recorder.turn.steps):
            raise AgentError(
                "outage", "the agent fell silent. If it needs longer to think, raise `stall_after` or `minutes`"
            )
        if recorder.is_too_large:
            return "output_cap"
        if is_late:
            return "time_cap"
        if recorder.rounds > request.prompt.limits.max_turns:
            return "turn_cap"
        return None

    def _simulate(self, request: RunRequest, recorder: AcpRecorder) -> None:
        """Make up a reply without prompting the agent. Only Claude Code can be pointed at the simulated endpoint."""
        text = reply_under(request.variant, self.context.experiment.contents, recorder.turn.prompt)
        recorder.turn.steps.append(Step(kind="text", text=text))
        recorder.transcript.cost_usd = 0

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        raise AgentError("set_up", "an ACP agent can't be the judge")

    async def close(self) -> None:
        pass


async def _wind_down(connection: ClientSideConnection, session: str, reply: asyncio.Task[Any]) -> None:
    """Cancel the turn, and keep reading to get its text so far and its cost."""
    with suppress(OSError, RequestError, ValidationError):
        async with asyncio.timeout(WIND_DOWN_SECONDS):
            await connection.cancel(session_id=session)
            await reply


def _hidden_error(recorder: AcpRecorder, stop_reason: str) -> RequestError | None:
    """Return the API's error, if the agent ended the turn normally after one."""
    if stop_reason != "end_turn":
        return None
    error = recorder.dialect.hidden_error(recorder.turn.prompt)
    if error:
        return error
    return RequestError(500, recorder.retry.error) if recorder.retry else None


def _has_filled_the_context(recorder: AcpRecorder, error: BaseException) -> bool:
    """Tell whether the model filled its context. A first request that was too long doesn't count."""
    words = recorder.dialect.context_full
    if words not in str(error):
        return False
    turn = recorder.turn  # Claude's adapter streams the error as text too
    turn.steps = [step for step in turn.steps if not (step.kind == "text" and step.text.startswith(words))]
    return any(turn.steps for turn in recorder.transcript.turns)


def _was_just_denied(turn: Turn) -> bool:
    """Tell whether the turn's last tool call was denied, after which Codex ends the turn as cancelled."""
    calls = [step for step in turn.steps if step.kind == "tool"]
    return bool(calls) and calls[-1].denied
