"""What confining a shell command takes, for the agent and for checks alike."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from bench.agents.temporary import SYSTEM_TMP, private_tmp, still_visible, temporary_folder
from bench.experiment.schema.experiment import Sandbox

BUBBLEWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "--die-with-parent"]
KEY_STORES = (".ssh", ".aws", ".azure", ".gnupg", ".config/gcloud", ".vault-token")  # Claude Code hides these too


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


def toolchains_within(hidden: Sequence[Path], programs: Sequence[Path]) -> list[Path]:
    """Programs on PATH must still start when they lie in a hidden folder, as a virtual environment of tools may."""
    return _toolchains(tuple(programs), tuple(hidden))


@cache
def _toolchains(programs: tuple[Path, ...], hidden: tuple[Path, ...]) -> list[Path]:
    folders = [path for path in programs if is_within(path, hidden) and path not in hidden]
    return [folder.parent if (folder.parent / "pyvenv.cfg").exists() else folder for folder in folders]


def has_private_tmp(rights: Sandbox) -> bool:
    """It takes a mount, which macOS's sandbox doesn't have. And the experiment may have opened the real one."""
    return sys.platform != "darwin" and not is_within(SYSTEM_TMP, map(Path, (*rights.read, *rights.write)))


def confinement(
    folder: Path, sandbox: Sandbox | bool, unreadable: Sequence[Path], programs: Sequence[Path]
) -> list[str]:
    """The start of a command line that holds a program to a run's bounds. `programs` are the folders on its PATH."""
    if not sandbox or why_no_sandbox():
        return []
    extra = Sandbox.of(sandbox)
    hidden = [*unreadable, *(path.resolve() for name in KEY_STORES if (path := Path.home() / name).exists())]
    writable = [str(folder), str(temporary_folder(folder)), *extra.write]
    readable = [*map(str, toolchains_within(hidden, programs)), *extra.read]
    if sys.platform == "darwin":
        rules = ["(version 1) (allow default) (deny file-write*)"]
        for rule, paths in (
            ("deny file-read-data", hidden),
            ("allow file-read-data", readable + writable),
            ("allow file-write*", ["/dev", *writable]),
        ):
            rules += [f"({rule} (subpath {json.dumps(str(path), ensure_ascii=False)}))" for path in paths]
        if not extra.network:
            rules.append('(deny network-outbound (remote ip)) (allow network* (remote ip "localhost:*"))')
        return ["sandbox-exec", "-p", " ".join(rules)]
    mounts: list[tuple[object, ...]] = []
    if has_private_tmp(extra):
        mounts.append(("--bind", private_tmp(folder), SYSTEM_TMP))
        mounts += [("--ro-bind", path, path) for path in still_visible(programs)]
    mounts += [("--tmpfs", path) if path.is_dir() else ("--ro-bind", "/dev/null", path) for path in hidden]
    words = [str(word) for mount in mounts for word in mount]
    for option, opened in (("--ro-bind-try", readable), ("--bind-try", writable)):
        words += [word for path in opened for word in (option, path, path)]
    return [*BUBBLEWRAP, "--cap-drop", "ALL", *words, *(["--share-net"] if extra.network else [])]
