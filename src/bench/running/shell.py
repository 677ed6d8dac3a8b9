"""Running the experiment's own shell commands: `setup`, and `command` checks."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.agents.processes import MARK, end_processes
from bench.agents.protocol import Fault
from bench.experiment.secrets import Secrets

KEPT_OUTPUT_BYTES = 4000
STEP_MINUTES = 30


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    output: str  # its end


async def run_shell(
    command: str, folder: Path, secrets: Secrets, minutes: float, prefix: Sequence[str] = ()
) -> Outcome:
    """Run in `folder`/workspace, without the user's secrets. Nothing that it starts outlives it."""
    (temporary := folder / "shell").mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if name not in secrets.variables and name != "GIT_DIR"}
    with (temporary / "output").open("w+b") as output:  # not a pipe, which a background child would hold open
        process = await asyncio.create_subprocess_exec(
            *prefix,
            *("sh", "-c", command),
            cwd=folder / "workspace",
            env=env | {MARK: str(folder), "TMPDIR": str(temporary)},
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


async def shell_step(what: str, command: str, folder: Path, secrets: Secrets) -> None:
    """A step in preparing a workspace."""
    outcome = await run_shell(command, folder, secrets, STEP_MINUTES)
    if not outcome.succeeded:
        raise Fault("set_up", f"{what} failed: {outcome.output[-300:] or 'no output'}")
