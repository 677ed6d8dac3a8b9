"""Which of the machine's folders a run's commands may read: the system's own, and those of toolchains."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from bench.agents.host.paths import is_within
from bench.agents.host.private_home import TOOLCHAIN_VARIABLES, toolchains
from bench.agents.host.temporary import SYSTEM_TMP
from bench.content.files import user_config_folder
from bench.experiment.model import Experiment

# Every other folder in / is hidden.
SYSTEM_FOLDERS = {
    "bin", "sbin", "lib", "lib32", "lib64", "libx32", "usr", "etc", "opt", "var", "dev", "proc", "sys", "nix", "gnu",
    "snap", "System", "Library", "Applications", "private",
}  # fmt: skip
USERS_DATA = ("/var/tmp", "/var/www", "/var/home", "/var/mail", "/var/spool", "/var/log", "/var/backups")
# These lie in /run or /mnt, which are hidden for the sockets, secrets and disks in them.
SYSTEM_FILES = ("/run/current-system", "/run/wrappers", "/etc/resolv.conf")
# These stay hidden even where an experiment opens the home folder.
KEY_STORES = (".ssh", ".aws", ".azure", ".gnupg", ".config/gcloud", ".vault-token", ".claude.json")
INSTALLATION_MARKS = ("lib", "libexec", "pyvenv.cfg")


def hidden_paths(experiment: Experiment, results: Path, scratch: Path) -> list[Path]:
    """List what no command may read, unless it is given a part. `scratch`, in TMPDIR, holds the other runs."""
    paths = {path for path in Path("/").iterdir() if path.name not in SYSTEM_FOLDERS and os.path.isdir(path)}  # noqa: PTH112
    paths |= {Path.home(), user_config_folder(), *map(Path, USERS_DATA)}
    paths |= {Path.home() / name for name in KEY_STORES}
    paths |= {scratch, scratch.parent, results, results.with_name("reports")}
    paths |= {Path(source.file) for source in experiment.secrets.values()}
    projects = {Path(experiment.source).parent, *map(Path, experiment.private_paths)}
    repositories = {root for path in projects for root in path.parents if os.path.lexists(root / ".git")}
    paths |= projects | repositories

    real_paths = {path.resolve() for path in paths if os.access(path, os.F_OK)}
    real_paths -= {Path("/"), SYSTEM_TMP}  # a run gets a /tmp of its own instead
    real_projects = {path.resolve() for path in projects}
    home = Path.home().resolve()
    # What lies inside a project is hidden with it.
    return sorted(path for path in real_paths if real_projects.isdisjoint(path.parents) or path == home)


def toolchains_within(hidden: Sequence[Path], programs: Sequence[Path]) -> list[Path]:
    """List what must be shown again in the `hidden` folders, for the PATH's `programs` to work."""
    named = [Path(os.environ[name]) for name in TOOLCHAIN_VARIABLES if os.environ.get(name, "").startswith("/")]
    return _toolchains(tuple(hidden), tuple(programs), (*toolchains(), *named, *map(Path, SYSTEM_FILES)))


@cache
def _toolchains(hidden: tuple[Path, ...], programs: tuple[Path, ...], known: tuple[Path, ...]) -> list[Path]:
    folders = [folder for folder in programs if folder.is_absolute()]
    wanted = [*known, *folders, *(_installation(folder) for folder in folders)]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            wanted += [code_of(Path(entry.path).resolve()) for entry in entries if _leads_outside(entry)]
    return shown_within(hidden, wanted)


def _leads_outside(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and "/" in os.readlink(entry) and os.path.isfile(entry)  # noqa: PTH113, PTH115


def shown_within(hidden: Sequence[Path], wanted: Iterable[Path]) -> list[Path]:
    """List the `wanted` paths that are hidden now, except any that would show all of a hidden folder."""
    paths = set()
    for path in wanted:
        if os.access(path, os.F_OK):
            paths |= {path, path.resolve()}
    hidden_or_above = {parent for path in hidden for parent in (path, *path.parents)}
    roots = set(hidden)
    inside_hidden = {path for path in paths if not roots.isdisjoint(path.parents)}
    kept = {path for path in inside_hidden if path.resolve() not in hidden_or_above}
    return sorted(path for path in kept if kept.isdisjoint(path.parents))  # only the outermost


def code_of(program: Path) -> Path:
    """Find what a program needs to start: its package, its installation, or else just its own file."""
    for parent in reversed(program.parents):
        if parent.name == "node_modules":
            return parent
    installation = _installation(program.parent)
    return program if installation == program.parent else installation


def _installation(folder: Path) -> Path:
    """Return the folder above a `bin` if that is a toolchain's own, and not a project or a store of keys.

    Otherwise return `folder` itself.
    """
    above = folder.parent
    if folder.name not in ("bin", "shims") or above.name == ".local":
        return folder
    is_installation = _has_any(above, INSTALLATION_MARKS)
    is_project = not above.name.startswith(".") and _has_any(above, (".git", ".env"))
    return above if is_installation and not is_project else folder


def _has_any(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def files_named_in(words: Iterable[str], hidden: Sequence[Path]) -> list[Path]:
    """List what must be shown for the programs that these words name by an absolute path."""
    files = [Path(word) for word in words if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
    keys = [Path.home() / name for name in KEY_STORES]
    files = [file for file in files if not is_within(file.resolve(), keys)]
    return shown_within(hidden, [code_of(spelling) for file in files for spelling in (file, file.resolve())])
