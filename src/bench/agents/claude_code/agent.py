"""One Claude Code process per run: reusing one, or `--bare`, would change what the model is sent."""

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
from bench.agents.credentials import find_access
from bench.agents.host.processes import end_processes
from bench.agents.host.shell_environment import notes_on_withheld
from bench.agents.host.write_files import check_ancestors
from bench.agents.protocol import AgentContext, AgentError, RunRequest, StructuredRequest, StructuredResponse
from bench.agents.structured_replies import QUESTION_SECONDS, answer_from
from bench.agents.turn_clock import TurnClock
from bench.content.files import CONFIG_FOLDER, fingerprint
from bench.experiment.model import Variant
from bench.instructions.config_paths import HOME_MENTION, redirected
from bench.store.records import Transcript

WIND_DOWN_SECONDS = 3
MCP_START_SECONDS = 60

logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())  # its warnings reach users as faults
logging.getLogger("claude_agent_sdk").propagate = False


class ClaudeCode:
    needs_folder = True

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self._caches: dict[str, PromptCache] = defaultdict(PromptCache)

    async def run(self, task: RunRequest) -> Transcript:
        assert task.folder
        folder, around = task.folder, self.context
        check_ancestors(folder)
        access = find_access(task.variant.agent, around.rehearsal_url)
        options, bounds = launch.for_task(task, access, folder, around)
        proof = LoadCheck(task, folder, around)
        hooks: Any = {  # the SDK passes on this documented event, though its types don't list it
            "InstructionsLoaded": [HookMatcher(hooks=[proof.on_later_load])],
            "PreToolUse": [HookMatcher(hooks=[ToolHook(bounds).before_tool])],
        }
        options.hooks = hooks
        recorder = ClaudeCodeRecorder(task.variant.agent, around, proof)
        task.so_far = recorder.transcript
        async with _session(options, recorder, folder) as (client, spending):
            if _may_have_servers(task.variant, folder):
                await _wait_for_mcp_servers(client)
            await proof.before_spending(client)
            async with self._caches[_cached_start(task.variant)].in_turn() as recorder.on_reply:
                await self._converse(client, spending, proof, task)
        recorder.transcript.loaded = proof.loaded
        recorder.transcript.notes = proof.notes + notes_on_withheld(recorder.transcript, bounds.withheld)
        return recorder.transcript

    async def _converse(self, client: ClaudeSDKClient, spending: Spending, proof: LoadCheck, task: RunRequest) -> None:
        recorder = spending.recorder
        own_commands = await _own_commands(client)
        turns, cap = task.prompt.turns, task.prompt.limits.minutes * 60
        redirects = {} if proof.in_own_config else {HOME_MENTION: f"@{CONFIG_FOLDER}"}
        for number, prompt in enumerate(turns, 1):
            sent = redirected(prompt.encode(), redirects, proof.config).decode()
            sent = slash_commands.for_claude_code(sent, own_commands)
            await self._turn(client, spending, sent, cap, is_last=number == len(turns))
            recorder.turn.prompt = prompt
            if number == 1 and not recorder.is_cut:
                await proof.after_first_turn(client)
            proof.check()
            if recorder.turn.is_command and not slash_commands.is_command(prompt):
                raise slash_commands.never_sent(task.prompt.id, number, proof.notes[-1] if proof.notes else None)
            if recorder.is_cut or recorder.turn.ending == "context_full":
                break
        if all(turn.is_command for turn in recorder.transcript.turns):
            why = f": {proof.notes[-1]}" if proof.notes else ". Change or remove it"
            raise AgentError("rejected", f"the prompt {task.prompt.id!r} never reached the model{why}")

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        assert folder
        access = find_access(question.settings, self.context.rehearsal_url)
        recorder = ClaudeCodeRecorder(question.settings, self.context)
        recorder.is_question = True
        options = launch.for_question(question, access, folder, self.context)
        async with _session(options, recorder, folder) as (client, spending):
            await self._turn(client, spending, question.text, QUESTION_SECONDS)
        return answer_from(recorder.transcript, recorder.structured_output)

    async def close(self) -> None:
        pass

    async def _turn(
        self, client: ClaudeSDKClient, spending: Spending, prompt: str, cap: float, *, is_last: bool = True
    ) -> None:
        await spending.before_turn()
        recorder = spending.recorder
        clock = TurnClock(cap, self.context.experiment.pacing.stall_after)
        recorder.begin(prompt, clock)
        last = None
        try:
            async with clock.running():
                await client.query(prompt)
                async for message in client.receive_response():
                    last = message if isinstance(message, ResultMessage) else last
                    recorder.record(message)
                    await spending.on_message(message)
                # Only now, since a later turn may need the server that an earlier one started.
                while is_last and recorder.background_commands and recorder.turn.ending == "completed":
                    await _follow_background_commands(client, spending)
        except (TimeoutError, TooLarge) as cause:
            recorder.turn.ending = "time_cap" if isinstance(cause, TimeoutError) else "output_cap"
            recorder.turn.is_command = False
            recorder.finish()
            await _wind_down(client, recorder)
            await spending.catch_up()
        except AgentError:
            if recorder.transcript.cost_usd is None and last is None:
                await _wind_down(client, recorder)
            raise
        else:
            if last is None:
                raise AgentError("outage", "Claude Code ended without a result")
            recorder.finish()


