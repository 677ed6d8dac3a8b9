"""Workspaces, each prepared once and then copied for every run."""

import asyncio
import os
import re
import shlex
import shutil
import stat
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bench.agents.claude_code.hook_settings import use_a_shell_in
from bench.agents.host.private_home import home_for_setup, make_home
from bench.agents.host.shell_environment import for_setup
from bench.agents.host.write_files import remove, write_tree
from bench.content.files import MB, Overlay, Tree, digest_of, fingerprint, overlaid
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.project_config import is_configuration, without_configuration
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.changes import CACHES, Snapshot, of_the_project, read_entry, snapshot
from bench.running.workspace.copying import copy_prepared
from bench.running.workspace.git_init import FIXED_DATE, GIT, begin_history, exclude, hide_the_sandbox, restart_history
from bench.running.workspace.scratch import discard, new_folder
from bench.running.workspace.shell import shell_step

MAX_BYTES_KEPT = 4096 * MB
BLOCK = 4096
INSTALLED = {".venv", "node_modules"}
# These hold a time or a path, so they differ between two installations or builds of the same files.
VOLATILE = re.compile(
    r"\.dist-info/(RECORD|uv_cache\.json)$|node_modules/\.(modules\.yaml|pnpm-workspace-state.*)$"
    r"|(^|/)(target|build|obj|\.gradle|\.next)/|\.(o|a|so(\.\d+)*|dylib|class|jar|node|tsbuildinfo)$"
)
# Caches in the home that their tools verify by checksum, so no path in them may be rewritten.
DOWNLOADS = re.compile(r"(.*/)?(go-build|_cacache|pnpm/store)/|go/pkg/|\.m2/|\.cargo/registry/")


class WorkspaceHash(NamedTuple):
    """Fingerprints of a prepared workspace."""

    whole: str
    project: str  # without installed packages and what git ignores


@dataclass
class PreparedWorkspace:
    folder: Path
    files: Tree  # the workspace once prepared, without caches
    ignored: Collection[str]  # those of them that were installed, or that git ignores
    size: int
    path_dependent: Snapshot  # files in which `setup` wrote the folder's own path, as a virtual environment does
    is_anchored_in_git: bool
    tracked: Collection[str]
    users: int = 0

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"

    @cached_property
    def layout(self) -> WorkspaceHash:
        return _layout(self.files, self.ignored)

    @cached_property
    def start(self) -> str:
        """A fingerprint that is the same whenever `setup` does the same."""
        return fingerprint({name: file for name, file in self.files.items() if not VOLATILE.search(name)})


