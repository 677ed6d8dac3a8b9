"""The hooks in settings, plugins and front matter.

One with `args` is started with no shell, and so past the prefix that gives hooks their home and their sandbox. It is
delivered as the same command for a shell.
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
IN_A_PROJECT = ("settings*.json", "skills/*/SKILL.md", "agents/**/*.md", "commands/**/*.md")


def hooks_in(settings: Any) -> list[dict[str, Any]]:
    with suppress(AttributeError, TypeError, KeyError):  # Claude Code says what is malformed
        groups = [group for groups in settings["hooks"].values() for group in groups]
        return [hook for group in groups for hook in group.get("hooks", ()) if isinstance(hook, dict)]
    return []


def commands_in(settings: Any) -> list[str]:
    return [_for_a_shell(hook) for hook in hooks_in(settings) if "command" in hook]


def use_a_shell(settings: Any) -> bool:
    """Change each hook that has `args`. Returns whether there was any."""
    hooks = [hook for hook in hooks_in(settings) if "command" in hook and isinstance(hook.get("args"), list)]
    for hook in hooks:
        hook["command"] = _for_a_shell(hook)
        del hook["args"]
    return bool(hooks)


def using_a_shell(data: bytes) -> bytes:
    """Do the same for a JSON or Markdown file. Any other comes back as it is."""
    if b"hooks" not in data or b"args" not in data:
        return data
    with suppress(ValueError):
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        settings = front_matter(text) or json.loads(text)
        if use_a_shell(settings):
            written = json.dumps(settings, indent=2, ensure_ascii=False, default=str)  # which is YAML too
            rest = FRONT_MATTER.sub("", text)
            return (written if rest == text else f"---\n{written}\n---{rest}").encode()
    return data


def use_a_shell_in(workspace: Path) -> None:
    for path in (path for pattern in IN_A_PROJECT for path in workspace.glob(f".claude/{pattern}")):
        if path.is_file() and path.resolve().is_relative_to(workspace):
            data = path.read_bytes()
            changed = using_a_shell(data)
            if changed != data:
                path.write_bytes(changed)


def _for_a_shell(hook: dict[str, Any]) -> str:
    if not isinstance(hook.get("args"), list):
        return str(hook["command"])
    return " ".join(_quoted(str(word)) for word in (hook["command"], *hook["args"]))


def _quoted(word: str) -> str:
    """Quote a word but for its placeholders, which a hook also gets as variables."""
    pieces = []
    for piece in filter(None, PLACEHOLDER.split(word)):
        is_placeholder = PLACEHOLDER.fullmatch(piece)
        variable = piece.replace("user_config.", "CLAUDE_PLUGIN_OPTION_").upper()
        pieces.append(f'"{variable}"' if is_placeholder else shlex.quote(piece))
    return "".join(pieces) or "''"
