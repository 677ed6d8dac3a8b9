"""Workspaces, each prepared once and then copied for every run."""

import asyncio
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from bench.agents.claude_code.hook_settings import use_a_shell_in
from bench.agents.host.private_home import home_for_setup, make_home
from bench.agents.host.shell_environment import for_setup
from bench.agents.host.write_files import remove, write_tree
from bench.content.files import MB, Overlay, Tree, fingerprint, overlaid
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.project_config import is_configuration, without_configuration
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.changes import CACHES, snapshot
from bench.running.workspace.copying import copy_prepared
from bench.running.workspace.git_init import FIXED_DATE, GIT, begin_history, exclude, hide_the_sandbox, restart_history
from bench.running.workspace.prepared import PreparedWorkspace, WorkspaceHash, examine, read_git_config
from bench.running.workspace.scratch import discard, new_folder
from bench.running.workspace.shell import shell_step

MAX_BYTES_KEPT = 4096 * MB


class PreparedWorkspaces:
    def __init__(self, root: Path, experiment: Experiment, secrets: Secrets) -> None:
        self.root = root
        self.experiment = experiment
        self.secrets = secrets
        self.max_bytes = min(MAX_BYTES_KEPT, shutil.disk_usage(root).free // 4)
        self.locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._kept: dict[str, PreparedWorkspace] = {}  # the one that was used longest ago comes first

    async def hash_workspace(self, variant: Variant, prompt: Prompt) -> WorkspaceHash:
        """Fingerprint a workspace, to compare it between variants. It is prepared only if that can tell them apart."""
        any_commands = any(other.patches or other.setup for other in self.experiment.variants.values())
        if variant.patches or variant.setup or (prompt.setup and any_commands):
            async with self._held(variant, prompt) as prepared:
                return prepared.hashes
        return WorkspaceHash.of(self.experiment.workspace_files(variant, prompt))

    @asynccontextmanager
    async def copy(self, variant: Variant, prompt: Prompt, folder: Path) -> AsyncIterator[PreparedWorkspace]:
        """Make `folder`/workspace and `folder`/home. Their source is kept until the block ends."""
        async with self._held(variant, prompt) as prepared:
            await asyncio.to_thread(copy_prepared, prepared.folder, prepared.path_dependent, folder)
            rights = Sandbox.of(variant.agent.sandbox)
            make_home(folder / "home", map(Path, (*rights.read, *rights.write, *variant.elsewhere)))
            if prepared.commit_is_path_dependent:
                await restart_history(folder, prepared.tracked, self.secrets)
            yield prepared

    @asynccontextmanager
    async def _held(self, variant: Variant, prompt: Prompt) -> AsyncIterator[PreparedWorkspace]:
        """Prepare a workspace unless it is kept already, and keep it at least until the block ends."""
        key = fingerprint(variant.workspace_fingerprint, prompt.start, prompt.setup)
        async with self.locks[key]:
            prepared = self._kept.pop(key, None) or await self._prepare(variant, prompt)
            self._kept[key] = prepared
        prepared.users += 1
        try:
            await self._make_room()
            yield prepared
        finally:
            prepared.users -= 1

    async def _make_room(self) -> None:
        while sum(prepared.size for prepared in self._kept.values()) > self.max_bytes:
            unused = [key for key, prepared in self._kept.items() if not prepared.users]
            if not unused:
                return
            oldest = self._kept.pop(unused[0])
            await asyncio.to_thread(discard, oldest.folder)

    async def _prepare(self, variant: Variant, prompt: Prompt) -> PreparedWorkspace:
        """Prepare a workspace. Variants that change only the agent's configuration share one run of `setup`."""
        plain = variant.changed(workspace={}, project_config=True, project_drops=[])
        is_plain = variant.workspace_fingerprint == plain.workspace_fingerprint
        if prompt.setup and not is_plain and _changes_only_configuration(variant):
            async with self._held(plain, prompt) as base:
                return await self._reconfigure(base, variant, prompt)
        return await self._build(variant, prompt)

    async def _build(self, variant: Variant, prompt: Prompt) -> PreparedWorkspace:
        """Write the files, apply the patches, commit, and run `setup`."""
        folder = new_folder(self.root)
        root = folder / "workspace"
        files = self.experiment.workspace_files(variant, prompt)
        await asyncio.to_thread(write_tree, files, root, self.experiment.contents, self.secrets)
        await asyncio.to_thread(_set_dates, root, None, FIXED_DATE)
        written = await asyncio.to_thread(snapshot, root, ())

        what = f"the patch of {variant.name!r} on the prompt {prompt.id!r}"
        await apply_patches(variant.patches, what, folder, self.secrets)
        use_a_shell_in(root)
        if variant.patches:
            await asyncio.to_thread(_set_dates, root, None, FIXED_DATE + 1)

        is_repository = self._is_repository(prompt)
        tracked: set[str] = set()
        if is_repository:
            hidden = _concealed(files)
            tracked = self.experiment.workspaces[prompt.workspace or ""].files.keys() - hidden
            await begin_history(folder, tracked, hidden, self.secrets)
        git_config = read_git_config(root)

        if prompt.setup or variant.setup:
            await self._set_up(variant, prompt, folder)
            use_a_shell_in(root)
            if is_repository:  # the first commit, or one that setup made, would show the change
                await restart_history(folder, tracked, self.secrets)
        return await asyncio.to_thread(examine, folder, files, written, tracked, git_config)

    def _is_repository(self, prompt: Prompt) -> bool:
        return prompt.workspace is not None and self.experiment.workspaces[prompt.workspace].is_repository

    async def _set_up(self, variant: Variant, prompt: Prompt, folder: Path) -> None:
        env = for_setup(self.experiment, folder)
        root = folder / "workspace"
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
        start = self.experiment.start_files(prompt)
        wanted = self.experiment.workspace_files(variant, prompt)
        files = base.files
        if not variant.project_config:
            await asyncio.to_thread(_remove_configuration, root, ())
            start = without_configuration(start)
            files = without_configuration(files)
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
            folder, files, base.ignored, base.size, path_dependent, base.commit_is_path_dependent, tracked
        )


def _changes_only_configuration(variant: Variant) -> bool:
    imported = {*variant.instructions, *variant.project_instructions, *variant.origins}
    others = [path for path in variant.workspace if not is_configuration(path) and f"workspace/{path}" not in imported]
    return not (others or variant.patches or variant.setup)


def _set_dates(root: Path, names: Collection[str] | None, date: int) -> None:
    """Give this date to any later file of `names`, or of all if that is None, so that preparing is repeatable."""
    if names is None:
        names = snapshot(root, ())
    for name in names:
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
        file = folder / "patch"
        file.write_bytes(patch.encode())
        # The ceiling matters: inside some other repository, git would skip every file and say nothing.
        git = f"GIT_CEILING_DIRECTORIES={shlex.quote(str(folder))} git apply --whitespace=nowarn --ignore-whitespace"
        await shell_step(what, f"{GIT}{git} {shlex.quote(str(file))}", folder, secrets)
