"""Workspaces, each prepared once and then copied for every run."""

import asyncio
import os
import shlex
import shutil
import stat
import subprocess
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.agents.delivery import remove, write_tree
from bench.agents.protocol import Fault
from bench.experiment.files import MB, Overlay, Tree, digest_of, fingerprint
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.secrets import Secrets
from bench.running.changes import CACHES, Snapshot, of_the_project, read_entry, snapshot
from bench.running.history import GIT, begin_history, hide_the_sandbox, restart_history
from bench.running.scratch import new_folder
from bench.running.shell import shell_step

MOST_BYTES_KEPT = 4096 * MB
BLOCK = 4096
INSTALLED = {".venv", "node_modules"}


class Layout(NamedTuple):
    """Fingerprints of a prepared workspace."""

    whole: str
    project: str  # without installed packages and what git ignores


@dataclass
class Template:
    folder: Path
    layout: Layout
    size: int
    anchored: Snapshot  # files in which `setup` wrote the workspace's own path, as a virtual environment does
    is_anchored_in_git: bool
    tracked: Collection[str]
    users: int = 0

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"


class Templates:
    def __init__(self, root: Path, experiment: Experiment, secrets: Secrets) -> None:
        self.root, self.experiment, self.secrets = root, experiment, secrets
        self.room = min(MOST_BYTES_KEPT, shutil.disk_usage(root).free // 4)
        self.locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._kept: dict[str, Template] = {}  # the one that was used longest ago comes first

    async def layout(self, variant: Variant, prompt: Prompt) -> Layout:
        if not (variant.patches or variant.setup):
            return _layout(self.experiment.workspace_files(variant, prompt), ())
        async with self._held(variant, prompt) as template:
            return template.layout

    @asynccontextmanager
    async def copy(self, variant: Variant, prompt: Prompt, folder: Path) -> AsyncIterator[Template]:
        """Makes `folder`/workspace. The template stays until the block ends."""
        async with self._held(variant, prompt) as template:
            await asyncio.to_thread(_copy, template, folder)
            if template.is_anchored_in_git:
                await restart_history(folder, template.tracked, self.secrets)
            yield template

    @asynccontextmanager
    async def _held(self, variant: Variant, prompt: Prompt) -> AsyncIterator[Template]:
        async with self.locks[key := fingerprint(variant.recipe, prompt.workspace, prompt.files)]:
            self._kept[key] = template = self._kept.pop(key, None) or await self._prepare(variant, prompt)
        template.users += 1
        try:
            await self._make_room()
            yield template
        finally:
            template.users -= 1

    async def _make_room(self) -> None:
        while sum(template.size for template in self._kept.values()) > self.room:
            if (idle := next((key for key, template in self._kept.items() if not template.users), None)) is None:
                return
            await asyncio.to_thread(remove, self._kept.pop(idle).folder)

    async def _prepare(self, variant: Variant, prompt: Prompt) -> Template:
        experiment, secrets, folder = self.experiment, self.secrets, new_folder(self.root)
        files, root = experiment.workspace_files(variant, prompt), folder / "workspace"
        is_repository = prompt.workspace is not None and experiment.workspaces[prompt.workspace].is_repository
        await asyncio.to_thread(write_tree, files, root, experiment.contents, secrets)
        written, whose = await asyncio.to_thread(snapshot, root, ()), f"{variant.name!r} on the prompt {prompt.id!r}"
        await apply_patches(variant.patches, f"the patch of {whose}", folder, secrets)
        hidden = [path for path, file in files.items() if file.kind == "concealed"]
        tracked = experiment.workspaces[prompt.workspace or ""].files.keys() - hidden if is_repository else set()
        if is_repository:
            await begin_history(folder, tracked, hidden, secrets)
        settings = _git_settings(root)
        if variant.setup:
            await shell_step(f"the setup command of {whose}", variant.setup, folder, secrets)
        if variant.setup and is_repository:  # the first commit, or one that setup made, would show the change
            await restart_history(folder, tracked, secrets)
        return await asyncio.to_thread(_examine, folder, files, written, tracked, settings)


async def apply_patches(patches: Sequence[str], what: str, folder: Path, secrets: Secrets) -> None:
    for patch in patches:
        (file := folder / "patch").write_bytes(patch.encode())
        # The ceiling matters: inside some other repository, git would skip every file and say nothing.
        git = f"GIT_CEILING_DIRECTORIES={shlex.quote(str(folder))} git apply --whitespace=nowarn --ignore-whitespace"
        await shell_step(what, f"{GIT}{git} {shlex.quote(str(file))}", folder, secrets)


def _git_settings(root: Path) -> bytes | None:
    return (root / ".git/config").read_bytes() if (root / ".git/config").is_file() else None


def _examine(
    folder: Path, files: Tree, written: Snapshot, tracked: Collection[str], settings: bytes | None
) -> Template:
    """`settings` are git's from before `setup`, if bench made the workspace a repository."""
    root, anchored = folder / "workspace", Snapshot()
    now = snapshot(root, ())

    def counts(name: str) -> bool:
        if not name.startswith(".git/"):  # a fixer that changed nothing still leaves its cache
            return (CACHES - INSTALLED).isdisjoint(name.split("/"))
        if settings is None:  # `setup` made this history itself
            return name.startswith((".git/hooks/", ".git/refs/", ".git/config", ".git/HEAD"))
        return name.startswith(".git/hooks/") or (name == ".git/config" and _git_settings(root) != settings)

    made: Overlay = dict.fromkeys(files.keys() - now.keys())
    for name, state in now.items():
        if state != written.get(name) and not stat.S_ISDIR(state[0]):
            data, file = read_entry(root / name, state[0])
            anchored |= {name: state} if bytes(folder) in data else {}
            if counts(name):
                made[name] = file._replace(digest=digest_of(data.replace(bytes(folder), b"")))
    tree = {name: file for name, file in files.items() if name not in made} | {
        name: file for name, file in made.items() if file
    }
    new = {name for name in made.keys() - files.keys() if not name.startswith(".git/")}
    size = MB + sum(size + BLOCK for _, size, _ in now.values())
    layout = _layout(tree, new - set(of_the_project(new, root)))
    is_anchored_in_git = settings is not None and bool(of_the_project(anchored, root))
    hide_the_sandbox(root)
    return Template(folder, layout, size, anchored, is_anchored_in_git, tracked)


def _layout(tree: Tree, ignored: Collection[str]) -> Layout:
    return Layout(fingerprint(tree), fingerprint({name: file for name, file in tree.items() if name not in ignored}))


def _copy(template: Template, folder: Path) -> None:
    """The two folders' names are equally long, so one can replace the other even inside a binary file."""
    if not any(template.workspace.iterdir()):
        (folder / "workspace").mkdir()
        return
    done = subprocess.run(["cp", "-a", template.workspace, folder], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Fault("set_up", f"copying the workspace failed: {done.stderr[-300:]}")
    for name, (mode, _, _) in template.anchored.items():
        path = folder / "workspace" / name
        data, status = read_entry(path, mode)[0].replace(bytes(template.folder), bytes(folder)), path.lstat()
        path.unlink()
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(data))
        else:
            path.write_bytes(data)
            path.chmod(stat.S_IMODE(mode))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
