"""Prompts, written in place or read from JSON Lines, JSON, YAML or CSV."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.content.csv_reader import read_table
from bench.content.files import fingerprint, is_under
from bench.content.yaml_reader import SourceLocation, parse_json, read_document, read_json_lines, validate
from bench.experiment.loading import harbor_tasks
from bench.experiment.loading.sources import Sources
from bench.experiment.loading.workspace_at_revision import Revisions
from bench.experiment.model import Prompt, Solution, Workspace
from bench.experiment.schema.experiment import DatasetSpec, ExperimentSpec, PromptSpec, WorkspaceSpec
from bench.experiment.secrets.placeholders import checked_env
from bench.text import nearest

PromptSpecs = dict[str, tuple[PromptSpec, SourceLocation]]
FILE_NAME = re.compile(r"\S+\.(jsonl|ndjson|json|ya?ml|csv|tsv)", re.IGNORECASE)
JSON_COLUMNS = ("workspace", "files", "env", "checks", "solution", "expected_behavior", "rubric", "metadata", "limits")
# As plain text these are metadata: a table's `setup` is more often a description than a command to run unconfined.
NOT_COLUMNS = {"task", "setup", "env", "files", "limits", "metadata"}


def read_prompts(spec: ExperimentSpec, root: SourceLocation, sources: Sources) -> PromptSpecs:
    place = root / "prompts"
    entries: list[tuple[Any, SourceLocation]] = []
    is_list, is_harbor = isinstance(spec.prompts, list), spec.agent.kind == "harbor"
    for index, entry in enumerate(spec.prompts if isinstance(spec.prompts, list) else [spec.prompts]):
        at = place / index if is_list else place
        if isinstance(entry, DatasetSpec) or (isinstance(entry, dict) and "dataset" in entry):
            named = validate(DatasetSpec, entry, at)
            registry = sources.existing(named.registry, at / "registry") if named.registry else None
            entries += harbor_tasks.entries_in(
                harbor_tasks.downloaded(named.dataset, registry, spec.agent.command, at), at
            )
        elif isinstance(entry, str) and (not is_list or is_harbor or _names_a_file(entry, at)):
            sources.private.add(path := sources.existing(entry, at))
            entries += harbor_tasks.entries_in(path, at) if path.is_dir() and is_harbor else _entries(path, at)
        else:
            entries.append((entry, at))

    prompts: PromptSpecs = {}
    for entry, at in entries:
        if isinstance(entry, dict) and isinstance(entry.get("task"), str) and is_harbor:
            task = sources.existing(entry["task"], at / "task")
            with at.locate_errors():
                entry = {"id": task.name} | entry | {"input": harbor_tasks.instructions_of(task)}
        prompt = validate(PromptSpec, entry, at)
        if prompt.task and not is_harbor:
            raise (at / "task").error("only Harbor runs a `task`. Set the agent's `kind: harbor`, or remove it.")
        # Unlike a position, an id made from the text survives inserting a prompt above it.
        name = prompt.id or f"p-{fingerprint(prompt.input, prompt.workspace and prompt.workspace.path)[:6]}"
        if spec.workspace and not prompt.workspace:
            _require_folder(spec.workspace, root / "workspace", sources)
            prompt.workspace = spec.workspace.model_copy(update={"path": str(root.path(spec.workspace.path))})
        if name in prompts:
            what = f"the id {name!r}" if prompt.id else "this prompt"
            raise at.error(f"{what} also appears at {prompts[name][1]}. Give each prompt its own id.")
        prompts[name] = prompt, at
    if not prompts:
        raise place.error("the file holds no prompts. Add at least one.")
    return prompts


def _require_folder(workspace: WorkspaceSpec, place: SourceLocation, sources: Sources) -> Path:
    return place.path(workspace.path) if workspace.revision else sources.existing(workspace.path, place)


def _names_a_file(entry: str, place: SourceLocation) -> bool:
    return bool(FILE_NAME.fullmatch(entry)) or ("." in entry and os.path.isfile(place.path(entry)))  # noqa: PTH113


def _entries(path: Path, named_at: SourceLocation) -> Iterator[tuple[Any, SourceLocation]]:
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            yield from ((_from_record(entry, place), place) for entry, place in read_json_lines(path))
        case ".csv" | ".tsv":
            table = read_table(path, [("input", "prompt")])
            if {"input", "prompt"} <= set(table.columns):
                raise SourceLocation(path).error(
                    "both `input` and `prompt` could be the text. Join them, or rename one."
                )
            for number, row in table.rows:
                place = SourceLocation(path, line=number)
                yield _from_row(row, place), place
        case ".json" | ".yaml" | ".yml":
            data, place = read_document(path)
            if isinstance(data, dict) and list(data) == ["prompts"]:
                data, place = data["prompts"], place / "prompts"
            if not isinstance(data, list):
                raise place.error("expected a list of prompts. Start each with `- ` in YAML, or put all in [ ].")
            yield from ((_from_record(entry, place / index), place / index) for index, entry in enumerate(data))
        case _:
            raise named_at.error(f"can't tell the format of {path.name}. End its name in .jsonl, .json, .yaml or .csv.")


def _from_row(row: dict[str, str], place: SourceLocation) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    turns: dict[int, str] = {}
    extras: dict[str, str] = {}
    for column, cell in row.items():
        if not cell:
            continue
        if turn := re.fullmatch(r"(?:input|prompt|turn)[\W_]*(\d*)(?<!turn)", column):
            if int(turn[1] or 0) in turns:
                raise place.error(f"the column {column!r} could be the same turn as another. Rename one.")
            turns[int(turn[1] or 0)] = cell
        elif column in JSON_COLUMNS and cell.startswith(("[", "{")):
            entry[column] = parse_json(cell, replace(place, keys=(column,)))
        elif column not in NOT_COLUMNS and _is_meant_as_key(column, cell):
            entry[column] = cell
        else:
            extras[column] = cell
    if turns:
        entry["input"] = [turns[number] for number in sorted(turns)]
    return _with_metadata(entry, extras, place)


def _from_record(record: Any, place: SourceLocation) -> Any:
    """Take a data set's `prompt` as the input, and its own keys as metadata."""
    if not isinstance(record, dict):
        return record
    if "input" not in record:
        record = {"input" if key == "prompt" else key: value for key, value in record.items()}
    elif record.get("prompt") is not None:
        raise place.error("both `input` and `prompt` could be the text. Join them, or rename one.")
    entry = {key: value for key, value in record.items() if _is_meant_as_key(str(key), value)}
    extras = {str(key): value for key, value in record.items() if key not in entry and value is not None}
    return _with_metadata(entry, extras, place)


