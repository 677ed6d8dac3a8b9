import json
import shutil
import sys
from pathlib import Path

import pytest
from support import KEY, cli, error, experiment, left_running, need, need_sandbox, text, tool, usage_headers, write

import bench
from bench.agents.claude_code.files import executable
from bench.running.pool.fault_policy import POLICIES
from bench.store.records import Tokens
from bench.store.results import find_batch

TESTS = Path(__file__).parents[2]
ADAPTER = TESTS / "node/node_modules/.bin/claude-agent-acp"


@pytest.fixture
def adapter(api, monkeypatch):
    need(None if ADAPTER.exists() else "the ACP adapter isn't installed; `make test` does that with npm")
    monkeypatch.setenv("CLAUDE_CODE_EXECUTABLE", executable())
    monkeypatch.setenv("IS_SANDBOX", "yes")
    return {"kind": "acp", "command": str(ADAPTER), "model": "claude-sonnet-5"}


def test_the_real_adapter_gives_an_ordinary_run(api, adapter):
    write({"~/.claude/CLAUDE.md": "USERS-OWN-RULE", "~/private.txt": "PRIVATE"})
    calls = [
        [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}, tool("Write", file_path="new.txt", content="x")],
        tool("mcp__echo__ping"),
        tool("Read", file_path=str(Path.home() / "private.txt")),
        tool("Bash", command="touch by-shell"),
    ]

    def script(request):
        done = len(request.tool_results)
        return calls[done] if request.get("tools") and done < len(calls) else "Two words"

    api.script = script
    server = {"command": sys.executable, "args": [str(TESTS / "mcp_server.py")]}
    variant = {"files": {"AGENTS.md": text("VARIANTS-RULE")}, "mcp_servers": {"echo": server}}
    agent = adapter | {"allowed_tools": "mcp__echo"}
    [run] = bench.run(experiment(agent=agent, variants={"v": variant}, prompts=[{"input": ["one", "two"]}])).runs()

    sent = next(request for request in api.requests if request.get("tools"))
    assert (sent["model"], "VARIANTS-RULE" in sent.text, "USERS-OWN-RULE" in sent.text) == (
        "claude-sonnet-5",
        True,
        False,
    )
    assert [turn.texts for turn in run.turns] == [["Two words"]] * 2
    assert (run.turns[0].steps[0].kind, run.turns[0].steps[0].text) == ("thinking", "Hmm.")
    assert [(step.tool, step.denied) for step in run.tool_calls] == [
        ("Write", False),
        ("mcp__echo__ping", False),
        ("Read", True),
        ("Bash", True),
    ]
    assert ("pong" in run.tool_calls[1].text, list(run.changes)) == (True, ["new.txt"])
    assert (run.cost_usd > 0, run.tokens.output > 0, run.model) == (True, True, "claude-sonnet-5")
    assert "not verified" in cli("report").stdout


def test_an_error_that_the_adapter_streams_as_text_is_no_answer(api, adapter):
    api.script = lambda request: error(400, "no good")
    with pytest.raises(bench.Stopped, match=r"rejected.*no good"):
        bench.run(experiment(agent=adapter))

    assert list(Path("results").glob("*/runs/*")) == []


def test_a_full_context_is_scored(api, adapter):
    def script(request):
        too_long = error(400, "prompt is too long: 300000 tokens > 200000 maximum")
        return too_long if "SECOND" in request.text else "First reply"

    api.script = script
    [run] = bench.run(experiment(agent=adapter, prompts=[{"input": ["one", "SECOND", "three"]}])).runs()

    assert ([turn.ending for turn in run.turns], run.text) == (["completed", "context_full"], "First reply")


@pytest.mark.parametrize(("turn", "said"), [("/status returns 500", "turn 2 .* never reached"), ("/clear", "rejected")])
def test_a_turn_that_the_adapter_keeps_from_the_model_is_not_scored(api, adapter, turn, said):
    with pytest.raises(bench.Stopped, match=said):
        bench.run(experiment(agent=adapter, prompts=[{"input": ["one", turn]}]))

    assert [attempt.cost_usd > 0 for attempt in find_batch(None).attempts()] == [True]


def test_a_subscriptions_quota_is_kept_to(subscription, adapter):
    subscription.headers = lambda request: usage_headers(week=0.95)
    with pytest.raises(bench.Stopped, match=r"95% of the weekly quota.*1 of 3 runs"):
        bench.run(experiment(agent=adapter, prompts=3))


def test_the_adapter_rehearses_against_the_simulated_endpoint(api, adapter):
    [run] = bench.run(experiment(agent=adapter), rehearse=True).runs()

    assert (run.text.startswith("Simulated reply."), api.requests) == (True, [])


