"""Telling each file's kind, and making one experiment of them all."""

import os
from collections.abc import Sequence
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
    """`folder` is where the experiment will lie."""
    into, scenarios, providers, evals = ExperimentBuilder(), [], [], []
    for data, place in (record for file in files for record in _records(file)):
        keys = data.keys() if isinstance(data, dict) else set()
        if "provider" in keys:
            providers.append(read_provider(data, place))
        elif "expected_behavior" in keys and "prompt" in keys:
            evals.append(Eval(place.file, validate(EvalSpec, data, place)))
            if unknown := keys - EvalSpec.model_fields.keys():
                into.notes.append(f"{place.file.name}: bench has no place for {', '.join(sorted(unknown))}.")
        elif "prompt" in keys:
            scenarios.append((validate(Scenario, data, place), place))
        elif "input" in keys:
            _add_harness_prompt(validate(HarnessPrompt, data, place), place, into)
        else:
            raise place.error("this is no scenario, provider, claude-eval file or acp-harness prompt. Leave it out.")
    add_scenarios(scenarios, into)
    _add_evals(evals, folder, into)
    add_providers(providers, into)
    if not into.prompts:
        raise InputError("these files hold no task. Add a scenario, an eval file or a file of prompts.")
    _finish(folder.name, into)
    return into


def _records(file: Path) -> list[tuple[Any, SourceLocation]]:
    if file.suffix.lower() not in SUFFIXES:
        raise SourceLocation(file).error(
            f"can't tell this file's format. Its name should end in one of: {', '.join(SUFFIXES)}."
        )
    if file.suffix.lower() in (".jsonl", ".ndjson"):
        return list(read_json_lines(file))
    data, place = read_document(file)
    return [(one, place / index) for index, one in enumerate(data)] if isinstance(data, list) else [(data, place)]


def _add_harness_prompt(one: HarnessPrompt, place: SourceLocation, into: ExperimentBuilder) -> None:
    into.note_unknown(place.file.name, one)
    if one.expected and one.reference:
        into.notes.append(f"{place.file.name}: where a prompt has both `expected` and `reference`, the first is used.")
    prompt = {
        "input": one.input if len(one.input) > 1 else one.input[0],
        "expected": (one.expected or one.reference or "").strip(),
        "rubric": {"guidelines": one.hint} if (one.hint or "").strip() else None,
        "metadata": one.metadata,
        "limits": one.timeout and {"minutes": one.timeout / 60_000},
    }
    into.add_prompt(one.id, prompt)


def _add_evals(evals: Sequence[Eval], folder: Path, into: ExperimentBuilder) -> None:
    if len(projects := {next(iter(one.projects()), None) for one in evals}) > 1:
        raise InputError("these eval files belong to different projects. Import each project's apart.")
    if evals and into.prompts:
        into.notes.append("The eval files run like the other tasks, and not in plan mode.")
    elif evals:
        into.agent["permission_mode"] = "plan"
    project = next(iter(projects), None)
    hidden = {os.path.relpath(one.file, project): None for one in evals if project}  # they hold the criteria
    for one in evals:
        workspace = {"workspace": os.path.relpath(project, folder), "files": hidden} if project else {}
        into.add_prompt(slug(one.file.stem), one.as_prompt("") | workspace)
    if project and "claude_md" in (configuration := evals[0].configuration(folder)):
        into.variants = {"ungoverned": {}} | into.variants if {} not in into.variants.values() else into.variants
        into.variants["project"] = configuration


def _finish(name: str, into: ExperimentBuilder) -> None:
    if "model" not in into.agent and "factors" not in into.keys:
        into.agent["model"] = DEFAULT_MODEL
        into.notes.append(f"No provider was given, so the model is {DEFAULT_MODEL}.")
    if len(into.variants) < 2 and "factors" not in into.keys:
        into.notes.append("There is one configuration. Add a variant to compare it with.")
    elif len(into.prompts) == 1:
        into.keys["samples"] = SAMPLES_OF_ONE_PROMPT
        into.notes.append(
            f"With one task, each variant runs {SAMPLES_OF_ONE_PROMPT} times, and a verdict holds for it alone."
        )
    prompts = list(into.prompts.values())
    graded = {
        "judge.total": sum("dimensions" in one.get("rubric", ()) for one in prompts),
        "judge.criteria": sum("expected_behavior" in one for one in prompts),
        "judge.critical": sum("critical" in one.get("rubric", ()) for one in prompts),
        "judge.match": sum("expected" in one for one in prompts),
    }
    if graded[primary := max(graded, key=graded.__getitem__)]:
        into.keys |= {"primary": primary, "judge": into.keys.get("judge", {}) | {"axes": []}}
    head = {"name": slug(name), "agent": dict(sorted(into.agent.items(), key=lambda item: item[0] != "model"))}
    experiment = head | {"variants": into.variants or {"baseline": {}}, "prompts": "prompts.yaml"} | into.keys
    into.notes = list(dict.fromkeys(into.notes))
    comments = [f"Imported with {count(len(into.notes), 'note')}:", *into.notes] if into.notes else []
    into.files["prompts.yaml"] = as_yaml(prompts)
    into.files["experiment.yaml"] = "".join(f"# {printable(line)}\n" for line in comments) + as_yaml(experiment)
