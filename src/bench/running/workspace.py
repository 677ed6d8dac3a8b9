"""A run's own copy of its workspace, and what the agent changed in it."""

import asyncio
import os
import stat
from pathlib import Path

from bench.agents.delivery import write_tree
from bench.agents.protocol import Fault
from bench.experiment.files import MB, File, Overlay, digest_of
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.secrets import Secrets
from bench.running.shell import run_shell

SETUP_MINUTES = 30
MAX_CHANGED_BYTES = 256 * MB
MAX_CHANGED_FILES = 20_000
NOT_CHANGES = ("__pycache__", ".cc-writes")  # the second is left by Claude Code's sandbox

# A new repository with one commit has no remote, no link to the original and no trace of the variant.
# Fixed dates give a rebuilt workspace the same commit.
GIT = "export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_DATE=@1700000000 GIT_COMMITTER_DATE=@1700000000 TZ=UTC; "
GIT_INIT = (
    "git init -q -b main --template= && git config user.name Developer && git config user.email developer@example.com"
    " && git config gc.auto 0 && git config maintenance.auto false"
)
GIT_COMMIT = "git add -A && git commit -q --allow-empty -m 'Initial commit'"

Snapshot = dict[str, tuple[int, int, int]]


async def prepare(folder: Path, experiment: Experiment, variant: Variant, prompt: Prompt, secrets: Secrets) -> None:
    files, root = experiment.workspace_files(variant, prompt), folder / "workspace"
    await asyncio.to_thread(write_tree, files, root, experiment.contents, secrets)
    is_repository = prompt.workspace is not None and experiment.workspaces[prompt.workspace].is_repository
    commands = {}
    if is_repository:
        hidden = "".join(f"/{path}\n" for path, file in files.items() if file.kind == "concealed")
        (root / ".git/info").mkdir(parents=True)
        (root / ".git/info/exclude").write_text(hidden + ".cc-writes\n")
        commands["making the workspace a repository"] = f"{GIT}{GIT_INIT} && {GIT_COMMIT}"
    if variant.setup:
        commands[f"the setup command of {variant.name!r}"] = variant.setup
    if variant.setup and is_repository:
        commands["committing what setup changed"] = f"{GIT}{GIT_COMMIT} --amend && rm -rf .git/logs"
    for what, command in commands.items():
        outcome = await run_shell(command, folder, secrets, SETUP_MINUTES)
        if not outcome.succeeded:
            raise Fault("set_up", f"{what} failed on the prompt {prompt.id!r}: {outcome.output[-300:] or 'no output'}")


def snapshot(root: Path, prefix: str = "") -> Snapshot:
    found: Snapshot = {}
    try:
        entries = [entry for entry in os.scandir(root) if entry.name not in NOT_CHANGES]
    except OSError:  # the agent removed it, or its own right to read it
        return found
    for entry in entries:
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            found[prefix + entry.name] = (stat.S_IFDIR, 0, 0)
            found |= snapshot(Path(entry.path), f"{prefix}{entry.name}/")
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            found[prefix + entry.name] = (status.st_mode, status.st_size, status.st_ctime_ns)
    return found


def changes(root: Path, before: Snapshot, blobs: dict[str, bytes], secrets: Secrets) -> Overlay | None:
    """Adds their content to `blobs`. None if they can't be kept whole."""
    after = snapshot(root)
    changed = {name: state for name, state in after.items() if before.get(name) != state}
    if len(changed) > MAX_CHANGED_FILES or sum(size for _, size, _ in changed.values()) > MAX_CHANGED_BYTES:
        return None
    found: Overlay = dict.fromkeys(before.keys() - after.keys())
    for name, (mode, _, _) in changed.items():
        if stat.S_ISDIR(mode):
            found[name] = File("", "folder")
            continue
        try:
            data = os.fsencode((root / name).readlink()) if stat.S_ISLNK(mode) else (root / name).read_bytes()
        except OSError:
            return None
        data = secrets.scrub_bytes(data)
        blobs[digest := digest_of(data)] = data
        found[name] = File(digest, "link" if stat.S_ISLNK(mode) else "executable" if mode & 0o100 else "file")
    if found.get(".claude") == File("", "folder"):  # made for .cc-writes; any file in it brings it back
        del found[".claude"]
    return {name.encode(errors="replace").decode(): file for name, file in found.items()}
