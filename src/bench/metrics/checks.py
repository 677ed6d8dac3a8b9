"""The checks that need only a transcript."""

from fnmatch import fnmatchcase

from bench.experiment.model import Check
from bench.metrics.measure import SUBAGENT_TOOLS
from bench.metrics.patterns import Patterns
from bench.store.records import Transcript


def passes(check: Check, transcript: Transcript, patterns: Patterns) -> bool | None:
    """Return whether the transcript passes the check, or None if a regular expression takes too long."""
    text = check.contains or check.not_contains
    if text:
        is_contained = text.casefold() in transcript.text.casefold()
        return is_contained if check.contains else not is_contained
    pattern = check.regex or check.not_regex
    if pattern:
        occurs = patterns.occurs(pattern, transcript.text)
        if occurs is None:
            return None
        return occurs if check.regex else not occurs
    is_used = _uses_tool(transcript, check.tool_used or check.tool_not_used or "")
    return is_used if check.tool_used else not is_used


def _uses_tool(transcript: Transcript, tool: str) -> bool:
    """Whether the agent called the tool. A denied call counts, since the agent chose to make it."""
    names = SUBAGENT_TOOLS if tool in SUBAGENT_TOOLS else (tool, f"{tool}__*")  # mcp__server covers its tools
    return any(fnmatchcase(step.tool or "", name) for step in transcript.tool_calls for name in names)
