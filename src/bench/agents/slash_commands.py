"""Turns that begin with a slash: some are commands to the agent, and others only open with a URL's path."""

import re
from collections.abc import Collection

from bench.agents.protocol import AgentError

# A name alone, or one that steers the conversation with the arguments that it takes.
COMMAND = re.compile(
    r"/[\w:-]+|/(compact|compress)\s.*|/(clear|model|effort|output-style|fast|autocompact|rename) \S+|/config \S+=.*",
    re.DOTALL,
)
# Claude Code answers these itself, whatever follows, and a web service may well have such a path.
ALSO_PATHS = re.compile(
    r"/(agents|clear|config|context|cost|export|feedback|help|hooks|login|logout|mcp|memory|model|new|permissions"
    r"|plugins?|rename|reset|resume|session|settings|share|stats|status|tasks|theme|upgrade|usage|version)\s"
)


def is_command(turn: str) -> bool:
    return bool(COMMAND.fullmatch(turn.strip()))


def for_claude_code(turn: str, own_commands: Collection[str]) -> str:
    """Put a space before a sentence such as "/status returns 500", which then reaches the model."""
    path = ALSO_PATHS.match(turn)
    if path and path[1] not in own_commands and not is_command(turn):
        return f" {turn}"
    return turn


def never_sent(prompt_id: str, number: int, why: str | None = None) -> AgentError:
    """Make the error for a turn that the agent answered without its model. Scoring the rest would hide that."""
    why = why or "the agent took it for a command. Begin it with a word, or put the path in backticks"
    return AgentError("rejected", f"turn {number} of the prompt {prompt_id!r} never reached the model: {why}")
