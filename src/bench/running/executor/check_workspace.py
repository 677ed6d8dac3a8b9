"""Getting the workspace for a run's checks: the one that the agent left, or else one that is rebuilt."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from bench.agents.host.sandbox import has_private_ports
from bench.agents.host.shell_environment import for_checks
from bench.agents.host.write_files import write_tree
from bench.agents.protocol import AgentContext, AgentError
from bench.experiment.model import Check, Prompt, Variant
from bench.running.executor.checker import Checker, programs_blamed
from bench.running.workspace import scratch
from bench.running.workspace.changes import CACHES, snapshot
from bench.running.workspace.prepare import PreparedWorkspaces, apply_patches
from bench.running.workspace.prepared import PreparedWorkspace
from bench.running.workspace.shell import CommandResult, shell_step
from bench.running.workspace.stored_changes import WorkspaceChanges, redo, why_not_rebuilt


class CheckWorkspaces:
    def __init__(self, context: AgentContext, workspaces: PreparedWorkspaces) -> None:
        self.context = context
        self.workspaces = workspaces
        self.experiment = context.experiment
        self.secrets = context.secrets
        self._left: dict[Path, tuple[PreparedWorkspace, AsyncExitStack]] = {}  # by a finished run's folder
        self._solution_changes: dict[tuple[str, str], Collection[str]] = {}
        self._semaphores: dict[bool, asyncio.Semaphore] = {}  # by whether the checks have private ports

    def keep(self, folder: Path, prepared: PreparedWorkspace, cleanup: AsyncExitStack) -> None:
        """Keep a finished run's folder for its checks. Closing `cleanup` removes it."""
        self._left[folder] = prepared, cleanup

    async def release(self) -> None:
        """Remove the folders that still wait for checks, and forget what belongs to this event loop."""
        self._semaphores.clear()
        while self._left:
            _, (_, cleanup) = self._left.popitem()
            await cleanup.aclose()

    async def on_left(self, variant: Variant, prompt: Prompt, folder: Path, checks: list[Check]) -> list[CommandResult]:
        if folder not in self._left:
            return [CommandResult.unknown("its workspace was gone")] * len(checks)
        prepared, cleanup = self._left.pop(folder)
        async with cleanup:
            return await self._run_checks(Checker(self.context, variant, prompt, folder, prepared.workspace), checks)

    async def on_rebuilt(
        self, variant: Variant, prompt: Prompt, work: WorkspaceChanges, checks: list[Check]
    ) -> list[CommandResult]:
        files = self.experiment.workspace_files(variant, prompt)
        reasons = [why_not_rebuilt(work, check, files, self.experiment.contents) for check in checks]
        possible = [check for check, reason in zip(checks, reasons, strict=True) if not reason]
        outcomes = await self._rebuild_and_check(variant, prompt, work, possible) if possible else []
        return [CommandResult.unknown(reason) if reason else outcomes.pop(0) for reason in reasons]

    async def _rebuild_and_check(
        self, variant: Variant, prompt: Prompt, work: WorkspaceChanges, checks: list[Check]
    ) -> list[CommandResult]:
        async with self._fresh_workspace(variant, prompt) as (checker, prepared):
            if (prompt.dependencies or prompt.setup or variant.setup) and not _starts_alike(work, prepared):
                return [CommandResult.unknown("`setup` now gives other files than the agent had")] * len(checks)
            await asyncio.to_thread(redo, work, checker.folder, self.secrets)
            return await self._run_checks(checker, checks)

    async def on_solved(self, variant: Variant, prompt: Prompt, checks: list[Check]) -> list[CommandResult]:
        async with self._fresh_workspace(variant, prompt) as (checker, _):
            await self._solve(checker)
            return await self._run_checks(checker, checks)

    async def _solve(self, checker: Checker) -> None:
        """Apply the solution, and record which files it changes."""
        root = checker.folder / "workspace"
        before = await asyncio.to_thread(snapshot, root, CACHES)
        await self._apply_solution(checker)
        after = await asyncio.to_thread(snapshot, root, CACHES)
        changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        self._solution_changes[checker.variant.workspace_fingerprint, checker.prompt.id] = changed

    async def _apply_solution(self, checker: Checker) -> None:
        solution = checker.prompt.solution
        folder = checker.folder
        assert solution
        write_tree(solution.files, folder / "workspace", self.experiment.contents, self.secrets)
        await apply_patches(solution.patches, "its patch", folder, self.secrets)
        if solution.command:
            shell = for_checks(self.experiment, checker.variant, checker.prompt, folder, self.secrets)
            await shell_step("its command", solution.command, folder, self.secrets, shell.applied_to(os.environ))

    @asynccontextmanager
    async def _fresh_workspace(
        self, variant: Variant, prompt: Prompt
    ) -> AsyncIterator[tuple[Checker, PreparedWorkspace]]:
        async with scratch.run_folder(self.workspaces.root) as folder:  # noqa: SIM117
            async with self.workspaces.copy(variant, prompt, folder) as prepared:
                yield Checker(self.context, variant, prompt, folder, prepared.workspace), prepared

    async def _run_checks(self, checker: Checker, checks: list[Check]) -> list[CommandResult]:
        if checker.prompt.solution and any(check.files for check in checks):
            checker.solution_changes = await self._changed_by_solution(checker)
        async with self._semaphore(checker.variant):
            outcomes = await checker.run_checks(checks)
        for index, check in enumerate(checks):
            for program in programs_blamed(check, outcomes[index]):
                if await self._is_absent(program, checker.variant, checker.prompt):
                    reason = f"there is no program {program!r}"
                    outcomes[index] = CommandResult(False, "", missing=reason, program=program)
        return outcomes

    def _semaphore(self, variant: Variant) -> asyncio.Semaphore:
        """Limit checks to one per processor, or they would time out. Those that share ports run one at a time."""
        is_private = has_private_ports(variant.agent.sandbox)
        limit = (os.cpu_count() or 1) if is_private else 1
        return self._semaphores.setdefault(is_private, asyncio.Semaphore(limit))

    async def _changed_by_solution(self, checker: Checker) -> Collection[str]:
        """Apply the solution to see which tests it changes, but only if the agent has changed some."""
        key = checker.variant.workspace_fingerprint, checker.prompt.id
        if key not in self._solution_changes and await asyncio.to_thread(checker.has_touched_tests):
            with suppress(AgentError):  # a variant has moved what it names
                async with self._fresh_workspace(checker.variant, checker.prompt) as (fresh, _):
                    await self._solve(fresh)
        return self._solution_changes.get(key, ())

    async def _is_absent(self, program: str, variant: Variant, prompt: Prompt) -> bool:
        """Tell a program that nothing provides from one that the agent removed, or was meant to install."""
        async with self._fresh_workspace(variant, prompt) as (checker, _):
            if not await checker.lacks(program):
                return False
            if prompt.solution:
                with suppress(AgentError):
                    await self._apply_solution(checker)
                    return await checker.lacks(program)
        return True


def _starts_alike(work: WorkspaceChanges, prepared: PreparedWorkspace) -> bool:
    if work.rebuild and work.rebuild.start:
        return work.rebuild.start == prepared.start
    return work.start in (None, prepared.hashes.whole)
