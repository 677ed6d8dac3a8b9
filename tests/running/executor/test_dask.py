"""A real scheduler and worker processes on loopback. Only the workers have a key."""

import json
import os
import signal
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from forked import Forked
from support import (
    KEY,
    MESSAGES,
    TWO,
    WITH_TOOLS,
    Heard,
    alive,
    contents,
    descendants,
    experiment,
    need_sandbox,
    start,
    text,
    tool,
    usage_headers,
    wait_for,
    write,
)

import bench
from bench.running.executor.dask.worker import LEASE_SECONDS
from bench.store.results import find_batch


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes, self.environment = folder, [], dict(os.environ)
        self.scheduler = self._start("scheduler", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        file = folder / "scheduler.json"
        self.address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]

    def _start(self, program, *options, env=None):
        arguments = ["--host=127.0.0.1", *options, "--scheduler-file=scheduler.json"]
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            options = {"cwd": self.folder, "env": env or self.environment, "stdout": log, "stderr": log}
            self.processes.append(Forked(f"distributed.cli.dask_{program}", arguments, **options))
        return self.processes[-1]

    def add_workers(self, number, *options, **env):
        options = ("--no-nanny", "--dashboard-address=127.0.0.1:0", "--no-dashboard", "--nthreads=2", *options)
        workers = [self._start("worker", *options, env=self.environment | env) for _ in range(number)]
        logs = [self.folder / f"{self.processes.index(worker)}.log" for worker in workers]
        wait_for(lambda: all("Registered to" in log.read_text() for log in logs))
        return workers


@pytest.fixture
def cluster(api, tmp_path, monkeypatch):
    (folder := tmp_path / "elsewhere").mkdir()
    made = Cluster(folder)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    yield made
    for process in made.processes:
        process.kill()
        process.wait()


def test_inputs_travel_and_runs_checks_and_judgements_come_back(api, cluster):
    need_sandbox()
    workers = cluster.add_workers(2)
    write({"shop/app.py": "OLD\n", "rules.md": "A-RULE", "hidden.sh": "grep NEW app.py /tmp/only-there"})
    api.uses_tools(tool("Bash", command="cat made; echo NEW | tee /tmp/only-there > app.py"), then=f"the key is {KEY}")
    prompts = [{"input": "x", "workspace": "shop", "checks": {"command": "sh t.sh", "files": {"t.sh": "hidden.sh"}}}]
    variants = {"v": {"user_claude_md": "rules.md", "setup": "echo $PPID > made"}}
    loaded = bench.load(experiment(agent=WITH_TOOLS, variants=variants, prompts=prompts, samples=3))
    batch = bench.run(loaded, options=bench.Options(cluster=cluster.address))
    bench.judge(cluster=cluster.address)

    scores = bench.scores().groupby("metric")["value"].sum()
    assert {run.tool_calls[0].text for run in batch.runs()} == {str(worker.pid) for worker in workers}
    assert {run.text for run in batch.runs()} == {"the key is [secret]"}
    assert ("A-RULE" in api.requests[0].text, scores["passed"], "judge.prose_quality" in scores) == (True, 3, True)
    assert KEY.encode() not in b"".join(contents("results").values())
    assert (list(cluster.folder.rglob("runs")), list(Path(os.environ["TMPDIR"]).glob("bench-*/*"))) == ([], [])


def test_a_killed_worker_and_then_a_killed_coordinator_lose_nothing(api, cluster):
    first, second = cluster.add_workers(2)
    permits, answered = threading.Semaphore(6), Counter()

    def reply(request):
        permits.acquire(timeout=60)
        answered[request.prompt, request.get("system")] += 1

    def stored():
        return contents(next(Path("results").glob("*/runs")))

    api.script = reply
    file = experiment(agent=MESSAGES, variants=TWO, prompts=12)
    with start("run", file, "--cluster", cluster.address) as process:
        wait_for(lambda: len(api.requests) == 10 and len(stored()) == 6)
        assert api.most_open == 4
        first.kill()
        permits.release(8)  # the first two go to the dead worker's calls
        wait_for(lambda: len(api.requests) == 16 and len(stored()) == 12)
        wait_for(lambda: sum(one.state == "failed" for one in find_batch(None).attempts()) == 2)
        process.send_signal(signal.SIGKILL)
    before, seen = stored(), len(api.requests)
    permits.release(1000)
    batch = bench.run(file, options=bench.Options(cluster=cluster.address))

    assert (len(stored()), stored().items() >= before.items(), len(api.requests) - seen) == (24, True, 12)
    assert Counter(one.state for one in batch.attempts()) == {"done": 24, "failed": 2, "started": 2}
    assert len(batch.attempts()) == len(api.requests)
    assert second.poll() is None


