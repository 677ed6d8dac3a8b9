"""Signals, kills and sleep, with real processes."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest
from support import MESSAGES, WITH_TOOLS, alive, cli, contents, descendants, experiment, start, tool, wait_for

import bench
from bench.store.results import find_batch

UNCONFINED = WITH_TOOLS | {"sandbox": False, "allowed_tools": ["Bash"]}


def scratch():
    return list(Path(os.environ["TMPDIR"]).glob("bench-*/*"))


def sleepers():
    found = (process for process in psutil.process_iter(["name", "cwd"]) if process.info["name"] == "sleep")
    return [process for process in found if (process.info["cwd"] or "").startswith(os.environ["TMPDIR"])]


@pytest.mark.parametrize(
    ("number", "send", "status"),
    [
        (signal.SIGINT, os.killpg, 130),
        (signal.SIGTERM, os.kill, 130),
        (signal.SIGTSTP, os.killpg, 130),
        (signal.SIGKILL, os.kill, -9),
        (signal.SIGKILL, os.killpg, -9),
    ],
    ids=["ctrl-c", "term", "ctrl-z", "kill", "kill-group"],
)
def test_however_bench_ends_nothing_outlives_it_and_nothing_is_repeated(api, number, send, status):
    linger = tool("Bash", command="(env -i sleep 301 &); setsid sleep 302 & sleep 303")
    api.script = lambda request: "done" if len(api.requests) == 1 else linger
    process = start("run", experiment(agent=UNCONFINED, prompts=2), "-j", "1")
    wait_for(lambda: len(sleepers()) == 3)
    started = descendants(process) + sleepers()
    before = contents(find_batch(None).folder / "runs")
    send(process.pid, number)

    assert process.wait(10) == status
    wait_for(lambda: not alive(started) and not scratch(), seconds=10)
    assert "Traceback" not in process.communicate()[1]
    assert len(before) == 1
    assert len(api.requests) == 2

    api.script = lambda request: "done"
    after = contents(bench.run("experiment.yaml").folder / "runs")
    assert len(api.requests) == 3
    assert len(after) == 2
    assert before.items() <= after.items()


def test_if_the_watchdog_dies_too_the_next_start_clears_up(api):
    api.script = lambda request: api.hang()
    process = start("run", experiment())
    wait_for(lambda: api.requests)
    started = descendants(process)
    next(child for child in started if "bench.running.executor.watchdog" in child.cmdline()).kill()
    process.kill()
    process.communicate()
    assert scratch()

    api.script = lambda request: "done"
    bench.run("experiment.yaml")
    assert (alive(started), scratch()) == ([], [])


def test_a_second_bench_on_the_batch_is_refused(api):
    api.script = lambda request: api.hang()
    first = start("run", experiment(agent=MESSAGES))
    wait_for(lambda: api.requests)
    second, listed = cli("run", "experiment.yaml"), cli("status")
    api.closing.set()
    first.communicate()

    assert (first.returncode, second.returncode) == (0, 2)
    assert "another bench is working on" in second.stderr
    assert "running" in listed.stdout
    assert len(api.requests) == 1


def test_a_sleeping_machine_doesnt_turn_a_run_into_a_timeout(api):
    api.uses_tools(tool("Bash", command=f"cd {Path.home()}; touch started; until [ -e awake ]; do sleep 0.1; done"))
    process = start("run", experiment(agent=UNCONFINED, limits={"minutes": 0.075}))
    wait_for((Path.home() / "started").exists)
    process.send_signal(signal.SIGSTOP)
    time.sleep(5)
    process.send_signal(signal.SIGCONT)
    time.sleep(0.3)
    (Path.home() / "awake").touch()
    process.communicate()

    assert [run.ending for run in find_batch(None).runs()] == ["completed"]


def test_a_real_batch_holds_off_sleep_while_it_runs(api, tmp_path, monkeypatch):
    for name in ("systemd-inhibit", "caffeinate"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho $$ > {tmp_path}/pid\nexec cat\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    holders = []
    api.script = lambda request: holders.append(psutil.Process(int(wait_for((tmp_path / "pid").read_text))))
    (tmp_path / "pid").touch()
    bench.run(experiment(agent=MESSAGES))

    assert len(holders) == 1
    assert alive(holders) == []
