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
from acp.schema import ClientCapabilities, FileSystemCapabilities, TextContentBlock
from pydantic import ValidationError

from bench.agents.acp import launch
from bench.agents.acp.client import Client
from bench.agents.acp.process import started
from bench.agents.acp.recorder import Recorder
from bench.agents.clock import TICK, TurnClock
from bench.agents.delivery import check_ancestors
from bench.agents.prices import fill_in_cost
from bench.agents.protocol import ERRORS, Answer, Fault, Question, Surroundings, Task, Usage, fault_kind
from bench.agents.simulated_model import reply_under
from bench.experiment.model import Agent
from bench.store.records import Ending, Loaded, Step, Transcript

WIND_DOWN_SECONDS = 3
TOO_LONG = "Prompt is too long"
AUTH_REQUIRED = -32000
ENDINGS: dict[str, Ending] = {"max_tokens": "output_cap", "max_turn_requests": "turn_cap", "refusal": "refused"}
CAPABILITIES = ClientCapabilities(fs=FileSystemCapabilities(read_text_file=True, write_text_file=True))

logging.getLogger("acp").addHandler(logging.NullHandler())  # what matters reaches users as a fault
logging.getLogger("acp").propagate = False


class Acp:
    needs_folder = True

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings, self.stall_after = surroundings, surroundings.experiment.pacing.stall_after
        self._has_started: set[str] = set()

    async def run(self, task: Task) -> Transcript:
        assert task.folder
        check_ancestors(task.folder)
        variant, recorder, session = task.variant, Recorder(self.surroundings.on_usage), None
        plan, transcript = launch.prepare(task, task.folder, self.surroundings), recorder.transcript
        task.so_far = transcript
        client: Any = Client(task, self.surroundings, recorder, is_confined=plan.is_confined)
        async with started(plan, task.folder) as process:
            connection = ClientSideConnection(client, process.requests, process.messages, observers=[recorder.observe])
            try:
                async with asyncio.timeout(self.stall_after):
                    session = recorder.session = await _open_session(connection, task, plan.servers, transcript)
                self._has_started.add(variant.name)
                await self._converse(connection, session, task, recorder)
            except Fault as fault:
                fault.cost_usd = transcript.cost_usd if session else 0
                raise
            except RequestError as error:
                if isinstance(error.data, dict) and isinstance(limits := error.data.get("rateLimit"), dict):
                    self.surroundings.on_usage(usage := Usage.of(limits))
                    wait = (usage.limited_until or 0) - time.time()
                    raise Fault("usage_limit", str(error), cost_usd=transcript.cost_usd, wait=wait) from error
                raise _fault(error, transcript.cost_usd if session else 0, is_open=session is not None) from error
            except (OSError, ValidationError) as error:  # a timeout and a closed pipe are both OSErrors
                what = "didn't answer" if isinstance(error, TimeoutError) else "ended or broke the protocol"
                raise Fault(
                    "outage" if variant.name in self._has_started else "set_up",
                    f"the agent {what}: {process.last_words()}",
                    cost_usd=transcript.cost_usd if session else 0,
                ) from error
            finally:
                with suppress(OSError):
                    await asyncio.wait_for(connection.close(), WIND_DOWN_SECONDS)
        fill_in_cost(transcript, variant.agent.price)
        transcript.loaded = Loaded(instructions=variant.instruction_files)
        return transcript

    async def _converse(self, connection: ClientSideConnection, session: str, task: Task, recorder: Recorder) -> None:
        limits = task.prompt.limits
        for prompt in task.prompt.turns:
            recorder.begin(prompt, clock := TurnClock(limits.minutes * 60, self.stall_after))
            turn, cap = recorder.turn, None
            if self.surroundings.rehearsal_url and not task.variant.agent.is_claude:
                self._simulate(task, recorder)
                continue
            reply = asyncio.create_task(
                connection.prompt(session_id=session, prompt=[TextContentBlock(type="text", text=prompt)])
            )
            try:
                while not (await asyncio.wait([reply], timeout=TICK))[0] and not (cap := self._cap(task, recorder)):
                    pass
                turn.seconds = clock.spent
                if cap:  # read on, for the text so far and the cost
                    with suppress(OSError, RequestError, ValidationError):
                        async with asyncio.timeout(WIND_DOWN_SECONDS):
                            await connection.cancel(session_id=session)
                            await reply
                elif TOO_LONG in str(reply.exception()) and _without_the_error(recorder.transcript):
                    cap = "context_full"
                elif (reason := reply.result().stop_reason) == "cancelled":
                    raise Fault("outage", "the agent gave the turn up by itself")
            finally:
                reply.cancel()
            if recorder.malformed:
                raise Fault("outage", f"the agent sent an update that can't be read: {recorder.malformed}")
            turn.ending = cap or ENDINGS.get(reason, "completed")
            turn.is_command = bool(re.fullmatch(r"/(compact|compress|clear)( .*)?", prompt.strip()))
            if turn.ending == "completed" and not turn.is_command and not "".join(turn.texts).strip():
                turn.ending = "empty"
            if cap:
                return

    def _cap(self, task: Task, recorder: Recorder) -> Ending | None:
        """An agent that is silent with no tool running may be waiting for its API, which is no result."""
        clock, limits = recorder.clock, task.prompt.limits
        is_late = clock.spent > clock.cap
        is_silent = clock.spent - recorder.heard_at > self.stall_after and not recorder.is_using_a_tool
        if is_silent or (is_late and not recorder.turn.steps):
            raise Fault(
                "outage", "the agent fell silent. If it needs longer to think, raise `stall_after` or `minutes`"
            )
        if recorder.is_too_large:
            return "output_cap"
        return "time_cap" if is_late else "turn_cap" if recorder.rounds > limits.max_turns else None

    def _simulate(self, task: Task, recorder: Recorder) -> None:
        """Only Claude Code can be pointed at the simulated endpoint. Any other agent is started, but never prompted."""
        text = reply_under(task.variant, self.surroundings.experiment.contents, recorder.turn.prompt)
        recorder.turn.steps.append(Step(kind="text", text=text))
        recorder.transcript.cost_usd = 0

    async def ask(self, question: Question, folder: Path | None) -> Answer:
        raise Fault("set_up", "an ACP agent can't be the judge")

    async def close(self) -> None:
        pass


