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
LABELS = ("variant", "prompt", "sample", "simulated")
TYPES = {"text": "message", "thinking": "thought", "plan": "plan", "tool": "tool_call"}
MUST_BE_WHOLE = ("judge.criteria", "judge.critical", "judge.match", "reward")
HEAD_LINES = 8
TAIL_LINES = 4
LONGEST_LINE = 300


def records(scorer: Scorer, variant: str | None) -> Iterator[Record]:
    """Yield the full record of each run. A run whose calls failed has one too, with the status `error`."""
    batch = scorer.batch
    plan = [planned for planned in batch.plan if variant in (None, planned.variant)]
    has_one_run_per_prompt = len({planned.prompt for planned in plan}) == len(plan)
    failures = {attempt.key: attempt for attempt in batch.attempt_log if attempt.kind == "run" and attempt.gave_up}
    for planned in plan:
        name = planned.prompt if has_one_run_per_prompt else f"{planned.prompt}.{planned.variant}.{planned.sample}"
        run = batch.read_run(planned.key)
        if run:
            yield _blank_record(name, planned, scorer) | _of_run(name, run, scorer)
        elif planned.key in failures:
            failure = failures[planned.key]
            at = _milliseconds(failure.at)
            outcome = {"timing": {"start": at, "end": at}, "status": "error", "errors": [failure.error]}
            yield _blank_record(name, planned, scorer) | outcome


def _blank_record(name: str, planned: PlannedRun, scorer: Scorer) -> Record:
    batch = scorer.batch
    prompt = batch.experiment.prompts[planned.prompt]
    rubric = batch.experiment.scoring.rubrics.get(planned.prompt)
    record: Record = {"id": name, "input": prompt.turns if len(prompt.turns) > 1 else prompt.turns[0], "output": ""}
    if rubric and rubric.expected:
        record["expected"] = rubric.expected
    labels: Record = {"variant": planned.variant, "prompt": planned.prompt, "sample": planned.sample}
    if batch.header.simulated:
        labels["simulated"] = True
    metadata = {f"metadata.{key}" if key in labels else key: value for key, value in prompt.metadata.items()}
    return record | {"trajectory": [], "metadata": metadata | labels}


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


def _of_run(name: str, run: Run, scorer: Scorer) -> Record:
    trajectory: list[Record] = []
    elapsed = 0.0
    for turn in run.turns:
        for step in turn.steps:
            if step.in_subagent and step.kind != "tool":
                continue
            place = {"timestamp": _milliseconds(elapsed + step.at), "stepId": f"{name}-step-{len(trajectory) + 1}"}
            trajectory.append({"type": TYPES[step.kind], **_content(step), **place})
        elapsed += turn.seconds
    timing = {"start": _milliseconds(run.started), "end": _milliseconds(run.started) + _milliseconds(elapsed)}
    timing |= {"firstResponse": trajectory[0]["timestamp"]} if trajectory else {}
    errors = [f"the run ended early: {run.ending.replace('_', ' ')}"] * (run.ending != "completed")
    checked = scorer.checked(run)
    errors += [f"failed: {check.description}" for check, result in checked if result and not result.passed]
    scores = scores_of(scorer.panel_results(run), scorer.batch.scoring.rubrics.get(run.prompt, NO_RUBRIC)) | run.rewards
    errors += [f"failed: {name} is {scores[name]:g}" for name in MUST_BE_WHOLE if scores.get(name, 1) < 1]
    unmade = [f"not made: {check.description}" for check, result in checked if result is None]
    status = "timeout" if run.ending == "time_cap" else "failed" if errors else "error" if unmade else "passed"
    errors += unmade
    record = {"output": run.text, "trajectory": trajectory, "timing": timing, "status": status}
    return record | ({"errors": errors} if errors else {})


def _content(step: Step) -> Record:
    if step.kind != "tool":
        return {"content": step.text}
    if step.failed or step.denied:
        status = "failed"
    elif step.seconds is None:
        status = "pending"
    else:
        status = "completed"
    call = {"name": step.tool, "status": status, "input": step.input, "output": step.text}
    return call | {"duration": _milliseconds(step.seconds or 0)}


def summary_of(record: Record) -> Record:
    tools = [step["name"] for step in record["trajectory"] if step["type"] == "tool_call"]
    labels = {key: value for key, value in record["metadata"].items() if key in LABELS}
    summary = {key: record[key] for key in ("id", "input", "output")}
    return summary | {"toolCalls": tools, "status": record["status"], "duration": _duration(record)} | labels


def _duration(record: Record) -> int:
    return int(record["timing"]["end"] - record["timing"]["start"])


def markdown_of(record: Record) -> str:
    """Render a record. All text goes in code blocks or spans, so that none can pass for a heading or a record."""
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
        lines.append(f"{label} → {_span(step['stepId'])}")
        indent = " " * len(f"{number}. ")
        lines += [_block(text, indent) for text in texts if text]
    lines += ["", "**Output:**", _block(record["output"])]
    lines += [f"**Metadata:** {_span(json.dumps(record['metadata'], ensure_ascii=False))}", ""]
    lines += [f"**Status:** {record['status']}", ""]
    lines += [f"**Duration:** {_duration(record)} ms", ""]
    return "\n".join(lines) + "\n---\n\n"


def _shortened(text: str) -> str:
    lines = text.split("\n")
    left_out = len(lines) - HEAD_LINES - TAIL_LINES
    if left_out > 1:
        lines[HEAD_LINES:-TAIL_LINES] = [f"[{left_out:,} lines left out]"]
    half = LONGEST_LINE // 2
    return "\n".join(line if len(line) <= LONGEST_LINE else f"{line[:half]} […] {line[-half:]}" for line in lines)


def _ticks(text: str, fewest: int) -> str:
    """Make a run of backticks that is longer than any in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(fewest, longest + 1)


def _span(text: str) -> str:
    text = " ".join(text.split())
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _block(text: str, indent: str = "") -> str:
    fence = _ticks(text, 3)
    return "\n" + "".join(f"{indent}{line}\n" for line in (fence, *re.split(r"\r\n?|\n", text), fence))
