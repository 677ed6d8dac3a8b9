"""A stand-in for a model. It writes filler whose shape follows a few cues in the instructions that it was sent."""

import json
import random
import re
from typing import Any

from bench.agents.simulated.judge import judgement
from bench.agents.simulated.text import CUES, FILLER, HEDGES, LABEL, PRAISE
from bench.content.files import BlobStore
from bench.experiment.model import Variant

Json = dict[str, Any]


def reply_to(request: Json) -> Json:
    """Answer a Messages API request with one content block."""
    texts = []
    for message in request["messages"]:
        if message["role"] == "user":
            texts += _texts(message["content"])
    prompt = next((text for text in reversed(texts) if not text.startswith("<system-reminder>")), "")
    system = [text for text in _texts(request.get("system", [])) if not text.startswith("x-anthropic-")]
    for tool in request.get("tools", ()):
        if tool["name"] == "StructuredOutput":  # how Claude Code asks for JSON
            return {"type": "tool_use", "name": tool["name"], "input": judgement(tool["input_schema"], system, prompt)}
    schema = request.get("output_config", {}).get("format", {}).get("schema")
    if schema:
        return {"type": "text", "text": json.dumps(judgement(schema, system, prompt))}

    files = [re.sub(r"(?m)^Contents of .*", "", text) for text in texts if "\nContents of " in text]
    earlier_replies = sum(message["role"] == "assistant" for message in request["messages"])
    return {"type": "text", "text": _answer(prompt, "\n".join(system + files), earlier_replies)}


def _texts(content: str | list[Json]) -> list[str]:
    return [content] if isinstance(content, str) else [block["text"] for block in content if "text" in block]


def _answer(prompt: str, instructions: str, earlier_replies: int) -> str:
    follows = {name for name, cue in CUES.items() if re.search(cue, instructions, re.IGNORECASE)}
    rng = random.Random(ascii(prompt + instructions))
    size = random.Random(ascii(prompt)).uniform(5, 13) * rng.lognormvariate(0, 0.18)
    size *= 0.45 if "brief" in follows else 1 + 0.15 * earlier_replies
    sentences = rng.choices(FILLER, k=max(1, round(size)))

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


def reply_under(variant: Variant, contents: BlobStore, prompt: str) -> str:
    """Write a simulated reply for an agent that can't be pointed at the simulated endpoint."""
    system = "\n".join(map(contents.text, variant.instruction_files.values()))
    return str(reply_to({"system": system, "messages": [{"role": "user", "content": prompt}]})["text"])
