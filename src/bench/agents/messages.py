"""The Messages API as an agent: no tools and no workspace. A variant's instructions go in the system prompt."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
import anthropic
import httpx2

from bench.agents.credentials import ANTHROPIC_URL, find_access
from bench.agents.prices import cost_of_calls
from bench.agents.protocol import (
    STOP_REASONS,
    AgentContext,
    AgentError,
    RunRequest,
    StructuredRequest,
    StructuredResponse,
    fault_kind,
)
from bench.agents.spend_meter import SpendMeter
from bench.agents.structured_replies import QUESTION_SECONDS, answer_from
from bench.agents.turn_clock import TurnClock
from bench.experiment.model import AgentConfig, Variant
from bench.instructions import markdown
from bench.store.records import Loaded, Step, Tokens, Transcript, Turn

MAX_TOKENS = 16_000
API_ERRORS = (anthropic.APIError, httpx2.HTTPError, aiohttp.ClientError, json.JSONDecodeError)
# As Anthropic, Bedrock, OpenAI, vLLM and llama.cpp put it.
TOO_LONG = re.compile(
    r"(prompt|input) is too long|maximum context length|exceeds?.{0,30} context (limit|window|size)|^413 ",
    re.IGNORECASE,
)


class Messages:
    needs_folder = False

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.stall_after = context.experiment.pacing.stall_after
        self.clients: dict[tuple[str | None, str | None], anthropic.AsyncAnthropic] = {}
        self.systems: dict[str, str] = {}

    async def run(self, task: RunRequest) -> Transcript:
        variant = task.variant
        loaded = Loaded(instructions=variant.instruction_files)
        transcript = task.so_far = Transcript(agent_version=f"anthropic {anthropic.__version__}", loaded=loaded)
        request = _request(variant.agent, self._system(variant))
        meter = SpendMeter()
        for prompt in task.prompt.turns:
            if transcript.turns:
                await meter.report(transcript.cost_usd)
                meter.check()
            request["messages"].append({"role": "user", "content": prompt})
            turn = await self._turn(variant.agent, request, transcript, task.prompt.limits.minutes * 60)
            if turn.ending in ("time_cap", "context_full"):
                break
            request["messages"].append({"role": "assistant", "content": _reply(turn) or "(no reply)"})
        return transcript

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        request = _request(question.settings, "")
        request["system"] = [{"type": "text", "text": question.system, "cache_control": {"type": "ephemeral"}}]
        request["messages"].append({"role": "user", "content": question.text})
        request.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": question.schema}
        transcript = Transcript()
        await self._turn(question.settings, request, transcript, QUESTION_SECONDS)
        return answer_from(transcript)

    async def _turn(self, settings: AgentConfig, request: dict[str, Any], transcript: Transcript, cap: float) -> Turn:
        """Make one call, and add its reply, tokens and cost to the transcript."""
        turn = Turn(prompt=request["messages"][-1]["content"])
        transcript.turns.append(turn)
        before = transcript.tokens.model_copy()
        clock = TurnClock(cap, self.stall_after)

        def cost() -> float | None:
            call = cost_of_calls([before, transcript.tokens], settings.model, settings.price)
            return None if call is None else (transcript.cost_usd or 0) + call

        try:
            async with clock.running():
                await self._stream(settings, request, transcript, clock)
        except TimeoutError:
            turn.ending = "time_cap"
        except API_ERRORS as error:
            fault = _fault(error)
            # A first turn that is too long is the experiment's doing. A later one is the model's, by its replies.
            has_filled_the_context = fault.kind == "rejected" and TOO_LONG.search(str(fault))
            if not has_filled_the_context or len(transcript.turns) == 1:
                fault.cost_usd = cost() if transcript.tokens != Tokens() else 0
                raise fault from error
            turn.ending = "context_full"
        turn.seconds = clock.spent
        if turn.ending == "completed" and not _reply(turn):
            turn.ending = "empty"
        transcript.cost_usd = None if turn.ending == "time_cap" else cost()  # a cut stream never reports its tokens
        return turn

    async def _stream(
        self, settings: AgentConfig, request: dict[str, Any], transcript: Transcript, clock: TurnClock
    ) -> None:
        turn, earlier, stop_reason = transcript.turns[-1], transcript.tokens.model_copy(), None
        clock.asked()
        async with await self._client(settings).messages.create(**request, stream=True) as events:
            async for event in events:
                clock.heard()
                if event.type == "message_start":
                    transcript.model = event.message.model
                    _count(event.message.usage, earlier, transcript.tokens)
                elif event.type == "content_block_start":
                    turn.steps.append(Step(kind="text" if event.content_block.type == "text" else "thinking"))
                    turn.steps[-1].at = clock.spent
                elif event.type == "content_block_delta":
                    turn.steps[-1].text += getattr(event.delta, "text", None) or getattr(event.delta, "thinking", "")
                elif event.type == "message_delta":
                    stop_reason = event.delta.stop_reason
                    _count(event.usage, earlier, transcript.tokens)
        if stop_reason is None:
            raise anthropic.APIConnectionError(message="the reply was cut off", request=events.response.request)
        turn.ending = STOP_REASONS.get(stop_reason, "completed")

    async def close(self) -> None:
        for client in self.clients.values():
            await client.close()

    def _client(self, settings: AgentConfig) -> anthropic.AsyncAnthropic:
        if (key := (settings.base_url, settings.api_key_env)) not in self.clients:
            env = find_access(settings, self.context.rehearsal_url).env
            url = env.get("ANTHROPIC_BASE_URL", ANTHROPIC_URL)
            api_key = env.get("ANTHROPIC_API_KEY")
            headers = {"X-Api-Key": api_key} if api_key and url != ANTHROPIC_URL else {}
            client = self.clients[key] = anthropic.AsyncAnthropic(
                base_url=url,
                api_key=env.get("ANTHROPIC_AUTH_TOKEN", api_key),  # sent as a bearer token, which some gateways ignore
                default_headers=headers,
                max_retries=0,  # the pool retries
                timeout=self.stall_after,
                http_client=anthropic.DefaultAioHttpClient(),
            )
            if "ANTHROPIC_CUSTOM_HEADERS" not in env:
                # The client always adds those of the environment, which are only for the environment's own endpoint.
                client._custom_headers = headers
        return self.clients[key]

    def _system(self, variant: Variant) -> str:
        if variant.name not in self.systems:
            contents = self.context.experiment.contents
            files = [
                markdown.body(contents.text(file)) for path in variant.instructions if (file := variant.file(path))
            ]
            parts = [variant.system_prompt, *files, variant.append_system_prompt]
            self.systems[variant.name] = "\n\n".join(part.strip() for part in parts if part)
        return self.systems[variant.name]


def _request(settings: AgentConfig, system: str) -> dict[str, Any]:
    request: dict[str, Any] = {"model": settings.model, "max_tokens": settings.max_tokens or MAX_TOKENS, "messages": []}
    if system:
        request["system"] = system
    if settings.effort:
        request["output_config"] = {"effort": settings.effort}
    if isinstance(settings.thinking, int):
        request["thinking"] = {"type": "enabled", "budget_tokens": settings.thinking}
        request["max_tokens"] = settings.max_tokens or settings.thinking + MAX_TOKENS
    elif settings.thinking:
        request["thinking"] = {"type": "disabled" if settings.thinking == "off" else "adaptive"}
    return request


def _count(usage: Any, earlier: Tokens, total: Tokens) -> None:
    """A stream's counts are running totals for its message, and a later event may leave some out."""
    names = {
        "input": "input",
        "output": "output",
        "cache_read": "cache_read_input",
        "cache_write": "cache_creation_input",
    }
    for ours, theirs in names.items():
        if (value := getattr(usage, f"{theirs}_tokens", None)) is not None:
            setattr(total, ours, getattr(earlier, ours) + value)


def _reply(turn: Turn) -> str:
    return "\n\n".join(turn.texts).strip()


def _fault(error: Exception) -> AgentError:
    status = wait = None
    message = str(error) or type(error).__name__
    if isinstance(error, anthropic.APIStatusError):
        status = error.status_code
        with suppress(KeyError, ValueError):
            wait = float(error.response.headers["retry-after"])
        with suppress(KeyError, TypeError):
            message = f"{status} {error.body['error']['message']}"  # type: ignore[index]
    return AgentError(fault_kind(status, f"{message} {getattr(error, 'body', '')}"), message, wait=wait)