def scripted(*turns, start="", agent=None, **keys):
    shutil.copy(TESTS / "acp_agent.py", "agent.py")  # in the experiment's folder, which the sandbox hides
    agent = {"kind": "acp", "command": f"{sys.executable} agent.py {start}"} | (agent or {})
    return experiment(agent=agent, prompts=[{"input": [json.dumps(steps) for steps in turns]}], **keys)


def run_of(*turns, **keys):
    [run] = bench.run(scripted(*turns, **keys)).runs()
    return run


def test_chunks_plans_and_tool_calls_become_steps_whatever_junk_lies_between():
    entries = [{"content": "Look", "status": "completed", "priority": "high"}]
    result = [{"type": "content", "content": {"type": "text", "text": "found"}}]
    steps = [
        ["print", "Loading extensions..."],
        ["update", "plan", {"entries": entries}],
        ["update", "tool_call", {"toolCallId": "1", "title": "Searching", "kind": "search", "rawInput": {"q": "x"}}],
        ["update", "tool_call_update", {"toolCallId": "1", "status": "completed", "content": result}],
        ["say", "Hel"],
        ["print", "{ not JSON"],
        ["update", "something_new"],
        ["print", '{"level": "info", "id": 2}'],
        ["aside", "another session's words"],
        ["print", "Loading...", {"end": ""}],
        ["say", "lo\ud83d"],
        ["say", "\ude00"],
    ]
    run = run_of(steps, [["reply", {"result": {"stopReason": "refusal"}}]], [])

    assert [(step.kind, step.tool, step.text) for step in run.turns[0].steps] == [
        ("plan", None, "- [x] Look"),
        ("tool", "Grep", "found"),
        ("text", None, "Hello😀"),
    ]
    assert ([turn.ending for turn in run.turns], run.cost_usd) == (["completed", "refused", "empty"], None)


def test_running_totals_in_usage_updates_are_the_runs_tokens():
    def total(**usage):
        return ["update", "usage_update", {"used": 1, "size": 9, "cumulativeUsage": usage}]

    first = [total(totalTokens=110, inputTokens=100, outputTokens=10), ["say", "One"]]
    second = [total(totalTokens=330, inputTokens=300, outputTokens=30, cachedReadTokens=100), ["say", "Two"]]
    second.append(["reply", {"result": {"stopReason": "end_turn", "usage": {"totalTokens": 220, "outputTokens": 20}}}])
    run = run_of(first, second, agent={"price": {"input": 1e6, "output": 2e6}})

    assert (run.tokens, run.cost_usd) == (Tokens(input=200, cache_read=100, output=30), pytest.approx(270))


def test_a_cut_turn_that_reports_no_tokens_leaves_the_cost_unknown(monkeypatch):
    monkeypatch.setattr("bench.agents.acp.agent.WIND_DOWN_SECONDS", 0.1)
    first = [["say", "One"], ["reply", {"result": {"stopReason": "end_turn", "usage": {"totalTokens": 100}}}]]
    run = run_of(
        first, [["say", "Two"], ["hang"]], agent={"price": {"input": 1, "output": 1}}, limits={"minutes": 0.01}
    )

    assert (run.ending, run.cost_usd, run.tokens) == ("time_cap", None, Tokens())


def test_requests_are_held_to_the_workspace():
    write({"~/private.txt": "PRIVATE"})
    outside = str(Path.home() / "private.txt")
    steps = [
        ["shell", f"ln -s {outside} link; printf 'a\\nb\\nc' > lines"],
        *(["read", path] for path in (outside, "$PWD/link")),
        ["read", "$PWD/lines", {"line": 3, "limit": 1}],
        *(["write", path] for path in (outside, "$PWD/link", "$PWD/sub/new.txt")),
        ["permit", "edit", "t", "$PWD/a"],
        ["permit", "delete", "t", "$PWD/../../a"],
        *(["permit", kind] for kind in ("execute", "fetch", "other")),
    ]
    run = run_of(steps)

    answers = "refused refused c refused refused written allow_once" + " reject_once" * 4
    assert run.text.split() == answers.split()
    assert (Path(outside).read_text(), "sub/new.txt" in run.changes) == ("PRIVATE", True)


def test_allowing_a_server_allows_only_its_tools():
    titles = ("mcp__db__query", "db/query", "query (db MCP Server)", "delete_dbs", "db2/query")
    steps = [*(["permit", "other", title] for title in titles), ["permit", "fetch", "db/x"]]
    run = run_of(
        steps, agent={"allowed_tools": "mcp__db"}, variants={"v": {"mcp_servers": {"db": {"command": "true"}}}}
    )

    assert run.text.split() == ["allow_once"] * 3 + ["reject_once"] * 3


