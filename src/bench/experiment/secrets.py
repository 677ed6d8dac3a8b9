"""Secrets in settings and MCP servers. Frozen inputs hold a placeholder and the place to read the value again."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.experiment.document import Place, parse_json, read_claude_json, read_document
from bench.experiment.files import MB, fingerprint
from bench.experiment.git import git, repository_root
from bench.experiment.model import Experiment, SecretSource

SECRET_NAME = re.compile(
    r"(?:(?:^|[_-])(?:key|pass|auth|cookie|dsn|pat|headers)|apikey|token|secret|passw(?:or)?d|credentials?)"
    r"(?:$|[_-](?!\d+$))",
    re.IGNORECASE,
)
KEY_SHAPED = re.compile(
    r"\b(?:sk-[\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|xox[abps]-[\w-]{10,}|AKIA[0-9A-Z]{16})"
)
SECRET_VALUE = re.compile(
    rf"{KEY_SHAPED.pattern}|\bBearer [^\s$]{{8,}}|://[^\s/:@]+:[^\s/@$]+@|hooks\.slack\.com/"
    r"|(?i:(?:key|token|secret|password)=[^\s$]{6,})"
)
VARIABLE = re.compile(r"\$\{(\w+)(?::-[^}]*)?\}")
PLACEHOLDER = re.compile(r"<secret [0-9a-f]{16}>")
# Scrubbing these from transcripts would damage ordinary text: short values, words, media types, numbers and paths.
ORDINARY = re.compile(r".{0,7}|[a-z]{1,12}([/.][a-z-]+)?|[\d.-]{1,10}|[/~].*")


def conceal(value: Any, place: Place, found: dict[str, SecretSource], *, is_secret: bool = False) -> Any:
    """`value` with a placeholder for each secret, whose source is added to `found`."""
    within = place.keys[-1] if place.keys else None
    if isinstance(value, dict):
        return {
            key: conceal(item, place / key, found, is_secret=within == "headers" or is_secret_name(key, within))
            for key, item in value.items()
        }
    if isinstance(value, list):
        flags = ["", *map(str, value)]  # as in `--token VALUE`
        return [
            conceal(item, place / index, found, is_secret=flags[index].startswith("-") and is_secret_name(flags[index]))
            for index, item in enumerate(value)
        ]
    if not isinstance(value, str) or re.fullmatch(r"(\w+ )?(\$\{\w+\})?", value):
        return value
    if not (is_secret or SECRET_VALUE.search(value)):
        return value
    placeholder = f"<secret {fingerprint(place.blob or place.file.parts[-2:], place.keys)}>"
    found[placeholder] = SecretSource(file=str(place.file), keys=list(place.keys), blob=place.blob)
    return placeholder


def expanded(value: Any) -> Any:
    """JSON values with each ${NAME} or ${NAME:-default} filled in from the environment, as Claude Code does."""

    def fill(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ and ":-" not in variable[0]:
            raise InputError(f"the experiment needs the variable {variable[1]}, which isn't set. Export it.")
        return (
            json.dumps(os.environ[variable[1]])[1:-1]
            if variable[1] in os.environ
            else variable[0].split(":-", 1)[1][:-1]
        )

    return json.loads(VARIABLE.sub(fill, json.dumps(value)))


def require_variables(values: list[str]) -> None:
    """Raise InputError for a ${NAME} that isn't set. It returns no value, since it may run on another machine."""
    expanded(values)


def checked_env(env: dict[str, str], place: Place) -> dict[str, str]:
    """Refuse a real key, which the batch would store. A test suite's made-up password may stand in the file."""
    for name, value in env.items():
        if KEY_SHAPED.search(value):
            raise (place / name).error(f"keys never go in this file. Export it, and write ${{{name}}}.")
    return env


def is_secret_name(name: str, within: object = "env") -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return within not in ("mcpServers", "mcp_servers") and bool(SECRET_NAME.search(words))


class Secrets:
    """The secret values of one sitting, which live only in memory."""

    def __init__(self, experiment: Experiment) -> None:
        self._by_placeholder: dict[str, str] = {}
        for name, source in experiment.secrets.items():
            with suppress(InputError):  # judging and reporting can do without them
                self._by_placeholder[name] = _read(source)
        variants = experiment.variants.values()
        agents = [member.agent for member in experiment.scoring.judge.members] + [one.agent for one in variants]
        named = {agent.api_key_env for agent in agents}
        for server in (server for variant in variants for server in variant.mcp_servers.values()):
            named |= set(VARIABLE.findall(json.dumps(server.get("headers"))))
        self.variables = {name for name, value in os.environ.items() if name in named or holds_secret(name, value)}
        self.values: set[str] = set()
        self.add([*self._by_placeholder.values(), *(os.environ[name] for name in self.variables)])

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            forms = (value, re.sub(r"^(Bearer|Basic|Token) ", "", value))
            self.values |= {form for form in forms if not ORDINARY.fullmatch(form)}

    def reveal(self, value: Any) -> Any:
        return json.loads(self.reveal_json(json.dumps(value)))

    def reveal_json(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda match: json.dumps(self._by_placeholder.get(match[0], match[0]))[1:-1], text)

    def scrub(self, value: Any) -> Any:
        """JSON values without the secrets, and without the halves of emoji that no file can hold."""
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


def holds_secret(name: str, value: str) -> bool:
    return is_secret_name(name) or bool(SECRET_VALUE.search(value))


def may_hold_secret(broken_json: str) -> bool:
    names = re.findall(r'([\w-]+)"?\s*:', broken_json)
    return "headers" in names or any(map(is_secret_name, names)) or bool(SECRET_VALUE.search(broken_json))


def require_secrets(sources: dict[str, SecretSource]) -> None:
    for source in sources.values():
        _read(source)


def _read(source: SecretSource) -> str:
    if source.blob:
        with (place := Place(Path(source.file))).blamed():
            text = git(repository_root(place.file), "cat-file", "blob", source.blob)
            value = parse_json(text, place, allows_repeats=True)
    elif source.file.endswith(".json"):
        value, place = read_claude_json(Path(source.file)), Place(Path(source.file))
    else:
        value, place = read_document(Path(source.file), 256 * MB)
    try:
        for key in source.keys:
            place, value = place / key, value[key]
    except (LookupError, TypeError):
        raise InputError(f"{place}: the batch needs this secret, which it never stores. Put it back.") from None
    return str(getattr(value, "written", value))
