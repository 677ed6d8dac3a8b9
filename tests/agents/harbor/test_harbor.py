"""The real Harbor and the real Claude Code, with bubblewrap in place of Docker."""

import json
import os
import runpy
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    KEY,
    alive,
    cli,
    commit,
    contents,
    descendants,
    error,
    experiment,
    need,
    need_sandbox,
    start,
    text,
    tool,
    wait_for,
    write,
)

import bench
from bench.agents.claude_code.files import executable
from bench.agents.harbor.trial import ENDINGS, FAULTS
from bench.running.pool.fault_policy import POLICIES

ENVIRONMENT = "harbor_environment:Bubblewrap"
AGENT = {"kind": "harbor", "model": "anthropic/claude-sonnet-5", "environment": ENVIRONMENT}
ORACLE = {"kind": "harbor", "harbor_agent": "oracle", "environment": ENVIRONMENT}


def task(name, root="tasks", toml="", dockerfile="FROM debian\nWORKDIR /app\n"):
    files = {
        "instruction.md": f"<!-- a canary -->\n\nMake the file {name}.",
        "task.toml": f'[metadata]\ndifficulty = "easy"\n{toml}',
        "environment/Dockerfile": dockerfile,
        "solution/solve.sh": f"#!/bin/bash\ntouch {name}",
        "tests/test.sh": f"#!/bin/bash\n(test -f /app/{name} && echo 1 || echo 0) > /logs/verifier/reward.txt",
    }
    write(files, f"{root}/{name}")


@pytest.fixture
def harbor(api, monkeypatch):
    need(None if shutil.which("harbor") else "Harbor isn't installed")
    need_sandbox()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or Harbor tries to download a price list
    monkeypatch.setenv("BUNDLED_CLI", executable())
    monkeypatch.setenv("HARBOR_TELEMETRY", "0")
    task("one")


def test_the_variant_is_where_the_agent_works_and_the_trial_comes_back_as_a_run(api, harbor):
    def agent(request):
        command = "pwd; ls; touch one" if "PROJECT-RULE" in request.text else "pwd; ls"
        return "Two words" if request.tool_results else tool("Bash", command=command)

    api.plays(agent)
    skill = text("---\ndescription: SKILL-TEXT\n---\nx")
    guided = {"claude_md": text("PROJECT-RULE"), "user_claude_md": text("USER-RULE"), "skills": {"tidy": skill}}
    file = experiment(agent=AGENT, variants={"plain": {}, "guided": guided}, prompts="tasks", primary="passed")
    batch = bench.judge(bench.run(file))
    runs = {run.variant: run for run in batch.runs()}

    assert {name: (run.tool_calls[0].text.split("\n\n")[0].split(), run.rewards) for name, run in runs.items()} == {
        "plain": (["/app"], {"reward": 0}),
        "guided": (["/app", "CLAUDE.md"], {"reward": 1}),
    }
    words = ("PROJECT-RULE", "USER-RULE", "SKILL-TEXT")
    sent = {tuple(word in one.text for word in words) for one in api.requests if not one.is_judge}
    assert sent == {(True,) * 3, (False,) * 3}
    run = runs["guided"]
    assert (run.turns[0].prompt, run.text, run.ending, run.cost_usd > 0) == (
        "Make the file one.",
        "Two words",
        "completed",
        True,
    )
    means = {variant.name: variant.means for variant in bench.report().summary.variants}
    assert [(one["passed"], one["words_per_turn"], "judge.prose_quality" in one) for one in means.values()] == [
        (0, 2, True),
        (1, 2, True),
    ]
    assert [len(list(batch.folder.glob(f"harbor/{name}/*/*/result.json"))) for name in runs] == [1, 1]
    assert KEY.encode() not in b"".join(contents(batch.folder).values())
    calls = len(api.requests)
    bench.run(file)
    assert len(api.requests) == calls


@pytest.mark.parametrize(
    ("status", "seconds", "message"), [(404, 60, "model is unknown"), (529, 3, "the API was failing")]
)
def test_an_api_error_is_no_reward_of_zero(api, harbor, status, seconds, message):
    task("one", toml=f"[agent]\ntimeout_sec = {seconds}")
    api.script = lambda request: error(status, "no good") if request.tool_results else tool("Bash", command="true")
    with pytest.raises(bench.Stopped, match=message):
        bench.run(experiment(agent=AGENT, prompts="tasks", max_wait="0s"))

    assert [len(list(Path("results").glob(f"*/{name}"))) for name in ("runs/*", "harbor-failed/*/*/*/result.json")] == [
        0,
        1,
    ]


def test_no_error_that_harbor_calls_final_is_retried(harbor):
    prefix = Path(shutil.which("harbor")).resolve().parents[1]
    source = next(prefix.glob("lib/*/site-packages/harbor/**/error_policy.py"))
    final = runpy.run_path(str(source))["default_retry_exclusions"]()

    assert len(final) > 20
    assert [name for name in final if POLICIES[(ENDINGS | FAULTS).get(name, "outage")].action == "retry"] == []


