"""A finished Harbor trial as a transcript: its result.json, and its trajectories in the ATIF format."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel, ValidationError

from bench.agents.harbor.claude_log import ClaudeLog
from bench.agents.protocol import SPEND_LIMIT, AgentError, FaultKind
from bench.content.files import read_text
from bench.store.records import MAX_TRANSCRIPT_BYTES, Ending, Step, Tokens, Transcript, Turn

# By the name of Harbor's exception. It grades these, and so does bench.
ENDINGS: dict[str, Ending] = {
    "AgentTimeoutError": "time_cap",
    "NonZeroAgentExitCodeError": "agent_error",
    **dict.fromkeys(("ContextWindowExceededError", "ContextLengthExceededError"), "context_full"),
    **dict.fromkeys(("OutputTokenExceededError", "OutputLengthExceededError"), "output_cap"),
    **dict.fromkeys(("AgentSafetyRefusalError", "ContentPolicyViolationError"), "refused"),
}
FAULTS: dict[str, FaultKind] = {  # any other is an outage. None that Harbor calls final is retried
    **dict.fromkeys(("AgentAuthenticationError", "AuthenticationError", "PermissionDeniedError"), "credential"),
    **dict.fromkeys(("ModelNotFoundError", "ApiProviderResourceNotFoundError", "NotFoundError"), "unknown_model"),
    **dict.fromkeys(("ApiRateLimitError", "RateLimitError"), "rate_limit"),
    "ApiUsageLimitError": "billing",
    "BudgetExceededError": "spend_limit",
    **dict.fromkeys(("VerifierTimeoutError", "RewardFileNotFoundError", "RewardFileEmptyError"), "rejected"),
    **dict.fromkeys(("VerifierOutputParseError", "BadRequestError", "UnsupportedModelParametersError"), "rejected"),
    **dict.fromkeys(("UnprocessableEntityError", "UnsupportedParamsError", "APIResponseValidationError"), "rejected"),
    **dict.fromkeys(("RegradeError", "CancelledError"), "rejected"),
    **dict.fromkeys(("ServiceOperationsUnsupportedError", "VercelScopeError"), "set_up"),
    **dict.fromkeys(("DspyImportError", "MissingExtraError"), "set_up"),
}
Content = str | list[dict[str, Any]] | None


class HarborUsage(BaseModel):
    n_input_tokens: int | None = None  # with those from the cache
    n_cache_tokens: int | None = None
    n_output_tokens: int | None = None
    cost_usd: float | None = None


class Failure(BaseModel):
    exception_type: str
    exception_message: str = ""


class Timing(BaseModel):
    started_at: datetime | None = None
    finished_at: datetime | None = None


class TrialStep(BaseModel):
    """A whole trial, or one step of a task that has several."""

    step_name: str | None = None
    agent_result: HarborUsage | None = None
    agent_execution: Timing | None = None
    exception_info: Failure | None = None


class Rewards(BaseModel):
    rewards: dict[str, float] | None = None


class ModelInfo(BaseModel):
    name: str
    provider: str | None = None


class AgentInfo(BaseModel):
    name: str
    version: str = ""
    model_info: ModelInfo | None = None


class TrialResult(TrialStep, Timing):
    task_name: str
    task_checksum: str
    config: dict[str, Any] = {}
    agent_info: AgentInfo
    verifier_result: Rewards | None = None
    step_results: list[TrialStep] | None = None


class Call(BaseModel):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]


class Output(BaseModel):
    source_call_id: str | None = None
    content: Content = None
    extra: dict[str, Any] | None = None


class Observation(BaseModel):
    results: list[Output]


class Event(BaseModel):
    source: str
    timestamp: datetime | None = None
    model_name: str | None = None
    message: Content = None
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None
    observation: Observation | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Any] | None = None


class Trajectory(BaseModel):
    steps: list[Event]
    continued_trajectory_ref: str | None = None


class HarborTrial:
    def __init__(self, folder: Path) -> None:
        """Raises ValueError or InputError if the folder holds no trial's result."""
        self.folder, self.result = (
            folder,
            TrialResult.model_validate_json(read_text(folder / "result.json", MAX_TRANSCRIPT_BYTES)),
        )
        self.stages = self.result.step_results or [self.result]
        self.events = [list(self._events(stage)) for stage in self.stages]

    @property
    def instructions(self) -> list[str]:
        """As the agent got them, where its trajectories say."""
        told = (next((_text(one.message) for one in events if one.source == "user"), "") for events in self.events)
        return [text for text in told if text.strip()]

    @property
    def working_folders(self) -> list[str]:
        """Only Claude Code's trajectories name them."""
        return [cwd for events in self.events for one in events if (cwd := (one.extra or {}).get("cwd"))]

    def transcript(self, instructions: list[str]) -> Transcript:
        """Raises Fault if the trial says nothing about the agent."""
        result, used = self.result, [stage.agent_result for stage in self.stages if stage.agent_result]
        costs = [one.cost_usd for one in used if one.cost_usd is not None]
        has_started = any(stage.agent_execution for stage in self.stages)
        is_free = not has_started or result.agent_info.name in ("oracle", "nop")
        cost = sum(costs) if costs or is_free else None
        turns = [
            _turn(instructions[min(number, len(instructions) - 1)], stage, events)
            for number, (stage, events) in enumerate(zip(self.stages, self.events, strict=True))
        ]
        for failure in filter(None, (stage.exception_info for stage in (result, *self.stages))):
            turns[-1].ending = self._ending(failure, turns, cost) if has_started else self._fail(failure, cost)
        if not (result.verifier_result and result.verifier_result.rewards):
            raise AgentError("rejected", "Harbor's trial gave no reward", cost_usd=cost)
        cached = sum(one.n_cache_tokens or 0 for one in used)
        uncached = sum(one.n_input_tokens or 0 for one in used) - cached
        written = min(sum(ClaudeLog.read(self._logs(stage)).cache_writes for stage in self.stages), uncached)
        return Transcript(
            turns=turns,
            model=result.agent_info.model_info.name if result.agent_info.model_info else result.agent_info.name,
            agent_version=f"{result.agent_info.name} {result.agent_info.version}",
            tokens=Tokens(
                input=uncached - written,
                cache_read=cached,
                cache_write=written,
                output=sum(one.n_output_tokens or 0 for one in used),
            ),
            cost_usd=cost,
            rewards=result.verifier_result.rewards,
            is_verified=False,
            is_recorded=all(self.events),
        )

    def _ending(self, failure: Failure, turns: list[Turn], cost: float | None) -> Ending:
        """Harbor grades a timeout or an exit even if the API was the cause."""
        has_worked, log = any(turn.steps for turn in turns), self.log
        ending = "context_full" if log.is_context_full else ENDINGS.get(failure.exception_type)
        if log.api_fault and ending in (None, "time_cap", "agent_error"):
            self._fail(failure, cost, log.api_fault)
        is_recorded = log.exists or any(self.events)
        if ending is None or (
            not has_worked and (ending in ("agent_error", "context_full") or (is_recorded and ending == "time_cap"))
        ):
            self._fail(failure, cost)
        return ending

    def _fail(self, failure: Failure, cost: float | None, kind: FaultKind | None = None) -> NoReturn:
        name, message = failure.exception_type, failure.exception_message
        said = [message, *re.findall(r'"result":"(.+?)",', message)][-1][-400:]
        words = f"Harbor's trial ended with {name}{' while the API was failing' * bool(kind)}: {said}"
        kind = kind or FAULTS.get(name, "outage")
        if kind in ("rate_limit", "billing") and SPEND_LIMIT.search(message):
            kind = "spend_limit"
        if kind in ("rate_limit", "billing") and self.log.usage and (until := self.log.usage[-1].limited_until):
            raise AgentError("usage_limit", words, cost_usd=cost, wait=until - time.time())
        raise AgentError(kind, words, cost_usd=cost)

    @cached_property
    def log(self) -> ClaudeLog:
        return ClaudeLog.read(self._logs(self.stages[-1]))

    def _logs(self, stage: TrialStep) -> Path:
        return self.folder / (f"steps/{Path(stage.step_name).name}/agent" if stage.step_name else "agent")

    def _events(self, stage: TrialStep) -> Iterator[Event]:
        folder, name, seen = self._logs(stage), "trajectory.json", set()
        while name and name not in seen and (folder / name).is_file() and not (folder / name).is_symlink():
            seen.add(name)
            try:
                trajectory = Trajectory.model_validate_json((folder / name).read_bytes())
            except ValidationError:  # the agent can write here, and its reward still stands
                return
            yield from (event for event in trajectory.steps if not event.is_copied_context)
            name = Path(trajectory.continued_trajectory_ref or "").name


