"""Reading YAML and JSON so that every error can name its file, line and key."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from bench.content.files import MB, locate, read_text
from bench.errors import InputError
from bench.text import short_path, suggestion

MAX_DOCUMENT_BYTES = 16 * MB
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 4 * MAX_DOCUMENT_BYTES
MAX_DEPTH = 100

Model = TypeVar("Model", bound=BaseModel)
Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class WrittenInt(int):
    """A number that remembers its spelling, since `007` and `4.10` may be names."""

    written: str


class WrittenFloat(float):
    written: str


def written_number(text: str) -> WrittenInt | WrittenFloat:
    value = WrittenInt(text) if text.lstrip("+-").isdigit() else WrittenFloat(text)
    value.written = text
    return value


@dataclass(frozen=True)
class SourceLocation:
    """A position in a user's file. `location / key` goes one level in."""

    file: Path
    keys: tuple[str | int, ...] = ()
    line: int | None = None
    node: yaml.Node | None = None
    blob: str | None = None  # git's name for the file's content, if it was read from a revision

    def __truediv__(self, key: str | int) -> "SourceLocation":
        inner = replace(self, keys=(*self.keys, key), node=None)
        if isinstance(self.node, yaml.MappingNode):
            for name, value in reversed(self.node.value):
                if name.value == key:
                    return replace(inner, line=name.start_mark.line + 1, node=value)
        if isinstance(self.node, yaml.SequenceNode) and isinstance(key, int) and key < len(self.node.value):
            return replace(inner, line=self.node.value[key].start_mark.line + 1, node=self.node.value[key])
        return inner

    def __str__(self) -> str:
        text = short_path(self.file)
        if self.line:
            text += f":{self.line}"
        keys = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in self.keys).removeprefix(".")
        return f"{text}: {keys}" if keys else text

    def path(self, name: str) -> Path:
        return locate(name, self.file.parent)

    def error(self, message: str) -> InputError:
        return InputError(f"{self}: {message}")

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Put this location in front of errors about the file or value that it names."""
        try:
            yield
        except OSError as error:
            raise self.error(f"can't read {error.filename}: {error.strerror}. Check the path.") from None
        except (InputError, ValueError) as error:
            raise self.error(str(error)) from None


def read_document(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> tuple[Any, SourceLocation]:
    text = read_text(path, limit)
    if path.suffix.lower() == ".json":
        return parse_json(text, SourceLocation(path)), SourceLocation(path)
    try:
        _refuse_deep_nesting(text, path)
        node = yaml.compose(text, Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise SourceLocation(path, line=mark.line + 1 if mark else None).error(
            f"not valid YAML ({problem}). Indent with spaces, and quote text that holds ': ' or starts with a symbol."
        ) from None
    data = _Builder(path, text).build(node) if node else None
    return data, SourceLocation(path, node=node)


def read_claude_json(path: Path) -> dict[str, Any]:
    """Read one of Claude Code's own files as it does: a missing or empty one is {}, and a repeated key's last wins."""
    text = read_text(path, 256 * MB) if path.exists() else ""
    data = parse_json(text, SourceLocation(path), allows_repeats=True) if text.strip() else {}
    if not isinstance(data, dict):
        raise SourceLocation(path).error("expected a JSON object. Repair the file.")
    return data


def read_json_lines(path: Path) -> Iterator[tuple[Any, SourceLocation]]:
    for number, line in enumerate(read_text(path, 8 * MAX_DOCUMENT_BYTES).split("\n"), 1):
        if line.strip():
            location = SourceLocation(path, line=number)
            yield parse_json(line, location), location


def _refuse_deep_nesting(text: str, path: Path) -> None:
    depth = 0  # libyaml composes recursively, and would overflow the stack
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise SourceLocation(path).error(f"nested more than {MAX_DEPTH} levels deep. Flatten it.")


def parse_json(text: str, location: SourceLocation, *, allows_repeats: bool = False) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result and not allows_repeats:
                raise location.error(f"the key {key!r} appears twice. Remove or rename one.")
            result[key] = value
        return result

    try:
        return json.loads(text, object_pairs_hook=mapping, parse_float=written_number)
    except json.JSONDecodeError as error:
        line = (location.line or 1) + error.lineno - 1
        message = f"not valid JSON ({error.msg}, column {error.colno}). Check the quotes and commas."
        raise replace(location, line=line).error(message) from None
    except RecursionError:
        raise location.error("nested too deeply. Flatten it.") from None


class _Builder:
    """Turns YAML nodes into values. Keys are always text, and `on`, `no` and dates stay text, as in YAML 1.2."""

    HASHTAG = re.compile(r" #(?:[^\s#]| \d| .*\?\s*$)")  # what is more likely the text going on than a comment
    NUMBER = re.compile(r"[-+]?(\d{1,50}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.lines = re.split("[\n\x85\u2028\u2029]", text)
        self.values = 0  # built so far, with aliases expanded
        self.characters = 0

    def build(self, node: yaml.Node, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // MB} MB"
            raise self._error(node, f"with its aliases expanded, this is over the limit of {limit}. Use fewer aliases.")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        self.characters += len(node.value)
        if getattr(node, "style", None):
            return node.value
        if " " in node.value and self.HASHTAG.match(self.lines[node.end_mark.line], node.end_mark.column):
            raise self._error(
                node, "YAML drops everything from ' #' on. Quote the text, or put two spaces before a comment."
            )
        if node.tag.endswith(":null"):
            return None
        if node.value.lower() in ("true", "false"):
            return node.value.lower() == "true"
        return written_number(node.value) if self.NUMBER.fullmatch(node.value) else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text. Quote text that starts with '{' or '['.")
            if key.value in own:
                raise self._error(key, f"the key {key.value!r} appears twice. Remove or rename one.")
            built = self.build(value, depth)
            if key.value != "<<":
                own[key.value] = built
                continue
            parents = built if isinstance(built, list) else [built]
            for parent in parents:
                if not isinstance(parent, dict):
                    raise self._error(key, "'<<' merges mappings only. Point it at one.")
                merged = parent | merged
        return merged | own

    def _error(self, node: yaml.Node, message: str) -> InputError:
        return SourceLocation(self.path, line=node.start_mark.line + 1).error(message)


def validate(model: type[Model], data: Any, location: SourceLocation) -> Model:
    """Validate data against a model. Raises InputError with one problem, at its line and key."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        # Of a union's branches, the one that got furthest.
        error = max(failure.errors(), key=lambda error: (len(error["loc"]), not error["type"].endswith("_type")))
    context = error.get("ctx", {})
    keys: list[Any] = list(error["loc"])
    if "key" in context:
        keys.append(context["key"])
    for key in keys:
        # The keys also hold pydantic's own labels for union branches, which the data lacks.
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            data = data[key]
            location /= key
    match error["type"]:
        case "missing":
            message = f"{error['loc'][-1]!r} is missing. Add it."
        case "unknown_key":
            message = error["msg"]
        case "value_error":
            message = str(context["error"])
        case "literal_error":
            choices = re.findall(r"'([^']*)'", context["expected"])
            message = f"{error['input']!r} isn't allowed here. {suggestion(str(error['input']), choices)}"
        case "model_type" | "dict_type":
            message = "expected a mapping here. Write `key: value` pairs."
        case "too_short":
            is_empty = context.get("min_length", 1) == 1
            message = "this is empty. Add at least one entry." if is_empty else "this needs two entries. Add another."
        case _:
            message = f"{error['msg'].replace('Input should', 'this should')}. Change {error['input']!r:.60}."
    raise location.error(message)
