"""A process that cleans up after bench. If its pipe closes with nothing written, bench was killed."""

import signal
import sys
from pathlib import Path


def watch(folder: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # `pkill -f bench` reaches this process too
        signal.signal(number, signal.SIG_IGN)
    if sys.stdin.buffer.read():
        return
    from bench.agents.host.processes import end_processes

    end_processes(folder)  # first, and before slower imports: agents go on spending
    from bench.running.executor import swap
    from bench.running.workspace import scratch

    try:
        swap.recover(leave_note=True)
    finally:
        scratch.clear(folder)


if __name__ == "__main__":
    watch(Path(sys.argv[1]))
