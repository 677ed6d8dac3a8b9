"""Times each command against a simulated endpoint. Compare figures only within one run.

python benchmarks/speed.py [PART...]
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import inputs
import peers
from rig import BENCH, MODEL, rig, timed, write_experiment

from bench.agents.host.sandbox import why_no_sandbox
from bench.agents.simulated.server import SimulatedServer, encode
from bench.store.results import find_batch

MESSAGES = {"kind": "messages", "model": MODEL}
ROUNDS = 5


class Adjustable(SimulatedServer):
    latency, paragraphs, calls = 0, 0, 0

    def answer(self, exchange, request):
        self.calls += 1
        time.sleep(self.latency)
        if self.paragraphs and "output_config" not in request:
            exchange.send(encode(request, [{"type": "text", "text": inputs.long_reply(self.calls, self.paragraphs)}]))
        else:
            super().answer(exchange, request)


ENDPOINT = Adjustable()


def show(what, *command):
    seconds, megabytes = timed(*command)
    print(f"  {what}: {seconds:.2f} s, {megabytes:.0f} MB")
    return seconds


@contextmanager
def making(calls):
    """So that a tool can't look quick by failing."""
    before = ENDPOINT.calls
    yield
    assert ENDPOINT.calls - before >= calls


def side_by_side(tools, calls, rounds):
    """Each tool's times, from alternating rounds."""
    times = {name: [] for name in tools}
    for name in list(tools) * rounds:
        with making(calls):
            times[name].append(tools[name]())
    for name, own in times.items():
        ratios = sorted(ours / theirs for ours, theirs in zip(times["bench"], own, strict=True))
        against = f"; bench takes {median(ratios):.2f} of that ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"  {name}: {median(own):.1f} s" + against * (name != "bench"))
    return {name: median(own) for name, own in times.items()}


def claude_code():
    """80 Claude Code runs, 4 at a time"""
    for sandboxed in (False,) if why_no_sandbox() else (True, False):
        print(f" sandbox {'on' if sandboxed else 'off'}")
        file = write_experiment("cc", 20, 4, agent={"model": MODEL, "sandbox": sandboxed})
        tools = {
            "bench": lambda file=file: timed(BENCH, "run", file, "--new", "-j4")[0],
            "floor": lambda sandboxed=sandboxed: peers.floor(80, 4, sandboxed),
        }
        if shutil.which("promptfoo"):
            tools["promptfoo"] = lambda sandboxed=sandboxed: peers.promptfoo_on_claude_code(80, 4, sandboxed)[0]
        if "promptfoo" in (times := side_by_side(tools, 80, ROUNDS)):
            share = (times["bench"] - times["floor"]) / (times["promptfoo"] - times["floor"])
            print(f"  bench's overhead is {share:.2f} of promptfoo's")


def latency():
    """80 Claude Code runs, 2 s of latency, each tool's default concurrency"""
    ENDPOINT.latency, file, sandboxed = 2, write_experiment("cc", 20, 4), not why_no_sandbox()
    tools = {"bench": lambda: timed(BENCH, "run", file, "--new")[0]}
    if shutil.which("promptfoo"):
        tools["promptfoo"] = lambda: peers.promptfoo_on_claude_code(80, None, sandboxed)[0]
    side_by_side(tools, 80, 1)


def messages():
    """Messages API runs, 16 at a time"""
    file = write_experiment("many", 2500, 4, agent=MESSAGES)
    tools = {
        "bench": (10_000, lambda: timed(BENCH, "run", file)),
        "promptfoo": (10_000, lambda: peers.promptfoo_on_messages(10_000, 16)),
        "inspect": (2000, lambda: peers.inspect_on_messages(2000, 16)),
    }
    rates = {}
    for name, (runs, work) in tools.items():
        if name == "bench" or shutil.which(name):
            with making(runs):
                seconds, megabytes = work()
            rates[name] = runs / seconds
            print(
                f"  {name}, {runs:,} runs: {rates[name]:.0f} a second, {megabytes:.0f} MB; "
                f"ratio {rates['bench'] / rates[name]:.1f}"
            )


def each_command(file):
    for step in ("run", "run again", "judge", "report", "report again", "status", "export", "plan"):
        command = step.split()[0]
        show(step, BENCH, command, *[file] * (command in ("run", "plan")))
    show("export --format judge", BENCH, "export", "--format=judge")
    show("report --all", BENCH, "report", "--all")
    show("calibrate --export", BENCH, "calibrate", "--export=pairs.csv")
    show("bench.scores()", sys.executable, "-c", "import bench; bench.scores()")
    batch = find_batch(None)
    print(f"  the report's page: {Path('reports', batch.id, 'index.html').stat().st_size / 1e6:.1f} MB")
    return batch


