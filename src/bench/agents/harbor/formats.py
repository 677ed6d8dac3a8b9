"""The parts of Harbor's files that bench reads: a trial's result.json, and its trajectories in the ATIF format."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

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
