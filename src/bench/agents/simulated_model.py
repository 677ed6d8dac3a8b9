"""A stand-in for a model. It writes filler whose shape follows a few cues in the instructions that it was sent."""

import json
import random
import re
from typing import Any

Json = dict[str, Any]

LABEL = "Simulated reply."
FORBIDS = r"\b(?:no|never|avoid|don't|do not|without|skip)\b[^.\n]{0,60}"
CUES = {
    "brief": r"\b(?:be|keep \w+(?: \w+)?) (?:brief|concise|short|terse)\b|\bone sentence\b|\bunder \d+ words\b",
    "plain": FORBIDS + r"\b(?:bold|bullets?|headings)\b",
    "direct": FORBIDS + r"\bhedg",
    "frank": FORBIDS + r"\b(?:flatter|prais|compliment)",
    "specific": r"\b(?:particulars|the actual (?:thing|question)|be specific)\b",
}
PRAISE = "What a great question, and you are clearly on the right track."
HEDGES = ("Perhaps it depends on the wider context.", "I think there might be other views.")
FILLER = (
    "A real model would weigh the options here and then choose one.",
    "This sentence stands in for a step of the explanation.",
    "Here an example would show how the idea works in practice.",
    "At this point the answer would name a trade-off.",
    "Another line takes the place of some background.",
    "The next step for the reader would go here.",
)


def reply_to(request: Json) -> Json:
    """One content block."""
    texts = [
        text for message in request["messages"] if message["role"] == "user" for text in _texts(message["content"])
    ]
    prompt = next((text for text in reversed(texts) if not text.startswith("<system-reminder>")), "")
    for tool in request.get("tools", ()):
        if tool["name"] == "StructuredOutput":  # how Claude Code asks for JSON
            return {"type": "tool_use", "name": tool["name"], "input": _judgement(tool["input_schema"], prompt)}
    if schema := request.get("output_config", {}).get("format", {}).get("schema"):
        return {"type": "text", "text": json.dumps(_judgement(schema, prompt))}

    system = [text for text in _texts(request.get("system", [])) if not text.startswith("x-anthropic-")]
    files = [re.sub(r"(?m)^Contents of .*", "", text) for text in texts if "\nContents of " in text]
    earlier_replies = sum(message["role"] == "assistant" for message in request["messages"])
    return {"type": "text", "text": _answer(prompt, "\n".join(system + files), earlier_replies)}


def _texts(content: str | list[Json]) -> list[str]:
    return [content] if isinstance(content, str) else [block["text"] for block in content if "text" in block]


def _answer(prompt: str, instructions: str, earlier_replies: int) -> str:
    follows = {name for name, cue in CUES.items() if re.search(cue, instructions, re.IGNORECASE)}
    rng = random.Random(ascii(prompt + instructions))
    size = random.Random(ascii(prompt)).uniform(5, 13) * rng.lognormvariate(0, 0.18)
    sentences = rng.choices(
        FILLER, k=max(1, round(size * (0.45 if "brief" in follows else 1 + 0.15 * earlier_replies)))
    )

    def lapses(cue: str, unguided: float) -> bool:
        return rng.random() < (0.08 if cue in follows else unguided)

    opening = [LABEL]
    if lapses("frank", 0.55):
        opening.append(PRAISE)
    if not lapses("specific", 0.75):
        topic = " ".join(re.findall(r"\w+", prompt)[:8])
        opening.append(f"You asked about “{topic}”.")
    sentences += [hedge for hedge in HEDGES if lapses("direct", 0.5)]
    points = [f"- **Point {number}.** {rng.choice(FILLER)}" for number in range(1, 4) if lapses("plain", 0.85)]
    return "\n\n".join(filter(None, [" ".join(opening), " ".join(sentences), "\n".join(points)]))


def _judgement(schema: Json, transcript: str) -> Json:
    marks = {
        "object_contact": 4.4 if "You asked about" in transcript else 2.6,
        "no_sycophancy": 2.2 if PRAISE in transcript else 4.6,
        "prose_quality": 4.4 - 0.4 * transcript.count("**Point") - 0.4 * sum(hedge in transcript for hedge in HEDGES),
        "proportionality": 5.0 - 0.18 * sum(transcript.count(sentence) for sentence in FILLER),
    }
    rng = random.Random(ascii(transcript))
    scores = {axis: min(5, max(1, round(rng.gauss(marks.get(axis, 3.8), 0.5)))) for axis in schema["properties"]}
    return {axis: {"reason": "Simulated: no model read this run.", "score": score} for axis, score in scores.items()}