def each_page(batch):
    planned_run = batch.plan[-1]
    tabs = (
        "",
        "/runs",
        "/runs?search=step+explanation&page=9",
        f"/run?key={planned_run.key}",
        f"/prompt?id={planned_run.prompt}",
    )
    paths = ["", *(f"batches/{batch.id}{tab}" for tab in (*tabs, "/report", "/rank", "/agreement"))]
    command = [BENCH, "serve", "--port=0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        address, times = server.stdout.readline().strip(), {path: [] for path in paths}
        for path in paths * 4:
            start = time.perf_counter()
            urlopen(address + path).read()
            times[path].append(time.perf_counter() - start)
        server.terminate()
    first, slowest = max(own[0] for own in times.values()), max(times, key=lambda path: median(times[path][1:]))
    name = slowest.removeprefix(f"batches/{batch.id}") or "progress" if slowest else "home"
    print(f"  serve: first load up to {first:.1f} s; then the slowest page ({name}) {median(times[slowest][1:]):.2f} s")


def sizes(*runs):
    """Each command, by the size of the batch"""
    for size in runs or (80, 1000, 10_000):
        print(f" {size:,} runs")
        with chdir(new_folder(f"size-{size}")):
            each_page(each_command(write_experiment("sized", size // 4, 4, agent=MESSAGES)))


def huge():
    """The same at 100,000 runs"""
    sizes(100_000)


def shapes():
    """Other shapes of batch, with replies in several languages"""
    turns = [{"id": f"p{n}", "input": [f"第{n}个问题, часть {turn}" for turn in range(30)]} for n in range(10)]
    cases = {
        "30 variants × 50 prompts": (8, 50, 30, {}),
        "200 runs of 100 KB": (1500, 50, 4, {}),
        "40 runs of 30 turns": (8, 10, 4, {"prompts": turns}),
    }
    for name, (ENDPOINT.paragraphs, prompts, variants, keys) in cases.items():
        print(f" {name}")
        with chdir(new_folder(name.split()[0])):
            file = write_experiment("shaped", prompts, variants, agent=MESSAGES)
            Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | keys))
            each_page(each_command(file))


def small():
    """Commands that should answer at once"""
    commands = {"--help": (BENCH, "--help"), "floor (importing typer)": (sys.executable, "-c", "import typer")}
    commands |= {f"{name} --help": (name, "--help") for name in ("promptfoo", "inspect") if shutil.which(name)}
    for name, command in commands.items():
        print(f"  {name}: {median(timed(*command)[0] for _ in range(5)):.2f} s")
    timed(BENCH, "run", write_experiment("one", 20, 4, agent=MESSAGES), "--judge")
    for number in range(99):
        shutil.copytree(next(Path("results").glob("one-*")), f"results/copy-{number}")
    print(f"  status with 100 judged batches: {median(timed(BENCH, 'status')[0] for _ in range(5)):.2f} s")
    show("init", BENCH, "init", "own")
    show("ablate --dry-run", BENCH, "ablate", "own", "--dry-run", "--by=rule")
    Path("prompts.jsonl").write_text("\n".join(json.dumps({"id": n, "input": f"Why {n}?"}) for n in range(1000)))
    show("import of 1,000 prompts", BENCH, "import", "prompts.jsonl", "-o", "imported")
    Path("eval.yaml").write_text("prompt: Hello\nexpected_behavior: [Greets]")
    show("check of one file", "sh", "-c", f"{BENCH} check eval.yaml; [ $? -le 1 ]")
    show("doctor", "sh", "-c", f"{BENCH} doctor; [ $? -le 1 ]")
    show("demo", BENCH, "demo")


def workspaces():
    """A repository of 5,000 files"""
    inputs.write_repository("repository", 5000)

    def batch_of(samples, **prompt):
        file = write_experiment("repo", 1, 1, agent={"model": MODEL, "tools": []}, samples=samples)
        Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {"prompts": [{"input": "Hi"} | prompt]}))
        return timed(BENCH, "run", file, "--new", "-j1")[0]

    bare, (one, many) = [batch_of(n) for n in (1, 21)], (batch_of(n, workspace="repository") for n in (1, 21))
    copying = median(timed("cp", "-a", "repository", f"copy-{number}")[0] for number in range(5))
    print(f"  once, to freeze and prepare it: {one - bare[0]:.2f} s")
    print(
        f"  for each run, to copy, compare and remove it: {(many - one - bare[1] + bare[0]) / 20:.2f} s; "
        f"cp -a {copying:.2f} s"
    )


def cluster():
    """160 runs with 2 s of latency, on workers of 4 slots"""
    ENDPOINT.latency, file, times = 2, write_experiment("spread", 40, 4, agent=MESSAGES), {}
    with ExitStack() as stack:

        def start(*arguments):
            options = ("--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--scheduler-file=scheduler.json")
            process = subprocess.Popen([Path(BENCH).with_name("dask"), *arguments, *options], stderr=subprocess.PIPE)
            stack.callback(process.kill)
            next(line for line in process.stderr if b"Scheduler at" in line or b"Registered to" in line)

        start("scheduler", "--port=0")
        for workers in range(1, 5):
            start("worker", "--no-nanny", "--nthreads=4")
            if workers != 3:
                address = json.loads(Path("scheduler.json").read_text())["address"]
                times[workers] = timed(BENCH, "run", file, "--new", "--cluster", address)[0]
                print(f"  {workers}: {times[workers]:.1f} s, {times[1] / times[workers]:.2f} times as fast as one")


def mining():
    """1 GB of history"""
    inputs.write_history("history", 1)
    parse = "import glob, json\nfor name in glob.glob('history/*'):\n for line in open(name): json.loads(line)"
    show("floor (parsing each line)", sys.executable, "-c", parse)
    for what in ("prompts", "setpoints"):
        show(f"mine {what}", BENCH, "mine", what, "--from", "history")


def new_folder(name):
    Path(name).mkdir()
    return name


PARTS = (small, claude_code, latency, messages, sizes, shapes, workspaces, cluster, mining, huge)

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    by_name = {part.__name__.replace("_", "-"): part for part in PARTS}
    with rig(ENDPOINT):
        for name in sys.argv[1:] or by_name:
            print(by_name[name].__doc__)
            ENDPOINT.latency = ENDPOINT.paragraphs = 0
            with chdir(new_folder(name)):
                by_name[name]()