def _turn(prompt: str, stage: TrialStep, events: list[Event]) -> Turn:
    turn, timing = Turn(prompt=prompt), stage.agent_execution
    if timing and timing.started_at and timing.finished_at:
        turn.seconds = (timing.finished_at - timing.started_at).total_seconds()
    times = [event.timestamp.timestamp() for event in events if event.timestamp]
    # Claude Code words an API error as a reply from this model.
    for event in (one for one in events if one.source == "agent" and one.model_name != "<synthetic>"):
        shared: dict[str, Any] = {"at": event.timestamp.timestamp() - times[0] if event.timestamp else 0}
        shared["in_subagent"] = bool((event.extra or {}).get("is_sidechain"))
        if event.reasoning_content:
            turn.steps.append(Step(kind="thinking", text=event.reasoning_content, **shared))
        if text := _text(event.message):
            turn.steps.append(Step(kind="text", text=text, **shared))
        outputs, calls = event.observation.results if event.observation else [], event.tool_calls or []
        for call in calls:
            own = [one for one in outputs if (one.source_call_id or calls[-1].tool_call_id) == call.tool_call_id]
            text = "\n".join(_text(one.content) for one in own)
            failed = any((one.extra or {}).get("tool_result_is_error") for one in own)
            turn.steps.append(
                Step(
                    kind="tool",
                    tool=call.function_name,
                    input=call.arguments,
                    text=text,
                    failed=failed,
                    seconds=0 if own else None,
                    **shared,
                )
            )
    return turn


def _text(content: Content) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    return content or ""
