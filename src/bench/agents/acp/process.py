"""An agent's process, from which only what may be a message gets through."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.agents.acp.launch import Launch
from bench.agents.host.processes import end_processes
from bench.store.records import MAX_TRANSCRIPT_BYTES

KEPT_BYTES = 400
MESSAGE = re.compile(rb'\{\s*"(?:jsonrpc|id|method|params|result|error)"')


@dataclass
class Process:
    requests: asyncio.StreamWriter
    messages: asyncio.StreamReader
    errors: Path
    junk: bytes = b""

    def output_tail(self) -> str:
        with self.errors.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - KEPT_BYTES))
            return (file.read().strip() or self.junk).decode(errors="replace") or "it said nothing"


@asynccontextmanager
async def started(launch: Launch, folder: Path) -> AsyncIterator[Process]:
    with (folder / "errors").open("wb") as errors:
        child = await asyncio.create_subprocess_exec(
            *launch.command,
            cwd=folder / "workspace",
            env=launch.env,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=errors,
            limit=MAX_TRANSCRIPT_BYTES,
            start_new_session=True,  # or Ctrl+C would reach the agent first
        )
    assert child.stdin and child.stdout
    process = Process(child.stdin, asyncio.StreamReader(), folder / "errors")
    sifting = asyncio.create_task(_sift(child.stdout, process))
    try:
        yield process
    finally:
        end_processes(folder, group=child.pid)
        sifting.cancel()
        await asyncio.wait([sifting])
        with suppress(TimeoutError):
            await asyncio.wait_for(child.communicate(), 5)


async def _sift(output: asyncio.StreamReader, process: Process) -> None:
    """Agents print banners and logs, each of which the library would answer with an error."""
    try:
        async for line in output:
            if b'"jsonrpc"' in line and (start := MESSAGE.search(line)):  # junk with no newline may precede it
                process.messages.feed_data(line[start.start() :])
            else:
                process.junk = line.strip()[:KEPT_BYTES] or process.junk
            await asyncio.sleep(0)  # a flood mustn't hold up the other runs
    except ValueError:
        process.junk = b"it printed a line with no end"
    finally:
        process.messages.feed_eof()
