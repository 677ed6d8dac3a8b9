"""Agents by kind. Each library takes about a second to import, so it loads only once it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from bench.agents.protocol import Agent, Surroundings


def make_agent(kind: str, surroundings: Surroundings) -> Agent:
    if kind == "messages":
        from bench.agents.messages import Messages

        return Messages(surroundings)
    if kind == "acp":
        from bench.agents.acp.agent import Acp

        return Acp(surroundings)
    if kind == "harbor":
        from bench.agents.harbor.agent import Harbor

        return Harbor(surroundings)
    with _deferred_models():
        from bench.agents.claude_code.agent import ClaudeCode

    return ClaudeCode(surroundings)


@contextmanager
def _deferred_models() -> Iterator[None]:
    """The SDK imports hundreds of MCP's models, which bench never uses. Each is now built on first use instead."""
    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