def _is_meant_as_key(name: str, value: Any) -> bool:
    """Whether a name is one of a prompt's keys, or so near one that it should be refused as a typo."""
    key = nearest(name, PromptSpec.model_fields, cutoff=0.85)
    is_plain = not isinstance(value, dict | list) and not str(value).startswith(("[", "{"))
    return key is not None and (name == key or not (is_plain and key in NOT_COLUMNS))


def _with_metadata(entry: dict[str, Any], extras: dict[str, Any], place: SourceLocation) -> dict[str, Any]:
    own = entry.get("metadata") or {}
    if not isinstance(own, dict):
        own = {"metadata": own}
    if twice := [key for key in extras if own.get(key, extras[key]) != extras[key]]:
        raise place.error(f"{twice[0]!r} has another value in `metadata`. Remove or rename one.")
    return entry | {"metadata": extras | own}


def resolve_prompts(
    specs: PromptSpecs, experiment: ExperimentSpec, root: SourceLocation, sources: Sources
) -> tuple[dict[str, Prompt], dict[str, Workspace]]:
    prompts, workspaces = {}, {}
    keys: dict[tuple[Path, str | None], str] = {}
    revisions = Revisions(sources)
    shared_setup = _setup(experiment.setup, root, None, sources)
    # First, so that they stay out of the workspaces.
    solutions = {
        name: _solution(name, spec, place / "solution", sources)
        for name, (spec, place) in specs.items()
        if spec.solution
    }
    for name, (spec, place) in specs.items():
        key = None
        if wanted := spec.workspace:
            folder = _require_folder(wanted, place / "workspace", sources)
            if (key := keys.get((folder, wanted.revision))) is None:
                with (place / "workspace").locate_errors():
                    workspace = _workspace(folder, wanted.revision, sources, revisions)
                keys[folder, wanted.revision] = key = fingerprint(workspace.files, workspace.is_repository)
                workspaces[key] = workspace
        prompts[name] = Prompt(
            id=name,
            turns=spec.input,
            workspace=key,
            files=sources.overlay(spec.files, place / "files"),
            setup=[*shared_setup, *_setup(spec.setup, place, name, sources)],
            env=checked_env(experiment.env, root / "env") | checked_env(spec.env, place / "env"),
            limits=experiment.limits.model_copy(update=spec.limits.given()),
            metadata=spec.metadata,
            solution=solutions.get(name),
            task=harbor_tasks.read_task(place.path(spec.task), sources) if spec.task else None,
        )
    # An original may hold answers that its copy lacks, such as later commits.
    sources.private.update([*(folder for folder, _ in keys), *revisions.repositories])
    return prompts, workspaces


def _setup(command: str | None, place: SourceLocation, prompt: str | None, sources: Sources) -> list[str]:
    """Conceal a setup command's keys, under names that survive inserting a prompt above it."""
    return [sources.concealer.command(command, place / "setup", lambda _: ("setup", prompt))] if command else []


def _solution(name: str, prompt: PromptSpec, place: SourceLocation, sources: Sources) -> Solution | None:
    if (spec := prompt.solution) is None:
        return None
    if not any(check.needs_workspace for check in prompt.checks):
        raise place.error("a solution proves the checks on files, and this prompt has none. Add a `command` check.")
    sources.hide_answers(spec.files.values(), place)
    files, patches = sources.overlay(spec.files, place / "files"), sources.patches(spec.patch, place / "patch")
    command = spec.command and sources.concealer.command(spec.command, place / "command", lambda _: ("solution", name))
    return Solution(files=files, patches=patches, command=command)


def _workspace(folder: Path, revision: str | None, sources: Sources, revisions: Revisions) -> Workspace:
    files = revisions.folder(folder, revision) if revision else sources.workspace(folder)
    answers = [str(path.relative_to(folder)) for path in sorted(sources.answers) if folder in path.parents]
    return Workspace(
        files=files,
        is_repository=bool(revision) or (folder / ".git").exists(),
        withheld=[path for path in answers if not any(is_under(name, path) for name in files)],
        origin=str(folder),
        is_revision=bool(revision),
    )
