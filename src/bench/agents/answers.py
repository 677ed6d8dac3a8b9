"""A judge's reply as an answer."""

import json
import re
from typing import Any

from bench.agents.protocol import Answer, Fault
from bench.store.records import Transcript

QUESTION_SECONDS = 3600  # only against a stream that never ends: a slow local judge may need much of it
THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)  # as some local servers leave them in the text


def answer_from(transcript: Transcript, structured: Any = None) -> Answer:
    """Raise a Fault for a reply that ended early, since asking again would end the same way."""
    cost = transcript.cost_usd
    if transcript.ending == "refused":
        raise Fault("judge_refused", "choose another judge `model`", cost_usd=cost)
    if transcript.ending == "output_cap":
        raise Fault("judge_cut_off", "raise the judge's `max_tokens`, or lower its `effort`", cost_usd=cost)
    if transcript.ending in ("context_full", "time_cap"):
        lack = "time" if transcript.ending == "time_cap" else "context"
        raise Fault("judge_cut_off", f"it ran out of {lack}. Choose another judge `model`", cost_usd=cost)
    if structured is None:
        replies = transcript.turns[-1].texts
        structured = json_in("".join(replies)) or json_in("".join(replies[-1:]))
    return Answer(structured, cost)


def json_in(text: str) -> Any:
    """Return the one JSON object in a text, even inside a Markdown fence or amid prose.

    Of several that differ, one may be a draft or a quotation from the judged run, so none is taken.
    """
    text = THOUGHTS.sub("", text)
    decoder = json.JSONDecoder(strict=False)  # a reason may hold a bare line break
    found = []
    position = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < position:
            continue
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return None
        found.append(value)
    return found[0] if found and all(value == found[0] for value in found) else None
