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
from bench.running.workspace.prepare import PreparedWorkspace, PreparedWorkspaces, apply_patches
from bench.running.workspace.shell import CommandResult, shell_step
from bench.running.workspace.stored_changes import StartingState, WorkspaceChanges, capture, redo, why_not_rebuilt


class CheckWorkspaces:
    def __init__(self, context: AgentContext, templates: PreparedWorkspaces) -> None:
        self.context, self.templates = context, templates
        self.experiment, self.secrets = context.experiment, context.secrets
        self._left: dict[Path, tuple[PreparedWorkspace, AsyncExitStack]] = {}
        self._solution_changes: dict[tuple[str, str], Collection[str]] = {}
        self._turns: dict[bool, asyncio.Semaphore] = {}

    def keep(self, folder: Path, template: PreparedWorkspace, release: AsyncExitStack) -> None:
        self._left[folder] = template, release

    async def rest(self) -> None:
        self._turns.clear()
        while self._left:
            await self._left.popitem()[1][1].aclose()

    async def on_left(self, variant: Variant, prompt: Prompt, folder: Path, checks: list[Check]) -> list[CommandResult]:
        if folder not in self._left:
            return [CommandResult.unknown("its workspace was gone")] * len(checks)
        template, release = self._left.pop(folder)
        async with release:
            return await self._make(Checker(self.context, variant, prompt, folder, template.workspace), checks)

    async def on_rebuilt(
        self, variant: Variant, prompt: Prompt, work: WorkspaceChanges, checks: list[Check]
    ) -> list[CommandResult]:
        files = self.experiment.workspace_files(variant, prompt)
        reasons = [why_not_rebuilt(work, check, files, self.experiment.contents) for check in checks]
        possible = [check for check, reason in zip(checks, reasons, strict=True) if not reason]
        made = iter(await self._rebuild_for(variant, prompt, work, possible) if possible else ())
        return [CommandResult.unknown(reason) if reason else next(made) for reason in reasons]

    async def _rebuild_for(
        self, variant: Variant, prompt: Prompt, work: WorkspaceChanges, checks: list[Check]
    ) -> list[CommandResult]:
        async with self._fresh(variant, prompt) as (checker, template):
            if (prompt.setup or variant.setup) and not _starts_alike(work, template):
                return [CommandResult.unknown("`setup` now gives other files than the agent had")] * len(checks)
            await asyncio.to_thread(redo, work, checker.folder, self.secrets)
            return await self._make(checker, checks)

    async def solve(self, variant: Variant, prompt: Prompt) -> WorkspaceChanges:
        async with self._fresh(variant, prompt) as (checker, _):
            start = await asyncio.to_thread(StartingState.of, checker.folder, checker.original)
            await self._apply_solution(checker)
            frozen = self.experiment.workspace_files(variant, prompt)
            work = await asyncio.to_thread(capture, start, frozen, self.experiment.contents, self.secrets)
        if work is None:
            raise AgentError("set_up", "it changes more files than a run can store")
        self._solution_changes[variant.workspace_fingerprint, prompt.id] = set(work.changes)
        return work

    async def _apply_solution(self, checker: Checker) -> None:
        solution, folder = checker.prompt.solution, checker.folder
        assert solution
        write_tree(solution.files, folder / "workspace", self.experiment.contents, self.secrets)
        await apply_patches(solution.patches, "its patch", folder, self.secrets)
        if solution.command:
            shell = for_checks(self.experiment, checker.variant, checker.prompt, folder, self.secrets)
            await shell_step("its command", solution.command, folder, self.secrets, shell.applied_to(os.environ))

    @asynccontextmanager
    async def _fresh(self, variant: Variant, prompt: Prompt) -> AsyncIterator[tuple[Checker, PreparedWorkspace]]:
        async with scratch.run_folder(self.templates.root) as folder:  # noqa: SIM117
            async with self.templates.copy(variant, prompt, folder) as template:
                yield Checker(self.context, variant, prompt, folder, template.workspace), template

    async def _make(self, checker: Checker, checks: list[Check]) -> list[CommandResult]:
        if checker.prompt.solution and any(check.files for check in checks):
            checker.solution_changes = await self._changed_by_solution(checker)
        async with self._turn(checker.variant):
            outcomes = await checker.make(checks)
        for index, check in enumerate(checks):
            for program in programs_blamed(check, outcomes[index]):
                if await self._is_absent(program, checker.variant, checker.prompt):
                    outcomes[index] = CommandResult(
                        False, "", missing=f"there is no program {program!r}", program=program
                    )
        return outcomes

    def _turn(self, variant: Variant) -> asyncio.Semaphore:
        """More checks than processors would run into their time limits, and two that share ports might want one."""
        is_apart = has_private_ports(variant.agent.sandbox)
        return self._turns.setdefault(is_apart, asyncio.Semaphore((os.cpu_count() or 1) if is_apart else 1))

    async def _changed_by_solution(self, checker: Checker) -> Collection[str]:
        """Apply the solution to see which tests it changes, but only if the agent has changed some."""
        key = checker.variant.workspace_fingerprint, checker.prompt.id
        if key not in self._solution_changes and await asyncio.to_thread(checker.has_touched_tests):
            with suppress(AgentError):  # a variant has moved what it names
                await self.solve(checker.variant, checker.prompt)
        return self._solution_changes.get(key, ())

    async def _is_absent(self, program: str, variant: Variant, prompt: Prompt) -> bool:
        """Tell a program that nothing provides from one that the agent removed, or was meant to install."""
        async with self._fresh(variant, prompt) as (checker, _):
            if not await checker.lacks(program):
                return False
            if prompt.solution:
                with suppress(AgentError):
                    await self._apply_solution(checker)
                    return await checker.lacks(program)
        return True


def _starts_alike(work: WorkspaceChanges, template: PreparedWorkspace) -> bool:
    if work.rebuild and work.rebuild.start:
        return work.rebuild.start == template.start
    return work.start in (None, template.layout.whole)
