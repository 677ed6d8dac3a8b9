"""Finding the keys in a text that is about to be shown or saved."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bench.content.yaml_reader import SourceLocation
from bench.experiment.secrets.concealing import Concealer
from bench.experiment.secrets.patterns import is_secret_name, keys_by_shape
from bench.experiment.secrets.placeholders import ORDINARY, holds_secret

HOLDERS = ("mcp_servers", "mcpServers", "settings", "env", "headers", "hooks")
COMMANDS = ("setup", "command", "arguments")
NOT_SETTINGS = ("input", "metadata", "rubric", "text", "files")
NAMED_VALUE = re.compile(r"""(?=(?<![\w-])([\w-]+)["']?(?: *[:=,] *|\s+- )["']?(?:Bearer )?([^\s"',{}\[\]$]+))""")


def keys_in(text: str, *, is_settings: bool) -> set[str]:
    """In prose, only what is in the environment or has a key's very form. Names and examples there are just text."""
    shaped = (text[start:end] for start, end in keys_by_shape(text))
    found = {key for key in shaped if re.search(r"\d", key) and re.search(r"[^\W_]{16}", key)}
    found |= {value for name, value in os.environ.items() if value in text and holds_secret(name, value)}
    found = {value for value in found if not ORDINARY.fullmatch(value)}
    if is_settings:
        try:
            found |= set(_in_settings(yaml.load(text, yaml.BaseLoader), set()))
        except (yaml.YAMLError, RecursionError):  # a broken file is still shown
            found |= {value for name, value in NAMED_VALUE.findall(text) if _may_name_one(name)}
    return {value for value in found if len(value) > 3 and not value.startswith("[secret") and value in text}


def _may_name_one(name: str) -> bool:
    return name.lower().startswith(("authorization", "x-")) or (is_secret_name(name) and not name.endswith("_env"))


def _in_settings(data: Any, seen: set[int]) -> Iterator[str]:
    """By the same rules that keep them out of a batch, but also in a file that doesn't load."""
    if not isinstance(data, dict | list) or id(data) in seen:
        return
    seen.add(id(data))
    if isinstance(data, list):
        for item in data:
            yield from _in_settings(item, seen)
        return
    for name, value in data.items():
        concealer = Concealer()
        if name in HOLDERS or re.fullmatch(r"(?i)(api|auth|oauth)_?(key|token)", name):
            concealer.settings({name: value}, SourceLocation(Path()))
        elif name in COMMANDS and isinstance(value, str):
            concealer.command(value, SourceLocation(Path()))
        elif name in COMMANDS and isinstance(value, list):
            concealer.words(list(map(str, value)), SourceLocation(Path()))
        elif name not in NOT_SETTINGS:
            yield from _in_settings(value, seen)
        yield from concealer.values.values()
