"""Reading an experiment's secrets again. A batch holds only a placeholder for each, and where to find it."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.content.csv_reader import read_table
from bench.content.files import MB
from bench.content.git import git, repository_root
from bench.content.yaml_reader import SourceLocation, parse_json, read_claude_json, read_document, read_json_lines
from bench.errors import InputError
from bench.experiment.model import PLACEHOLDER as PLACEHOLDER
from bench.experiment.model import Experiment, SecretSource
from bench.experiment.secrets.patterns import KEY_SHAPED, is_secret_name
from bench.experiment.secrets.patterns import SECRET_VALUE as SECRET_VALUE

VARIABLE = re.compile(r"\$\{(\w+)(?::-[^}]*)?\}")
# Scrubbing these from transcripts would damage ordinary text: short values, words, media types, numbers and paths.
ORDINARY = re.compile(r".{0,7}|[a-z]{1,12}([/.][a-z-]+)?|[\d.-]{1,10}|[/~].*")


def expanded(value: Any) -> Any:
    """Fill in each ${NAME} or ${NAME:-default} in JSON values from the environment, as Claude Code does."""

    def fill(variable: re.Match[str]) -> str:
        name = variable[1]
        if name in os.environ:
            return json.dumps(os.environ[name])[1:-1]
        _, has_default, default = variable[0].removesuffix("}").partition(":-")
        if not has_default:
            raise InputError(f"the experiment needs the variable {name}, which isn't set. Export it.")
        return default

    return json.loads(VARIABLE.sub(fill, json.dumps(value)))


def require_variables(values: list[str]) -> None:
    """Raise InputError for a ${NAME} that isn't set. It returns no value, since it may run on another machine."""
    expanded(values)


def checked_env(env: dict[str, str], location: SourceLocation) -> dict[str, str]:
    """Refuse a real key, which the batch would store. A test suite's made-up password may stand in the file."""
    for name, value in env.items():
        if KEY_SHAPED.search(value):
            raise (location / name).error(f"keys never go in this file. Export it, and write ${{{name}}}.")
    return env


class Secrets:
    """The secret values of one invocation. They are held only in memory."""

    def __init__(self, experiment: Experiment) -> None:
        self._by_placeholder: dict[str, str] = {}
        self._unreadable: dict[str, str] = {}  # with the reason
        for name, source in experiment.secrets.items():
            try:
                self._by_placeholder[name] = _read(source)
            except InputError as error:  # judging and reporting can do without them
                self._unreadable[name] = str(error)
        named = _key_variables(experiment)
        self.variables = {name for name, value in os.environ.items() if name in named or holds_secret(name, value)}
        self.values: set[str] = set()
        self.add(os.environ[name] for name in self.variables)
        task = _words_of_the_task(experiment) if self._by_placeholder else ""
        for name, value in self._by_placeholder.items():
            is_part_of_task = experiment.secrets[name].around and value in task
            if not is_part_of_task:  # or a right answer would be scrubbed
                self.add([value])

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            forms = (value, re.sub(r"^(Bearer|Basic|Token) ", "", value))
            # A new set, since another run's thread may be reading the old one.
            self.values = self.values | {form for form in forms if not ORDINARY.fullmatch(form)}

    def reveal(self, value: Any) -> Any:
        """Put the secrets back into a command or into JSON values. Raises InputError if one can't be read."""
        text = json.dumps(value)
        for placeholder in PLACEHOLDER.findall(text):
            if placeholder in self._unreadable:
                raise InputError(self._unreadable[placeholder])
        return json.loads(self.reveal_json(text))

    def reveal_json(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda match: json.dumps(self._by_placeholder.get(match[0], match[0]))[1:-1], text)

    def scrub(self, value: Any) -> Any:
        """Remove the secrets from JSON values, and also lone surrogates, which no UTF-8 file can hold."""
        if isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        return self.scrub_bytes(value.encode(errors="replace")).decode() if isinstance(value, str) else value

    def occur_in_json(self, text: str) -> bool:
        return any(json.dumps(secret, ensure_ascii=False)[1:-1] in text for secret in self.values)

    def scrub_bytes(self, data: bytes) -> bytes:
        for secret in sorted(self.values, key=len, reverse=True):  # one may contain another
            data = data.replace(secret.encode(errors="replace"), b"[secret]")
        return data


def _key_variables(experiment: Experiment) -> set[str | None]:
    """Collect the names of the variables that the experiment uses as keys, whatever they are called."""
    names = {member.agent.api_key_env for member in experiment.scoring.judge.members}
    for variant in experiment.variants.values():
        names.add(variant.agent.api_key_env)
        for server in variant.mcp_servers.values():
            names.update(VARIABLE.findall(json.dumps(server.get("headers"))))
    return names


def _words_of_the_task(experiment: Experiment) -> str:
    """Gather what the batch stores openly: the prompts, and what replies are checked for."""
    turns = [turn for prompt in experiment.prompts.values() for turn in prompt.turns]
    checks = [check for of_prompt in experiment.scoring.checks.values() for check in of_prompt]
    sought = [check.contains or check.not_contains or check.regex or check.not_regex or "" for check in checks]
    return "\n".join([*turns, *sought])


def holds_secret(name: str, value: str) -> bool:
    return is_secret_name(name) or bool(SECRET_VALUE.search(value))


def may_hold_secret(broken_json: str) -> bool:
    names = re.findall(r'([\w-]+)"?\s*:', broken_json)
    return "headers" in names or any(map(is_secret_name, names)) or bool(SECRET_VALUE.search(broken_json))


def require_secrets(sources: dict[str, SecretSource]) -> None:
    for source in sources.values():
        _read(source)


def _read(source: SecretSource) -> str:
    value, location = _document_of(source)
    message = "the batch needs this secret, but never stores it. Put it back in the file."
    try:
        for key in source.keys:
            location /= key
            if key != 0 or isinstance(value, list):  # a list of one may be written without its brackets
                value = value[key]
    except (LookupError, TypeError):
        raise location.error(message) from None
    if source.is_words:
        value = " ".join(map(_written, shlex.split(value) if isinstance(value, str) else value))
    if not source.around:
        return _written(value)
    match = re.fullmatch("(.+?)".join(map(re.escape, source.around)), _written(value), re.DOTALL)
    if match is None:
        raise location.error(message)
    return match[source.part + 1]


def _written(value: Any) -> str:
    return str(getattr(value, "written", value))


def _document_of(source: SecretSource) -> tuple[Any, SourceLocation]:
    """Read the file that holds a secret. Of a file with a prompt on each line, read only the secret's line."""
    file = Path(source.file)
    location = SourceLocation(file)
    if source.blob:
        with location.locate_errors():
            text = git(repository_root(file), "cat-file", "blob", source.blob)
            return parse_json(text, location, allows_repeats=True), location
    match file.suffix.lower():
        case ".json" if source.keys[:1] == ["prompts"] or isinstance(source.keys[0], int):
            return read_document(file)
        case ".json":
            return read_claude_json(file), location
        case ".jsonl" | ".ndjson":
            for row, row_location in read_json_lines(file):
                if row_location.line == source.line:
                    return row, row_location
            return {}, location
        case ".csv" | ".tsv":
            row = dict(read_table(file, [("input", "prompt")]).rows).get(source.line or 0, {})
            column = str(source.keys[0])
            if column not in row:
                return {}, location
            return {column: parse_json(row[column], location)}, location
    return read_document(file, 256 * MB)