class PreparedWorkspaces:
    def __init__(self, root: Path, experiment: Experiment, secrets: Secrets) -> None:
        self.root, self.experiment, self.secrets = root, experiment, secrets
        self.room = min(MAX_BYTES_KEPT, shutil.disk_usage(root).free // 4)
        self.locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._kept: dict[str, PreparedWorkspace] = {}  # the one that was used longest ago comes first

    async def layout(self, variant: Variant, prompt: Prompt) -> WorkspaceHash:
        """Fingerprint a workspace, to compare it between variants. It is prepared only if that can tell them apart."""
        any_commands = any(one.patches or one.setup for one in self.experiment.variants.values())
        if not (variant.patches or variant.setup or (prompt.setup and any_commands)):
            return _layout(self.experiment.workspace_files(variant, prompt), ())
        async with self._held(variant, prompt) as template:
            return template.layout

    @asynccontextmanager
    async def copy(self, variant: Variant, prompt: Prompt, folder: Path) -> AsyncIterator[PreparedWorkspace]:
        """Make `folder`/workspace and `folder`/home. The template stays until the block ends."""
        async with self._held(variant, prompt) as template:
            await asyncio.to_thread(copy_prepared, template.folder, template.path_dependent, folder)
            rights = Sandbox.of(variant.agent.sandbox)
            make_home(folder / "home", map(Path, (*rights.read, *rights.write, *variant.elsewhere)))
            if template.is_anchored_in_git:
                await restart_history(folder, template.tracked, self.secrets)
            yield template

    @asynccontextmanager
    async def _held(self, variant: Variant, prompt: Prompt) -> AsyncIterator[PreparedWorkspace]:
        async with self.locks[key := fingerprint(variant.workspace_fingerprint, prompt.start, prompt.setup)]:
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
            await asyncio.to_thread(discard, self._kept.pop(idle).folder)

    async def _prepare(self, variant: Variant, prompt: Prompt) -> PreparedWorkspace:
        plain = variant.changed(workspace={}, project_config=True, project_drops=[])
        if (
            prompt.setup
            and variant.workspace_fingerprint != plain.workspace_fingerprint
            and _changes_only_configuration(variant)
        ):
            async with self._held(plain, prompt) as base:  # so that all such variants install once
                return await self._reconfigure(base, variant, prompt)
        experiment, secrets, folder = self.experiment, self.secrets, new_folder(self.root)
        files, root = experiment.workspace_files(variant, prompt), folder / "workspace"
        await asyncio.to_thread(write_tree, files, root, experiment.contents, secrets)
        await asyncio.to_thread(_set_dates, root, None, FIXED_DATE)
        written, whose = await asyncio.to_thread(snapshot, root, ()), f"{variant.name!r} on the prompt {prompt.id!r}"
        await apply_patches(variant.patches, f"the patch of {whose}", folder, secrets)
        use_a_shell_in(root)
        if variant.patches:
            await asyncio.to_thread(_set_dates, root, None, FIXED_DATE + 1)
        hidden, is_repository = _concealed(files), self._is_repository(prompt)
        tracked = experiment.workspaces[prompt.workspace or ""].files.keys() - hidden if is_repository else set()
        if is_repository:
            await begin_history(folder, tracked, hidden, secrets)
        settings = _git_settings(root)
        if prompt.setup or variant.setup:
            await self._set_up(variant, prompt, folder)
            use_a_shell_in(root)
            if is_repository:  # the first commit, or one that setup made, would show the change
                await restart_history(folder, tracked, secrets)
        return await asyncio.to_thread(_examine, folder, files, written, tracked, settings)

    def _is_repository(self, prompt: Prompt) -> bool:
        return prompt.workspace is not None and self.experiment.workspaces[prompt.workspace].is_repository

    async def _set_up(self, variant: Variant, prompt: Prompt, folder: Path) -> None:
        env, root = for_setup(self.experiment, folder), folder / "workspace"
        earlier = set() if variant.project_config else snapshot(root, CACHES).keys()
        with home_for_setup(folder / "home"):
            for command in prompt.setup:
                await shell_step(f"the setup command for the prompt {prompt.id!r}", command, folder, self.secrets, env)
            if not variant.project_config:  # some projects generate theirs when they are installed
                _remove_configuration(root, keep=earlier)
            if variant.setup:
                what = f"the setup command of {variant.name!r} on the prompt {prompt.id!r}"
                await shell_step(what, variant.setup, folder, self.secrets, env)

    async def _reconfigure(self, base: PreparedWorkspace, variant: Variant, prompt: Prompt) -> PreparedWorkspace:
        """Copy a prepared workspace, and give it the variant's agent configuration."""
        folder = new_folder(self.root)
        root = folder / "workspace"
        await asyncio.to_thread(copy_prepared, base.folder, base.path_dependent, folder)
        start, wanted = self.experiment.start_files(prompt), self.experiment.workspace_files(variant, prompt)
        files = base.files
        if not variant.project_config:
            await asyncio.to_thread(_remove_configuration, root, ())
            start, files = without_configuration(start), without_configuration(files)
        changes: Overlay = dict.fromkeys(start.keys() - wanted.keys())
        changes |= {path: None for path, file in variant.workspace.items() if file is None}
        changes |= {path: file for path, file in wanted.items() if start.get(path) != file}
        write_tree(changes, root, self.experiment.contents, self.secrets)

        use_a_shell_in(root)
        _set_dates(root, [name for name, file in changes.items() if file], FIXED_DATE)
        tracked = base.tracked
        if self._is_repository(prompt):
            exclude(root, _concealed(wanted))
            # The base hides these from git, for the sandbox's sake.
            added = {path for path in changes if path.startswith((".claude/", ".mcp.json"))}
            tracked = {*tracked, *added} - set(_concealed(wanted))
            await restart_history(folder, tracked, self.secrets)
        hide_the_sandbox(root)
        path_dependent = {
            name: state
            for name, state in base.path_dependent.items()
            if os.path.lexists(folder / name) and name.removeprefix("workspace/") not in changes
        }
        files = overlaid(files, changes)
        return PreparedWorkspace(
            folder, files, base.ignored, base.size, path_dependent, base.is_anchored_in_git, tracked
        )


def _changes_only_configuration(variant: Variant) -> bool:
    imported = {*variant.instructions, *variant.project_instructions, *variant.origins}
    others = [path for path in variant.workspace if not is_configuration(path) and f"workspace/{path}" not in imported]
    return not (others or variant.patches or variant.setup)


def _set_dates(root: Path, names: Collection[str] | None, date: int) -> None:
    """Date these files, or all that are later. A workspace is then the same whenever it is prepared."""
    for name in snapshot(root, ()) if names is None else names:
        if (root / name).lstat().st_mtime > date:
            os.utime(root / name, (date, date), follow_symlinks=False)


def _concealed(files: Tree) -> list[str]:
    return [path for path, file in files.items() if file.kind == "concealed"]


def _remove_configuration(root: Path, keep: Collection[str]) -> None:
    for name in snapshot(root, CACHES):
        if is_configuration(name) and name not in keep:
            remove(root / name)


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
) -> PreparedWorkspace:
    """`settings` are git's from before `setup`, if bench made the workspace a repository."""
    root, path_dependent = folder / "workspace", Snapshot()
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
            path_dependent |= {name: state} if bytes(folder) in data else {}
            if counts(name):
                made[name] = file._replace(digest=digest_of(data.replace(bytes(folder), b"")))
    tree = {name: file for name, file in files.items() if name not in made} | {
        name: file for name, file in made.items() if file
    }
    new = {name for name in made.keys() - files.keys() if not name.startswith(".git/")}
    is_anchored_in_git = settings is not None and bool(of_the_project(path_dependent, root))
    ignored = new - set(of_the_project(new, root))
    hide_the_sandbox(root)

    home = snapshot(folder / "home", ())
    size = MB + sum(size + BLOCK for _, size, _ in (*now.values(), *home.values()))
    path_dependent = {f"workspace/{name}": state for name, state in path_dependent.items()}
    for name, state in home.items():
        is_searched = not stat.S_ISDIR(state[0]) and not DOWNLOADS.match(name)
        if is_searched and bytes(folder) in read_entry(folder / "home" / name, state[0])[0]:
            path_dependent[f"home/{name}"] = state
    return PreparedWorkspace(folder, tree, ignored, size, path_dependent, is_anchored_in_git, tracked)


def _layout(tree: Tree, ignored: Collection[str]) -> WorkspaceHash:
    return WorkspaceHash(
        fingerprint(tree), fingerprint({name: file for name, file in tree.items() if name not in ignored})
    )
