"""A workspace's git history: one commit, with no remote, no link to the original and no trace of the variant."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.shell import shell_step

# Fixed dates give a rebuilt workspace the same commit.
FIXED_DATE = 1_700_000_000
GIT = f"export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_DATE=@{FIXED_DATE} GIT_COMMITTER_DATE=@{FIXED_DATE} TZ=UTC; "
INIT = "git init -q -b main --template="
SETTINGS = {
    "user.name": "Developer",
    "user.email": "developer@example.com",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "core.checkStat": "minimal",  # with the next, the index still holds for a copy
    "core.trustctime": "false",
}
PACKED = "git -c core.bigFileThreshold=0 -c pack.compression=1"  # all files in one pack, which copies faster
# Claude Code's sandbox puts a device at each of these that is absent, and `git add -A` would fail on it.
GUARDED = (
    ".bash_profile", ".bashrc", ".claude/*", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile",
    ".ripgreprc", ".vscode", ".zprofile", ".zshrc",
)  # fmt: skip


async def begin_history(folder: Path, tracked: Iterable[str], hidden: Iterable[str], secrets: Secrets) -> None:
    exclude(folder / "workspace", hidden)
    settings = " && ".join(f"git config {key} {value}" for key, value in SETTINGS.items())
    await _commit(f"{INIT} && {settings}", folder, tracked, secrets)


async def restart_history(folder: Path, tracked: Iterable[str], secrets: Secrets) -> None:
    """Replace the history with one commit of the files as they are. The hooks and settings stay."""
    forget = "rm -rf .git/objects .git/refs .git/logs .git/index .git/packed-refs .git/*HEAD .git/COMMIT_EDITMSG"
    await _commit(f"{forget} && {INIT}", folder, tracked, secrets)


async def _commit(first: str, folder: Path, tracked: Iterable[str], secrets: Secrets) -> None:
    """Run the shell command `first`, then commit everything. `tracked` files go in even if .gitignore names them."""
    root = os.path.realpath(folder / "workspace")
    kept = [name for name in tracked if _is_plain_file(f"{root}/{name}")]
    listing = folder / "tracked"
    listing.write_bytes(b"".join(os.fsencode(name) + b"\0" for name in kept))
    add = f"{PACKED} add -A && {PACKED} update-index --add -z --stdin < {shlex.quote(str(listing))}"
    commit = "git -c core.hooksPath=/dev/null commit -q --allow-empty -m 'Initial commit'"
    await shell_step("committing the workspace", f"{GIT}{first} && {add} && {commit}", folder, secrets)


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.realpath(path) == path  # noqa: PTH113


def exclude(workspace: Path, paths: Iterable[str]) -> None:
    (workspace / ".git/info").mkdir(parents=True, exist_ok=True)
    with (workspace / ".git/info/exclude").open("a", errors="replace") as file:
        file.writelines(f"/{path}\n" for path in paths)


def hide_the_sandbox(workspace: Path) -> None:
    """Make git ignore the sandbox's devices. Call it after the commit, or it could hide the project's files."""
    if (workspace / ".git").is_dir() and not (workspace / ".git").is_symlink():
        exclude(workspace, (path for path in GUARDED if not (workspace / path).exists()))
