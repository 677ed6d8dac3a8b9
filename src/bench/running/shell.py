"""Running the experiment's own shell commands: `setup`, and `command` checks."""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.agents.processes import MARK, end_processes
from bench.agents.sandbox import BUBBLEWRAP, toolchains_within, why_no_sandbox
from bench.experiment.schema.experiment import Sandbox
from bench.experiment.secrets import Secrets

KEPT_OUTPUT_BYTES = 4000
KEY_STORES = (".ssh", ".aws", ".azure", ".gnupg", ".config/gcloud", ".vault-token")  # Claude Code hides these too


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


def confinement(folder: Path, sandbox: Sandbox | bool, unreadable: Sequence[Path]) -> list[str]:
    """The start of a command line that holds code to the bounds of the agent that wrote it."""
    if not sandbox or why_no_sandbox():
        return []
    extra = sandbox if isinstance(sandbox, Sandbox) else Sandbox()
    hidden = [*unreadable, *(path.resolve() for name in KEY_STORES if (path := Path.home() / name).exists())]
    writable = [str(folder), *extra.write]
    readable = [*map(str, toolchains_within(hidden)), *extra.read]
    if sys.platform == "darwin":
        rules = ["(version 1) (allow default) (deny file-write*)"]
        for rule, paths in (
            ("deny file-read-data", hidden),
            ("allow file-read-data", readable + writable),
            ("allow file-write*", ["/dev", *writable]),
        ):
            rules += [f"({rule} (subpath {json.dumps(str(path), ensure_ascii=False)}))" for path in paths]
        if not extra.network:
            rules.append('(deny network-outbound (remote ip)) (allow network* (remote ip "localhost:*"))')
        return ["sandbox-exec", "-p", " ".join(rules)]
    mounts = [("--tmpfs", path) if path.is_dir() else ("--ro-bind", "/dev/null", path) for path in hidden]
    words = [str(word) for mount in mounts for word in mount]
    for option, opened in (("--ro-bind-try", readable), ("--bind-try", writable)):
        words += [word for path in opened for word in (option, path, path)]
    return [*BUBBLEWRAP, "--cap-drop", "ALL", *words, *(["--share-net"] if extra.network else [])]
