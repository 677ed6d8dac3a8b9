"""Confines a check, a hook or an ACP agent. Claude Code's shell is confined by Claude Code's own sandbox."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, Self

from bench.agents.host.paths import is_within
from bench.agents.host.proxy import through_proxy
from bench.agents.host.readable_folders import toolchains_within
from bench.agents.host.temporary import SYSTEM_TMP, private_tmp, temporary_folder
from bench.experiment.schema.experiment import Sandbox

BUBBLEWRAP = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "--die-with-parent"]
Access = Literal["hidden", "read", "write"]


@cache
def why_no_sandbox() -> str | None:
    """Return why this machine can't confine commands, or None if it can."""
    if sys.platform == "darwin":
        return None if shutil.which("sandbox-exec") else "sandbox-exec is missing"
    missing = [name for name in ("bwrap", "socat") if not shutil.which(name)]
    if missing:
        return f"{' and '.join(missing)} not found; install the packages bubblewrap and socat"
    attempt = subprocess.run([*BUBBLEWRAP, "true"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if attempt.returncode:
        return f"bubblewrap can't start ({attempt.stderr.strip()}); let it create user namespaces"
    return None


def is_confining(sandbox: Sandbox | bool) -> bool:
    return bool(sandbox) and not why_no_sandbox()


def has_private_tmp(rights: Sandbox) -> bool:
    """Tell whether commands get a /tmp of their own. That takes a mount, which macOS's sandbox can't make."""
    return sys.platform != "darwin" and not _opens_system_tmp(rights)


def _opens_system_tmp(rights: Sandbox) -> bool:
    return is_within(SYSTEM_TMP, map(Path, (*rights.read, *rights.write)))


def has_private_ports(sandbox: Sandbox | bool) -> bool:
    return sys.platform != "darwin" and is_confining(sandbox)


@dataclass
class Confinement:
    """What a command may reach. Of two rules for a path, the one for the longer path holds."""

    folder: Path  # the run's
    rules: dict[Path, Access]
    network: Literal["none", "proxy", "whole"]
    has_private_tmp: bool

    @classmethod
    def of_a_run(cls, folder: Path, sandbox: Sandbox | bool, hidden: list[Path], programs: list[Path]) -> Self:
        """Make a confinement with the rights of the agent's shell. `programs` are the folders on the PATH."""
        extra = Sandbox.of(sandbox)
        network: Literal["none", "proxy"] = "proxy" if extra.network else "none"
        confinement = cls(folder, {}, network, has_private_tmp(extra))
        if not _opens_system_tmp(extra):
            hidden = [SYSTEM_TMP, *hidden]
        confinement.set("hidden", *hidden)
        confinement.set("read", *toolchains_within(hidden, programs), *map(Path, extra.read))
        confinement.set("hidden", *map(Path, extra.hide))
        confinement.set(
            "write", folder / "workspace", folder / "home", temporary_folder(folder), *map(Path, extra.write)
        )
        return confinement

    def set(self, access: Access, *paths: Path) -> None:
        self.rules |= {path: access for path in paths if os.access(path, os.F_OK)}

    def command(self) -> list[str]:
        """Make the start of a command line."""
        start = self._for_macos() if sys.platform == "darwin" else self._for_linux()
        return start + through_proxy(self.folder) if self.network == "proxy" else start

    def _in_order(self) -> list[tuple[Path, Access]]:
        """List the rules from the outermost path to the innermost, without those that change nothing."""
        kept: dict[Path, Access] = {}
        for path in sorted(self.rules):
            inherited = next((kept[parent] for parent in path.parents if parent in kept), None)
            if inherited != self.rules[path]:
                kept[path] = self.rules[path]
        return list(kept.items())

    def _for_linux(self) -> list[str]:
        mounts: list[str | Path] = []
        for path, access in self._in_order():
            if access == "read":
                mounts += ["--ro-bind-try", path, self._mount_point(path)]
            elif access == "write":
                mounts += ["--bind-try", path, self._mount_point(path)]
            elif path == SYSTEM_TMP and self.has_private_tmp:
                mounts += ["--bind", private_tmp(self.folder), path]
            elif path.is_dir():
                mounts += ["--tmpfs", path]
            else:
                mounts += ["--ro-bind", "/dev/null", path]
        if self.network == "whole":
            mounts.append("--share-net")
        return [*BUBBLEWRAP, "--cap-drop", "ALL", *map(str, mounts)]

    def _mount_point(self, path: Path) -> Path:
        """Return where to mount a path. A link is followed, unless it has vanished with a hidden folder."""
        inherited = next((self.rules[parent] for parent in path.parents if parent in self.rules), None)
        return path if inherited == "hidden" else path.resolve()

    def _for_macos(self) -> list[str]:
        effects = {
            "hidden": ["deny file-read-data file-write*"],
            "read": ["allow file-read-data", "deny file-write*"],
            "write": ["allow file-read-data file-write*"],
        }
        rules = ['(version 1) (allow default) (deny file-write*) (allow file-write* (subpath "/dev"))']
        for path, access in self._in_order():  # the later rule holds, and only for a path without links
            subpath = f"(subpath {json.dumps(str(path.resolve()), ensure_ascii=False)})"
            rules += [f"({effect} {subpath})" for effect in effects[access]]
        if self.network != "whole":
            rules.append('(deny network-outbound (remote ip)) (allow network* (remote ip "localhost:*"))')
        return ["sandbox-exec", "-p", " ".join(rules)]