def test_on_bedrock_harbor_gets_the_aws_keys_and_no_others(monkeypatch):
    task("one")
    for name in ("CLAUDE_CODE_USE_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN"):
        monkeypatch.setenv(name, "1")
    seen = Path("seen").absolute()
    with pytest.raises(bench.Stopped, match="finished no trial"):
        bench.run(experiment(agent=AGENT | {"command": ["sh", "-c", f"env > {seen}"]}, prompts="tasks"))

    names = {line.partition("=")[0] for line in seen.read_text().splitlines()}
    assert ({"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} <= names, "GITHUB_TOKEN" in names) == (True, False)


def test_harbor_gets_to_stop_its_container_when_bench_is_killed(harbor):
    write({"tasks/one/solution/solve.sh": "#!/bin/bash\ntouch /tmp/working; sleep 120"})
    with start("run", experiment(agent=ORACLE, prompts="tasks")) as process:
        wait_for(lambda: list(Path(os.environ["TMPDIR"]).glob("container-*/tmp/working")))
        started = descendants(process)
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: not alive(started), 20)

    assert list(Path(os.environ["TMPDIR"]).glob("container-*")) == []


def test_a_dataset_is_downloaded_and_a_rehearsal_calls_no_model(api, harbor):
    task("two", "shop")
    revision, url = commit({}, "2026-01-01"), Path("shop").absolute().as_uri()
    tasks = [{"name": "two", "git_url": url, "git_commit_id": revision, "path": "two"}]
    write({"registry.json": [{"name": "mini", "version": "1.0", "description": "", "tasks": tasks}]})
    file = experiment(agent=AGENT, prompts={"dataset": "mini@1.0", "registry": "registry.json"})
    [run] = bench.run(file, rehearse=True).runs()

    assert (run.prompt, run.rewards, run.text[:16], api.requests) == ("two", {"reward": 0}, "Simulated reply.", [])


def test_finished_jobs_are_imported_as_variants(harbor):
    task("two")
    command = ["harbor", "run", "-p", "tasks", "-e", ENVIRONMENT, "-k", "2", "-q"]
    jobs = [
        subprocess.Popen([*command, "-a", name, "--job-name", name], stdout=subprocess.DEVNULL)
        for name in ("nop", "oracle")
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    broken = next(Path("jobs/oracle").glob("two*/result.json"))
    failure = {"exception_type": "ApiOverloadedError", "exception_message": "529"}
    write({broken: json.loads(broken.read_text()) | {"exception_info": failure}})
    assert cli("import", "jobs", "-o", "out").returncode == 0
    summary = bench.report().summary

    assert [(one.name, one.runs, one.missing, one.means["reward"]) for one in summary.variants] == [
        ("nop", 4, 0, 0),
        ("oracle", 3, 1, 1),
    ]
    assert ("words_per_turn" in summary.metrics, summary.variants[1].identical_to) == (False, None)
    with pytest.raises(bench.InputError, match="imported"):
        bench.resume()

    changed = next(Path("jobs/nop").glob("one*/result.json"))
    write({changed: json.loads(changed.read_text()) | {"task_checksum": "other"}})
    assert list(bench.import_files(["jobs/nop", "jobs/oracle"], "again").experiment.prompts) == ["two"]


@pytest.mark.parametrize(
    ("toml", "dockerfile", "workdir"),
    [
        ("", "FROM a AS build\nWORKDIR /src\nFROM b\nworkdir /app\nWORKDIR shop", "/app/shop"),
        ('[environment]\nworkdir = "/w"', "FROM a\nWORKDIR /app", "/w"),
        ("", "FROM a\nWORKDIR /src\nFROM b", None),
        ("", "FROM a\nWORKDIR $HOME/x", None),
    ],
)
def test_the_working_folder_is_read_from_the_task(toml, dockerfile, workdir):
    task("one", toml=toml, dockerfile=dockerfile)

    assert bench.load(experiment(agent=ORACLE, prompts="tasks/one")).prompts["one"].task.workdir == workdir


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"variants": {"v": {"claude_md": text("x")}}}, "Give the agent's `workdir`"),
        ({"variants": {"v": {"setup": "true"}}}, "can't use `setup`"),
        ({"variants": {"v": {"files": {"README.md": None}}}}, "not remove one"),
        ({"variants": {"v": {"claude_md": text("x"), "agent": {"environment": "modal"}}}}, "may ignore"),
        ({"limits": {"minutes": 1}}, "has its own"),
        ({"prompts": [{"input": "Hello"}]}, "only its own tasks"),
        ({"prompts": "tasks/one/tests"}, "holds no Harbor task"),
    ],
)
def test_what_harbor_cant_deliver_is_refused(keys, message):
    task("one", dockerfile="FROM debian")
    with pytest.raises(bench.InputError, match=message):
        bench.load(experiment(**{"agent": AGENT, "prompts": "tasks"} | keys))


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[agent]\nuser = "dev"', "doesn't run as root"),
        ('[verifier]\nenv = {KEY = "${JUDGE_KEY}"}', "wants JUDGE_KEY from this machine"),
        ("[environment]\nworkdir = 1", "task.toml: environment.workdir"),
        ("[[steps]]", "'name' is missing"),
    ],
)
def test_a_task_that_cant_take_the_variant_is_refused(toml, message):
    task("one", toml=toml)
    variant = {"user_claude_md": text("x")}
    with pytest.raises(bench.InputError, match=message):
        bench.load(experiment(agent=AGENT, prompts="tasks", variants={"v": variant}))
