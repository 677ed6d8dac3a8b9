"""Confining a command: a check, a hook or an ACP agent. Claude Code's own sandbox does that for its shell."""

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
    if sys.platform == "darwin":
        return None if shutil.which("sandbox-exec") else "sandbox-exec is missing"
    if missing := [name for name in ("bwrap", "socat") if not shutil.which(name)]:
        return f"{' and '.join(missing)} not found; install the packages bubblewrap and socat"
    trial = subprocess.run([*BUBBLEWRAP, "true"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return f"bubblewrap can't start ({trial.stderr.strip()}); allow it user namespaces" if trial.returncode else None


def is_confining(sandbox: Sandbox | bool) -> bool:
    return bool(sandbox) and not why_no_sandbox()


def has_private_tmp(rights: Sandbox) -> bool:
    """It takes a mount, which macOS's sandbox doesn't have. And the experiment may have opened the real one."""
    return sys.platform != "darwin" and not is_within(SYSTEM_TMP, map(Path, (*rights.read, *rights.write)))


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
        """Give the rights of the agent's shell. `programs` are the folders on the PATH."""
        extra = Sandbox.of(sandbox)
        network: Literal["none", "proxy"] = "proxy" if extra.network else "none"
        made = cls(folder, {}, network, has_private_tmp(extra))
        if not is_within(SYSTEM_TMP, map(Path, (*extra.read, *extra.write))):
            hidden = [SYSTEM_TMP, *hidden]
        made.set("hidden", *hidden)
        made.set("read", *toolchains_within(hidden, programs), *map(Path, extra.read))
        made.set("write", folder / "workspace", folder / "home", temporary_folder(folder), *map(Path, extra.write))
        return made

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
            around = next((kept[parent] for parent in path.parents if parent in kept), None)
            if around != self.rules[path]:
                kept[path] = self.rules[path]
        return list(kept.items())

    def _for_linux(self) -> list[str]:
        mounts: list[str | Path] = []
        for path, access in self._in_order():
            if access != "hidden":
                mounts += ["--ro-bind-try" if access == "read" else "--bind-try", path, self._mount_point(path)]
            elif path == SYSTEM_TMP and self.has_private_tmp:
                mounts += ["--bind", private_tmp(self.folder), path]
            else:
                mounts += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path]
        if self.network == "whole":
            mounts.append("--share-net")
        return [*BUBBLEWRAP, "--cap-drop", "ALL", *map(str, mounts)]

    def _mount_point(self, path: Path) -> Path:
        """Follow a link that the command still sees. Any other is gone with the hidden folder that held it."""
        around = next((self.rules[parent] for parent in path.parents if parent in self.rules), None)
        return path if around == "hidden" else path.resolve()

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
