"""One agent process and one session for each run."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.client import ClientSideConnection
from acp.schema import NewSessionResponse, TextContentBlock
from pydantic import ValidationError

from bench.agents import slash_commands
from bench.agents.acp import launch
from bench.agents.acp.client import Client
from bench.agents.acp.dialect import Dialect
from bench.agents.acp.process import started
from bench.agents.acp.recorder import AcpRecorder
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
RETRY_SECONDS = 300  # for which an agent may retry one model call; some would never give up
COMPACTS = re.compile(r"/(compact|compress|clear)( .*)?")
ENDINGS: dict[str, Ending] = {"max_tokens": "output_cap", "max_turn_requests": "turn_cap", "refusal": "refused"}

logging.getLogger("acp").addHandler(logging.NullHandler())  # what matters reaches users as a fault
logging.getLogger("acp").propagate = False


class Acp:
    needs_folder = True

    def __init__(self, context: AgentContext) -> None:
        self.context, self.stall_after = context, context.experiment.pacing.stall_after
        self._has_started: set[str] = set()

    async def run(self, task: RunRequest) -> Transcript:
        assert task.folder
        check_ancestors(task.folder)
        variant = task.variant
        plan = launch.prepare(task, task.folder, self.context)
        recorder = AcpRecorder(plan.dialect, self.context.on_usage)
        transcript = task.so_far = recorder.transcript
        session = None
        client: Any = Client(task, self.context, recorder, is_confined=plan.is_confined)
        async with started(plan, task.folder) as process:
            connection = ClientSideConnection(client, process.requests, process.messages, observers=[recorder.observe])
            try:
                async with asyncio.timeout(self.stall_after):
                    session = recorder.session = await _open_session(connection, task, plan, transcript)
                self._has_started.add(variant.name)
                await self._converse(connection, session, task, recorder)
            except AgentError as fault:
                fault.cost_usd = recorder.cost if session else 0
                raise
            except RequestError as error:
                if isinstance(error.data, dict) and isinstance(limits := error.data.get("rateLimit"), dict):
                    self.context.on_usage(usage := SubscriptionUsage.of(limits))
                    wait = (usage.limited_until or 0) - time.time()
                    raise AgentError("usage_limit", str(error), cost_usd=recorder.cost, wait=wait) from error
                raise _fault(plan.dialect, error, recorder.cost, is_open=session is not None) from error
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
        transcript.notes = notes_on_withheld(transcript, plan.withheld)
        transcript.loaded = Loaded(instructions=variant.instruction_files)
        return transcript

    async def _converse(
        self, connection: ClientSideConnection, session: str, task: RunRequest, recorder: AcpRecorder
    ) -> None:
        meter = SpendMeter()
        for number, prompt in enumerate(task.prompt.turns, 1):
            recorder.begin(prompt, TurnClock(task.prompt.limits.minutes * 60, self.stall_after))
            if self.context.rehearsal_url and not task.variant.agent.is_claude:
                self._simulate(task, recorder)
                continue
            if number > 1:
                await meter.report(recorder.cost)
                meter.check()
            tokens_before = recorder.transcript.tokens
            cap = await self._turn(connection, session, task, recorder, meter)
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
                raise slash_commands.never_sent(task.prompt.id, number)
            if turn.ending == "completed" and not turn.is_command and not "".join(turn.texts).strip():
                turn.ending = "empty"
        if all(turn.is_command for turn in recorder.transcript.turns):
            raise slash_commands.never_sent(task.prompt.id, 1)

    async def _turn(
        self, connection: ClientSideConnection, session: str, task: RunRequest, recorder: AcpRecorder, meter: SpendMeter
    ) -> Ending | None:
        """Send the turn's prompt, and wait for its end. Returns the cap that ended the conversation, if one did."""
        turn = recorder.turn
        blocks: list[Any] = [TextContentBlock(type="text", text=turn.prompt)]
        reply = asyncio.create_task(connection.prompt(session_id=session, prompt=blocks))
        try:
            cap = await self._watch(reply, task, recorder, meter)
            turn.seconds = recorder.clock.spent
            if not reply.done():  # read on, for the text so far and the cost
                with suppress(OSError, RequestError, ValidationError):
                    async with asyncio.timeout(WIND_DOWN_SECONDS):
                        await connection.cancel(session_id=session)
                        await reply
                if not cap:
                    meter.check()
            elif error := reply.exception() or _hidden_error(recorder, reply.result().stop_reason):
                if not _has_filled_the_context(recorder, error):
                    raise error
                cap = "context_full"
            elif reply.result().stop_reason == "cancelled" and not _was_just_denied(turn):
                raise AgentError("outage", "the agent gave the turn up by itself")
        finally:
            reply.cancel()
        if recorder.malformed:
            raise AgentError("outage", f"the agent sent an update that can't be read: {recorder.malformed}")
        turn.ending = cap or ENDINGS.get(reply.result().stop_reason, "completed")
        return cap

    async def _watch(
        self, reply: asyncio.Task[Any], task: RunRequest, recorder: AcpRecorder, meter: SpendMeter
    ) -> Ending | None:
        """Wait until the reply has come, a cap falls, or the budget is spent while the agent goes on."""
        while not (await asyncio.wait([reply], timeout=TICK))[0]:
            if cap := self._cap(task, recorder):
                return cap
            if meter.refusal:  # since the last tick, so that a turn which was just ending is kept
                return None
            if recorder.transcript.cost_usd != recorder.cost or recorder.is_using_a_tool:
                recorder.transcript.cost_usd = recorder.cost
                await meter.report(recorder.cost or 0)
        return None

    def _cap(self, task: RunRequest, recorder: AcpRecorder) -> Ending | None:
        """An agent that is silent with no tool running may be waiting for its API, which is no result."""
        clock, limits = recorder.clock, task.prompt.limits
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
        return "time_cap" if is_late else "turn_cap" if recorder.rounds > limits.max_turns else None

    def _simulate(self, task: RunRequest, recorder: AcpRecorder) -> None:
        """Only Claude Code can be pointed at the simulated endpoint. Any other agent is started, but never prompted."""
        text = reply_under(task.variant, self.context.experiment.contents, recorder.turn.prompt)
        recorder.turn.steps.append(Step(kind="text", text=text))
        recorder.transcript.cost_usd = 0

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        raise AgentError("set_up", "an ACP agent can't be the judge")

    async def close(self) -> None:
        pass


