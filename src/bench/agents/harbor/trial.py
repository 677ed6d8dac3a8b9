"""Turns a finished Harbor trial into a transcript."""

import re
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from pydantic import ValidationError

from bench.agents.harbor.claude_log import ClaudeLog
from bench.agents.harbor.formats import (
    Call,
    Content,
    Event,
    Failure,
    HarborUsage,
    Output,
    Trajectory,
    TrialResult,
    TrialStep,
)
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
# Any other exception is an outage. bench retries none that Harbor calls final.
FAULTS: dict[str, FaultKind] = {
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


class HarborTrial:
    def __init__(self, folder: Path) -> None:
        """Read the trial. Raise ValueError or InputError if the folder holds no trial's result."""
        self.folder = folder
        self.result = TrialResult.model_validate_json(read_text(folder / "result.json", MAX_TRANSCRIPT_BYTES))
        self.stages = self.result.step_results or [self.result]
        self.events = [list(self._events(stage)) for stage in self.stages]

    @property
    def instructions(self) -> list[str]:
        """The instruction of each stage as the agent got it, where its trajectory has one."""
        instructions = []
        for events in self.events:
            text = next((_text(event.message) for event in events if event.source == "user"), "")
            if text.strip():
                instructions.append(text)
        return instructions

    @property
    def working_folders(self) -> list[str]:
        """The folders that the agent worked in. Only Claude Code's trajectories name them."""
        extras = [event.extra for events in self.events for event in events if event.extra]
        return [extra["cwd"] for extra in extras if extra.get("cwd")]

    def transcript(self, instructions: list[str]) -> Transcript:
        """Build the transcript. Raise an AgentError if the trial says nothing about how well the agent did."""
        result = self.result
        agent = result.agent_info
        usages = [stage.agent_result for stage in self.stages if stage.agent_result]
        costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
        has_started = any(stage.agent_execution for stage in self.stages)
        is_free = not has_started or agent.name in ("oracle", "nop")
        cost = sum(costs) if costs or is_free else None

        turns = []
        for number, (stage, events) in enumerate(zip(self.stages, self.events, strict=True)):
            prompt = instructions[min(number, len(instructions) - 1)]
            turns.append(_turn(prompt, stage, events))
        failures = [stage.exception_info for stage in (result, *self.stages) if stage.exception_info]
        for failure in failures:
            if not has_started:
                self._fail(failure, cost)
            turns[-1].ending = self._ending(failure, turns, cost)
        if not (result.verifier_result and result.verifier_result.rewards):
            raise AgentError("rejected", "Harbor's trial gave no reward", cost_usd=cost)
        return Transcript(
            turns=turns,
            model=agent.model_info.name if agent.model_info else agent.name,
            agent_version=f"{agent.name} {agent.version}",
            tokens=self._tokens(usages),
            cost_usd=cost,
            rewards=result.verifier_result.rewards,
            is_verified=False,
            is_recorded=all(self.events),
        )

    def _tokens(self, usages: list[HarborUsage]) -> Tokens:
        cached = sum(usage.n_cache_tokens or 0 for usage in usages)
        uncached = sum(usage.n_input_tokens or 0 for usage in usages) - cached
        logged_writes = sum(ClaudeLog.read(self._logs(stage)).cache_writes for stage in self.stages)
        written = min(logged_writes, uncached)
        output = sum(usage.n_output_tokens or 0 for usage in usages)
        return Tokens(input=uncached - written, cache_read=cached, cache_write=written, output=output)

    def _ending(self, failure: Failure, turns: list[Turn], cost: float | None) -> Ending:
        """Return how the run ended, or raise if the agent wasn't the cause.

        Harbor grades a timeout or an exit even if the API caused it.
        """
        log = self.log
        ending = "context_full" if log.is_context_full else ENDINGS.get(failure.exception_type)
        if log.api_fault and ending in (None, "time_cap", "agent_error"):
            self._fail(failure, cost, log.api_fault)
        if ending is None:
            self._fail(failure, cost)
        if any(turn.steps for turn in turns):
            return ending
        # The agent did nothing, or else it is one whose work isn't recorded.
        is_recorded = log.exists or any(self.events)
        if ending in ("agent_error", "context_full") or (is_recorded and ending == "time_cap"):
            self._fail(failure, cost)
        return ending

    def _fail(self, failure: Failure, cost: float | None, api_fault: FaultKind | None = None) -> NoReturn:
        name = failure.exception_type
        results = re.findall(r'"result":"(.+?)",', failure.exception_message)  # in Claude Code's output
        detail = results[-1] if results else failure.exception_message
        when = " while the API was failing" if api_fault else ""
        message = f"Harbor's trial ended with {name}{when}: {detail[-400:]}"
        kind = api_fault or FAULTS.get(name, "outage")
        if kind in ("rate_limit", "billing"):
            if SPEND_LIMIT.search(failure.exception_message):
                raise AgentError("spend_limit", message, cost_usd=cost)
            limited_until = self.log.usage[-1].limited_until if self.log.usage else None
            if limited_until:
                raise AgentError("usage_limit", message, cost_usd=cost, wait=limited_until - time.time())
        raise AgentError(kind, message, cost_usd=cost)

    @cached_property
    def log(self) -> ClaudeLog:
        return ClaudeLog.read(self._logs(self.stages[-1]))

    def _logs(self, stage: TrialStep) -> Path:
        return self.folder / (f"steps/{Path(stage.step_name).name}/agent" if stage.step_name else "agent")

    def _events(self, stage: TrialStep) -> Iterator[Event]:
        """Yield a stage's events, from its trajectory and any that continue it."""
        folder = self._logs(stage)
        name = "trajectory.json"
        seen = set()
        while name and name not in seen and (folder / name).is_file() and not (folder / name).is_symlink():
            seen.add(name)
            try:
                trajectory = Trajectory.model_validate_json((folder / name).read_bytes())
            except ValidationError:  # the agent can write here, and its reward still stands
                return
            yield from (event for event in trajectory.steps if not event.is_copied_context)
            name = Path(trajectory.continued_trajectory_ref or "").name


def _turn(prompt: str, stage: TrialStep, events: list[Event]) -> Turn:
    turn = Turn(prompt=prompt)
    timing = stage.agent_execution
    if timing and timing.started_at and timing.finished_at:
        turn.seconds = (timing.finished_at - timing.started_at).total_seconds()
    times = [event.timestamp.timestamp() for event in events if event.timestamp]
    for event in events:
        # Claude Code words an API error as a reply from the model <synthetic>.
        if event.source == "agent" and event.model_name != "<synthetic>":
            at = event.timestamp.timestamp() - times[0] if event.timestamp else 0
            turn.steps += _steps(event, at)
    return turn


def _steps(event: Event, at: float) -> Iterator[Step]:
    """Yield the thinking, text and tool calls of one model reply, which came `at` seconds into the turn."""
    in_subagent = bool((event.extra or {}).get("is_sidechain"))
    if event.reasoning_content:
        yield Step(kind="thinking", text=event.reasoning_content, at=at, in_subagent=in_subagent)
    text = _text(event.message)
    if text:
        yield Step(kind="text", text=text, at=at, in_subagent=in_subagent)
    for call in event.tool_calls or ():
        outputs = _outputs_of(call, event)
        yield Step(
            kind="tool",
            tool=call.function_name,
            input=call.arguments,
            text="\n".join(_text(output.content) for output in outputs),
            failed=any((output.extra or {}).get("tool_result_is_error") for output in outputs),
            seconds=0 if outputs else None,
            at=at,
            in_subagent=in_subagent,
        )


def _outputs_of(call: Call, event: Event) -> list[Output]:
    """List a call's outputs. One that names no call belongs to the event's last call."""
    if not event.observation or not event.tool_calls:
        return []
    last_id = event.tool_calls[-1].tool_call_id
    return [output for output in event.observation.results if (output.source_call_id or last_id) == call.tool_call_id]


def _text(content: Content) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    return content or ""
