"""Running the experiment's own shell commands: `setup`, and `command` checks."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.agents.processes import MARK, end_processes
from bench.agents.protocol import Fault
from bench.agents.temporary import temporary_folder
from bench.experiment.secrets import Secrets

KEPT_OUTPUT_BYTES = 4000
STEP_MINUTES = 30


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    output: str  # its end
    withheld: Sequence[str] = ()  # variables that it may have needed


async def run_shell(
    command: str, folder: Path, env: Mapping[str, str], secrets: Secrets, minutes: float, prefix: Sequence[str] = ()
) -> Outcome:
    """Run in `folder`/workspace. Nothing that it starts outlives it."""
    with (folder / "output").open("w+b") as output:  # not a pipe, which a background child would hold open
        process = await asyncio.create_subprocess_exec(
            *prefix,
            *("sh", "-c", command),
            cwd=folder / "workspace",
            env={**env, MARK: str(folder), "TMPDIR": str(temporary_folder(folder))},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        note = ""
        try:
            await asyncio.wait_for(process.wait(), minutes * 60)
        except TimeoutError:
            note = f"\n[stopped after {minutes:g} minutes]"
        finally:
            end_processes(folder)
            await process.wait()
        output.seek(max(0, os.fstat(output.fileno()).st_size - 4 * KEPT_OUTPUT_BYTES))  # scrub first, then cut
        text = secrets.scrub_bytes(output.read())[-KEPT_OUTPUT_BYTES:].decode(errors="replace")
    return Outcome(process.returncode == 0, text.strip() + note)


async def shell_step(
    what: str, command: str, folder: Path, secrets: Secrets, env: Mapping[str, str] | None = None
) -> None:
    """Run a step in preparing a workspace, by default in bench's own environment less its secrets."""
    if env is None:
        env = {name: value for name, value in os.environ.items() if name not in (*secrets.variables, "GIT_DIR")}
    outcome = await run_shell(command, folder, env, secrets, STEP_MINUTES)
    if not outcome.succeeded:
        raise Fault("set_up", f"{what} failed: {outcome.output[-500:] or 'no output'}")
