"""Where calls are really made: the folders, workspaces and agents of one machine. It stores nothing."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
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
    SubscriptionUsage,
)
from bench.agents.registry import make_agent
from bench.agents.simulated.server import SimulatedServer
from bench.content.files import BlobStore, user_config_folder
from bench.experiment.model import Check, Experiment, Prompt, Variant
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets.placeholders import Secrets
from bench.running.executor.check_workspace import CheckWorkspaces
from bench.running.workspace import existing_tests, scratch
from bench.running.workspace.changes import diff_of
from bench.running.workspace.prepare import PreparedWorkspaces, WorkspaceHash
from bench.running.workspace.shell import CommandResult
from bench.running.workspace.stored_changes import StartingState, WorkspaceChanges, capture
from bench.running.workspace.worktrees import take_in_worktree
from bench.store.live import LiveRun
from bench.store.records import Diff, Transcript


@dataclass(frozen=True)
class ExecutorConfig:
    """All that a workshop needs to know of a batch."""

    experiment: Experiment
    results: Path
    is_simulated: bool


@dataclass(frozen=True)
class ExecutorCallbacks:
    on_usage: Callable[[SubscriptionUsage], None]
    on_throttle: Callable[[], None]
    on_slots: Callable[[int], None]  # how many calls a cluster can now take


@dataclass
class RunOutput:
    transcript: Transcript
    work: WorkspaceChanges | None = None  # None if the changes couldn't be kept
    blobs: dict[str, bytes] = field(default_factory=dict)
    folder: str | None = None
    start: str | None = None
    diff: Diff | None = None
    touched_tests: list[str] = field(default_factory=list)
    records: dict[str, bytes] = field(default_factory=dict)
    awaits_checks: bool = False  # its folder is kept for them


class LocalExecutor:
    def __init__(self, context: AgentContext, folder: Path) -> None:
        self.context, self.experiment, self.secrets = context, context.experiment, context.secrets
        self.folder, self._templates = folder, PreparedWorkspaces(folder, self.experiment, self.secrets)
        self._agents: dict[str, Agent] = {}
        self._under_way: list[RunRequest] = []
        self._checking = CheckWorkspaces(context, self._templates)

    async def run(self, variant_name: str, prompt_name: str) -> RunOutput:
        variant, prompt = self.experiment.variant(variant_name), self.experiment.prompts[prompt_name]
        agent = self._agent(variant.agent.kind)
        if not agent.needs_folder:
            task = RunRequest(variant, prompt, None)
            return RunOutput(await self._converse(agent, task), WorkspaceChanges(), task.blobs)
        async with AsyncExitStack() as stack:
            folder = await stack.enter_async_context(scratch.run_folder(self.folder))
            template = await stack.enter_async_context(self._templates.copy(variant, prompt, folder))
            task = RunRequest(variant, prompt, folder)
            start = await asyncio.to_thread(StartingState.of, folder, template.workspace, template.start)
            async with open_proxy(folder, Sandbox.of(variant.agent.sandbox).network):  # for hooks
                transcript = await self._converse(agent, task)
            if transcript.tool_calls:  # a command may still be running in the background
                end_processes(folder)
            if variant.agent.kind == "harbor":  # it worked in a container, on the task's own files
                return RunOutput(transcript, records=task.records)
            made = RunOutput(transcript, blobs=task.blobs, folder=str(folder), start=template.layout.whole)
            try:
                await asyncio.to_thread(self._take_stock, made, task, start)
            except OSError as error:  # as on a full disk, which mustn't cost the run
                transcript.notes.append(f"the agent's changes couldn't be compared with the original ({error})")
            if any(check.needs_workspace for check in self.experiment.scoring.checks.get(prompt.id, ())):
                self._checking.keep(folder, template, stack.pop_all())
                made.awaits_checks = True
        return made

    def _take_stock(self, made: RunOutput, task: RunRequest, start: StartingState) -> None:
        """Fill in what the agent did to its workspace."""
        root, original = start.folder / "workspace", start.original
        if take_in_worktree(root, start.files, original, self.secrets):
            made.transcript.notes.append("the agent worked in a git worktree, so that is what was scored")
        frozen = self.experiment.workspace_files(task.variant, task.prompt)
        work = made.work = capture(start, frozen, self.experiment.contents, self.secrets)
        if work is None:
            return
        made.blobs |= work.blobs
        made.diff = diff_of(work.changes, work.blobs, original, start.files, start.folder / "sides", self.secrets)
        if made.diff.files and any(check.command for check in self.experiment.scoring.checks.get(task.prompt.id, ())):
            made.touched_tests = list(existing_tests.originals(root, original, BlobStore()))

    async def ask(self, question: StructuredRequest) -> StructuredResponse:
        if not (agent := self._agent(question.settings.kind)).needs_folder:
            answer = await agent.ask(question, None)
        else:
            async with scratch.run_folder(self.folder) as folder:
                answer = await agent.ask(question, folder)
        return StructuredResponse(self.secrets.scrub(answer.value), answer.cost_usd)

    async def check_left(self, variant: str, prompt: str, folder: str, checks: list[Check]) -> list[CommandResult]:
        """Make checks on the workspace that a run has just left in `folder`."""
        return await self._checking.on_left(*self._named(variant, prompt), Path(folder), checks)

    async def check(
        self, variant: str, prompt: str, work: WorkspaceChanges, checks: list[Check]
    ) -> list[CommandResult]:
        """Make checks on a workspace that is rebuilt from what was done."""
        return await self._checking.on_rebuilt(*self._named(variant, prompt), work, checks)

    async def probe(self, variant: str) -> list[str]:
        """Try Claude Code for free, and list the variant's settings that don't reach the API."""
        async with scratch.run_folder(self.folder) as folder:
            return await probe(self.experiment.variant(variant), folder, self.context)

    async def layout(self, variant: str, prompt: str) -> WorkspaceHash:
        return await self._templates.layout(*self._named(variant, prompt))

    async def solve(self, variant: str, prompt: str) -> WorkspaceChanges:
        """What the prompt's reference solution does. Raises Fault if it doesn't apply."""
        return await self._checking.solve(*self._named(variant, prompt))

    def _named(self, variant: str, prompt: str) -> tuple[Variant, Prompt]:
        return self.experiment.variant(variant), self.experiment.prompts[prompt]

    async def rest(self) -> None:
        """Let go of all that belongs to this event loop."""
        await self._checking.rest()
        self._templates.locks.clear()
        while self._agents:
            await self._agents.popitem()[1].close()

    def live_runs(self) -> list[LiveRun]:
        """The run that has been going longest, of those that have begun a turn."""
        tasks = [task for task in self._under_way if task.so_far and task.so_far.turns][:1]
        return [
            LiveRun(variant=task.variant.name, prompt=task.prompt.id, turns=self._scrubbed(task.so_far).turns)
            for task in tasks
            if task.so_far
        ]

    async def _converse(self, agent: Agent, task: RunRequest) -> Transcript:
        self._under_way.append(task)
        try:
            return self._scrubbed(await agent.run(task))
        finally:
            self._under_way.remove(task)

    def _scrubbed(self, transcript: Transcript) -> Transcript:
        with suppress(ValueError):  # half of an emoji
            if not self.secrets.occur_in_json(transcript.model_dump_json()):
                return transcript
        return Transcript(**self.secrets.scrub(transcript.model_dump()))

    def _agent(self, kind: str) -> Agent:
        if kind not in self._agents:
            self._agents[kind] = make_agent(kind, self.context)
        return self._agents[kind]


@contextmanager
def open_executor(executor_config: ExecutorConfig, callbacks: ExecutorCallbacks) -> Iterator[LocalExecutor]:
    experiment, rehearsal_url = executor_config.experiment, None
    with ExitStack() as stack:
        folder = stack.enter_context(
            scratch.guarded_folder(user_config_folder() if experiment.isolation == "swap" else None)
        )
        if executor_config.is_simulated:
            rehearsal_url = stack.enter_context(SimulatedServer()).url
        context = AgentContext(
            experiment=experiment,
            secrets=Secrets(experiment),
            unreadable=hidden_paths(experiment, executor_config.results, folder.parent),
            rehearsal_url=rehearsal_url,
            on_usage=callbacks.on_usage,
            on_throttle=callbacks.on_throttle,
        )
        yield LocalExecutor(context, folder)
