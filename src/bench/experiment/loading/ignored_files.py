"""What stays behind when one of the user's folders is copied: what it ignores, and links that lead too far."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bench.content.git import git
from bench.experiment.project_config import is_configuration
from bench.experiment.secrets.patterns import KEY_STORES, is_credential

SYSTEM_PROGRAMS = (Path("/usr"), Path("/bin"), Path("/opt"), Path("/nix"))  # a virtual environment links to one
IGNORED = ("ls-files", "-z", "--others", "--ignored")


def ignored_by_git(folder: Path) -> set[Path] | None:
    """List what a repository ignores in a folder. None if it is in no repository, or git tracks nothing there."""
    if not (folder / ".git").exists():
        try:
            if not _repository_of(folder) or not git(folder, "ls-files", "-z"):
                return None
        except ValueError:  # a repository above it that belongs to someone else
            return None
    return _paths(folder, git(folder, *IGNORED, "--exclude-standard", "--directory"))


def ignored_without_git(folder: Path) -> set[Path]:
    """List what the .gitignore files in a folder ignore. git needs a repository, so it gets an empty one."""
    if not any(".gitignore" in names for _, _, names in os.walk(folder)):
        return set()
    with tempfile.TemporaryDirectory() as empty:
        git(Path(empty), "init", "--bare", "--template=")
        options = (f"--git-dir={empty}", "--work-tree=.")
        return _paths(folder, git(folder, *options, *IGNORED, "--exclude-per-directory=.gitignore", "--directory"))


def ignored_credentials(folder: Path) -> set[Path]:
    """List the credentials that a repository above an untracked folder ignores."""
    if not _repository_of(folder):
        return set()
    try:
        return set(filter(is_credential, _paths(folder, git(folder, *IGNORED, "--exclude-standard"))))
    except ValueError:
        return set()


def leads_to_keys(link: Path) -> bool:
    return not KEY_STORES.isdisjoint(Path(os.path.realpath(link)).parts)


def may_follow(link: Path, workspace: Path, experiment_folder: Path) -> bool:
    """Say whether a workspace may have a copy of a link's target."""
    real = Path(os.path.realpath(link))
    if real.is_relative_to(workspace.resolve()):
        return True
    if is_credential(real) or leads_to_keys(link):
        return False
    if is_configuration(link.relative_to(workspace).as_posix()):  # often kept in a dotfiles repository
        is_same_kind = real.name.lstrip(".") == link.name.lstrip(".") or real.suffix == link.suffix == ".md"
        is_users_own = real.is_dir() and real.parent == Path.home().resolve()  # ~/.claude holds history too
        if (is_same_kind and not is_users_own) or (real / "SKILL.md").is_file():
            return True
    projects = (experiment_folder, _repository_of(experiment_folder), _repository_of(workspace))
    return _lies_in(real, [*filter(None, projects), *SYSTEM_PROGRAMS, *_followed_above(link, workspace)])


def _followed_above(link: Path, workspace: Path) -> list[Path]:
    """Find the folders that were reached through earlier links on the way to this one."""
    return [parent for parent in link.parents if workspace in parent.parents and parent.is_symlink()]


def _lies_in(path: Path, folders: Iterable[Path]) -> bool:
    """Say whether a path is in one of the folders. A folder that holds the whole home folder doesn't count."""
    home = Path.home().resolve()
    real = (folder.resolve() for folder in folders)
    return any(path.is_relative_to(folder) and not home.is_relative_to(folder) for folder in real)


def _repository_of(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def _paths(folder: Path, listed: str) -> set[Path]:
    return {folder / name for name in listed.split("\0") if name}
