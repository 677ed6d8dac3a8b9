"""Running a run's checks in its folder, and telling the agent's failure from the machine's or the check's own."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bench.agents.host.paths import is_within
from bench.agents.host.proxy import open_proxy
from bench.agents.host.sandbox import Confinement, is_confining, why_no_sandbox
from bench.agents.host.shell_environment import for_checks, program_folders, variables_needed
from bench.agents.host.temporary import temporary_folder
from bench.agents.host.write_files import remove, write_tree
from bench.agents.protocol import AgentContext
from bench.content.files import MB, BlobStore
from bench.experiment.model import Check, Prompt, Variant
from bench.experiment.schema.experiment import Sandbox
from bench.running.workspace import existing_tests
from bench.running.workspace.runner_reports import REPORT_VARIABLE, passed_tests, report_file
from bench.running.workspace.shell import CommandResult, run_shell
from bench.text import excerpt, listing

ROOM_FOR_A_CHECK = 5 * MB
CANT_START = (126, 127)  # a shell's statuses for a program that can't be run, or isn't there
KILLED = (-9, -15, 128 + 9, 128 + 15)
SAYS_KILLED = re.compile(r"(?m)(?:: +\d+|\]) Killed\b|^Killed$|\] Error 137$|signal: (?:killed|9, SIGKILL)")
KILLS_ITS_OWN = re.compile(r"\btimeout\b")
SAYS_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|ENOSPC", re.IGNORECASE)
SAYS_NO_COMMAND = re.compile(r": (\S+): command not found")
SAYS_NOT_FOUND = re.compile(r": (\S+): (?:(?:command )?not found|No such file or directory|Permission denied)")


@dataclass
class Checker:
    """`folder` holds the workspace and the home as the agent left them, and `original` the workspace as it found it."""

    context: AgentContext
    variant: Variant
    prompt: Prompt
    folder: Path
    original: Path
    solution_changes: Collection[str] = ()

    async def run_checks(self, checks: Sequence[Check]) -> list[CommandResult]:
        """Run the checks. Each gets the same files at the same path, whatever an earlier one wrote."""
        outcomes = {index: self._check_file(check) for index, check in enumerate(checks) if not check.command}
        commands = [index for index, check in enumerate(checks) if check.command]
        for index in commands:
            if index == commands[-1]:  # no later check needs the files
                outcomes[index] = await self._check_command(checks[index])
            else:
                outcomes[index] = await self._check_command_and_restore(checks[index])
        return [outcomes[index] for index in range(len(checks))]

    async def _check_command_and_restore(self, check: Check) -> CommandResult:
        problem = await asyncio.to_thread(self._save)
        if problem:
            return CommandResult.unknown(f"copying its workspace failed: {problem}")
        outcome = await self._check_command(check)
        await asyncio.to_thread(self._put_back)
        return outcome

    @property
    def _parts(self) -> list[Path]:
        return [self.folder / "workspace", self.folder / "home", temporary_folder(self.folder)]

    def _save(self) -> str | None:
        """Copy the run's files aside. Return the error, if that fails."""
        saved = self.folder / "saved"
        remove(saved)
        saved.mkdir()
        done = subprocess.run(["cp", "-a", *self._parts, saved], capture_output=True, text=True, errors="replace")
        return done.stderr.strip()[-200:] if done.returncode else None

    def _put_back(self) -> None:
        for part in self._parts:
            remove(part)
            shutil.move(self.folder / "saved" / part.name, part)

    async def _check_command(self, check: Check) -> CommandResult:
        assert check.command
        agent = self.variant.agent
        if agent.sandbox and agent.tools != [] and why_no_sandbox():
            return CommandResult.unknown(f"it would have run unconfined: {why_no_sandbox()}")
        root = self.folder / "workspace"
        secrets = self.context.secrets
        if check.files and check.must_pass is not None:
            await asyncio.to_thread(existing_tests.remove_new_go_tests, root, self.original)
        if check.files:
            await asyncio.to_thread(existing_tests.restore, root, self.original, self.solution_changes, secrets)
            await asyncio.to_thread(write_tree, check.files, root, self.context.experiment.contents, secrets)
        remove(report_file(self.folder))  # the agent may have left one
        outcome = await self.run(check.command, check.minutes)
        if outcome.status is None:  # a timeout counts against the agent's code
            return outcome
        if check.must_pass is not None:
            outcome = _by_its_tests(outcome, check.must_pass, await asyncio.to_thread(passed_tests, self.folder))
        if outcome.succeeded:
            return outcome
        if outcome.output.startswith(("bwrap: ", "sandbox-exec: ")):
            return CommandResult.unknown(f"its sandbox failed: {outcome.output[:200]}")
        if SAYS_DISK_FULL.search(outcome.output) or shutil.disk_usage(self.folder).free < ROOM_FOR_A_CHECK:
            return CommandResult.unknown("the disk that holds TMPDIR was full")
        was_killed = outcome.status in KILLED or SAYS_KILLED.search(outcome.output)
        if was_killed and not KILLS_ITS_OWN.search(check.command):
            return CommandResult.unknown("it was killed, perhaps for lack of memory")
        return outcome

    async def run(self, command: str, minutes: float) -> CommandResult:
        """Run a command with the rights and variables of the agent's shell."""
        experiment = self.context.experiment
        secrets = self.context.secrets
        sandbox = self.variant.agent.sandbox
        prefix = []
        shell = for_checks(experiment, self.variant, self.prompt, self.folder, secrets)
        async with open_proxy(self.folder, Sandbox.of(sandbox).network):
            if is_confining(sandbox):
                programs = program_folders(experiment)
                prefix = Confinement.of_a_run(self.folder, sandbox, self.context.unreadable, programs).command()
            env = shell.applied_to(os.environ) | {REPORT_VARIABLE: str(report_file(self.folder))}
            outcome = await run_shell(command, self.folder, env, secrets, minutes, prefix)
        if outcome.succeeded:
            return outcome
        return replace(outcome, withheld=variables_needed(shell.withheld, command, outcome.output))

    async def lacks(self, program: str) -> bool:
        name = shlex.quote(program)
        command = f"test -x {name}" if "/" in program else f"command -v -- {name}"
        outcome = await self.run(command, minutes=1)
        return outcome.status == 1

    def has_touched_tests(self) -> bool:
        return bool(existing_tests.originals(self.folder / "workspace", self.original, BlobStore()))

    def _check_file(self, check: Check) -> CommandResult:
        name = check.file_contains.path if check.file_contains else check.file_exists
        path = self.folder / "workspace" / (name or "")
        if not os.access(path, os.F_OK):
            return CommandResult(False, "no such file")
        if check.file_contains is None:  # it may be a link to a program, as in a virtual environment
            return CommandResult(True, "")
        if not (is_within(path.resolve(), self._parts) and path.is_file() and os.access(path, os.R_OK)):
            return CommandResult(False, "it isn't a readable file in the workspace")
        wanted = check.file_contains.text
        newline = "" if "\r" in wanted else None  # line ends matter only if the text spells them out
        with path.open(encoding="utf-8", errors="replace", newline=newline) as file:
            if wanted in file.read():
                return CommandResult(True, "")
        return CommandResult(False, "the text isn't in the file")


