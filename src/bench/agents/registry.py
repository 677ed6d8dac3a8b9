"""Making an agent of a given kind."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from bench.agents.protocol import Agent, AgentContext
from bench.experiment.agent_kinds import AGENT_KINDS


def make_agent(kind: str, context: AgentContext) -> Agent:
    if context.rehearsal_url and AGENT_KINDS[kind].is_direct:
        kind = "messages"  # the only API that the simulated endpoint speaks
    with _deferred_models():
        implementation = pkgutil.resolve_name(AGENT_KINDS[kind].implementation)
    agent: Agent = implementation(context)
    return agent


@contextmanager
def _deferred_models() -> Iterator[None]:
    """Build each pydantic model on first use. The SDKs import hundreds that bench never uses."""
    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
