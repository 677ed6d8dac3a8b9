"""What the agents that call a model's API directly have in common.

They have no tools and no workspace. A variant's instructions go in the system prompt, and each turn is one call.
"""

import json
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import aiohttp
import httpx2

from bench.agents.credentials import find_credentials
from bench.agents.prices import cost_of_calls, is_free
from bench.agents.protocol import AgentContext, AgentError, RunRequest, StructuredRequest, StructuredResponse
from bench.agents.spend_meter import SpendMeter
from bench.agents.structured_replies import QUESTION_SECONDS, answer_from
from bench.agents.turn_clock import TurnClock
from bench.experiment.model import AgentConfig, Variant
from bench.instructions import markdown
from bench.store.records import Ending, Loaded, Tokens, Transcript, Turn


class CutOff(Exception):
    """A stream ended before it said why the reply had stopped."""

    def __init__(self) -> None:
        super().__init__("the reply was cut off")


TRANSPORT_ERRORS = (httpx2.HTTPError, aiohttp.ClientError, json.JSONDecodeError, CutOff)
# llama.cpp closes a connection after a stream without saying so, and the next call on it would fail.
NO_KEEP_ALIVE = httpx2.Limits(max_keepalive_connections=0)
# As Anthropic, Bedrock, OpenAI, vLLM and llama.cpp put it.
TOO_LONG = re.compile(
    r"(prompt|input) is too long|maximum context length|exceeds?.{0,30} context (limit|window|size)|^413 ",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ModelCall:
    settings: AgentConfig
    system: str
    messages: list[dict[str, str]]
    schema: dict[str, Any] | None = None  # for a judge, whose reply must be JSON


class Closable(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=Closable)


class DirectAgent(ABC, Generic[Client]):
    """Holds the conversation, the time cap and the cost. A subclass speaks one API."""

    needs_folder = False
    library: ClassVar[str]  # its name and version
    library_error: ClassVar[type[Exception]]

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.stall_after = context.experiment.pacing.stall_after
        self._clients: dict[tuple[str | None, str | None], Client] = {}
        self._system_prompts: dict[str, str] = {}

    @abstractmethod
    def connect(self, settings: AgentConfig, env: dict[str, str]) -> Client:
        """Make a client that uses the address and credential in `env`, and no other."""

    @abstractmethod
    async def stream(self, client: Client, call: ModelCall, transcript: Transcript, clock: TurnClock) -> Ending:
        """Make the call. Add its steps to the last turn, and its tokens to the transcript, as they arrive."""

    @abstractmethod
    def classify(self, error: Exception) -> AgentError:
        """Say what kind of fault an error of the library, or of the connection, is."""

    async def run(self, request: RunRequest) -> Transcript:
        variant = request.variant
        transcript = Transcript(agent_version=self.library, loaded=Loaded(instructions=variant.instruction_files))
        request.so_far = transcript
        call = ModelCall(variant.agent, self._system_prompt(variant), [])
        meter = SpendMeter()
        for prompt in request.prompt.turns:
            if transcript.turns:
                await meter.report(transcript.cost_usd)
                meter.check()
            call.messages.append({"role": "user", "content": prompt})
            turn = await self._take_turn(call, transcript, request.prompt.limits.minutes * 60)
            if turn.ending in ("time_cap", "context_full"):
                break
            call.messages.append({"role": "assistant", "content": _reply(turn) or "(no reply)"})
        return transcript

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        messages = [{"role": "user", "content": question.text}]
        call = ModelCall(question.settings, question.system, messages, question.schema)
        transcript = Transcript()
        await self._take_turn(call, transcript, QUESTION_SECONDS)
        return answer_from(transcript)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def _take_turn(self, call: ModelCall, transcript: Transcript, seconds: float) -> Turn:
        """Make one call, and add its reply, tokens and cost to the transcript."""
        turn = Turn(prompt=call.messages[-1]["content"])
        transcript.turns.append(turn)
        is_first_turn = len(transcript.turns) == 1
        tokens_before = transcript.tokens.model_copy()
        client = self._client(call.settings)
        clock = TurnClock(seconds, self.stall_after)
        try:
            async with clock.running():
                clock.asked()
                turn.ending = await self.stream(client, call, transcript, clock)
        except TimeoutError:
            turn.ending = "time_cap"
        except (self.library_error, *TRANSPORT_ERRORS) as error:
            fault = self.classify(error)
            # A first turn that is too long is the experiment's doing. A later one is the model's, by its replies.
            is_too_long = fault.kind == "rejected" and TOO_LONG.search(str(fault))
            if is_first_turn or not is_too_long:
                if turn.steps or transcript.tokens != Tokens():
                    fault.cost_usd = _cost_so_far(transcript, tokens_before, call.settings)
                raise fault from error
            turn.ending = "context_full"
        turn.seconds = clock.spent
        if turn.ending == "completed" and not _reply(turn):
            turn.ending = "empty"
        transcript.cost_usd = _cost_so_far(transcript, tokens_before, call.settings)
        return turn

    def _client(self, settings: AgentConfig) -> Client:
        address = (settings.base_url, settings.api_key_env)
        if address not in self._clients:
            credentials = find_credentials(settings, self.context.rehearsal_url)
            self._clients[address] = self.connect(settings, credentials.env)
        return self._clients[address]

    def _system_prompt(self, variant: Variant) -> str:
        if variant.name not in self._system_prompts:
            contents = self.context.experiment.contents
            files = [markdown.body(contents.text(file)) for file in variant.instruction_files.values()]
            parts = [variant.system_prompt, *files, variant.append_system_prompt]
            self._system_prompts[variant.name] = "\n\n".join(part.strip() for part in parts if part)
        return self._system_prompts[variant.name]


def retry_after(response: httpx2.Response) -> float | None:
    """Read how many seconds the API asks its caller to wait."""
    with suppress(KeyError, ValueError):
        return float(response.headers["retry-after"])
    return None


def _cost_so_far(transcript: Transcript, tokens_before: Tokens, settings: AgentConfig) -> float | None:
    """Add the last turn's cost to that of the earlier ones. None if any of it is unknown."""
    if is_free(settings.price):
        return 0.0
    turn = transcript.turns[-1]
    is_uncounted = bool(turn.steps) and transcript.tokens == tokens_before  # some servers report no tokens
    if is_uncounted or turn.ending == "time_cap":  # a stream that is cut never reports them
        return None
    earlier_cost = transcript.cost_usd if len(transcript.turns) > 1 else 0.0
    cost = cost_of_calls([tokens_before, transcript.tokens], settings.model, settings.price, settings.base_url)
    if earlier_cost is None or cost is None:
        return None
    return earlier_cost + cost


def _reply(turn: Turn) -> str:
    return "\n\n".join(turn.texts).strip()
