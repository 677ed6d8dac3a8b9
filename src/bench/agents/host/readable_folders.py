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
    paths |= {Path.home(), user_config_folder(), *map(Path, USERS_DATA), *(Path.home() / name for name in KEY_STORES)}
    paths |= {scratch, scratch.parent, results, results.with_name("reports")}
    paths |= {Path(source.file) for source in experiment.secrets.values()}
    projects = {Path(experiment.source).parent, *map(Path, experiment.private_paths)}
    paths |= projects | {root for path in projects for root in path.parents if os.path.lexists(root / ".git")}
    real = {path.resolve() for path in paths if os.access(path, os.F_OK)}
    real -= {Path("/"), SYSTEM_TMP}  # a run gets a /tmp of its own instead
    experiments = {path.resolve() for path in projects}
    return sorted(path for path in real if experiments.isdisjoint(path.parents) or path == Path.home().resolve())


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
    """Keep those of the `wanted` paths that are hidden now, but none that would show a hidden one whole."""
    paths = {one for path in wanted for one in (path, path.resolve()) if os.access(path, os.F_OK)}
    covering = {parent for path in hidden for parent in (path, *path.parents)}
    roots = set(hidden)
    kept = {path for path in paths if not roots.isdisjoint(path.parents) and path.resolve() not in covering}
    return sorted(path for path in kept if kept.isdisjoint(path.parents))


def code_of(program: Path) -> Path:
    """Find what a program needs to start: its package, its installation, or else just its own file."""
    for parent in reversed(program.parents):
        if parent.name == "node_modules":
            return parent
    installation = _installation(program.parent)
    return program if installation == program.parent else installation


def _installation(folder: Path) -> Path:
    """Give the folder above a `bin` where that is a toolchain's own, and not a project or a store of keys."""
    above = folder.parent
    is_installation = folder.name in ("bin", "shims") and any(os.path.lexists(above / n) for n in INSTALLATION_MARKS)
    is_project = not above.name.startswith(".") and any(os.path.lexists(above / n) for n in (".git", ".env"))
    return above if is_installation and not is_project and above.name != ".local" else folder


def files_named_in(words: Iterable[str], hidden: Sequence[Path]) -> list[Path]:
    """List what must be shown for the programs that these words name by an absolute path."""
    files = [Path(word) for word in words if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
    keys = [Path.home() / name for name in KEY_STORES]
    files = [file for file in files if not is_within(file.resolve(), keys)]
    return shown_within(hidden, [code_of(one) for file in files for one in (file, file.resolve())])
