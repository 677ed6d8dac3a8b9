"""The executor for this machine: it owns the folders, workspaces and agents. Each Dask worker has one too."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from pathlib import Path

from bench.agents.claude_code.probe import probe
from bench.agents.host.processes import end_processes
from bench.agents.host.proxy import open_proxy
from bench.agents.host.readable_folders import hidden_paths
from bench.agents.protocol import (
    Agent,
    AgentContext,
    RunRequest,
    StructuredRequest,
    StructuredResponse,
)
from bench.agents.registry import make_agent
from bench.agents.simulated.server import SimulatedServer
from bench.content.files import BlobStore, user_config_folder
from bench.experiment.model import Check, Prompt, Variant
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import Secrets
from bench.running.executor.check_workspace import CheckWorkspaces
from bench.running.executor.protocol import ExecutorCallbacks, ExecutorConfig, RunOutput
from bench.running.workspace import existing_tests, scratch
from bench.running.workspace.changes import diff_of
from bench.running.workspace.prepare import PreparedWorkspaces
from bench.running.workspace.prepared import WorkspaceHash
from bench.running.workspace.shell import CommandResult
from bench.running.workspace.stored_changes import StartingState, WorkspaceChanges, capture
from bench.running.workspace.worktrees import take_in_worktree
from bench.store.live import LiveRun
from bench.store.records import Transcript


class LocalExecutor:
    """An `Executor`. That protocol says what each method does."""

    def __init__(self, context: AgentContext, folder: Path) -> None:
        self.context = context
        self.experiment = context.experiment
        self.secrets = context.secrets
        self.folder = folder
        self._workspaces = PreparedWorkspaces(folder, self.experiment, self.secrets)
        self._check_workspaces = CheckWorkspaces(context, self._workspaces)
        self._agents: dict[str, Agent] = {}
        self._under_way: list[RunRequest] = []

    async def run(self, variant_name: str, prompt_name: str) -> RunOutput:
        variant, prompt = self._look_up(variant_name, prompt_name)
        agent = self._agent(variant.agent.kind)
        if not agent.needs_folder:
            request = RunRequest(variant, prompt, None)
            return RunOutput(await self._run_agent(agent, request), WorkspaceChanges(), request.blobs)
        async with AsyncExitStack() as stack:
            folder = await stack.enter_async_context(scratch.run_folder(self.folder))
            prepared = await stack.enter_async_context(self._workspaces.copy(variant, prompt, folder))
            request = RunRequest(variant, prompt, folder)
            start = await asyncio.to_thread(StartingState.of, folder, prepared.workspace, prepared.start)
            async with open_proxy(folder, Sandbox.of(variant.agent.sandbox).network):  # for hooks
                transcript = await self._run_agent(agent, request)
            if transcript.tool_calls:  # a command may still be running in the background
                end_processes(folder)
            if variant.agent.kind == "harbor":  # it worked in a container, on the task's own files
                return RunOutput(transcript, records=request.records)
            output = RunOutput(transcript, blobs=request.blobs, folder=str(folder), start=prepared.hashes.whole)
            try:
                await asyncio.to_thread(self._record_changes, output, request, start)
            except OSError as error:  # as on a full disk, which mustn't cost the run
                transcript.notes.append(f"the agent's changes couldn't be compared with the original ({error})")
            if any(check.needs_workspace for check in self.experiment.scoring.checks.get(prompt.id, ())):
                self._check_workspaces.keep(folder, prepared, stack.pop_all())
                output.awaits_checks = True
        return output

    def _record_changes(self, output: RunOutput, request: RunRequest, start: StartingState) -> None:
        """Fill in what the agent did to its workspace."""
        root = start.folder / "workspace"
        original = start.original
        if take_in_worktree(root, start.files, original, self.secrets):
            output.transcript.notes.append("the agent worked in a git worktree, so that is what was scored")
        frozen = self.experiment.workspace_files(request.variant, request.prompt)
        work = capture(start, frozen, self.experiment.contents, self.secrets)
        if work is None:
            return
        output.work = work
        output.blobs |= work.blobs
        output.diff = diff_of(work.changes, work.blobs, original, start.files, start.folder / "sides", self.secrets)
        checks = self.experiment.scoring.checks.get(request.prompt.id, ())
        if output.diff.files and any(check.command for check in checks):
            output.touched_tests = list(existing_tests.originals(root, original, BlobStore()))

    async def ask(self, request: StructuredRequest) -> StructuredResponse:
        agent = self._agent(request.settings.kind)
        if agent.needs_folder:
            async with scratch.run_folder(self.folder) as folder:
                response = await agent.ask(request, folder)
        else:
            response = await agent.ask(request, None)
        return StructuredResponse(self.secrets.scrub(response.value), response.cost_usd)

    async def check_left(self, variant: str, prompt: str, folder: str, checks: list[Check]) -> list[CommandResult]:
        return await self._check_workspaces.on_left(*self._look_up(variant, prompt), Path(folder), checks)

    async def check(
        self, variant: str, prompt: str, work: WorkspaceChanges, checks: list[Check]
    ) -> list[CommandResult]:
        return await self._check_workspaces.on_rebuilt(*self._look_up(variant, prompt), work, checks)

    async def probe(self, variant: str) -> list[str]:
        async with scratch.run_folder(self.folder) as folder:
            return await probe(self.experiment.variant(variant), folder, self.context)

    async def hash_workspace(self, variant: str, prompt: str) -> WorkspaceHash:
        return await self._workspaces.hash_workspace(*self._look_up(variant, prompt))

    async def check_solution(self, variant: str, prompt: str, checks: list[Check]) -> list[CommandResult]:
        return await self._check_workspaces.on_solved(*self._look_up(variant, prompt), checks)

    def _look_up(self, variant: str, prompt: str) -> tuple[Variant, Prompt]:
        return self.experiment.variant(variant), self.experiment.prompts[prompt]

    async def close_agents(self) -> None:
        await self._check_workspaces.release()
        self._workspaces.forget_locks()
        while self._agents:
            _, agent = self._agents.popitem()
            await agent.close()

    def live_runs(self) -> list[LiveRun]:
        """Return only the oldest run under way that has begun a turn."""
        for request in self._under_way:
            if request.so_far and request.so_far.turns:
                turns = self._scrubbed(request.so_far).turns
                return [LiveRun(variant=request.variant.name, prompt=request.prompt.id, turns=turns)]
        return []

    async def _run_agent(self, agent: Agent, request: RunRequest) -> Transcript:
        self._under_way.append(request)
        try:
            return self._scrubbed(await agent.run(request))
        finally:
            self._under_way.remove(request)

    def _scrubbed(self, transcript: Transcript) -> Transcript:
        with suppress(ValueError):  # half of an emoji can't be written as JSON
            if not self.secrets.occur_in_json(transcript.model_dump_json()):
                return transcript
        return Transcript(**self.secrets.scrub(transcript.model_dump()))

    def _agent(self, kind: str) -> Agent:
        if kind not in self._agents:
            self._agents[kind] = make_agent(kind, self.context)
        return self._agents[kind]


@contextmanager
def open_executor(config: ExecutorConfig, callbacks: ExecutorCallbacks) -> Iterator[LocalExecutor]:
    experiment = config.experiment
    config_in_use = user_config_folder() if experiment.isolation == "swap" else None
    with ExitStack() as stack:
        folder = stack.enter_context(scratch.guarded_folder(config_in_use))
        simulated_url = None
        if config.is_simulated:
            simulated_url = stack.enter_context(SimulatedServer()).url
        context = AgentContext(
            experiment=experiment,
            secrets=Secrets(experiment),
            unreadable=hidden_paths(experiment, config.results, folder.parent),
            rehearsal_url=simulated_url,
            on_usage=callbacks.on_usage,
            on_throttle=callbacks.on_throttle,
        )
        yield LocalExecutor(context, folder)
