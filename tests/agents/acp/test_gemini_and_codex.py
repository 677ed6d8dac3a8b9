"""The real Gemini CLI and Codex, each against a mock of its API."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from other_apis import GeminiApi, ResponsesApi, broken_stream, codex_patch, failure
from support import cli, experiment, need, need_sandbox, text, tool, write

import bench
from bench.running.pool.fault_policy import POLICIES
from bench.store.records import Tokens
from bench.store.results import find_batch

TESTS = Path(__file__).parents[2]
PROGRAMS = (TESTS / "node/node_modules/.bin").resolve()
NEWER_NODE = TESTS.parent / ".tools/node/bin"  # where .ci/run puts one, if the machine's is too old
OWN_KEY = "made-up-key-0123456789"
ECHO = {"echo": {"command": sys.executable, "args": [str(TESTS / "mcp_server.py")]}}
ABOUT_AN_ERROR = "unexpected status 503 Service Unavailable: that is what your log says."


@pytest.fixture(autouse=True)
def programs(home, monkeypatch):
    """Put the programs on PATH, without any of the developer's own settings for them."""
    for name in [name for name in os.environ if name.startswith(("GEMINI_", "GOOGLE_", "CODEX_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{PROGRAMS}:{NEWER_NODE}:{os.environ['PATH']}")
    need_sandbox()


@cache
def why_no_codex():
    if not (PROGRAMS / "codex-acp").exists():
        return "codex-acp isn't installed; `make test` does that with npm"
    trial = subprocess.run([PROGRAMS / "codex-acp", "--version"], capture_output=True)
    return "codex-acp doesn't start; it needs Node 22.15 or later" if trial.returncode else None


@pytest.fixture
def gemini(monkeypatch):
    need(None if (PROGRAMS / "gemini").exists() else "Gemini CLI isn't installed; `make test` does that with npm")
    with GeminiApi() as api:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", api.url)
        monkeypatch.setenv("GEMINI_API_KEY", OWN_KEY)
        api.agent = {"kind": "acp", "command": "gemini --acp", "model": "gemini-2.5-pro", "allowed_tools": ["Bash"]}
        yield api


@pytest.fixture
def codex(monkeypatch):
    need(why_no_codex())
    with ResponsesApi() as api:
        monkeypatch.setenv("OPENAI_API_KEY", OWN_KEY)
        provider = {
            "name": "mock",
            "base_url": api.url,
            "requires_openai_auth": True,
            "request_max_retries": 0,
            "stream_max_retries": 1,
        }
        config = {"model_provider": "mock", "model_providers": {"mock": provider}}
        api.agent = {
            "kind": "acp",
            "command": "codex-acp",
            "allowed_tools": ["Bash"],
            "env": {"CODEX_CONFIG": json.dumps(config), "MODEL_PROVIDER": "mock"},
        }
        yield api


def stand_in(program, **agent):
    """Install the scripted agent under a real one's name, to test what bench does before the real one would matter."""
    path = Path.home() / "bin" / program
    write({path: f"#!/usr/bin/env python3\n{(TESTS / 'acp_agent.py').read_text()}"})
    path.chmod(0o755)
    return SimpleNamespace(agent={"kind": "acp", "command": str(path), "allowed_tools": ["Bash"]} | agent)


def only_run(api, *, variant=None, turns=("Go.",), rehearse=False, **agent):
    file = experiment(agent=api.agent | agent, variants={"v": variant or {}}, prompts=[{"input": list(turns)}])
    [run] = bench.run(file, rehearse=rehearse).runs()
    return run


def compare_with_and_without(api, monkeypatch, project_file, user_file):
    """Run, judge and report from the command line. The model is to leave `two` in a.txt and in b.txt."""
    write({user_file: "USERS-OWN-RULE", "~/bin/duplicate": '#!/bin/sh\ncp "$1" "$2" && echo copied'})
    (Path.home() / "bin/duplicate").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.home()}/bin:{os.environ['PATH']}")
    experiment(
        agent=api.agent,
        variants={"none": {}, "guided": {"files": {project_file: text("PROJECT-RULE"), user_file: text("HOME-RULE")}}},
        prompts=[{"input": "Go.", "checks": [{"command": "grep two b.txt"}, {"tool_used": "Bash"}]}],
    )
    assert cli("run", "experiment.yaml", "--yes", "--jobs", 1).returncode == 0

    first_requests = [json.dumps(request["body"]) for request in api.requests[:: len(api.replies)]]
    rules = ("PROJECT-RULE", "HOME-RULE", "USERS-OWN-RULE")
    seen = sorted([rule for rule in rules if rule in request] for request in first_requests)
    assert seen == [[], ["PROJECT-RULE", "HOME-RULE"]]

    batch = bench.judge(find_batch(None))
    scores = bench.scores(batch)
    assert list(scores[scores.metric == "passed"].value) == [1, 1]
    assert len(scores[scores.metric == "judge.prose_quality"].value.dropna()) == 2
    assert "guided" in cli("report").stdout
    return next(iter(batch.runs()))


def check_ordinary_run(run):
    assert [step.tool for step in run.tool_calls] == ["Write", "Edit", "Read", "Bash"]
    assert run.tool_calls[2].input == {"file_path": f"{run.folder}/workspace/a.txt"}
    assert run.tool_calls[3].input["command"] == "duplicate a.txt b.txt"
    assert run.tool_calls[3].text.strip() == "copied"
    assert sorted(run.changes) == ["a.txt", "b.txt"]
    assert (run.text, run.ending) == (ABOUT_AN_ERROR, "completed")
    assert run.tokens == Tokens(input=5 * 600, cache_read=5 * 400, output=5 * 30)


def test_gemini_reads_its_variant_and_does_the_task(gemini, api, monkeypatch):
    gemini.replies = [
        tool("write_file", file_path="a.txt", content="one\n"),
        tool("replace", file_path="a.txt", old_string="one", new_string="two", instruction="Count on."),
        tool("read_file", file_path="a.txt"),
        tool("run_shell_command", command="duplicate a.txt b.txt", description="Copy it."),
        ABOUT_AN_ERROR,
    ]
    run = compare_with_and_without(gemini, monkeypatch, "GEMINI.md", "~/.gemini/GEMINI.md")

    check_ordinary_run(run)
    assert gemini.requests[0]["headers"]["x-goog-api-key"] == OWN_KEY
    assert "/models/gemini-2.5-pro:" in gemini.requests[0]["path"]


def test_codex_reads_its_variant_and_does_the_task(codex, api, monkeypatch):
    codex.agent |= {"model": "gpt-6.2-sol", "effort": "high"}
    codex.replies = [
        codex_patch("*** Add File: a.txt\n+one"),
        codex_patch("*** Update File: a.txt\n@@\n-one\n+two"),
        tool("exec_command", cmd="cat a.txt"),
        tool("exec_command", cmd="duplicate a.txt b.txt"),
        ABOUT_AN_ERROR,
    ]
    run = compare_with_and_without(codex, monkeypatch, "AGENTS.md", "~/.codex/AGENTS.md")

    check_ordinary_run(run)
    request = codex.requests[0]
    assert request["headers"]["authorization"] == f"Bearer {OWN_KEY}"
    assert (request["body"]["model"], request["body"]["reasoning"]["effort"]) == ("gpt-6.2-sol", "high")


@pytest.mark.parametrize(
    ("name", "replies", "kind"),
    [
        ("gemini", [failure(400)], "rejected"),
        ("gemini", [failure(400, "API key not valid. Please pass a valid API key.")], "credential"),
        ("gemini", [failure(401)], "credential"),
        ("gemini", [failure(429, code=429)], "rate_limit"),
        ("gemini", [failure(503, code=503)], "outage"),
        ("gemini", [tool("glob", pattern="*"), broken_stream], "outage"),
        ("codex", [failure(400)], "rejected"),
        ("codex", [failure(401)], "credential"),
        ("codex", [failure(429)], "rate_limit"),
        ("codex", [failure(429, type="insufficient_quota")], "billing"),
        ("codex", [tool("exec_command", cmd="true"), failure(503), failure(503)], "outage"),
    ],
)
def test_an_api_error_is_no_answer(request, monkeypatch, name, replies, kind):
    api = request.getfixturevalue(name)
    api.replies = replies
    monkeypatch.setattr("bench.agents.acp.agent.RETRY_SECONDS", {"gemini": 0, "codex": 60}[name])
    monkeypatch.setitem(POLICIES, kind, POLICIES[kind]._replace(attempts=1))
    with pytest.raises(bench.Stopped, match=POLICIES[kind].meaning):
        only_run(api)

    assert list(Path("results").glob("*/runs/*")) == []


def test_gemini_is_held_to_allowed_tools_and_its_retry_leaves_no_trace(gemini):
    gemini.replies = [
        broken_stream,
        tool("run_shell_command", command="touch by-shell"),
        tool("google_web_search", query="the answer"),
        {"name": "activate_skill", "input": {"name": "tidy"}},
        tool("mcp_echo_ping"),
        "Whole.",
    ]
    skill = text("---\nname: tidy\ndescription: Tidies.\n---\nTidy up.")
    variant = {"mcp_servers": ECHO, "files": {"~/.gemini/skills/tidy/SKILL.md": skill}}
    run = only_run(gemini, variant=variant, allowed_tools=["mcp__echo"])

    calls = [(step.tool, step.denied) for step in run.tool_calls]
    assert calls == [("Bash", True), ("WebSearch", True), ("Skill", False), ("mcp__echo__ping", False)]
    assert [step.text for step in run.turns[0].steps if step.kind != "tool"] == ["Whole."]
    assert run.changes == {}


def test_codex_drops_half_a_reply_and_scores_a_full_context(codex):
    def too_long(call, request):
        error = {"code": "context_length_exceeded", "message": "Too long."}
        call.stream([{"type": "response.failed", "response": {"id": "response", "error": error}}])

    codex.replies = [broken_stream, "Whole.", too_long]
    run = only_run(codex, turns=["one", "two", "three"], model="gpt-5.5")

    assert [turn.ending for turn in run.turns] == ["completed", "context_full"]
    assert (run.text, run.tokens.sent) == ("Whole.", 1000)
    assert "web_search" not in json.dumps(codex.requests[0]["body"]["tools"])


def test_gemini_in_plan_mode_changes_nothing(gemini):
    gemini.replies = [tool("write_file", file_path="a.txt", content="x"), "A plan."]
    run = only_run(gemini, permission_mode="plan")

    assert "Plan Mode" in json.dumps(gemini.requests[0]["body"]["systemInstruction"])
    assert (run.changes, run.text) == ({}, "A plan.")


def test_codex_in_plan_mode_changes_nothing_and_keeps_the_users_login(codex):
    login = json.dumps({"OPENAI_API_KEY": "key-of-the-login-0123456789"})
    write({"~/.codex/auth.json": login})
    codex.replies = ["A plan.", codex_patch("*** Add File: a.txt\n+x")]
    agent = {"permission_mode": "plan", "sandbox": False, "login_files": "~/.codex/auth.json"}
    run = only_run(codex, turns=["Plan.", "Go."], **agent)

    assert [step.denied for step in run.tool_calls] == [True]
    assert (run.changes, run.text) == ({}, "A plan.")
    assert codex.requests[0]["headers"]["authorization"] == "Bearer key-of-the-login-0123456789"
    assert (Path.home() / ".codex/auth.json").read_text() == login


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"allowed_tools": [], "variant": {"mcp_servers": ECHO}}, "Add Bash, mcp__echo to `allowed_tools`"),
        ({"permission_mode": "plan"}, "can't be kept read-only"),
    ],
)
def test_codex_is_not_prompted_where_bench_could_not_hold_it(keys, message):
    with pytest.raises(bench.Stopped, match=message):
        only_run(stand_in("codex"), turns=['[["crash"]]'], **keys)


