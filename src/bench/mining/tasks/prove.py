"""Proving a candidate: in the sandbox, its tests must fail on its parent and pass with its change, twice."""

import asyncio
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.agents.host.readable_folders import hidden_paths
from bench.agents.protocol import AgentContext, AgentError
from bench.content.files import fingerprint
from bench.content.git import git
from bench.errors import InputError
from bench.experiment.model import Experiment, Prompt, Variant
from bench.experiment.secrets.placeholders import Secrets
from bench.mining.tasks import releases
from bench.mining.tasks.commits import Change
from bench.mining.tasks.runners import detect_command, given_command
from bench.mining.tasks.setup_commands import detect_setup, given_setup
from bench.mining.tasks.suite import Suite
from bench.mining.tasks.task import Commands, Proof
from bench.running.executor.check_workspace import CheckWorkspaces
from bench.running.workspace.cache import FolderCache
from bench.running.workspace.dependencies import Installation
from bench.running.workspace.prepare import PreparedWorkspaces
from bench.running.workspace.shell import CommandResult
from bench.running.workspace.stored_changes import WorkspaceChanges

SETUP_FAILED = "whose setup failed"
COULD_NOT_RUN = "whose tests couldn't run"
FAIL_AFTER = "whose tests fail even with the change"
PASS_BEFORE = "whose tests pass without the change"
FLAKY = "whose tests are flaky"
HAS_RELEASE = "whose solution may be in an installed package"
UNUSABLE = "whose files or diff can't be used"

ONLY_PACKAGES = re.compile(r"(?:.*/)?(?:\.?venv|node_modules|[^/]*\.egg-info|[^/]*[.-]lock(?:\.json)?)|\.husky/.*")
MIN_SECONDS_FOR_A_HANG = 30


class DroppedError(Exception):
    """A candidate makes no task."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason = reason
        self.detail = detail


def commands_for(change: Change, setup: str | None, test: str | None) -> Commands | None:
    """Take the user's commands, and detect those that are None. Returns None if no runner is known."""
    files = change.before
    tests = given_command(test, change.test_files) if test else detect_command(change.test_files, change.after)
    if tests is None:
        return None
    chosen = detect_setup(tests.files[0], files) if setup is None else given_setup(setup, files)
    if test and setup is None and not given_setup("", files).files:  # nothing says that the command needs anything
        chosen = given_setup("", files)
    commands = Commands(test=tests.command, test_files=tests.files, setup=chosen.command)
    if chosen.command:
        commands.setup_revision = _oldest_with_same(chosen.files, change)
    return commands


def _oldest_with_same(files: list[str], change: Change) -> str:
    """Find the commit since which these files are as they are. What is installed there holds no later code."""
    limit = ["--max-count=1"] if files else ["--max-parents=0"]
    return git(change.repository.root, "rev-list", "--first-parent", *limit, change.parent, "--", *files).split()[0]


def key_of(change: Change, commands: Commands) -> str:
    return fingerprint(change.commit.id, commands.model_dump())