async def _open_session(
    connection: ClientSideConnection, task: RunRequest, plan: launch.Launch, transcript: Transcript
) -> str:
    """Greet the agent, log it in, and start a session with the variant's mode, model and effort."""
    agent = task.variant.agent
    dialect = plan.dialect
    hello = await connection.initialize(protocol_version=PROTOCOL_VERSION, client_capabilities=dialect.capabilities)
    if hello.protocol_version != PROTOCOL_VERSION:
        raise AgentError(
            "set_up", f"the agent speaks version {hello.protocol_version} of ACP, and bench {PROTOCOL_VERSION}"
        )
    info, transports = hello.agent_info, hello.agent_capabilities and hello.agent_capabilities.mcp_capabilities
    transcript.agent_version = f"{info.name} {info.version}" if info else Path(agent.command[-1]).name
    if info:
        _check_identity(info.name, dialect)
    for server in (one for one in plan.servers if hasattr(one, "url") and not getattr(transports, one.type, False)):
        raise AgentError(
            "wrong_load", f"the agent can't reach an MCP server over {server.type}. Remove {server.name!r}"
        )

    modes = dialect.modes(is_confined=plan.is_confined)
    if method := dialect.auth_method(plan.env):
        await connection.authenticate(method_id=method)
    session = await connection.new_session(cwd=f"{task.folder}/workspace", mcp_servers=plan.servers)
    await _set_mode(connection, session, modes, dialect)

    options: dict[object, Any] = {option.category: option for option in session.config_options or ()}
    if agent.names_model and not dialect.takes_model_at_start:
        await _set_option(connection, session, options.get("model"), "model", agent.model)
    if agent.effort:
        await _set_option(connection, session, options.get("thought_level"), "effort", agent.effort)
    transcript.model = agent.model if agent.names_model or "model" not in options else options["model"].current_value
    return session.session_id


def _check_identity(reported_name: str, dialect: Dialect) -> None:
    """Stop an agent that needs its own handling and got none: it would ignore variants, or have errors scored."""
    for known in launch.DIALECTS:
        if reported_name == known.reported_name and not isinstance(dialect, known):
            raise AgentError(
                "set_up",
                f"`command` starts {reported_name} under another name, so bench couldn't prepare for it. "
                f"Start it through a program or link named `{known.program}`",
            )


async def _set_mode(
    connection: ClientSideConnection, session: NewSessionResponse, wanted: list[str], dialect: Dialect
) -> None:
    """Set the first mode that the agent offers. Its own default may be one in which it never asks."""
    offered = [mode.id for mode in session.modes.available_modes] if session.modes else []
    if mode := next((one for one in wanted if one in offered), None):
        await connection.set_session_mode(session_id=session.session_id, mode_id=mode)
    elif wanted != ["default"]:
        raise AgentError(
            "set_up",
            f"the agent has no mode like {wanted[0]}, which `permission_mode: {dialect.agent.permission_mode}` needs. "
            "Change that, or update the agent",
        )


async def _set_option(
    connection: ClientSideConnection, session: NewSessionResponse, option: Any, key: str, value: str
) -> None:
    if option is None:
        raise AgentError(
            "set_up", f"the agent can't be told its {key} through ACP. Put that in `command`, not in `{key}`"
        )
    try:
        await connection.set_config_option(config_id=option.id, session_id=session.session_id, value=value)
    except RequestError as error:
        offered = ", ".join(one.value for one in getattr(option, "options", ()) if hasattr(one, "value"))
        raise AgentError("set_up", f"the agent refused `{key}: {value}` ({error}). It offers: {offered}") from error


def _hidden_error(recorder: AcpRecorder, stop_reason: str) -> RequestError | None:
    """Return the API's error, if the agent ended the turn normally after one."""
    if stop_reason != "end_turn":
        return None
    if error := recorder.dialect.hidden_error(recorder.turn.prompt):
        return error
    return RequestError(500, recorder.retry.error) if recorder.retry else None


def _has_filled_the_context(recorder: AcpRecorder, error: BaseException) -> bool:
    """Tell a full context that is the model's own doing from a first request that was too long."""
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


def _fault(dialect: Dialect, error: RequestError, cost_usd: float | None, *, is_open: bool) -> AgentError:
    fault = dialect.fault(error)
    if is_open:
        fault.cost_usd = cost_usd
    elif fault.kind != "credential":
        fault.kind = "set_up"
    return fault
