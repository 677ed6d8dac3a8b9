"""Reads and rewrites the hooks in settings, plugins and front matter.

Claude Code starts a hook that has `args` without a shell. That skips prefix.sh, which gives hooks their home and their
sandbox. So bench rewrites such a hook as the same command for a shell.
"""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.instructions.markdown import front_matter

PLACEHOLDER = re.compile(r"(\$\{(?:CLAUDE_\w+|user_config\.\w+)\})")
FRONT_MATTER = re.compile(r"(?s)\A---\n.*?\n---")
PROJECT_FILES = ("settings*.json", "skills/*/SKILL.md", "agents/**/*.md", "commands/**/*.md")


def hooks_in(settings: Any) -> list[dict[str, Any]]:
    with suppress(AttributeError, TypeError, KeyError):  # Claude Code says what is malformed
        groups = [group for groups in settings["hooks"].values() for group in groups]
        return [hook for group in groups for hook in group.get("hooks", ()) if isinstance(hook, dict)]
    return []


def commands_in(settings: Any) -> list[str]:
    return [_for_a_shell(hook) for hook in hooks_in(settings) if "command" in hook]


def use_a_shell(settings: Any) -> bool:
    """Rewrite each hook that has `args` as a shell command, in place. Return whether there was any."""
    hooks = [hook for hook in hooks_in(settings) if "command" in hook and isinstance(hook.get("args"), list)]
    for hook in hooks:
        hook["command"] = _for_a_shell(hook)
        del hook["args"]
    return bool(hooks)


def using_a_shell(data: bytes) -> bytes:
    """Apply `use_a_shell` to the content of a JSON or Markdown file. Return any other content unchanged."""
    if b"hooks" not in data or b"args" not in data:
        return data
    with suppress(ValueError):
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        settings = front_matter(text) or json.loads(text)
        if use_a_shell(settings):
            written = json.dumps(settings, indent=2, ensure_ascii=False, default=str)  # which is YAML too
            body = FRONT_MATTER.sub("", text)
            if body == text:  # it has no front matter
                return written.encode()
            return f"---\n{written}\n---{body}".encode()
    return data


def use_a_shell_in(workspace: Path) -> None:
    """Apply `use_a_shell` to the files in a workspace's .claude folder."""
    for pattern in PROJECT_FILES:
        for path in workspace.glob(f".claude/{pattern}"):
            if not path.is_file() or not path.resolve().is_relative_to(workspace):
                continue
            data = path.read_bytes()
            changed = using_a_shell(data)
            if changed != data:
                path.write_bytes(changed)


def _for_a_shell(hook: dict[str, Any]) -> str:
    if not isinstance(hook.get("args"), list):
        return str(hook["command"])
    return " ".join(_quoted(str(word)) for word in (hook["command"], *hook["args"]))


def _quoted(word: str) -> str:
    """Quote a word for the shell. Its placeholders become variables, which Claude Code also gives to a hook."""
    pieces = []
    for piece in filter(None, PLACEHOLDER.split(word)):
        if PLACEHOLDER.fullmatch(piece):
            variable = piece.replace("user_config.", "CLAUDE_PLUGIN_OPTION_").upper()
            pieces.append(f'"{variable}"')
        else:
            pieces.append(shlex.quote(piece))
    return "".join(pieces) or "''"
