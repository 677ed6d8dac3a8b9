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

SETTINGS = ("mcp_servers", "mcpServers", "settings", "env", "headers", "hooks")
COMMANDS = ("setup", "command", "arguments")
NOT_SETTINGS = ("input", "metadata", "rubric", "text", "files")
NAMED_VALUE = re.compile(r"""(?=(?<![\w-])([\w-]+)["']?(?: *[:=,] *|\s+- )["']?(?:Bearer )?([^\s"',{}\[\]$]+))""")


def keys_in(text: str, *, is_settings: bool) -> set[str]:
    """Find the keys in a text.

    In prose, a key counts only if it is in the environment or has a key's shape. Names and examples are just text.
    """
    shaped = (text[start:end] for start, end in keys_by_shape(text))
    keys = {key for key in shaped if re.search(r"\d", key) and re.search(r"[^\W_]{16}", key)}
    keys |= {value for name, value in os.environ.items() if value in text and holds_secret(name, value)}
    keys = {key for key in keys if not ORDINARY.fullmatch(key)}
    if is_settings:
        try:
            keys |= set(_in_settings(yaml.load(text, yaml.BaseLoader), set()))
        except (yaml.YAMLError, RecursionError):  # a broken file is still shown
            keys |= {value for name, value in NAMED_VALUE.findall(text) if _may_name_key(name)}
    return {key for key in keys if len(key) > 3 and not key.startswith("[secret") and key in text}


def _may_name_key(name: str) -> bool:
    return name.lower().startswith(("authorization", "x-")) or (is_secret_name(name) and not name.endswith("_env"))


def _in_settings(data: Any, seen: set[int]) -> Iterator[str]:
    """Find keys by the rules that keep them out of a batch. This also works on a file that fails validation."""
    if not isinstance(data, dict | list) or id(data) in seen:
        return
    seen.add(id(data))
    if isinstance(data, list):
        for item in data:
            yield from _in_settings(item, seen)
        return
    for name, value in data.items():
        concealer = Concealer()
        if name in SETTINGS or re.fullmatch(r"(?i)(api|auth|oauth)_?(key|token)", name):
            concealer.settings({name: value}, SourceLocation(Path()))
        elif name in COMMANDS and isinstance(value, str):
            concealer.command(value, SourceLocation(Path()))
        elif name in COMMANDS and isinstance(value, list):
            concealer.words(list(map(str, value)), SourceLocation(Path()))
        elif name not in NOT_SETTINGS:
            yield from _in_settings(value, seen)
        yield from concealer.values.values()