async def _open_session(
    connection: ClientSideConnection, task: Task, servers: list[Any], transcript: Transcript
) -> str:
    agent = task.variant.agent
    hello = await connection.initialize(protocol_version=PROTOCOL_VERSION, client_capabilities=CAPABILITIES)
    if hello.protocol_version != PROTOCOL_VERSION:
        raise Fault("set_up", f"the agent speaks version {hello.protocol_version} of ACP, and bench {PROTOCOL_VERSION}")
    info, transports = hello.agent_info, hello.agent_capabilities and hello.agent_capabilities.mcp_capabilities
    transcript.agent_version = f"{info.name} {info.version}" if info else Path(agent.command[-1]).name
    for server in (one for one in servers if hasattr(one, "url") and not getattr(transports, one.type, False)):
        raise Fault("wrong_load", f"the agent can't reach an MCP server over {server.type}. Remove {server.name!r}")
    session = await connection.new_session(cwd=f"{task.folder}/workspace", mcp_servers=servers)
    options: dict[object, Any] = {option.category: option for option in session.config_options or ()}

    # An agent's own default may be a mode in which it never asks.
    modes = [mode.id for mode in session.modes.available_modes] if session.modes else []
    wanted = {"plan": ["plan", "read-only"], "bypassPermissions": ["bypassPermissions", "yolo", "full-access"]}
    if mode := next((one for one in wanted.get(agent.permission_mode, ["default"]) if one in modes), None):
        await connection.set_session_mode(session_id=session.session_id, mode_id=mode)
    elif agent.permission_mode in wanted:
        raise Fault("set_up", f"the agent has no mode like {agent.permission_mode}. Remove `permission_mode`")

    for key, category, value in _choices(agent):
        if category not in options:
            raise Fault(
                "set_up", f"the agent can't be told its {key} through ACP. Put that in `command`, not in `{key}`"
            )
        await connection.set_config_option(config_id=options[category].id, session_id=session.session_id, value=value)
    transcript.model = agent.model if agent.names_model or "model" not in options else options["model"].current_value
    return session.session_id


def _without_the_error(transcript: Transcript) -> bool:
    """The adapter streams an error as text too. Returns whether the model had replied before it."""
    turn = transcript.turns[-1]
    turn.steps = [step for step in turn.steps if not (step.kind == "text" and step.text.startswith(TOO_LONG))]
    return any(turn.steps for turn in transcript.turns)


def _choices(agent: Agent) -> list[tuple[str, str, str]]:
    model = [("model", "model", agent.model)] if agent.names_model and not agent.is_claude else []
    return model + ([("effort", "thought_level", agent.effort)] if agent.effort else [])


def _fault(error: RequestError, cost_usd: float | None, *, is_open: bool) -> Fault:
    data = error.data if isinstance(error.data, dict) else {}
    message = f"the agent said: {error} {data.get('details') or data.get('message') or ''}"
    status = re.search(r"\b(?:error|status|code|http)\W{1,4}([45]\d\d)\b", message, re.IGNORECASE)
    kind = ERRORS.get(str(data.get("errorKind"))) or fault_kind(status and int(status[1]), message)
    if error.code == AUTH_REQUIRED:
        return Fault(
            "credential", f"{message}. Name its key in `env`, or its login in `login_files`", cost_usd=cost_usd
        )
    return Fault(kind if is_open else "set_up", message, cost_usd=cost_usd)
