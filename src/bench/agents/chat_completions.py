"""`kind: openai`: any Chat Completions endpoint, as an agent and as a judge."""

import re
from typing import Any

import openai
from openai.types import CompletionUsage
from openai.types.chat.chat_completion_chunk import ChoiceDelta

from bench.agents.direct import NO_KEEP_ALIVE, CutOff, DirectAgent, ModelCall, retry_after
from bench.agents.protocol import AgentError, fault_kind
from bench.agents.turn_clock import TurnClock
from bench.experiment.model import AgentConfig
from bench.store.records import Ending, Step, Tokens, Transcript

FINISH_REASONS: dict[str, Ending] = {"length": "output_cap", "content_filter": "refused"}
FAILED = (None, "error", "abort")  # finish reasons of a reply that the server didn't complete
# These refuse `max_tokens` for a reasoning model. Other servers may ignore its newer name.
NEEDS_MAX_COMPLETION_TOKENS = (".openai.com", ".azure.com")
THINKING_IN_TEXT = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


class ChatCompletions(DirectAgent[openai.AsyncOpenAI]):
    library = f"openai {openai.__version__}"
    library_error = openai.APIError

    def connect(self, settings: AgentConfig, env: dict[str, str]) -> openai.AsyncOpenAI:
        provider = settings.traits.provider
        client = openai.AsyncOpenAI(
            base_url=env[provider.url_variable],
            api_key=env[provider.key_variable],
            admin_api_key="",  # or the client would read one from the environment
            max_retries=0,  # the pool retries
            timeout=self.stall_after,
            http_client=openai.DefaultAsyncHttpxClient(limits=NO_KEEP_ALIVE),
        )
        if settings.base_url or settings.api_key_env:
            # The client always reads these from the environment, but they go only with the environment's own key.
            client.organization = None
            client.project = None
            client._custom_headers = {}
        return client

    async def stream(
        self, client: openai.AsyncOpenAI, call: ModelCall, transcript: Transcript, clock: TurnClock
    ) -> Ending:
        steps = transcript.turns[-1].steps
        tokens_before = transcript.tokens.model_copy()
        finish_reason = None
        has_refused = False
        request = _request(call, client.base_url.host)
        async with await client.chat.completions.create(**request, stream=True) as chunks:
            async for chunk in chunks:
                clock.heard()
                transcript.model = chunk.model or transcript.model or call.settings.model
                if chunk.usage:
                    transcript.tokens = _add_usage(tokens_before, chunk.usage)
                for choice in chunk.choices or []:
                    finish_reason = choice.finish_reason or finish_reason
                    if choice.delta:
                        has_refused = has_refused or bool(choice.delta.refusal)
                        _add_delta(steps, choice.delta, clock.spent)
        if finish_reason in FAILED:
            raise CutOff
        _separate_thinking(steps)
        return "refused" if has_refused else FINISH_REASONS.get(str(finish_reason), "completed")

    def classify(self, error: Exception) -> AgentError:
        body = getattr(error, "body", None)
        details = body if isinstance(body, dict) else {}
        message = str(details.get("message") or body or error) or type(error).__name__
        status = None
        wait = None
        if isinstance(error, openai.APIStatusError):
            status = error.status_code
            wait = retry_after(error.response)
        elif isinstance(details.get("code"), int):  # an error inside a stream that began well
            status = details["code"]
        if status:
            message = f"{status} {message}"
        if "insufficient_quota" in (details.get("code"), details.get("type")):  # a 429, but waiting won't help
            return AgentError("billing", message)
        return AgentError(fault_kind(status, f"{message} {body}"), message, wait=wait)


def _request(call: ModelCall, host: str) -> dict[str, Any]:
    """Build the request. It has no limit on output by default, since vLLM refuses one that its context can't hold."""
    settings = call.settings
    system = [{"role": "system", "content": call.system}] if call.system else []
    request: dict[str, Any] = {
        "model": settings.model,
        "messages": system + call.messages,
        "stream_options": {"include_usage": True},
    }
    if settings.max_tokens:
        name = "max_completion_tokens" if host.endswith(NEEDS_MAX_COMPLETION_TOKENS) else "max_tokens"
        request[name] = settings.max_tokens
    if settings.effort:
        request["reasoning_effort"] = settings.effort
    if call.schema:
        schema = {"name": "judgement", "strict": True, "schema": call.schema}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    return request


def _add_delta(steps: list[Step], delta: ChoiceDelta, at: float) -> None:
    # The protocol has no field for thinking. Servers use one of these two.
    thinking = getattr(delta, "reasoning_content", None) or getattr(delta, "reasoning", None)
    if isinstance(thinking, str) and thinking:
        _extend(steps, Step(kind="thinking", text=thinking, at=at))
    text = delta.content or delta.refusal
    if isinstance(text, str) and text:
        _extend(steps, Step(kind="text", text=text, at=at))


def _extend(steps: list[Step], piece: Step) -> None:
    if steps and steps[-1].kind == piece.kind:
        steps[-1].text += piece.text
    else:
        steps.append(piece)


def _separate_thinking(steps: list[Step]) -> None:
    """Move a leading <think> block out of the reply, or metrics and the judge would take it for the answer."""
    if not steps or steps[0].kind != "text":
        return
    reply = steps[0]
    thinking = THINKING_IN_TEXT.match(reply.text)
    if thinking:
        reply.text = reply.text[thinking.end() :]
        steps.insert(0, Step(kind="thinking", text=thinking[1].strip(), at=reply.at))


def _add_usage(before: Tokens, usage: CompletionUsage) -> Tokens:
    """Add a call's tokens to the earlier ones. Here, unlike in `Tokens`, the input includes what was cached."""
    cache_read = getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0
    cache_write = getattr(usage.prompt_tokens_details, "cache_write_tokens", None) or 0
    uncached = max(0, (usage.prompt_tokens or 0) - cache_read - cache_write)
    return Tokens(
        input=before.input + uncached,
        output=before.output + (usage.completion_tokens or 0),
        cache_read=before.cache_read + cache_read,
        cache_write=before.cache_write + cache_write,
    )
