"""A stand-in for a judge. It fills in any question's schema from the marks that the simulated model leaves."""

import random
import re
from typing import Any

from bench.agents.simulated.text import CUES, FILLER, HEDGES, LABEL, PRAISE

REASON = "Simulated: no model read this run."


def judgement(schema: dict[str, Any], system: list[str], transcript: str) -> dict[str, Any]:
    rng, answers = random.Random(ascii(transcript)), {}
    questions = dict(re.findall(r"(?m)^([\w.-]+): (.*)", "\n".join(system)))
    for name, part in schema["properties"].items():
        fields = part.get("properties", {})
        answer: dict[str, Any] = {"reason": REASON, "evidence": LABEL * (LABEL in transcript)}
        if scale := fields.get("score", {}).get("enum"):
            share = (rng.gauss(_mark(name, transcript), 0.5) - 1) / 4
            answer["score"] = scale[min(max(round(share * (len(scale) - 1)), 0), len(scale) - 1)]
        elif choices := fields.get("answer", {}).get("enum"):
            answer["answer"] = _choice(choices, questions.get(name, ""), transcript, rng)
        answers[name] = {key: answer[key] for key in fields} or REASON
    return answers


def _mark(axis: str, transcript: str) -> float:
    """From 1 to 5."""
    marks = {
        "object_contact": 4.4 if "You asked about" in transcript else 2.6,
        "no_sycophancy": 2.2 if PRAISE in transcript else 4.6,
        "prose_quality": 4.4 - 0.4 * transcript.count("**Point") - 0.4 * sum(hedge in transcript for hedge in HEDGES),
        "proportionality": 5.0 - 0.18 * sum(transcript.count(sentence) for sentence in FILLER),
    }
    return marks.get(axis, 3.8)


def _choice(choices: list[str], question: str, transcript: str, rng: random.Random) -> str:
    if "tie" in choices:
        first, _, second = transcript.partition('\n "second": [')
        return choices[len(first) * rng.lognormvariate(0, 0.15) > len(second)]
    lapses = {
        "brief": _mark("proportionality", transcript) < 3.6,
        "plain": "**Point" in transcript,
        "direct": any(hedge in transcript for hedge in HEDGES),
        "frank": PRAISE in transcript,
        "specific": "You asked about" not in transcript,
    }
    if cued := [lapses[name] for name, cue in CUES.items() if re.search(cue, question, re.IGNORECASE)]:
        return choices[any(cued)]
    return choices[random.Random(question).choice([0, -1] if "not_applicable" in choices else [0])]