def test_a_worker_ends_its_agents_once_the_coordinator_is_gone(api, cluster):
    short_lease = "from bench.running.executor.dask import worker; worker.LEASE_SECONDS = 2.5"
    [worker] = cluster.add_workers(1, f"--preload={short_lease}")
    api.script = lambda request: api.hang()
    with start("run", experiment(), "--cluster", cluster.address) as process:
        wait_for(lambda: api.requests)
        agents = descendants(worker)
        process.kill()

    assert agents
    wait_for(lambda: not alive(agents), 10)
    assert LEASE_SECONDS < 10  # as docs/cluster.md promises


def test_budgets_looks_and_quota_hold_and_swapping_is_refused(api, cluster):
    [worker] = cluster.add_workers(1)
    options = bench.Options(cluster=cluster.address)
    api.script = lambda request: "word " * (int(request.prompt.split()[1]) % 3 + (5 if request.get("system") else 90))
    keys = {"agent": MESSAGES, "variants": TWO, "prompts": 40, "primary": "words_per_turn"}

    assert len(list(bench.run(experiment(**keys, stopping="sequential"), options=options).runs())) == 20
    with pytest.raises(bench.Stopped, match=r"budget of \$0.0050.*--cluster="):
        bench.run(experiment(**keys, budget_usd=0.005), new=True, options=options)
    started = len(api.requests)
    talk = [{"input": [f"turn {number}" for number in range(20)]}]
    with pytest.raises(bench.Stopped, match="budget"):
        bench.run(experiment(agent=MESSAGES, prompts=talk, budget_usd=0.001), new=True, options=options)
    [stopped] = find_batch(None).attempts()
    assert (len(api.requests) - started, stopped.state, stopped.cost_usd > 0.001) == (1, "failed", True)
    with pytest.raises(bench.InputError, match="isolation: swap"):
        bench.run(
            experiment(isolation="swap", variants={"v": {"user_claude_md": text("x")}}), new=True, options=options
        )

    worker.kill()
    cluster.add_workers(1, ANTHROPIC_API_KEY="", CLAUDE_CODE_OAUTH_TOKEN="made-up-token-0123456789")
    api.headers, started = lambda request: usage_headers(week=0.95), len(api.requests)
    with pytest.raises(bench.Stopped, match="95% of the weekly quota"):
        bench.run(experiment(prompts=5), new=True, options=options)
    assert len(api.requests) - started == 1


def test_a_worker_that_joins_with_no_key_is_left_out(api, cluster):
    cluster.add_workers(1)
    go_on, heard = threading.Event(), Heard()
    api.script = lambda request: (go_on.wait(30) and time.sleep(0.2 * ("Going on without" not in heard))) or None
    joining = threading.Thread(
        target=lambda: (wait_for(lambda: api.requests), cluster.add_workers(1, ANTHROPIC_API_KEY=""), go_on.set())
    )
    joining.start()
    batch = bench.run(
        experiment(agent=MESSAGES, prompts=60), options=bench.Options(cluster=cluster.address), observer=heard
    )

    assert (len(list(batch.runs())), "Going on without the worker" in heard) == (60, True)


def test_a_lost_scheduler_stops_the_batch(api, cluster, monkeypatch):
    monkeypatch.setattr("bench.running.executor.dask.coordinator.CONNECT_SECONDS", 2)
    cluster.add_workers(1)
    api.script = lambda request: cluster.scheduler.kill() or time.sleep(1)
    with pytest.raises(bench.Stopped, match="scheduler is gone"):
        bench.run(experiment(agent=MESSAGES, prompts=5), options=bench.Options(cluster=cluster.address))
