"""Running the experiment's own shell commands: `setup`, and `command` checks."""

import asyncio
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.agents.host.processes import MARK, end_processes
from bench.agents.host.temporary import temporary_folder
from bench.agents.protocol import AgentError
from bench.experiment.secrets.placeholders import Secrets

KEPT_OUTPUT_BYTES = 4000
STEP_MINUTES = 30


@dataclass(frozen=True)
class CommandResult:
    succeeded: bool
    output: str  # only its end
    status: int | None = None  # None if it timed out
    withheld: Sequence[str] = ()  # variables that it may have needed
    missing: str | None = None  # why it says nothing of the agent's work
    program: str | None = None  # the program that doesn't exist, if that is why
    passed_tests: Collection[str] | None = None  # by the runner's report, if the check asked for that and there is one

    @classmethod
    def unknown(cls, reason: str) -> "CommandResult":
        return cls(False, "", missing=reason)


async def run_shell(
    command: str, folder: Path, env: Mapping[str, str], secrets: Secrets, minutes: float, prefix: Sequence[str] = ()
) -> CommandResult:
    """Run in `folder`/workspace, in bash as the agent's commands are. Nothing that it starts outlives it."""
    with (folder / "output").open("w+b") as output:  # not a pipe, which a background child would hold open
        process = await asyncio.create_subprocess_exec(
            *prefix,
            *(shutil.which("bash") or "/bin/bash", "-c", secrets.reveal(command)),
            cwd=folder / "workspace",
            env={**env, MARK: str(folder), "TMPDIR": str(temporary_folder(folder))},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        status = None
        try:
            with suppress(TimeoutError):
                status = await asyncio.wait_for(process.wait(), minutes * 60)
        finally:
            end_processes(folder, group=process.pid)
            await process.wait()
        output.seek(max(0, os.fstat(output.fileno()).st_size - 4 * KEPT_OUTPUT_BYTES))  # scrub first, then cut
        text = secrets.scrub_bytes(output.read())[-KEPT_OUTPUT_BYTES:].decode(errors="replace").strip()
    if status is None:
        text = f"{text}\n[stopped after {minutes:g} minutes]".strip()
    return CommandResult(status == 0, text, status)


async def shell_step(
    what: str, command: str, folder: Path, secrets: Secrets, env: Mapping[str, str] | None = None
) -> None:
    """Run a step in preparing a workspace, by default in bench's own environment less its secrets."""
    if env is None:
        env = {name: value for name, value in os.environ.items() if name not in (*secrets.variables, "GIT_DIR")}
    outcome = await run_shell(command, folder, env, secrets, STEP_MINUTES)
    if not outcome.succeeded:
        raise AgentError("set_up", f"{what} failed: {outcome.output[-500:] or 'no output'}")
