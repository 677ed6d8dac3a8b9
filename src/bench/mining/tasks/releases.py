"""Finding installed releases of the project, in which an agent could read a task's solution."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bench.agents.host.readable_folders import toolchains_within
from bench.mining.tasks.commits import Change, Snapshot
from bench.mining.tasks.file_kinds import kind_of
from bench.mining.tasks.new_code import telling_lines
from bench.mining.tasks.setup_commands import JAVASCRIPT, read_package, read_toml
from bench.running.workspace.prepared import PreparedWorkspace

PYTHON_PACKAGE = re.compile(r"(?:src/|lib/)?(\w+)/__init__\.py")
PYTHON_FOLDERS = ("lib/python*/*-packages", "python*/site-packages")


def on_this_machine(files: Snapshot, hidden: list[Path], programs: list[Path]) -> list[str]:
    """List the copies of the project in the Python and Node installations that a run's commands can read."""
    patterns = [f"{folder}/{module}" for module in _python_modules(files) for folder in PYTHON_FOLDERS]
    npm_name = str(read_package(files).get("name", ""))
    if re.fullmatch(r"[@\w][\w./-]*", npm_name) and npm_name != "npm":
        patterns.append(f"lib/node_modules/{npm_name}")
    toolchains = toolchains_within(hidden, programs)
    installations = {folder.resolve().parent for folder in programs} | {Path(sys.base_prefix), *toolchains}
    copies: set[Path] = set()
    for pattern in patterns:
        for folder in installations:
            copies.update(folder.glob(pattern))
        for folder in toolchains:  # a version manager holds many installations
            for versions in ("*", "versions/*", "versions/node/*", "envs/*"):
                copies.update(folder.glob(f"{versions}/{pattern}"))
    real = {path.resolve() for path in copies}
    return sorted(str(path) for path in real if not path.is_relative_to(files.repository.root))


def _python_modules(files: Snapshot) -> set[str]:
    sources = [name for name in files.entries if kind_of(name) == "source"]
    modules = {match[1] for match in map(PYTHON_PACKAGE.fullmatch, sources) if match}
    project = read_toml(files, "pyproject.toml").get("project", {}).get("name", files.repository.root.name)
    single = re.sub(r"\W", "_", str(project).lower()) + ".py"
    if single in files or f"src/{single}" in files:
        modules.add(single)
    return modules


def in_workspace(change: Change, prepared: PreparedWorkspace) -> str | None:
    """Find an installed file that has the change's solution, or that belongs to a release of unknown age."""
    installed = [name for name in prepared.files if name not in change.before]
    for source in change.files("source"):
        lines = telling_lines(change, [source])
        same_name = (name for name in installed if os.path.basename(name) == os.path.basename(source))  # noqa: PTH119
        for name in same_name if lines else ():
            text = _read(prepared.workspace / name)
            if sum(line in text for line in lines) > len(lines) / 2:
                return name
    if any(lock in change.before for lock in JAVASCRIPT):  # a locked release is older than the commit
        return None
    return _npm_release(read_package(change.before).get("name"), installed, prepared.workspace)


def _npm_release(project: str | None, installed: Iterable[str], workspace: Path) -> str | None:
    """Find the project's own package, under any alias. Its code may be bundled past recognition."""
    for name in installed:
        if project and re.search(r"node_modules/(?:@[^/]+/)?[^/]+/package\.json$", name):
            with suppress(ValueError, AttributeError):
                if json.loads(_read(workspace / name)).get("name") == project:
                    return name
    return None


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
