"""Runs Claude Code, in a new process for each run. Reusing one, or `--bare`, would change what the model is sent."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher, ResultMessage, SystemMessage

from bench.agents import slash_commands
from bench.agents.claude_code import launch
from bench.agents.claude_code.confinement.tool_hook import ToolHook
from bench.agents.claude_code.load_check import LoadCheck
from bench.agents.claude_code.prompt_cache import PromptCache
from bench.agents.claude_code.recorder import ClaudeCodeRecorder, TooLarge
from bench.agents.claude_code.spending import Spending
from bench.agents.credentials import find_credentials
from bench.agents.host.processes import end_processes
from bench.agents.host.shell_environment import notes_on_withheld
from bench.agents.host.write_files import check_ancestors
from bench.agents.protocol import AgentContext, AgentError, FaultKind, RunRequest, StructuredRequest, StructuredResponse
from bench.agents.structured_replies import QUESTION_SECONDS, answer_from
from bench.agents.turn_clock import TurnClock
from bench.content.files import CONFIG_FOLDER, fingerprint
from bench.experiment.model import Variant
from bench.instructions.config_paths import HOME_MENTION, redirected
from bench.store.records import Transcript

WIND_DOWN_SECONDS = 3
MCP_START_SECONDS = 60

logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())  # users get its warnings as AgentErrors
logging.getLogger("claude_agent_sdk").propagate = False


class ClaudeCode:
    needs_folder = True

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self._caches: dict[str, PromptCache] = defaultdict(PromptCache)

    async def run(self, request: RunRequest) -> Transcript:
        assert request.folder
        folder = request.folder
        check_ancestors(folder)
        credentials = find_credentials(request.variant.agent, self.context.rehearsal_url)
        options, permissions = launch.for_run(request, credentials, folder, self.context)
        load_check = LoadCheck(request, folder, self.context)
        hooks: Any = {  # the SDK passes on this documented event, though its types don't list it
            "InstructionsLoaded": [HookMatcher(hooks=[load_check.on_later_load])],
            "PreToolUse": [HookMatcher(hooks=[ToolHook(permissions).before_tool])],
        }
        options.hooks = hooks
        recorder = ClaudeCodeRecorder(request.variant.agent, self.context, load_check)
        request.so_far = recorder.transcript
        async with _session(options, recorder, folder) as (client, spending):
            if _may_have_servers(request.variant, folder):
                await _wait_for_mcp_servers(client)
            await load_check.before_spending(client)
            cache = self._caches[_cache_key(request.variant)]
            async with cache.fill_or_wait() as on_reply:
                recorder.on_reply = on_reply
                await self._converse(client, spending, load_check, request)
        recorder.transcript.loaded = load_check.loaded
        recorder.transcript.notes = load_check.notes + notes_on_withheld(recorder.transcript, permissions.withheld)
        return recorder.transcript

    async def _converse(
        self, client: ClaudeSDKClient, spending: Spending, load_check: LoadCheck, request: RunRequest
    ) -> None:
        """Send the prompt's turns in order, until a cap ends the conversation."""
        recorder = spending.recorder
        own_commands = await _own_commands(client)
        turns = request.prompt.turns
        cap_seconds = request.prompt.limits.minutes * 60
        redirects = {} if load_check.in_own_config else {HOME_MENTION: f"@{CONFIG_FOLDER}"}
        for number, prompt in enumerate(turns, 1):
            sent = redirected(prompt.encode(), redirects, load_check.config).decode()
            sent = slash_commands.for_claude_code(sent, own_commands)
            await self._turn(client, spending, sent, cap_seconds, is_last=number == len(turns))
            recorder.turn.prompt = prompt
            if number == 1 and not recorder.is_interrupted:
                await load_check.after_first_turn(client)
            load_check.check()
            if recorder.turn.is_command and not slash_commands.is_command(prompt):
                last_note = load_check.notes[-1] if load_check.notes else None
                raise slash_commands.never_sent(request.prompt.id, number, last_note)
            if recorder.is_interrupted or recorder.turn.ending == "context_full":
                break
        if all(turn.is_command for turn in recorder.transcript.turns):
            why = f": {load_check.notes[-1]}" if load_check.notes else ". Change or remove it"
            raise AgentError("rejected", f"the prompt {request.prompt.id!r} never reached the model{why}")

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        assert folder
        credentials = find_credentials(question.settings, self.context.rehearsal_url)
        recorder = ClaudeCodeRecorder(question.settings, self.context)
        recorder.is_question = True
        options = launch.for_question(question, credentials, folder, self.context)
        async with _session(options, recorder, folder) as (client, spending):
            await self._turn(client, spending, question.text, QUESTION_SECONDS)
        return answer_from(recorder.transcript, recorder.structured_output)

    async def close(self) -> None:
        pass

    async def _turn(
        self, client: ClaudeSDKClient, spending: Spending, prompt: str, cap_seconds: float, *, is_last: bool = True
    ) -> None:
        await spending.before_turn()
        recorder = spending.recorder
        clock = TurnClock(cap_seconds, self.context.experiment.pacing.stall_after)
        recorder.begin(prompt, clock)
        has_result = False
        try:
            async with clock.running():
                await client.query(prompt)
                async for message in client.receive_response():
                    if isinstance(message, ResultMessage):
                        has_result = True
                    recorder.record(message)
                    await spending.on_message(message)
                # Wait only after the last turn, since a later turn may need a server that an earlier one started.
                while is_last and recorder.background_commands and recorder.turn.ending == "completed":
                    await _follow_background_commands(client, spending)
        except (TimeoutError, TooLarge) as cause:
            recorder.turn.ending = "time_cap" if isinstance(cause, TimeoutError) else "output_cap"
            recorder.turn.is_command = False
            recorder.finish()
            await _wind_down(client, recorder)
            await spending.catch_up()
        except AgentError:
            if recorder.transcript.cost_usd is None and not has_result:
                await _wind_down(client, recorder)
            raise
        else:
            if not has_result:
                raise AgentError("outage", "Claude Code ended without a result")
            recorder.finish()


