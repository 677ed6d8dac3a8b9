"""Workspaces, each prepared once and then copied for every run."""

import asyncio
import os
import shlex
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path

from bench.agents.claude_code.hook_settings import use_a_shell_in
from bench.agents.host.private_home import home_for_setup, make_home
from bench.agents.host.shell_environment import for_setup
from bench.agents.host.write_files import remove, write_tree
from bench.content.files import Overlay, Tree, fingerprint, overlaid
from bench.experiment.model import Dependencies, Experiment, Prompt, Variant
from bench.experiment.project_config import is_configuration, without_configuration
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import Secrets
from bench.running.workspace.cache import FolderCache
from bench.running.workspace.changes import CACHES, snapshot
from bench.running.workspace.copying import copy_prepared
from bench.running.workspace.dependencies import Installation
from bench.running.workspace.git_init import FIXED_DATE, GIT, begin_history, exclude, hide_the_sandbox, restart_history
from bench.running.workspace.prepared import PreparedWorkspace, WorkspaceHash, examine, read_git_config
from bench.running.workspace.scratch import new_folder
from bench.running.workspace.shell import shell_step

SECOND_NS = 10**9
FIXED_NS = FIXED_DATE * SECOND_NS


class PreparedWorkspaces:
    def __init__(
        self,
        root: Path,
        experiment: Experiment,
        secrets: Secrets,
        installations: FolderCache[Installation] | None = None,
    ) -> None:
        """Several experiments with the same `root` can share their `installations`."""
        self.root = root
        self.experiment = experiment
        self.secrets = secrets
        self.cache: FolderCache[PreparedWorkspace] = FolderCache(root)
        self.installations = installations or FolderCache(root)

    def forget_locks(self) -> None:
        """Forget what belongs to the current event loop."""
        self.cache.locks.clear()
        self.installations.locks.clear()

    async def hash_workspace(self, variant: Variant, prompt: Prompt) -> WorkspaceHash:
        """Fingerprint a workspace, to compare it between variants. It is prepared only if that can tell them apart."""
        any_commands = any(other.patches or other.setup for other in self.experiment.variants.values())
        if variant.patches or variant.setup or ((prompt.setup or prompt.dependencies) and any_commands):
            async with self.held(variant, prompt) as prepared:
                return prepared.hashes
        return WorkspaceHash.of(self.experiment.workspace_files(variant, prompt))

    @asynccontextmanager
    async def copy(self, variant: Variant, prompt: Prompt, folder: Path) -> AsyncIterator[PreparedWorkspace]:
        """Make `folder`/workspace and `folder`/home. Their source is kept until the block ends."""
        async with self.held(variant, prompt) as prepared:
            await asyncio.to_thread(copy_prepared, prepared.folder, prepared.path_dependent, folder)
            rights = Sandbox.of(variant.agent.sandbox)
            make_home(folder / "home", map(Path, (*rights.read, *rights.write, *variant.elsewhere)))
            if prepared.commit_is_path_dependent:
                await restart_history(folder, prepared.tracked, self.secrets)
            yield prepared

    def held(self, variant: Variant, prompt: Prompt) -> AbstractAsyncContextManager[PreparedWorkspace]:
        key = fingerprint(variant.workspace_fingerprint, prompt.start, prompt.commands)
        return self.cache.held(key, partial(self._prepare, variant, prompt))

    def installed(self, dependencies: Dependencies) -> AbstractAsyncContextManager[Installation]:
        key = fingerprint(dependencies.workspace, dependencies.setup)
        return self.installations.held(key, partial(self._install, dependencies))

    async def _install(self, dependencies: Dependencies) -> Installation:
        folder = new_folder(self.root)
        root = folder / "workspace"
        workspace = self.experiment.workspaces[dependencies.workspace]
        files = without_configuration(workspace.files)
        await asyncio.to_thread(write_tree, files, root, self.experiment.contents, self.secrets)
        await asyncio.to_thread(_set_dates, root, None, FIXED_NS)
        before = await asyncio.to_thread(snapshot, root, ())
        if workspace.is_repository:  # some installers ask git for the version
            await begin_history(folder, files, (), self.secrets)
        env = for_setup(self.experiment, folder)
        with home_for_setup(folder / "home"):
            await shell_step("the setup command of the dependencies", dependencies.setup, folder, self.secrets, env)
        return await asyncio.to_thread(Installation.of, folder, before)

    async def _prepare(self, variant: Variant, prompt: Prompt) -> PreparedWorkspace:
        """Prepare a workspace. Variants that change only the agent's configuration share one run of `setup`."""
        plain = variant.changed(workspace={}, project_config=True, project_drops=[])
        is_plain = variant.workspace_fingerprint == plain.workspace_fingerprint
        if prompt.setup and not is_plain and _changes_only_configuration(variant):
            async with self.held(plain, prompt) as base:
                return await self._reconfigure(base, variant, prompt)
        if prompt.dependencies:
            async with self.installed(prompt.dependencies) as installation:
                return await self._build(variant, prompt, installation)
        return await self._build(variant, prompt, None)

    async def _build(self, variant: Variant, prompt: Prompt, installation: Installation | None) -> PreparedWorkspace:
        """Write the files, apply the patches, commit, add the dependencies, and run `setup`."""
        folder = new_folder(self.root)
        root = folder / "workspace"
        files = self.experiment.workspace_files(variant, prompt)
        await asyncio.to_thread(write_tree, files, root, self.experiment.contents, self.secrets)
        # What was built from another commit's files must look older than these, or make would keep it.
        date = installation.ended_ns + 1 if installation else FIXED_NS
        await asyncio.to_thread(_set_dates, root, None, date)
        written = await asyncio.to_thread(snapshot, root, ())

        what = f"the patch of {variant.name!r} on the prompt {prompt.id!r}"
        await apply_patches(variant.patches, what, folder, self.secrets)
        use_a_shell_in(root)
        if variant.patches:
            await asyncio.to_thread(_set_dates, root, None, date + SECOND_NS)

        is_repository = self._is_repository(prompt)
        tracked: set[str] = set()
        if is_repository:
            hidden = _concealed(files)
            tracked = self.experiment.workspaces[prompt.workspace or ""].files.keys() - hidden
            await begin_history(folder, tracked, hidden, self.secrets)
        git_config = read_git_config(root)

        has_setup = prompt.setup or variant.setup
        if has_setup:
            if installation:
                await asyncio.to_thread(installation.copy_to, folder)
            await self._set_up(variant, prompt, folder)
            use_a_shell_in(root)
            if is_repository:  # the first commit, or one that setup made, would show the change
                await restart_history(folder, tracked, self.secrets)
        prepared = await asyncio.to_thread(examine, folder, files, written, tracked, git_config)
        if installation and not has_setup:
            return await asyncio.to_thread(installation.linked_into, prepared)
        return prepared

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
        _set_dates(root, [name for name, file in changes.items() if file], FIXED_NS)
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


def _set_dates(root: Path, names: Collection[str] | None, date_ns: int) -> None:
    """Give this date to any later file of `names`, or of all if that is None, so that preparing is repeatable."""
    if names is None:
        names = snapshot(root, ())
    for name in names:
        if (root / name).lstat().st_mtime_ns > date_ns:
            os.utime(root / name, ns=(date_ns, date_ns), follow_symlinks=False)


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