def test_an_agent_that_never_asks_is_confined_and_has_only_its_own_keys(monkeypatch):
    need_sandbox()
    for name in ("ANTHROPIC_API_KEY", "OTHER_TOKEN", "MY_API_KEY"):
        monkeypatch.setenv(name, f"{KEY}-{name}")
    write({"~/.codex/AGENTS.md": "USERS-OWN", "~/.codex/auth.json": '{"token": "login-0123456789-0123456789"}'})
    home = Path.home()
    commands = (
        f"touch {home}/escaped; cat {home}/.codex/AGENTS.md {Path.cwd()}/experiment.yaml ~/.codex/*; env | grep sk-ant"
    )
    agent = {"env": ["MY_API_KEY"], "login_files": "~/.codex/auth.json", "allowed_tools": "Bash"}
    variant = {"files": {"~/.codex/AGENTS.md": text("VARIANTS\n")}}
    run = run_of([["shell", commands], ["permit", "execute"]], agent=agent, variants={"v": variant})

    assert run.text.split() == ["VARIANTS", '{"token":', '"[secret]"}MY_API_KEY=[secret]', "allow_once"]
    assert (list(run.loaded.instructions), (home / "escaped").exists()) == (["config/home/.codex/AGENTS.md"], False)


@pytest.mark.parametrize(
    ("keys", "steps", "message"),
    [
        ({"start": "crash"}, [], "couldn't be set up.*it crashed"),
        ({"start": "hang", "stall_after": "1s"}, [], "didn't answer"),
        ({"start": "flood", "stall_after": "1s"}, [], "didn't answer: junk junk"),
        ({"agent": {"command": "no-such-agent"}}, [], "no program 'no-such-agent'"),
        ({"agent": {"model": "x"}}, [], "can't be told its model"),
        ({}, [["say", "half a reply"], ["crash"]], "1 run failed.*it crashed"),
        ({"stall_after": "0.7s"}, [["say", "half"], ["hang"]], "fell silent"),
        ({}, [["update", "agent_message_chunk", {"content": 7}]], "can't be read"),
        ({}, [["reply", {"result": {"stopReason": 7}}]], "broke the protocol"),
        ({}, [["reply", {"error": {"code": -32000, "message": "Log in"}}]], "credential was refused"),
    ],
)
def test_a_broken_agent_is_missing_data_and_leaves_no_process(monkeypatch, keys, steps, message):
    monkeypatch.setitem(POLICIES, "outage", POLICIES["outage"]._replace(attempts=1))
    with pytest.raises(bench.Stopped, match=message):
        run_of(steps, **keys)

    assert list(Path("results").glob("*/runs/*")) == []
    assert left_running() == []


def test_an_agent_that_works_past_its_time_is_capped_and_scored(monkeypatch):
    monkeypatch.setattr("bench.agents.acp.agent.WIND_DOWN_SECONDS", 0.1)
    run = run_of([["say", "so far"], ["hang"]], [["say", "never"]], limits={"minutes": 0.01})

    assert (run.text, run.ending) == ("so far", "time_cap")


def test_a_rehearsal_never_prompts_an_agent_that_could_spend():
    [run] = bench.run(scripted([["crash"]]), rehearse=True).runs()

    assert run.text.startswith("Simulated reply.")


def test_agents_md_is_an_instruction_file_like_any_other():
    variants = {
        "a": {"files": {"AGENTS.md": text("# One\nx\n# Two\ny\n")}},
        "b": {"extends": "a", "drop_sections": "One"},
    }
    loaded = bench.load(scripted([], variants=variants))

    assert loaded.contents.text(loaded.variants["b"].file("workspace/AGENTS.md")) == "# Two\ny\n"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"agent": {"command": []}}, "needs the `command`"),
        ({"agent": {"tools": []}}, "can't use `tools`"),
        ({"agent": {"env": {"GEMINI_API_KEY": "abc"}}}, "keys never go in this file"),
        ({"variants": {"v": {"system_prompt": text("x")}}}, "can't use `system_prompt`"),
        ({"agent": {"allowed_tools": "Bash(git status)"}}, "Name the whole tool"),
        ({"isolation": "swap"}, "can be swapped"),
    ],
)
def test_what_an_acp_agent_cant_be_given_is_refused(keys, message):
    with pytest.raises(bench.InputError, match=message):
        bench.load(scripted([], **keys))
