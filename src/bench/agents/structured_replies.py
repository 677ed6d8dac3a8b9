"""Reading the JSON answer from a judge's reply."""

import json
import re
from typing import Any

from bench.agents.protocol import AgentError, FaultKind, StructuredResponse
from bench.store.records import Ending, Transcript

QUESTION_SECONDS = 3600  # only against a stream that never ends: a slow local judge may need much of it
# Asking again would end the same way.
EARLY_ENDINGS: dict[Ending, tuple[FaultKind, str]] = {
    "refused": ("judge_refused", "choose another judge `model`"),
    "output_cap": ("judge_cut_off", "raise the judge's `max_tokens`, or lower its `effort`"),
    "context_full": ("judge_cut_off", "it filled its context. Choose another judge `model`"),
    "time_cap": ("judge_cut_off", "it took an hour. Choose another judge `model`"),
}
THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)  # as some local servers leave them in the text


def answer_from(transcript: Transcript, structured: Any = None) -> StructuredResponse:
    """Read the answer from a question's one turn, unless the agent has already `structured` it."""
    cost = transcript.cost_usd
    if transcript.ending in EARLY_ENDINGS:
        raise AgentError(*EARLY_ENDINGS[transcript.ending], cost_usd=cost)
    if structured is None:
        replies = transcript.turns[-1].texts
        structured = json_in("".join(replies)) or json_in("".join(replies[-1:]))
    return StructuredResponse(structured, cost)


def json_in(text: str) -> Any:
    """Return the one JSON object in a text, even inside a Markdown fence or amid prose.

    Of several that differ, one may be a draft or a quotation from the judged run, so none is taken.
    """
    text = THOUGHTS.sub("", text)
    decoder = json.JSONDecoder(strict=False)  # a reason may hold a bare line break
    objects = []
    position = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < position:
            continue
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return None
        objects.append(value)
    if objects and all(value == objects[0] for value in objects):
        return objects[0]
    return None