async def _follow_background_commands(client: ClaudeSDKClient, spending: Spending) -> None:
    """Wait as Claude Code does by itself: until a background command has ended, and the model has dealt with that."""
    recorder = spending.recorder
    has_turn_begun = False
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as patience:
            async for message in client.receive_messages():
                recorder.record(message)
                await spending.on_message(message)
                if isinstance(message, ResultMessage):
                    return
                has_turn_begun |= isinstance(message, SystemMessage) and message.subtype == "init"
                is_busy = has_turn_begun or recorder.background_commands
                patience.reschedule(None if is_busy else asyncio.get_running_loop().time() + WIND_DOWN_SECONDS)
            raise AgentError("outage", "Claude Code ended while a background command ran")


async def _own_commands(client: ClaudeSDKClient) -> set[str]:
    """Return the names of the slash commands that the variant or the project adds."""
    info = await client.get_server_info() or {}
    return {command["name"].rpartition(":")[2] for command in info.get("commands", ()) if not command.get("builtin")}


def _cached_start(variant: Variant) -> str:
    """Fingerprint what decides the tools and the system prompt, with which each request begins."""
    style = variant.settings.get("outputStyle")
    parts = variant.system_prompt, variant.append_system_prompt, variant.mcp_servers, style
    return fingerprint(variant.agent.model_dump(mode="json"), *parts)


async def _wind_down(client: ClaudeSDKClient, recorder: ClaudeCodeRecorder) -> None:
    """Interrupt, and read on for the text so far and the cost."""
    recorder.is_cut = True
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
    """A slow server's tools would otherwise be missing from the first model call."""
    with suppress(TimeoutError):
        async with asyncio.timeout(MCP_START_SECONDS):
            while any(server["status"] == "pending" for server in (await client.get_mcp_status())["mcpServers"]):
                await asyncio.sleep(0.1)


@asynccontextmanager
async def _session(
    options: ClaudeAgentOptions, recorder: ClaudeCodeRecorder, folder: Path
) -> AsyncIterator[tuple[ClaudeSDKClient, Spending]]:
    errors: deque[str] = deque(maxlen=5)
    options.stderr = errors.append
    spending = Spending(recorder)
    hooks: Any = {"PostToolBatch": [HookMatcher(hooks=[spending.after_tools])]}
    options.hooks = (options.hooks or {}) | hooks
    client = spending.client = ClaudeSDKClient(options)
    is_idle = False
    try:
        await client.connect()
        yield client, spending
        is_idle = not recorder.is_cut
    except AgentError as fault:
        fault.cost_usd = recorder.transcript.cost_usd
        raise
    except Exception as error:  # the SDK raises plain Exception when the process fails
        said = " ".join(errors) or getattr(error, "stderr", None) or str(error)
        is_refusal = "cannot be used with root" in said or "sandbox" in said.lower()
        cost = recorder.transcript.cost_usd
        raise AgentError("set_up" if is_refusal else "outage", f"Claude Code failed: {said}", cost_usd=cost) from error
    finally:
        spending.stop()
        if not is_idle:  # left to the SDK, it would go on calling for five seconds
            end_processes(folder)
        await client.disconnect()
