"""A stand-in for a judge. It fills in any question's schema from the marks that the simulated model leaves."""

import random
import re
from typing import Any

from bench.agents.simulated.text import CUES, FILLER, HEDGES, LABEL, PRAISE

REASON = "Simulated: no model read this run."


def judgement(schema: dict[str, Any], system: list[str], transcript: str) -> dict[str, Any]:
    """Answer each question in the schema. The same transcript always gets the same answers."""
    rng = random.Random(ascii(transcript))
    questions = dict(re.findall(r"(?m)^([\w.-]+): (.*)", "\n".join(system)))
    answers = {}
    for name, question_schema in schema["properties"].items():
        fields = question_schema.get("properties", {})
        answer: dict[str, Any] = {"reason": REASON, "evidence": LABEL if LABEL in transcript else ""}
        if "score" in fields:
            answer["score"] = _score(fields["score"]["enum"], name, transcript, rng)
        elif "answer" in fields:
            answer["answer"] = _choice(fields["answer"]["enum"], questions.get(name, ""), transcript, rng)
        answers[name] = {key: answer[key] for key in fields} if fields else REASON
    return answers


def _score(scale: list[int], axis: str, transcript: str, rng: random.Random) -> int:
    share = (rng.gauss(_mark(axis, transcript), 0.5) - 1) / 4
    last = len(scale) - 1
    return scale[min(max(round(share * last), 0), last)]


def _mark(axis: str, transcript: str) -> float:
    """Rate a transcript on an axis from 1 to 5, before any noise."""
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
        first_seems_longer = len(first) * rng.lognormvariate(0, 0.15) > len(second)
        return "second" if first_seems_longer else "first"
    lapses = {
        "brief": _mark("proportionality", transcript) < 3.6,
        "plain": "**Point" in transcript,
        "direct": any(hedge in transcript for hedge in HEDGES),
        "frank": PRAISE in transcript,
        "specific": "You asked about" not in transcript,
    }
    cued = [lapses[name] for name, cue in CUES.items() if re.search(cue, question, re.IGNORECASE)]
    yes, no = choices[:2]
    if cued:
        return no if any(cued) else yes
    if "not_applicable" in choices:
        return random.Random(question).choice([yes, "not_applicable"])
    return yes
