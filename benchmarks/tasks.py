"""Yield and time of `bench mine tasks` on clones of real repositories. Their install scripts run unconfined.

python benchmarks/tasks.py REPO...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import yaml
from rig import BENCH, timed


def plain_script(repository, prompts):
    """Seconds to make the same installations and test runs for the proved tasks, one by one in a plain checkout."""
    started = time.perf_counter()
    checkouts = {}

    def shell(command, folder):
        path = f"{folder}/.venv/bin:{folder}/node_modules/.bin:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "BENCH_TEST_REPORT": f"{folder}.report"}
        subprocess.run(["bash", "-c", command], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)

    for prompt in prompts:
        parent = prompt["workspace"]["revision"]
        commit = prompt["metadata"]["commit"]
        dependencies = prompt.get("dependencies") or {"setup": prompt.get("setup", "true"), "revision": parent}
        revision = dependencies["revision"]
        if revision not in checkouts:
            checkouts[revision] = Path(revision).resolve()
            subprocess.run(["git", "clone", "-q", "--shared", repository, revision], check=True)
            shell(f"git checkout -q {revision} && {dependencies['setup']}", checkouts[revision])
        [check] = prompt["checks"]
        tests = " ".join(path for path, source in check["files"].items() if source)
        for checkout in (f"git checkout -qf {commit}", f"git checkout -qf {parent}; git checkout {commit} {tests}") * 2:
            shell(f"{checkout}; {check['command']}", checkouts[revision])
    return time.perf_counter() - started


def measure(repository):
    mine = [BENCH, "mine", "tasks", repository, "-o", "suite", "--no-rewrite"]
    seconds, megabytes = timed(*mine)
    mined = json.loads(subprocess.run([*mine, "--json"], capture_output=True, check=True).stdout)
    plan = json.loads(subprocess.run([BENCH, "plan", "suite/experiment.yaml", "--json"], capture_output=True).stdout)
    unsound = {trial["prompt"] for trial in plan["solutions"] if trial["verdict"] != "sound"}
    prompts = yaml.safe_load(Path("suite/prompts.yaml").read_text())
    installations = {json.dumps(prompt.get("dependencies", prompt["id"])) for prompt in prompts}
    print(f"{repository.name}: {mined['commits']} commits, {mined['candidates']} candidates, {len(prompts)} tasks")
    print(f"  dropped: {mined['dropped']}")
    print(f"  sound when tried again: {len(prompts) - len(unsound)}; installations: {len(installations)}")
    print(f"  {seconds:.0f} s, {megabytes:.0f} MB; a plain script {plain_script(repository, prompts):.0f} s")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    for repository in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            measure(repository)
