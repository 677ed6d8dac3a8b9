"""Telling each file's kind, and making one experiment of them all."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import Field

from bench.content.yaml_reader import SourceLocation, read_document, read_json_lines, validate
from bench.content.yaml_writer import as_yaml
from bench.errors import InputError
from bench.experiment.builtins import DEFAULT_MODEL
from bench.experiment.schema.fields import Many, Words
from bench.interop.claude_eval import Eval, EvalSpec
from bench.interop.importing.builder import ExperimentBuilder, Foreign
from bench.interop.importing.providers import add_providers, read_provider
from bench.interop.importing.scenarios import Scenario, add_scenarios
from bench.text import count, printable, slug

SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
SAMPLES_OF_ONE_PROMPT = 5


class HarnessPrompt(Foreign):
    id: str
    input: Many[Words] = Field(min_length=1)
    expected: str | None = None
    reference: str | None = None
    hint: str | None = None
    metadata: dict[str, Any] | None = None
    timeout: float | None = Field(None, gt=0)  # milliseconds


def convert(files: Sequence[Path], folder: Path) -> ExperimentBuilder:
    """Make one experiment from the files. `folder` is where it will lie."""
    builder = ExperimentBuilder()
    scenarios = []
    providers = []
    evals = []
    for data, place in chain.from_iterable(map(_records, files)):
        keys = data.keys() if isinstance(data, dict) else set()
        if "provider" in keys:
            providers.append(read_provider(data, place))
        elif "expected_behavior" in keys and "prompt" in keys:
            evals.append(Eval(place.file, validate(EvalSpec, data, place)))
            unknown = keys - EvalSpec.model_fields.keys()
            if unknown:
                builder.notes.append(f"{place.file.name}: bench has no place for {', '.join(sorted(unknown))}.")
        elif "prompt" in keys:
            scenarios.append((validate(Scenario, data, place), place))
        elif "input" in keys:
            _add_harness_prompt(validate(HarnessPrompt, data, place), place, builder)
        else:
            raise place.error("this is no scenario, provider, claude-eval file or acp-harness prompt. Leave it out.")
    add_scenarios(scenarios, builder)
    _add_evals(evals, folder, builder)
    add_providers(providers, builder)
    if not builder.prompts:
        raise InputError("these files hold no task. Add a scenario, an eval file or a file of prompts.")
    _finish(folder.name, builder)
    return builder


def _records(file: Path) -> list[tuple[Any, SourceLocation]]:
    if file.suffix.lower() not in SUFFIXES:
        raise SourceLocation(file).error(
            f"can't tell this file's format. Its name should end in one of: {', '.join(SUFFIXES)}."
        )
    if file.suffix.lower() in (".jsonl", ".ndjson"):
        return list(read_json_lines(file))
    data, place = read_document(file)
    if isinstance(data, list):
        return [(record, place / index) for index, record in enumerate(data)]
    return [(data, place)]


def _add_harness_prompt(record: HarnessPrompt, place: SourceLocation, builder: ExperimentBuilder) -> None:
    builder.note_unknown(place.file.name, record)
    if record.expected and record.reference:
        builder.notes.append(
            f"{place.file.name}: where a prompt has both `expected` and `reference`, the first is used."
        )
    prompt = {
        "input": record.input if len(record.input) > 1 else record.input[0],
        "expected": (record.expected or record.reference or "").strip(),
        "rubric": {"guidelines": record.hint} if (record.hint or "").strip() else None,
        "metadata": record.metadata,
        "limits": {"minutes": record.timeout / 60_000} if record.timeout else None,
    }
    builder.add_prompt(record.id, prompt)


def _add_evals(evals: Sequence[Eval], folder: Path, builder: ExperimentBuilder) -> None:
    if not evals:
        return
    project = evals[0].nearest_project()
    if any(eval_file.nearest_project() != project for eval_file in evals):
        raise InputError("these eval files belong to different projects. Import each project's files separately.")
    if builder.prompts:
        builder.notes.append("The eval files run like the other tasks, and not in plan mode.")
    else:
        builder.agent["permission_mode"] = "plan"
    workspace = {}
    if project:
        hidden = {os.path.relpath(eval_file.file, project): None for eval_file in evals}  # they hold the criteria
        workspace = {"workspace": os.path.relpath(project, folder), "files": hidden}
    for eval_file in evals:
        builder.add_prompt(slug(eval_file.file.stem), eval_file.as_prompt("") | workspace)
    configuration = evals[0].configuration(folder)
    if "claude_md" in configuration:
        if {} not in builder.variants.values():
            builder.variants = {"ungoverned": {}} | builder.variants
        builder.variants["project"] = configuration


def _finish(name: str, builder: ExperimentBuilder) -> None:
    if "model" not in builder.agent and "factors" not in builder.keys:
        builder.agent["model"] = DEFAULT_MODEL
        builder.notes.append(f"No provider was given, so the model is {DEFAULT_MODEL}.")
    if len(builder.variants) < 2 and "factors" not in builder.keys:
        builder.notes.append("There is one configuration. Add a variant to compare it with.")
    elif len(builder.prompts) == 1:
        builder.keys["samples"] = SAMPLES_OF_ONE_PROMPT
        builder.notes.append(
            f"With one task, each variant runs {SAMPLES_OF_ONE_PROMPT} times, and a verdict holds for it alone."
        )
    prompts = list(builder.prompts.values())
    primary = _most_graded_metric(prompts)
    if primary:
        builder.keys["primary"] = primary
        builder.keys["judge"] = builder.keys.get("judge", {}) | {"axes": []}
    head = {"name": slug(name), "agent": dict(sorted(builder.agent.items(), key=lambda item: item[0] != "model"))}
    experiment = head | {"variants": builder.variants or {"baseline": {}}, "prompts": "prompts.yaml"} | builder.keys
    builder.notes = list(dict.fromkeys(builder.notes))
    comments = [f"Imported with {count(len(builder.notes), 'note')}:", *builder.notes] if builder.notes else []
    builder.files["prompts.yaml"] = as_yaml(prompts)
    builder.files["experiment.yaml"] = "".join(f"# {printable(line)}\n" for line in comments) + as_yaml(experiment)


def _most_graded_metric(prompts: list[dict[str, Any]]) -> str | None:
    """Find the judge's metric that the most prompts have."""
    graded = {
        "judge.total": [prompt for prompt in prompts if "dimensions" in prompt.get("rubric", ())],
        "judge.criteria": [prompt for prompt in prompts if "expected_behavior" in prompt],
        "judge.critical": [prompt for prompt in prompts if "critical" in prompt.get("rubric", ())],
        "judge.match": [prompt for prompt in prompts if "expected" in prompt],
    }
    metric = max(graded, key=lambda metric: len(graded[metric]))
    return metric if graded[metric] else None
