"""The checks that need only a transcript."""

from fnmatch import fnmatchcase

from bench.experiment.model import Check
from bench.metrics.measure import SUBAGENT_TOOLS
from bench.metrics.patterns import Patterns
from bench.store.records import Transcript


def passes(check: Check, transcript: Transcript, patterns: Patterns) -> bool | None:
    """None if a regular expression takes too long."""
    if text := check.contains or check.not_contains:
        return (text.casefold() in transcript.text.casefold()) == bool(check.contains)
    if pattern := check.regex or check.not_regex:
        occurs = patterns.occurs(pattern, transcript.text)
        return None if occurs is None else occurs == bool(check.regex)
    # A denied call counts: the agent chose to make it, and bench's bounds aren't what is being tested.
    wanted = check.tool_used or check.tool_not_used or ""
    names = SUBAGENT_TOOLS if wanted in SUBAGENT_TOOLS else (wanted, f"{wanted}__*")  # mcp__server covers its tools
    used = any(fnmatchcase(step.tool or "", name) for step in transcript.tool_calls for name in names)
    return used == bool(check.tool_used)
