"""Prompts, written in place or read from JSON Lines, JSON, YAML or CSV."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.experiment.document import Place, parse_json, read_document, read_json_lines, validate
from bench.experiment.files import fingerprint
from bench.experiment.model import Prompt, Workspace
from bench.experiment.revisions import Revisions
from bench.experiment.schema.experiment import ExperimentSpec, Limits, PromptSpec
from bench.experiment.sources import Sources
from bench.experiment.tables import read_table
from bench.words import nearest

PromptSpecs = dict[str, tuple[PromptSpec, Place]]
FILE_NAME = re.compile(r"\S+\.(jsonl|ndjson|json|ya?ml|csv|tsv)", re.IGNORECASE)
JSON_COLUMNS = ("workspace", "files", "checks", "expected_behavior", "rubric", "metadata", "limits")


def read_prompts(spec: ExperimentSpec, root: Place, sources: Sources) -> PromptSpecs:
    place = root / "prompts"
    entries: list[tuple[Any, Place]] = []
    for index, entry in enumerate([spec.prompts] if isinstance(spec.prompts, str) else spec.prompts):
        at = place if isinstance(spec.prompts, str) else place / index
        if isinstance(spec.prompts, str) or (isinstance(entry, str) and FILE_NAME.fullmatch(entry)):
            sources.private.add(path := sources.existing(entry, at))
            entries += _entries(path, at)
        else:
            entries.append((entry, at))

    prompts: PromptSpecs = {}
    for entry, at in entries:
        prompt = validate(PromptSpec, entry, at)
        # Unlike a position, an id made from the text survives inserting a prompt above it.
        name = prompt.id or f"p-{fingerprint(prompt.input, prompt.workspace and prompt.workspace.path)[:6]}"
        if name in prompts:
            what = f"the id {name!r}" if prompt.id else "this prompt"
            raise at.error(f"{what} also appears at {prompts[name][1]}. Give each prompt its own id.")
        prompts[name] = prompt, at
    if not prompts:
        raise place.error("the file holds no prompts. Add at least one.")
    return prompts


def _entries(path: Path, named_at: Place) -> Iterator[tuple[Any, Place]]:
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            yield from read_json_lines(path)
        case ".csv" | ".tsv":
            table = read_table(path, [("input", "prompt")])
            if {"input", "prompt"} <= set(table.columns):
                raise Place(path).error("both `input` and `prompt` could be the text. Join them, or rename one.")
            for number, row in table.rows:
                place = Place(path, line=number)
                yield _from_row(row, place), place
        case ".json" | ".yaml" | ".yml":
            data, place = read_document(path)
            if isinstance(data, dict) and list(data) == ["prompts"]:
                data, place = data["prompts"], place / "prompts"
            if not isinstance(data, list):
                raise place.error("expected a list of prompts. Start each with `- ` in YAML, or put all in [ ].")
            yield from ((entry, place / index) for index, entry in enumerate(data))
        case _:
            raise named_at.error(f"can't tell the format of {path.name}. End its name in .jsonl, .json, .yaml or .csv.")


def _from_row(row: dict[str, str], place: Place) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    turns: dict[int, str] = {}
    metadata: dict[str, str] = {}
    for column, cell in ((column, cell) for column, cell in row.items() if cell):
        if turn := re.fullmatch(r"(?:input|prompt|turn)[\W_]*(\d*)(?<!turn)", column):
            turns[int(turn[1] or 0)] = cell
        elif column in JSON_COLUMNS and cell.startswith(("[", "{")):
            entry[column] = parse_json(cell, replace(place, keys=(column,)))
        elif column in PromptSpec.model_fields or nearest(column, PromptSpec.model_fields, cutoff=0.85):
            entry[column] = cell  # a near miss is then refused as a typo, not kept as metadata
        else:
            metadata[column] = cell
    entry |= {"input": [turns[number] for number in sorted(turns)]} if turns else {}
    return {"metadata": metadata} | entry


def resolve_prompts(
    specs: PromptSpecs, limits: Limits, sources: Sources
) -> tuple[dict[str, Prompt], dict[str, Workspace]]:
    prompts, workspaces = {}, {}
    keys: dict[tuple[Path, str | None], str] = {}
    revisions = Revisions(sources)
    for name, (spec, place) in specs.items():
        key = None
        if wanted := spec.workspace:
            folder = place.path(wanted.path) if wanted.revision else sources.existing(wanted.path, place / "workspace")
            if (key := keys.get((folder, wanted.revision))) is None:
                with (place / "workspace").blamed():
                    workspace = _workspace(folder, wanted.revision, sources, revisions)
                keys[folder, wanted.revision] = key = fingerprint(workspace.files, workspace.is_repository)
                workspaces[key] = workspace
        prompts[name] = Prompt(
            id=name,
            turns=spec.input,
            workspace=key,
            files=sources.overlay(spec.files, place / "files"),
            limits=limits.model_copy(update=spec.limits.given()),
            metadata=spec.metadata,
        )
    # An original may hold answers that its copy lacks, such as later commits.
    sources.private.update([*(folder for folder, _ in keys), *revisions.repositories])
    return prompts, workspaces


def _workspace(folder: Path, revision: str | None, sources: Sources, revisions: Revisions) -> Workspace:
    if revision:
        return Workspace(files=revisions.folder(folder, revision), is_repository=True)
    files = sources.folder(folder, without=sources.configuration)
    return Workspace(files=files, is_repository=(folder / ".git").exists())
