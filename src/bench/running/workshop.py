"""Where calls are really made: the folders, workspaces and agents of one machine. It stores nothing."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.agents.delivery import write_tree
from bench.agents.processes import end_processes
from bench.agents.protocol import Agent, Answer, Question, Surroundings, Task, Usage
from bench.agents.registry import make_agent
from bench.agents.sandbox import confinement
from bench.agents.shell_environment import for_checks, program_folders, variables_needed
from bench.agents.temporary import SYSTEM_TMP, is_too_long, users_folder
from bench.errors import Stopped
from bench.experiment.files import MB, Contents, Overlay, user_config_folder
from bench.experiment.model import Check, Experiment
from bench.experiment.secrets import Secrets
from bench.running import scratch
from bench.running.changes import changes, diff_of, snapshot
from bench.running.shell import Outcome, run_shell, shell_step
from bench.running.templates import Layout, Templates, apply_patches
from bench.running.worktrees import take_in_worktree
from bench.store.live import Glimpse
from bench.store.records import Diff, Transcript

ROOM_FOR_A_RUN = 20 * MB


@dataclass(frozen=True)
class Commission:
    """All that a workshop needs to know of a batch."""

    experiment: Experiment
    results: Path
    is_simulated: bool


@dataclass(frozen=True)
class Listener:
    on_usage: Callable[[Usage], None]
    on_throttle: Callable[[], None]
    on_slots: Callable[[int], None]  # how many calls a cluster can now take


@dataclass
class Work:
    """What was done to a workspace."""

    changes: Overlay | None = field(default_factory=dict)  # None if they were too large to keep
    blobs: dict[str, bytes] = field(default_factory=dict)
    folder: str | None = None  # where

    def moved_to(self, folder: Path) -> Contents:
        """An installer that the agent ran has written its folder's path into files."""
        contents, old, new = Contents(), os.fsencode(self.folder or folder), bytes(folder)
        for digest, data in self.blobs.items():
            contents.sources[digest] = data.replace(old, new) if len(old) == len(new) or b"\0" not in data else data
        return contents


@dataclass
class Product:
    transcript: Transcript
    work: Work
    start: str | None = None
    diff: Diff | None = None
    records: dict[str, bytes] = field(default_factory=dict)