def test_codex_is_not_prompted_under_another_name(codex):
    with pytest.raises(bench.Stopped, match="under another name"):
        only_run(codex, command="sh -c 'codex-acp; true'")

    assert codex.requests == []


@pytest.mark.parametrize(("name", "key"), [("gemini", "GEMINI_API_KEY"), ("codex", "OPENAI_API_KEY")])
def test_a_rehearsal_needs_no_key(request, monkeypatch, name, key):
    api = request.getfixturevalue(name)
    monkeypatch.delenv(key)
    run = only_run(api, rehearse=True)

    assert run.text.startswith("Simulated reply.")
    assert api.requests == []


def test_gemini_isnt_left_to_choose_a_model_for_each_prompt(gemini):
    del gemini.agent["model"]
    with pytest.raises(bench.Stopped, match="Name a `model`"):
        only_run(gemini)


def test_a_variants_own_settings_dont_turn_usage_statistics_back_on():
    own = text('{"context": {"fileName": "a//b.md"}} // a comment')
    turn = json.dumps([["shell", "cat ~/.gemini/settings.json"]])
    gemini = stand_in("gemini", model="gemini-2.5-pro")
    run = only_run(gemini, variant={"files": {"~/.gemini/settings.json": own}}, turns=[turn])

    settings = json.loads(run.text)
    assert (settings["privacy"], settings["context"]) == ({"usageStatisticsEnabled": False}, {"fileName": "a//b.md"})