@dataclass
class Prover:
    suite: Suite
    folder: Path  # for the workspaces
    _installations: FolderCache[Installation] = field(init=False)
    _failed_setups: dict[tuple[str | None, str | None], str] = field(default_factory=dict)  # by command and revision
    _built_more: set[tuple[str | None, str | None]] = field(default_factory=set)  # than just packages

    def __post_init__(self) -> None:
        self._installations = FolderCache(self.folder)

    async def prove(self, change: Change, commands: Commands) -> Proof:
        """Prove it with shared dependencies. If those may be the trouble, try again with a setup of its own."""
        key = key_of(change, commands)
        proof = await self._attempt(key, change, commands)
        is_shared = commands.setup_revision not in (None, change.parent)
        may_be_stale = (commands.setup, commands.setup_revision) in self._built_more
        if is_shared and (proof.dropped == SETUP_FAILED or (may_be_stale and proof.dropped == FAIL_AFTER)):
            return await self._attempt(key, change, commands.model_copy(update={"setup_revision": None}))
        return proof

    async def _attempt(self, key: str, change: Change, commands: Commands) -> Proof:
        proof = Proof(key=key, commands=commands)
        try:
            experiment = await asyncio.to_thread(self.suite.trial, change, commands)
        except (InputError, UnicodeError) as error:
            return proof.model_copy(update={"dropped": UNUSABLE, "detail": str(error)})
        trial = Trial(experiment, self.folder, self._installations)
        try:
            await self._prepare(trial, change, commands)
            await trial.compare(proof)
        except DroppedError as dropped:
            proof.dropped = dropped.reason
            proof.detail = dropped.detail
        finally:
            await trial.workspaces.cache.shrink_to(0)
        return proof

    async def _prepare(self, trial: "Trial", change: Change, commands: Commands) -> None:
        installation = (commands.setup, commands.setup_revision or change.parent)
        if installation in self._failed_setups:
            raise DroppedError(SETUP_FAILED, self._failed_setups[installation])
        try:
            if trial.prompt.dependencies:
                async with trial.workspaces.installed(trial.prompt.dependencies) as installed:
                    if not all(map(ONLY_PACKAGES.fullmatch, installed.added)):
                        self._built_more.add(installation)
            async with trial.workspaces.held(trial.variants[0], trial.prompt) as prepared:
                release = await asyncio.to_thread(releases.in_workspace, change, prepared)
        except AgentError as error:
            self._failed_setups[installation] = str(error).partition(" failed: ")[2]
            raise DroppedError(SETUP_FAILED, self._failed_setups[installation]) from None
        if release:
            raise DroppedError(HAS_RELEASE, release)


class Round(NamedTuple):
    fail_to_pass: set[str]
    pass_to_pass: set[str]
    solved: CommandResult


class Trial:
    """One candidate as an experiment of its own, run with the very code that will check an agent's work."""

    def __init__(self, experiment: Experiment, folder: Path, installations: FolderCache[Installation]) -> None:
        secrets = Secrets(experiment)
        unreadable = hidden_paths(experiment, Path(experiment.source).with_name("results"), folder.parent)
        context = AgentContext(experiment, secrets, unreadable, None, lambda _: None, lambda: None)
        self.workspaces = PreparedWorkspaces(folder, experiment, secrets, installations)
        self.checks = CheckWorkspaces(context, self.workspaces)
        self.variants = list(experiment.variants.values())
        self.prompt: Prompt = next(iter(experiment.prompts.values()))
        [check] = experiment.scoring.checks[self.prompt.id]
        self.check = check.model_copy(update={"must_pass": []})  # which reads the report, and requires nothing

    async def compare(self, proof: Proof) -> None:
        """Fill in the proof's tests. With two variants, each has one round, so that no test depends on them."""
        first = await self._round(self.variants[0], proof)
        if not first.fail_to_pass:
            raise DroppedError(PASS_BEFORE) if first.solved.succeeded else DroppedError(FAIL_AFTER, first.solved.output)
        second = await self._round(self.variants[-1], proof)
        proof.fail_to_pass = sorted(first.fail_to_pass & second.fail_to_pass)
        proof.pass_to_pass = sorted(first.pass_to_pass & second.pass_to_pass)
        if not proof.fail_to_pass:
            raise DroppedError(FLAKY)

    async def _round(self, variant: Variant, proof: Proof) -> Round:
        """Run the tests with the change, and then without it."""
        started = time.monotonic()
        try:
            [solved] = await self.checks.on_solved(variant, self.prompt, [self.check])
        except AgentError as error:
            raise DroppedError(UNUSABLE, str(error)) from None
        proof.has_report = proof.has_report or solved.passed_tests is not None
        after = _passed(solved, proof)
        if not after:
            return Round(set(), set(), solved)
        seconds = max(MIN_SECONDS_FOR_A_HANG, 5 * (time.monotonic() - started))  # the change may fix a hang
        check = self.check.model_copy(update={"minutes": min(self.check.minutes, seconds / 60)})
        [idle] = await self.checks.on_rebuilt(variant, self.prompt, WorkspaceChanges(), [check])
        before = _passed(idle, proof)
        return Round(after - before, after & before, solved)


def _passed(outcome: CommandResult, proof: Proof) -> set[str]:
    """Collect the tests that passed. Without a report, each file stands for its tests."""
    if outcome.missing:
        raise DroppedError(COULD_NOT_RUN, outcome.missing)
    passed: Collection[str] = outcome.passed_tests or ()
    if not proof.has_report and outcome.succeeded:
        passed = proof.commands.test_files
    return set(passed)