class Workshop:
    def __init__(self, surroundings: Surroundings, folder: Path) -> None:
        self.surroundings, self.experiment, self.secrets = surroundings, surroundings.experiment, surroundings.secrets
        self.folder, self._templates = folder, Templates(folder, self.experiment, self.secrets)
        self._agents: dict[str, Agent] = {}
        self._under_way: list[Task] = []

    async def run(self, variant_name: str, prompt_name: str) -> Product:
        variant, prompt = self.experiment.variant(variant_name), self.experiment.prompts[prompt_name]
        agent = self._agent(variant.agent.kind)
        if not agent.needs_folder:
            return Product(await self._converse(agent, Task(variant, prompt, None)), Work())
        async with self._folder() as folder, self._templates.copy(variant, prompt, folder) as template:
            task, root = Task(variant, prompt, folder), folder / "workspace"
            before = await asyncio.to_thread(snapshot, root)
            transcript = await self._converse(agent, task)
            if transcript.tool_calls:  # a command may still be running in the background
                end_processes(folder)
            if variant.agent.kind == "harbor":  # it worked in a container, on the task's own files
                return Product(transcript, Work(None), records=task.records)
            if await asyncio.to_thread(take_in_worktree, root, before, template.workspace, self.secrets):
                transcript.notes.append("the agent worked in a git worktree, so that is what was scored")
            changed = await asyncio.to_thread(changes, root, before, task.blobs, self.secrets)
            diff = None if changed is None else Diff()
            if changed:
                async with self._folder() as sides:
                    diff = await asyncio.to_thread(
                        diff_of, changed, task.blobs, template.workspace, before, sides, self.secrets
                    )
        work = Work(changed, task.blobs, str(folder))
        return Product(transcript, work, template.layout.whole, diff)

    async def ask(self, question: Question) -> Answer:
        if not (agent := self._agent(question.settings.kind)).needs_folder:
            answer = await agent.ask(question, None)
        else:
            async with self._folder() as folder:
                answer = await agent.ask(question, folder)
        return Answer(self.secrets.scrub(answer.value), answer.cost_usd)

    async def check(self, variant_name: str, prompt_name: str, work: Work, check: Check) -> Outcome:
        """On a workspace of its own, rebuilt from what was done."""
        variant, prompt = self.experiment.variant(variant_name), self.experiment.prompts[prompt_name]
        async with self._folder() as folder, self._templates.copy(variant, prompt, folder):
            root = folder / "workspace"
            await asyncio.to_thread(write_tree, work.changes or {}, root, work.moved_to(folder), self.secrets)
            await asyncio.to_thread(write_tree, check.files, root, self.experiment.contents, self.secrets)
            if not check.command:
                return _look(check, root)
            shell = for_checks(self.experiment, variant, prompt, folder, self.secrets)
            programs = program_folders(self.experiment)
            prefix = confinement(folder, variant.agent.sandbox, self.surroundings.unreadable, programs)
            env = shell.applied_to(os.environ)
            outcome = await run_shell(check.command, folder, env, self.secrets, check.minutes, prefix)
        if outcome.succeeded:
            return outcome
        return replace(outcome, withheld=variables_needed(shell.withheld, check.command, outcome.output))

    async def layout(self, variant_name: str, prompt_name: str) -> Layout:
        return await self._templates.layout(self.experiment.variant(variant_name), self.experiment.prompts[prompt_name])

    async def solve(self, variant_name: str, prompt_name: str) -> Work:
        """What the prompt's reference solution does. Raises Fault if it doesn't apply."""
        variant, prompt, work = self.experiment.variant(variant_name), self.experiment.prompts[prompt_name], Work()
        assert prompt.solution
        async with self._folder() as folder, self._templates.copy(variant, prompt, folder):
            before = await asyncio.to_thread(snapshot, root := folder / "workspace")
            write_tree(prompt.solution.files, root, self.experiment.contents, self.secrets)
            await apply_patches(prompt.solution.patches, "its patch", folder, self.secrets)
            if prompt.solution.command:
                env = for_checks(self.experiment, variant, prompt, folder, self.secrets).applied_to(os.environ)
                await shell_step("its command", prompt.solution.command, folder, self.secrets, env)
            work.changes = await asyncio.to_thread(changes, root, before, work.blobs, self.secrets)
        return replace(work, folder=str(folder))

    async def rest(self) -> None:
        """Let go of all that belongs to this event loop."""
        self._templates.locks.clear()
        while self._agents:
            await self._agents.popitem()[1].close()

    def glimpses(self) -> list[Glimpse]:
        """The run that has been going longest, of those that have begun a turn."""
        tasks = [task for task in self._under_way if task.so_far and task.so_far.turns][:1]
        return [
            Glimpse(variant=task.variant.name, prompt=task.prompt.id, turns=self._scrubbed(task.so_far).turns)
            for task in tasks
            if task.so_far
        ]

    async def _converse(self, agent: Agent, task: Task) -> Transcript:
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
            self._agents[kind] = make_agent(kind, self.surroundings)
        return self._agents[kind]

    @asynccontextmanager
    async def _folder(self) -> AsyncIterator[Path]:
        if shutil.disk_usage(self.folder).free < ROOM_FOR_A_RUN:  # or the agent's tools would fail, and be scored
            raise Stopped(f"the disk that holds {self.folder.parent} is full. Free some space.")
        folder = scratch.new_folder(self.folder)
        try:
            yield folder
        finally:
            asyncio.get_running_loop().run_in_executor(None, scratch.discard, folder)


@contextmanager
def open_workshop(commission: Commission, listener: Listener) -> Iterator[Workshop]:
    experiment, rehearsal_url = commission.experiment, None
    with ExitStack() as stack:
        folder = stack.enter_context(
            scratch.guarded_folder(user_config_folder() if experiment.isolation == "swap" else None)
        )
        if commission.is_simulated:
            from bench.agents.rehearsal import Endpoint

            rehearsal_url = stack.enter_context(Endpoint()).url
        surroundings = Surroundings(
            experiment=experiment,
            secrets=Secrets(experiment),
            unreadable=_unreadable(experiment, commission.results, folder),
            rehearsal_url=rehearsal_url,
            on_usage=listener.on_usage,
            on_throttle=listener.on_throttle,
        )
        yield Workshop(surroundings, folder)


def _unreadable(experiment: Experiment, results: Path, folder: Path) -> list[Path]:
    """What an agent must not read: the experiment, hidden tests, results, other runs and the user's own set-up."""
    paths = {Path(experiment.source).parent, *map(Path, experiment.private_paths), folder.parent}
    paths |= {results, results.with_name("reports"), user_config_folder()}
    paths |= {Path.home() / ".claude.json", *(Path(source.file) for source in experiment.secrets.values())}
    paths |= {users_folder(SYSTEM_TMP)} if is_too_long(folder / "123456") else set()  # the runs' temporary folders
    # Hiding the home or the temporary folder whole would take the user's tools with it.
    needed = (Path.home().resolve(), folder.parent.parent)
    real = {path.resolve() for path in paths if path.exists()}
    real = {path for path in real if not any(one.is_relative_to(path) for one in needed)}
    return sorted(path for path in real if real.isdisjoint(path.parents))


def _look(check: Check, root: Path) -> Outcome:
    path = root / (check.file_contains.path if check.file_contains else check.file_exists or "")
    if not path.exists() or not path.resolve().is_relative_to(root):
        return Outcome(False, "no such file")
    if check.file_contains is None:
        return Outcome(True, "")
    found = path.is_file() and check.file_contains.text in path.read_text(encoding="utf-8", errors="replace")
    return Outcome(found, "" if found else "the text isn't in the file")
