"""Cleans up after a bench that was killed. `scratch.guarded_folder` starts it."""

import sys
from pathlib import Path

from bench.agents.host.processes import end_processes


def clean_up(folder: Path) -> None:
    end_processes(folder)  # first, and before slower imports: agents go on spending
    from bench.running.executor import swap
    from bench.running.workspace import scratch

    try:
        swap.recover(leave_note=True)
    finally:
        scratch.clear(folder)


if __name__ == "__main__":
    clean_up(Path(sys.argv[1]))
