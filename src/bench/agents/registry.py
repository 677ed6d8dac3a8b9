"""Agents by kind. Each library takes about a second to import, so it loads only once it is needed."""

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
    from bench.agents.claude_code.agent import ClaudeCode

    return ClaudeCode(surroundings)
