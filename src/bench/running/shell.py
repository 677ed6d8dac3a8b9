"""Running the experiment's own shell commands: `setup`, and `command` checks."""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.agents.processes import MARK, end_processes
from bench.agents.sandbox import BUBBLEWRAP, why_no_sandbox
from bench.experiment.schema import Sandbox
from bench.experiment.secrets import Secrets

KEPT_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    output: str  # its end


async def run_shell(command: str, folder: Path, secrets: Secrets, minutes: float, sandbox: Sandbox | bool) -> Outcome:
    """Run in `folder`/workspace, without the user's secrets. Nothing that it starts outlives it."""
    (temporary := folder / "shell").mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if name not in secrets.variables and name != "GIT_DIR"}
    with (temporary / "output").open("w+b") as output:  # not a pipe, which a background child would hold open
        process = await asyncio.create_subprocess_exec(
            *_confinement(folder, sandbox),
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
        output.seek(max(0, os.fstat(output.fileno()).st_size - KEPT_OUTPUT_BYTES))
        text = secrets.scrub_bytes(output.read()).decode(errors="replace")
    return Outcome(process.returncode == 0, text.strip() + note)


def _confinement(folder: Path, sandbox: Sandbox | bool) -> list[str]:
    if not sandbox or why_no_sandbox():
        return []
    extra = sandbox if isinstance(sandbox, Sandbox) else Sandbox()
    writable = [str(folder), *extra.write]
    if sys.platform == "darwin":
        paths = " ".join(f'(subpath (param "P{number}"))' for number in range(len(writable)))
        offline = (
            "" if extra.network else '(deny network-outbound (remote ip)) (allow network* (remote ip "localhost:*"))'
        )
        profile = (
            f'(version 1) (allow default) (deny file-write*) (allow file-write* (subpath "/dev") {paths}) {offline}'
        )
        return ["sandbox-exec", *(f"-DP{number}={path}" for number, path in enumerate(writable)), "-p", profile]
    binds = [word for path in writable for word in ("--bind-try", path, path)]
    return [*BUBBLEWRAP, "--cap-drop", "ALL", *binds, *(["--share-net"] if extra.network else [])]
