"""Checking, with one tiny real call, that a batch would work on this machine."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from bench.agents.credentials import find_credentials
from bench.agents.host.sandbox import why_no_sandbox
from bench.errors import BenchError, Interrupted, Stopped
from bench.experiment.agent_kinds import FOR_ACP
from bench.experiment.builtins import DEFAULT_JUDGE_MODEL
from bench.experiment.model import AgentConfig
from bench.experiment.schema.fields import EndpointSpec
from bench.store.records import Run
from bench.text import dollars, listing
from bench.workflows.run import run
from bench.workflows.support.inputs import load


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    is_fine: bool
    text: str


def doctor(experiment: PathLike[str] | str | None = None) -> Iterator[Diagnosis]:
    """Check the sandbox, the credential, one call and its isolation. An experiment gives its baseline's agent."""
    agent = AgentConfig(model=DEFAULT_JUDGE_MODEL)
    if experiment is not None:
        loaded = load(experiment)
        agent = loaded.variants[loaded.scoring.baseline].agent
    yield _sandbox()
    try:
        yield Diagnosis("credential", True, find_credentials(agent, None).description)
    except BenchError as error:
        yield Diagnosis("credential", False, str(error))
        return

    if agent.kind == "harbor":
        yield Diagnosis("call", True, "none is made for Harbor. `bench run --max-runs 1` tries one task")
        return
    connection = agent.model_dump(include={*EndpointSpec.model_fields, *FOR_ACP}, exclude_none=True)
    variant = {}
    if agent.kind != "acp":
        connection["tools"] = []
        variant = {key: {"text": "Be brief."} for key in ("system_prompt", "user_claude_md", "claude_md")}
    trial = {
        "agent": connection,
        "limits": {"max_turns": 1, "minutes": 1},
        "max_wait": "0s",
        "stall_after": "60s",
        "variants": {"trial": variant},
        "prompts": ["Reply with the one word: ready"],
    }
    result = _run_once(trial, rehearse=False)
    if isinstance(result, str):
        yield Diagnosis("call", False, result)
        return
    cost = dollars(result.cost_usd)
    yield Diagnosis("call", True, f"{result.model} answered through {result.agent_version} for {cost}")
    if result.is_verified:
        yield Diagnosis("isolation", True, f"only the trial's own files loaded: {listing(result.loaded.instructions)}")
    else:
        yield Diagnosis("isolation", True, "it had an empty home; what loaded is not verified")


def _sandbox() -> Diagnosis:
    reason = why_no_sandbox()
    if reason:
        return Diagnosis("sandbox", False, f"{reason}. Until then, shell commands are denied.")
    trial = {"agent": {"model": DEFAULT_JUDGE_MODEL}, "variants": {"trial": {}}, "prompts": ["Hello."]}
    result = _run_once(trial, rehearse=True)  # every batch first runs a command in its sandbox
    if isinstance(result, str):
        return Diagnosis("sandbox", False, result)
    return Diagnosis("sandbox", True, "a command ran in it")


def _run_once(trial: dict[str, Any], *, rehearse: bool) -> Run | str:
    """Return the run, or why there is none."""
    with tempfile.TemporaryDirectory() as name:
        file = Path(name) / "doctor.json"
        file.write_text(json.dumps(trial))
        try:
            return next(run(file, rehearse=rehearse, results=Path(name) / "results").runs())
        except Interrupted:
            raise Interrupted("interrupted.") from None
        except BenchError as error:
            return error.cause if isinstance(error, Stopped) else str(error)
