"""`kind: messages`: Anthropic's Messages API, as an agent and as a judge."""

from contextlib import suppress
from typing import Any

import anthropic

from bench.agents.direct import NO_KEEP_ALIVE, CutOff, DirectAgent, ModelCall, retry_after
from bench.agents.protocol import STOP_REASONS, AgentError, fault_kind
from bench.agents.turn_clock import TurnClock
from bench.experiment.agent_kinds import ANTHROPIC
from bench.experiment.model import AgentConfig
from bench.store.records import Ending, Step, Tokens, Transcript

MAX_TOKENS = 16_000
USAGE_FIELDS = {  # by the field of `Tokens` that each fills
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens",
}


class Messages(DirectAgent[anthropic.AsyncAnthropic]):
    library = f"anthropic {anthropic.__version__}"
    library_error = anthropic.APIError

    def connect(self, settings: AgentConfig, env: dict[str, str]) -> anthropic.AsyncAnthropic:
        url = env.get("ANTHROPIC_BASE_URL", ANTHROPIC.url)
        api_key = env.get("ANTHROPIC_API_KEY")
        headers = {"X-Api-Key": api_key} if api_key and url != ANTHROPIC.url else {}
        may_be_local = (settings.base_url or "").startswith("http://")
        http_client = (
            anthropic.DefaultAsyncHttpxClient(limits=NO_KEEP_ALIVE)
            if may_be_local
            else anthropic.DefaultAioHttpClient()
        )
        client = anthropic.AsyncAnthropic(
            base_url=url,
            api_key=env.get("ANTHROPIC_AUTH_TOKEN", api_key),  # sent as a bearer token, which some gateways ignore
            default_headers=headers,
            max_retries=0,  # the pool retries
            timeout=self.stall_after,
            http_client=http_client,
        )
        if "ANTHROPIC_CUSTOM_HEADERS" not in env:
            # The client always adds those of the environment, which are only for the environment's own endpoint.
            client._custom_headers = headers
        return client

    async def stream(
        self, client: anthropic.AsyncAnthropic, call: ModelCall, transcript: Transcript, clock: TurnClock
    ) -> Ending:
        steps = transcript.turns[-1].steps
        tokens_before = transcript.tokens.model_copy()
        stop_reason = None
        async with await client.messages.create(**_request(call), stream=True) as events:
            async for event in events:
                clock.heard()
                if event.type == "message_start":
                    transcript.model = event.message.model
                    _count(event.message.usage, tokens_before, transcript.tokens)
                elif event.type == "content_block_start":
                    is_text = event.content_block.type == "text"
                    steps.append(Step(kind="text" if is_text else "thinking", at=clock.spent))
                elif event.type == "content_block_delta":
                    steps[-1].text += getattr(event.delta, "text", None) or getattr(event.delta, "thinking", "")
                elif event.type == "message_delta":
                    stop_reason = event.delta.stop_reason
                    _count(event.usage, tokens_before, transcript.tokens)
        if stop_reason is None:
            raise CutOff
        return STOP_REASONS.get(stop_reason, "completed")

    def classify(self, error: Exception) -> AgentError:
        status = None
        wait = None
        message = str(error) or type(error).__name__
        if isinstance(error, anthropic.APIStatusError):
            status = error.status_code
            wait = retry_after(error.response)
            with suppress(KeyError, TypeError):
                message = f"{status} {error.body['error']['message']}"  # type: ignore[index]
        body = getattr(error, "body", "")
        return AgentError(fault_kind(status, f"{message} {body}"), message, wait=wait)


def _request(call: ModelCall) -> dict[str, Any]:
    settings = call.settings
    request: dict[str, Any] = {
        "model": settings.model,
        "max_tokens": settings.max_tokens or MAX_TOKENS,
        "messages": call.messages,
    }
    if settings.effort:
        request["output_config"] = {"effort": settings.effort}
    if call.schema:
        # Every call of a judge has the same system prompt, so it is marked for the cache.
        request["system"] = [{"type": "text", "text": call.system, "cache_control": {"type": "ephemeral"}}]
        request.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": call.schema}
    elif call.system:
        request["system"] = call.system
    if isinstance(settings.thinking, int):
        request["thinking"] = {"type": "enabled", "budget_tokens": settings.thinking}
        request["max_tokens"] = settings.max_tokens or settings.thinking + MAX_TOKENS
    elif settings.thinking:
        request["thinking"] = {"type": "disabled" if settings.thinking == "off" else "adaptive"}
    return request


def _count(usage: Any, before: Tokens, total: Tokens) -> None:
    """Update `total` from an event. Its counts are running totals for the message, and it may leave some out."""
    for field, usage_field in USAGE_FIELDS.items():
        count = getattr(usage, usage_field, None)
        if count is not None:
            setattr(total, field, getattr(before, field) + count)