def _by_its_tests(outcome: CommandResult, required: Sequence[str], passed: set[str] | None) -> CommandResult:
    """Decide by the tests that must pass. Others may fail, as they may with the solution too."""
    outcome = replace(outcome, passed_tests=passed)
    if not required:
        return outcome
    lacking = [name for name in required if name not in (passed or ())]
    if not lacking:
        return replace(outcome, succeeded=True, withheld=())
    reason = "no test was reported" if passed is None else f"these tests didn't pass: {excerpt(listing(lacking), 600)}"
    return replace(outcome, succeeded=False, output=f"{outcome.output}\n[{reason}]".strip())


def programs_blamed(check: Check, outcome: CommandResult) -> list[str]:
    """List the programs that a failed check names itself and may not have found. The agent may yet make a `./x`."""
    if not check.command or outcome.succeeded or outcome.missing:
        return []
    words = re.findall(r"[^\s;&|()'\"`]+", check.command)
    if outcome.status in CANT_START:
        suspects = SAYS_NOT_FOUND.findall(outcome.output)
        with suppress(ValueError, StopIteration):
            suspects.append(next(word for word in shlex.split(check.command) if "=" not in word))
    elif "||" in check.command:  # it has a fallback
        return []
    else:  # as in a pipeline, whose status is that of its last program
        suspects = SAYS_NO_COMMAND.findall(outcome.output)
    named = [name for name in dict.fromkeys(suspects) if name in words and not re.search(r"[$~*]", name)]
    return [name for name in named if name.startswith("/") or "/" not in name]
