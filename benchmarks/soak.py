"""Kills bench at random moments, and counts what was lost, repeated or left running. Exits 1 unless that is nothing.

python benchmarks/soak.py [KILLS]
"""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from rig import BENCH, rig, write_experiment

from bench.agents.simulated.server import SimulatedServer
from bench.store.results import find_batch

PROMPTS, VARIANTS, AT_ONCE = 6, 2, 4
WAYS = [
    (os.killpg, signal.SIGINT),
    (os.kill, signal.SIGTERM),
    (os.kill, signal.SIGHUP),
    (os.kill, signal.SIGKILL),
    (os.killpg, signal.SIGKILL),
]
FAULTS = ("user's files changed", "run files lost or changed", "finished work repeated", "orphans", "wrong totals")


class Counting(SimulatedServer):
    def __init__(self):
        super().__init__()
        self.calls = []

    def answer(self, exchange, request):
        text = json.dumps(request)
        is_judge = "You assess" in text
        variant = None if is_judge else "v" + re.search(r"VARIANT-(\d+)", text)[1]
        self.calls.append((variant, "p" + re.search(r"PROMPT-(\d+)", text)[1]))
        time.sleep(random.uniform(0, 0.3))
        super().answer(exchange, request)


def users_files():
    found = {path: path.lstat() for path in Path.home().glob(".claude/*CLAUDE*")}
    return {path: (path.read_bytes(), status.st_mode, status.st_mtime_ns) for path, status in found.items()}


def run_files():
    return {path: path.read_bytes() for path in Path("results").glob("*/runs/*.json")}


def judged_runs():
    return {judgement.run for judgement in find_batch(None).judgements} if run_files() else set()


def survivors(root):
    """Every other process that works in the soak's folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and str(root) in process.cwd() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def one_invocation(command, endpoint, root, rng, tally, times):
    """Start the command, and kill it unless it finishes first. Returns whether it finished."""
    files, runs, judged = users_files(), run_files(), judged_runs()
    endpoint.calls.clear()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([BENCH, *command], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    send, number = rng.choice(WAYS)
    try:
        process.wait(rng.uniform(0.1, 3.0))
    except subprocess.TimeoutExpired:
        send(process.pid, number)
        killed = time.monotonic()
        process.wait()
        times.setdefault(f"exit after {number.name}", []).append(time.monotonic() - killed)
        while time.monotonic() - killed < 5 and (survivors(root) or users_files() != files):
            time.sleep(0.02)
        times.setdefault("all restored and ended", []).append(time.monotonic() - killed)
        tally["kills"] += 1

    tally["orphans"] += len(survivors(root))
    tally["user's files changed"] += users_files() != files
    tally["run files lost or changed"] += not runs.items() <= run_files().items()
    finished = [json.loads(data) for data in runs.values()]
    done = {(run["variant"], run["prompt"]) for run in finished}
    tally["finished work repeated"] += sum(call in done for call in endpoint.calls)
    unjudged = Counter(run["prompt"] for run in finished if run["id"] not in judged)
    tally["finished work repeated"] += (Counter(p for v, p in endpoint.calls if v is None) - unjudged).total()
    tally["calls"] += len(endpoint.calls)
    return process.returncode == 0


def totals_are_right(calls):
    """Every run and judgement exists once, and the ledger has every call that reached the endpoint, at its cost."""
    batch = find_batch(None)
    runs, attempts = list(batch.runs()), {attempt.id: attempt for attempt in batch.attempts()}
    judgements = Counter((judgement.run, judgement.axis) for judgement in batch.judgements)
    return (
        len(runs) == PROMPTS * VARIANTS
        and list(judgements.values()) == [1] * len(runs) * 5
        and all(attempts[run.id].cost_usd == run.cost_usd for run in runs)
        and sum(attempt.cost_usd != 0 for attempt in attempts.values()) >= calls
    )


def soak(kills):
    rng, tally, times, endpoint = random.Random(0), Counter(), {}, Counting()
    with rig(endpoint) as root:
        (Path.home() / ".claude").mkdir()
        (Path.home() / ".claude/CLAUDE.md").write_text("The user's own file.")
        while tally["kills"] < kills:
            isolation, calls = ("private", "swap")[tally["batches"] % 2], tally["calls"]
            judge = {"kind": ("claude-code", "messages")[tally["batches"] // 2 % 2]}
            file = write_experiment("soak", PROMPTS, VARIANTS, isolation=isolation, judge=judge)
            for name, command in ((isolation, ["run", file]), ("judge", ["judge"])):
                before = tally["kills"]
                while not one_invocation([*command, f"-j{AT_ONCE}"], endpoint, root, rng, tally, times):
                    pass
                tally[f"kills in {name}"] += tally["kills"] - before
            tally["wrong totals"] += not totals_are_right(tally["calls"] - calls)
            tally["batches"] += 1
            shutil.rmtree("results")
    for name, number in sorted(tally.items()):
        print(f"{name}: {number}")
    for name, seconds in sorted(times.items()):
        print(f"{name}: at most {max(seconds):.2f} s")
    return any(tally[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(soak(int(sys.argv[1]) if sys.argv[1:] else 200))
