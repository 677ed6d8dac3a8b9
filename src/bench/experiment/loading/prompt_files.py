"""Reading a file of prompts: JSON Lines, JSON, YAML or CSV."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.content.csv_reader import read_table
from bench.content.yaml_reader import SourceLocation, parse_json, read_document, read_json_lines
from bench.experiment.schema.experiment import PromptSpec
from bench.text import nearest

JSON_COLUMNS = ("workspace", "files", "env", "checks", "solution", "expected_behavior", "rubric", "metadata", "limits")
# As plain text these are metadata: a table's `setup` is more often a description than a command to run unconfined.
NOT_COLUMNS = {"task", "setup", "env", "files", "limits", "metadata"}
TURN_COLUMN = re.compile(r"(?:input|prompt|turn)[\W_]*(\d*)(?<!turn)")
TWO_TEXTS = "both `input` and `prompt` could be the text. Join them, or rename one."


def entries_in(path: Path, named_at: SourceLocation) -> Iterator[tuple[Any, SourceLocation]]:
    """Yield each prompt of a file, not yet validated, with its location."""
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            for record, location in read_json_lines(path):
                yield _from_record(record, location), location
        case ".csv" | ".tsv":
            table = read_table(path, [("input", "prompt")])
            if {"input", "prompt"} <= set(table.columns):
                raise SourceLocation(path).error(TWO_TEXTS)
            for line, row in table.rows:
                location = SourceLocation(path, line=line)
                yield _from_row(row, location), location
        case ".json" | ".yaml" | ".yml":
            data, location = read_document(path)
            if isinstance(data, dict) and list(data) == ["prompts"]:
                data = data["prompts"]
                location /= "prompts"
            if not isinstance(data, list):
                raise location.error("expected a list of prompts. Start each with `- ` in YAML, or put all in [ ].")
            for index, record in enumerate(data):
                yield _from_record(record, location / index), location / index
        case _:
            raise named_at.error(f"can't tell the format of {path.name}. End its name in .jsonl, .json, .yaml or .csv.")


def _from_row(row: dict[str, str], location: SourceLocation) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    turns: dict[int, str] = {}
    extras: dict[str, str] = {}
    for column, cell in row.items():
        if not cell:
            continue
        turn = TURN_COLUMN.fullmatch(column)
        if turn:
            number = int(turn[1] or 0)
            if number in turns:
                raise location.error(f"the column {column!r} could be the same turn as another. Rename one.")
            turns[number] = cell
        elif column in JSON_COLUMNS and cell.startswith(("[", "{")):
            entry[column] = parse_json(cell, replace(location, keys=(column,)))
        elif column not in NOT_COLUMNS and _is_meant_as_key(column, cell):
            entry[column] = cell
        else:
            extras[column] = cell
    if turns:
        entry["input"] = [turns[number] for number in sorted(turns)]
    return _with_metadata(entry, extras, location)


def _from_record(record: Any, location: SourceLocation) -> Any:
    """Take a data set's `prompt` as the input, and its own keys as metadata."""
    if not isinstance(record, dict):
        return record
    if "input" not in record:
        record = {"input" if key == "prompt" else key: value for key, value in record.items()}
    elif record.get("prompt") is not None:
        raise location.error(TWO_TEXTS)
    entry = {key: value for key, value in record.items() if _is_meant_as_key(str(key), value)}
    extras = {str(key): value for key, value in record.items() if key not in entry and value is not None}
    return _with_metadata(entry, extras, location)


def _is_meant_as_key(name: str, value: Any) -> bool:
    """Say whether a name is one of a prompt's keys, or so near one that it should be refused as a typo."""
    key = nearest(name, PromptSpec.model_fields, cutoff=0.85)
    if key is None:
        return False
    is_structured = isinstance(value, dict | list) or str(value).startswith(("[", "{"))
    if key == "solution" and not is_structured:  # a data set's `solution` is more often an answer than a patch file
        return str(value).lower().endswith((".patch", ".diff")) and "\n" not in str(value)
    if key == "dependencies":  # a data set's are more often a list of packages
        return isinstance(value, dict) and "setup" in value
    return name == key or is_structured or key not in NOT_COLUMNS


def _with_metadata(entry: dict[str, Any], extras: dict[str, Any], location: SourceLocation) -> dict[str, Any]:
    metadata = entry.get("metadata") or {}
    if not isinstance(metadata, dict):
        metadata = {"metadata": metadata}
    for key, value in extras.items():
        if metadata.get(key, value) != value:
            raise location.error(f"{key!r} has another value in `metadata`. Remove or rename one.")
    return entry | {"metadata": extras | metadata}
