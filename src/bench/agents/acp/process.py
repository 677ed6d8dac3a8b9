"""Starts an agent's process, and passes on only the lines of its output that look like protocol messages."""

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
    junk: bytes = b""  # the last line of output that was no message

    def output_tail(self) -> str:
        """Return the end of what the agent printed, for an error message."""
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
    filtering = asyncio.create_task(_filter_messages(child.stdout, process))
    try:
        yield process
    finally:
        end_processes(folder, group=child.pid)
        filtering.cancel()
        await asyncio.wait([filtering])
        with suppress(TimeoutError):
            await asyncio.wait_for(child.communicate(), 5)


async def _filter_messages(output: asyncio.StreamReader, process: Process) -> None:
    """Drop the banners and logs that agents print. The library would answer each with an error."""
    try:
        async for line in output:
            message = MESSAGE.search(line) if b'"jsonrpc"' in line else None
            if message:  # junk with no newline may precede it
                process.messages.feed_data(line[message.start() :])
            else:
                process.junk = line.strip()[:KEPT_BYTES] or process.junk
            await asyncio.sleep(0)  # a flood mustn't hold up the other runs
    except ValueError:
        process.junk = b"it printed a line with no end"
    finally:
        process.messages.feed_eof()
