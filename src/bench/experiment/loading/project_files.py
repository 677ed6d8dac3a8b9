"""Finding a project's agent configuration in its working tree."""

from collections.abc import Iterable
from pathlib import Path

from bench.content.git import git
from bench.experiment.loading.variants.config_files import LOADED
from bench.experiment.project_config import is_configuration


def listed_by_git(root: Path, *options: str) -> list[str]:
    return [name.rstrip("/") for name in git(root, "ls-files", "-z", *options).split("\0") if name]


def ignored_configuration(root: Path) -> list[str]:
    """List the configuration that git ignores, such as CLAUDE.local.md."""
    ignored = listed_by_git(root, "--others", "--ignored", "--exclude-standard", "--directory")
    return loaded_configuration(root, filter(is_configuration, ignored))


def loaded_configuration(root: Path, names: Iterable[str]) -> list[str]:
    """Keep the paths that an agent loads, and leave out state such as .claude/worktrees or a log."""
    loaded = []
    for name in names:
        paths = sorted((root / name).iterdir()) if name == ".claude" else [root / name]
        loaded += [path.relative_to(root).as_posix() for path in paths if path.exists()]
    return list(filter(_is_loaded, loaded))


def _is_loaded(name: str) -> bool:
    _, claude_folder, inner = f"/{name}".partition("/.claude/")
    return not claude_folder or inner.partition("/")[0] in (*LOADED, "hooks", "AGENTS.md", "settings.local.json")
