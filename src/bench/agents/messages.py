"""The Messages API as an agent: no tools and no workspace. A variant's instructions go in the system prompt."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
import anthropic
import httpx2

from bench.agents.access import ANTHROPIC_URL, find_access
from bench.agents.clock import TurnClock
from bench.agents.prices import cost_of, cost_of_calls
from bench.agents.protocol import Answer, Fault, Question, Surroundings, Task, fault_kind
from bench.experiment import markdown
from bench.experiment.model import Agent, Variant
from bench.store.records import Ending, Loaded, Step, Tokens, Transcript, Turn

MAX_TOKENS = 16_000
ENDINGS: dict[str | None, Ending] = {
    "max_tokens": "output_cap",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
}


class Messages:
    needs_folder = False

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.stall_after = surroundings.experiment.pacing.stall_after
        self.clients: dict[tuple[str | None, str | None], anthropic.AsyncAnthropic] = {}
        self.systems: dict[str, str] = {}

    async def run(self, task: Task) -> Transcript:
        variant, settings = task.variant, task.variant.agent
        files = variant.instruction_files
        transcript = Transcript(agent_version=f"anthropic {anthropic.__version__}", loaded=Loaded(instructions=files))
        request, task.so_far = _request(settings, self._system(variant)), transcript
        totals = [Tokens()]  # after each call
        with _as_fault(transcript.tokens, settings):
            for prompt in task.prompt.turns:
                turn = Turn(prompt=prompt)
                transcript.turns.append(turn)
                request["messages"].append({"role": "user", "content": prompt})
                clock = TurnClock(task.prompt.limits.minutes * 60, self.stall_after)
                try:
                    async with clock.running():
                        await self._stream(settings, request, transcript, clock)
                except TimeoutError:
                    turn.ending = "time_cap"
                turn.seconds = clock.spent
                totals.append(transcript.tokens.model_copy())
                if not (reply := "\n\n".join(turn.texts).strip()) and turn.ending == "completed":
                    turn.ending = "empty"
                if turn.ending in ("time_cap", "context_full"):
                    break
                request["messages"].append({"role": "assistant", "content": reply or "(no reply)"})
        if transcript.turns[-1].ending != "time_cap":  # a cut stream never reports its tokens
            transcript.cost_usd = cost_of_calls(totals, settings.model, settings.price)
        return transcript

    async def _stream(self, settings: Agent, request: dict[str, Any], transcript: Transcript, clock: TurnClock) -> None:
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
        turn.ending = ENDINGS.get(stop_reason, "completed")

    async def ask(self, question: Question, folder: Path | None) -> Answer:
        settings, tokens = question.settings, Tokens()
        request = _request(settings, "")
        request["system"] = [{"type": "text", "text": question.system, "cache_control": {"type": "ephemeral"}}]
        request["messages"].append({"role": "user", "content": question.text})
        request["output_config"] = {"format": {"type": "json_schema", "schema": question.schema}}
        with _as_fault(tokens, settings):
            message = await self._client(settings).messages.create(**request)
        if not isinstance(message, anthropic.types.Message) or message.content is None:
            raise Fault("outage", "the endpoint's reply isn't a Messages API message", cost_usd=None)
        _count(message.usage, Tokens(), tokens)
        value = None
        with suppress(ValueError):
            value = json.loads("".join(block.text for block in message.content if block.type == "text"))
        return Answer(value, cost_of_calls([Tokens(), tokens], settings.model, settings.price))

    async def close(self) -> None:
        for client in self.clients.values():
            await client.close()

    def _client(self, settings: Agent) -> anthropic.AsyncAnthropic:
        if (key := (settings.base_url, settings.api_key_env)) not in self.clients:
            env = find_access(settings, self.surroundings.rehearsal_url).env
            url, api_key = env.get("ANTHROPIC_BASE_URL", ANTHROPIC_URL), env.get("ANTHROPIC_API_KEY")
            self.clients[key] = anthropic.AsyncAnthropic(
                base_url=url,
                api_key=env.get("ANTHROPIC_AUTH_TOKEN", api_key),  # sent as a bearer token, which some gateways ignore
                default_headers={"X-Api-Key": api_key} if api_key and url != ANTHROPIC_URL else None,
                max_retries=0,  # the pool retries
                timeout=self.stall_after,
                http_client=anthropic.DefaultAioHttpClient(),
            )
        return self.clients[key]

    def _system(self, variant: Variant) -> str:
        if variant.name not in self.systems:
            contents = self.surroundings.experiment.contents
            files = [
                markdown.body(contents.text(file)) for path in variant.instructions if (file := variant.file(path))
            ]
            parts = [variant.system_prompt, *files, variant.append_system_prompt]
            self.systems[variant.name] = "\n\n".join(part.strip() for part in parts if part)
        return self.systems[variant.name]


def _request(settings: Agent, system: str) -> dict[str, Any]:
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


@contextmanager
def _as_fault(tokens: Tokens, settings: Agent) -> Iterator[None]:
    try:
        yield
    except (anthropic.APIError, httpx2.HTTPError, aiohttp.ClientError, json.JSONDecodeError) as error:
        status, wait, message = None, None, str(error) or type(error).__name__
        if isinstance(error, anthropic.APIStatusError):
            status = error.status_code
            with suppress(KeyError, ValueError):
                wait = float(error.response.headers["retry-after"])
            with suppress(KeyError, TypeError):
                message = f"{status} {error.body['error']['message']}"  # type: ignore[index]
        cost = cost_of(tokens, settings.model, settings.price) if tokens != Tokens() else 0
        raise Fault(
            fault_kind(status, f"{message} {getattr(error, 'body', '')}"), message, cost_usd=cost, wait=wait
        ) from error
