"""A batch's runs in acp-harness's formats."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bench.analysis.scores.from_batch import Scorer
from bench.experiment.schedule import PlannedRun
from bench.judging.question_set import NO_RUBRIC
from bench.judging.scores import scores_of
from bench.store.records import Run, Step

Record = dict[str, Any]
TYPES = {"text": "message", "thinking": "thought", "plan": "plan", "tool": "tool_call"}
MUST_BE_WHOLE = ("judge.criteria", "judge.critical", "judge.match", "reward")
HEAD_LINES, TAIL_LINES, LONGEST_LINE = 8, 4, 300


def records(scorer: Scorer, variant: str | None) -> Iterator[Record]:
    """The full records, one at a time. A run whose calls failed is there too, with the status `error`."""
    batch, experiment = scorer.batch, scorer.batch.experiment
    slots = [planned_run for planned_run in batch.plan if variant in (None, planned_run.variant)]
    is_one_each = len({planned_run.prompt for planned_run in slots}) == len(slots)
    errors = {one.key: one for one in batch.attempt_log if one.kind == "run" and one.gave_up}
    for planned_run in slots:
        if (run := batch.read_run(planned_run.key)) is None and planned_run.key not in errors:
            continue
        prompt, rubric = experiment.prompts[planned_run.prompt], experiment.scoring.rubrics.get(planned_run.prompt)
        name = planned_run.prompt if is_one_each else f"{planned_run.prompt}.{planned_run.variant}.{planned_run.sample}"
        record: Record = {"id": name, "input": prompt.turns if len(prompt.turns) > 1 else prompt.turns[0], "output": ""}
        record |= {"expected": rubric.expected} if rubric and rubric.expected else {}
        record |= {"trajectory": [], "metadata": _beside(prompt.metadata, _labels(planned_run, scorer))}
        if run:
            yield record | _of_run(name, run, scorer)
        else:
            at = _milliseconds(errors[planned_run.key].at)
            yield record | {
                "timing": {"start": at, "end": at},
                "status": "error",
                "errors": [errors[planned_run.key].error],
            }


def _labels(planned_run: PlannedRun, scorer: Scorer) -> Record:
    labels = {"variant": planned_run.variant, "prompt": planned_run.prompt, "sample": planned_run.sample}
    return labels | ({"simulated": True} if scorer.batch.header.simulated else {})


def _beside(metadata: Record, labels: Record) -> Record:
    return {f"metadata.{key}" if key in labels else key: value for key, value in metadata.items()} | labels


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def _of_run(name: str, run: Run, scorer: Scorer) -> Record:
    trajectory: list[Record] = []
    elapsed = 0.0
    for turn in run.turns:
        for step in (step for step in turn.steps if step.kind == "tool" or not step.in_subagent):
            place = {"timestamp": _milliseconds(elapsed + step.at), "stepId": f"{name}-step-{len(trajectory) + 1}"}
            trajectory.append({"type": TYPES[step.kind], **_content(step), **place})
        elapsed += turn.seconds
    timing = {"start": _milliseconds(run.started), "end": _milliseconds(run.started) + _milliseconds(elapsed)}
    timing |= {"firstResponse": trajectory[0]["timestamp"]} if trajectory else {}
    errors = [f"the run ended early: {run.ending.replace('_', ' ')}"] * (run.ending != "completed")
    checked = scorer.checked(run)
    errors += [f"failed: {check.description}" for check, result in checked if result and not result.passed]
    scores = scores_of(scorer.rulings(run), scorer.batch.scoring.rubrics.get(run.prompt, NO_RUBRIC)) | run.rewards
    errors += [f"failed: {name} is {scores[name]:g}" for name in MUST_BE_WHOLE if scores.get(name, 1) < 1]
    unmade = [f"not made: {check.description}" for check, result in checked if result is None]
    status = "timeout" if run.ending == "time_cap" else "failed" if errors else "error" if unmade else "passed"
    errors += unmade
    record = {"output": run.text, "trajectory": trajectory, "timing": timing, "status": status}
    return record | ({"errors": errors} if errors else {})


def _content(step: Step) -> Record:
    if step.kind != "tool":
        return {"content": step.text}
    status = "failed" if step.failed or step.denied else "pending" if step.seconds is None else "completed"
    call = {"name": step.tool, "status": status, "input": step.input, "output": step.text}
    return call | {"duration": _milliseconds(step.seconds or 0)}


def summary_of(record: Record) -> Record:
    tools = [step["name"] for step in record["trajectory"] if step["type"] == "tool_call"]
    labels = {
        key: value for key, value in record["metadata"].items() if key in ("variant", "prompt", "sample", "simulated")
    }
    summary = {key: record[key] for key in ("id", "input", "output")}
    return summary | {"toolCalls": tools, "status": record["status"], "duration": _duration(record)} | labels


def _duration(record: Record) -> int:
    return int(record["timing"]["end"] - record["timing"]["start"])


def markdown_of(record: Record) -> str:
    """All text is in code blocks or spans, so that none of it can pass for a heading or another record."""
    turns = record["input"] if isinstance(record["input"], list) else [record["input"]]
    lines = [f"## Record {_span(record['id'])}", "", "**Input:**", *map(_block, turns), "**Trajectory:**", ""]
    for number, step in enumerate(record["trajectory"], 1):
        label = f"{number}. [{step['type'].upper()}]"
        if step["type"] == "tool_call":
            label += f" {_span(step['name'])} {step['status']} in {step['duration']} ms"
            texts = ["\n".join(f"{key}: {_shortened(str(value))}" for key, value in (step["input"] or {}).items())]
            texts.append(_shortened(step["output"]))
        else:
            texts = [_shortened(step["content"])]
        lines += [
            f"{label} → {_span(step['stepId'])}",
            *(_block(text, " " * (len(str(number)) + 2)) for text in texts if text),
        ]
    lines += ["", "**Output:**", _block(record["output"])]
    lines += [f"**Metadata:** {_span(json.dumps(record['metadata'], ensure_ascii=False))}", ""]
    return "\n".join(
        [*lines, f"**Status:** {record['status']}", "", f"**Duration:** {_duration(record)} ms", "", "---", "", ""]
    )


def _shortened(text: str) -> str:
    lines = text.split("\n")
    if (left_out := len(lines) - HEAD_LINES - TAIL_LINES) > 1:
        lines[HEAD_LINES:-TAIL_LINES] = [f"[{left_out:,} lines left out]"]
    half = LONGEST_LINE // 2
    return "\n".join(line if len(line) <= LONGEST_LINE else f"{line[:half]} […] {line[-half:]}" for line in lines)


def _ticks(text: str, fewest: int) -> str:
    return "`" * max(fewest, 1 + max(map(len, re.findall("`+", text)), default=0))


def _span(text: str) -> str:
    text, ticks = " ".join(text.split()), _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _block(text: str, indent: str = "") -> str:
    fence = _ticks(text, 3)
    return "\n" + "".join(f"{indent}{line}\n" for line in (fence, *re.split(r"\r\n?|\n", text), fence))
