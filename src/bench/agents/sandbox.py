"""What confining a shell command takes, for the agent and for checks alike."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

BUBBLEWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "--die-with-parent"]


@cache
def why_no_sandbox() -> str | None:
    if sys.platform == "darwin":
        return None if shutil.which("sandbox-exec") else "sandbox-exec is missing"
    if missing := [name for name in ("bwrap", "socat") if not shutil.which(name)]:
        return f"{' and '.join(missing)} not found; install the packages bubblewrap and socat"
    trial = subprocess.run([*BUBBLEWRAP, "true"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return f"bubblewrap can't start ({trial.stderr.strip()}); allow it user namespaces" if trial.returncode else None


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) or path.is_relative_to(os.path.realpath(folder)) for folder in folders)


def toolchains_within(hidden: Sequence[Path]) -> list[Path]:
    """Programs on PATH must still start when they lie in a hidden folder, as a project's virtual environment does."""
    return _toolchains(tuple(os.get_exec_path()), tuple(hidden))


@cache
def _toolchains(search_path: tuple[str, ...], hidden: tuple[Path, ...]) -> list[Path]:
    folders = [path for path in map(Path, search_path) if is_within(path, hidden) and path not in hidden]
    return [folder.parent if (folder.parent / "pyvenv.cfg").exists() else folder for folder in folders]
