"""Today's agent configuration, which every task gets in place of its own commit's."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from bench.experiment.loading.project_files import ignored_configuration, listed_by_git, loaded_configuration
from bench.experiment.project_config import CONFIGURATION, SETTINGS_FILES, is_configuration, is_instruction_file
from bench.instructions import markdown
from bench.mining.tasks.file_kinds import kind_of

# These describe the code, so a task keeps its own version. Today's could give the solution away.
ABOUT_THE_CODE = re.compile(r"(?i:readme|changelog|changes|history|news)\b")
HOOK_SCRIPT = re.compile(r"(?<![\w.-])(?:scripts?|hooks|bin|tools)/[\w./-]+")


def current_configuration(root: Path) -> list[str]:
    """List the working tree's configuration, with the Markdown that it imports and the scripts that its hooks run."""
    tracked = listed_by_git(root, "--cached")
    new = loaded_configuration(root, filter(is_configuration, listed_by_git(root, "--others", "--exclude-standard")))
    names = [*tracked, *new, *ignored_configuration(root)]
    files = [name for name in names if kind_of(name) == "configuration" and (root / name).exists()]
    if not files:
        return []
    scripts = []
    for name in (*SETTINGS_FILES, ".mcp.json"):
        if (root / name).is_file():
            scripts += HOOK_SCRIPT.findall((root / name).read_text(errors="replace"))
    tracked_scripts = [name for name in set(scripts).intersection(tracked) if (root / name).is_file()]
    imported = _imported_by(filter(is_instruction_file, files), root)
    return sorted({*map(_entry_of, [*files, *imported]), *tracked_scripts})


def outermost_configuration(names: Iterable[str]) -> list[str]:
    """List the files and whole folders that make up the configuration among these paths."""
    matches = filter(None, map(CONFIGURATION.search, names))
    return sorted({match.string[: match.end()].rstrip("/") for match in matches})


def _entry_of(name: str) -> str:
    """Shorten a path in a folder like .claude to that folder's own entry, such as .claude/skills."""
    folder = next(iter(outermost_configuration([name])), name)
    inner = name.removeprefix(folder).strip("/")
    return f"{folder}/{inner.partition('/')[0]}" if inner else name


def _imported_by(names: Iterable[str], root: Path) -> set[str]:
    imported: set[str] = set()
    waiting = [root / name for name in names if (root / name).is_file()]
    while waiting:
        file = waiting.pop()
        for written in markdown.imports(file.read_text(errors="replace")):
            path = Path(os.path.normpath(file.parent / markdown.unescaped(written)))
            is_instructions = path.suffix in (".md", ".mdc", ".txt") and not ABOUT_THE_CODE.match(path.name)
            if is_instructions and path.is_relative_to(root) and os.path.isfile(path):  # noqa: PTH113  (never raises)
                name = path.relative_to(root).as_posix()
                if name not in imported:
                    imported.add(name)
                    waiting.append(path)
    return imported