async def _follow_background_commands(client: ClaudeSDKClient, spending: Spending) -> None:
    """Wait until a background command has ended and the model has responded, as Claude Code does by itself."""
    recorder = spending.recorder
    has_turn_begun = False
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            async for message in client.receive_messages():
                recorder.record(message)
                await spending.on_message(message)
                if isinstance(message, ResultMessage):
                    return
                if isinstance(message, SystemMessage) and message.subtype == "init":
                    has_turn_begun = True
                is_busy = has_turn_begun or recorder.background_commands
                timeout.reschedule(None if is_busy else asyncio.get_running_loop().time() + WIND_DOWN_SECONDS)
            raise AgentError("outage", "Claude Code ended while a background command ran")


async def _own_commands(client: ClaudeSDKClient) -> set[str]:
    """Return the names of the slash commands that the variant or the project adds."""
    info = await client.get_server_info() or {}
    names = [command["name"] for command in info.get("commands", ()) if not command.get("builtin")]
    return {name.rpartition(":")[2] for name in names}  # without a plugin's prefix


def _cache_key(variant: Variant) -> str:
    """Fingerprint what decides the tools and the system prompt, with which each request begins."""
    style = variant.settings.get("outputStyle")
    parts = variant.system_prompt, variant.append_system_prompt, variant.mcp_servers, style
    return fingerprint(variant.agent.model_dump(mode="json"), *parts)


async def _wind_down(client: ClaudeSDKClient, recorder: ClaudeCodeRecorder) -> None:
    """Interrupt the turn, and keep reading to get its text so far and its cost."""
    recorder.is_interrupted = True
    with suppress(Exception):
        async with asyncio.timeout(WIND_DOWN_SECONDS):
            await client.interrupt()
            async for message in client.receive_messages():
                recorder.record(message)
                if isinstance(message, ResultMessage):
                    return


def _may_have_servers(variant: Variant, folder: Path) -> bool:
    has_plugins = variant.plugins or variant.settings.get("enabledPlugins")
    return bool(variant.mcp_servers or has_plugins or (folder / "workspace/.mcp.json").exists())


async def _wait_for_mcp_servers(client: ClaudeSDKClient) -> None:
    """Wait for the servers to connect, or a slow one's tools would be missing from the first model call."""
    with suppress(TimeoutError):
        async with asyncio.timeout(MCP_START_SECONDS):
            while await _has_pending_server(client):
                await asyncio.sleep(0.1)


async def _has_pending_server(client: ClaudeSDKClient) -> bool:
    status = await client.get_mcp_status()
    return any(server["status"] == "pending" for server in status["mcpServers"])


@asynccontextmanager
async def _session(
    options: ClaudeAgentOptions, recorder: ClaudeCodeRecorder, folder: Path
) -> AsyncIterator[tuple[ClaudeSDKClient, Spending]]:
    """Start Claude Code, and stop it afterwards. Any failure becomes an AgentError with the cost so far."""
    errors: deque[str] = deque(maxlen=5)
    options.stderr = errors.append
    spending = Spending(recorder)
    hooks: Any = {"PostToolBatch": [HookMatcher(hooks=[spending.after_tools])]}
    options.hooks = (options.hooks or {}) | hooks
    client = ClaudeSDKClient(options)
    spending.client = client
    is_idle = False
    try:
        await client.connect()
        yield client, spending
        is_idle = not recorder.is_interrupted
    except AgentError as fault:
        fault.cost_usd = recorder.transcript.cost_usd
        raise
    except Exception as error:  # the SDK raises plain Exception when the process fails
        output = " ".join(errors) or getattr(error, "stderr", None) or str(error)
        refused_to_start = "cannot be used with root" in output or "sandbox" in output.lower()
        kind: FaultKind = "set_up" if refused_to_start else "outage"
        raise AgentError(kind, f"Claude Code failed: {output}", cost_usd=recorder.transcript.cost_usd) from error
    finally:
        spending.stop()
        if not is_idle:  # the SDK would let it call the model for five more seconds
            end_processes(folder)
        await client.disconnect()
