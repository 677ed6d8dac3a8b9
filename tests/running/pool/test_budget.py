"""A budget is passed by at most one model call for each run under way."""

import json
import sys
from pathlib import Path

import pytest
from support import CLAUDE, MESSAGES, TWO, encode, error, experiment, say, start, text, tool, wait_for

import bench
from bench.store.results import find_batch
from bench.store.spend import Spend
from bench.workflows.status import status

PER_OUTPUT_TOKEN = {"price": {"input": 0, "output": 1e6 / 8}}  # "ok" is 8 tokens to the simulated endpoint
READER = {"model": "claude-sonnet-5", "tools": ["Read", "Agent"]}
READ = tool("Read", file_path="x")
ONE_AT_A_TIME = bench.Options(jobs=1)


def costing(usd, block):
    """A reply of claude-sonnet-5 that costs so much at its list price."""

    def send(exchange, request):
        events = encode(request, [block]).split("\n")
        for number, line in enumerate(events):
            if '"usage"' in line:
                event = json.loads(line.removeprefix("data: "))
                output = round(usd * 100_000) if event["type"] == "message_delta" else 0
                event.get("message", event)["usage"] = {"input_tokens": 0, "output_tokens": output}
                events[number] = f"data: {json.dumps(event)}"
        exchange.send("\n".join(events))

    return send


def spent():
    return Spend.of(find_batch(None).attempts()).usd


def test_a_cheap_first_run_doesnt_let_costly_ones_through(api):
    api.script = lambda request: costing(0.001, say("ok")) if len(api.requests) == 1 else costing(0.25, READ)
    with pytest.raises(bench.Stopped, match=r"budget of \$1\.00"):
        bench.run(experiment(agent=READER, prompts=6, budget_usd=1), options=bench.Options(jobs=2))
    summary = bench.report().summary

    assert 1 <= spent() <= 1 + 2 * 0.25 + 0.001
    assert spent() == pytest.approx(0.001 + 0.25 * (len(api.requests) - 1)) == summary.spend["total"].usd
    assert (summary.variants[0].runs, summary.variants[0].capped, summary.variants[0].missing) == (1, 0, 5)
    assert not any(attempt.gave_up for attempt in find_batch(None).attempts())


@pytest.mark.parametrize("in_background", [False, True])
def test_a_subagent_is_stopped_too(api, in_background):
    def script(request):
        if request.prompt == "SUBTASK":
            return costing(0.25, READ)
        delegate = tool("Agent", description="d", prompt="SUBTASK", run_in_background=in_background)
        return costing(0, say("I'll wait.")) if request.tool_results else costing(0.25, delegate)

    api.script = script
    with pytest.raises(bench.Stopped, match="budget"):
        bench.run(experiment(agent=READER, budget_usd=0.9))

    assert [request.prompt for request in api.requests].count("SUBTASK") == 3
    assert (spent(), find_batch(None).finished_keys()) == (1, set())


def test_so_is_a_run_that_a_hook_keeps_going(api):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "echo Go on. >&2; exit 2"}]}]}
    api.script = lambda request: costing(0.5, say("ok")) if len(api.requests) <= 2 else api.hang()
    with pytest.raises(bench.Stopped, match="budget"):
        bench.run(experiment(variants={"v": {"settings": {"hooks": hooks}}}, budget_usd=1))

    assert (spent(), find_batch(None).finished_keys()) == (1, set())


@pytest.mark.parametrize("agent", [MESSAGES, CLAUDE], ids=["messages", "claude-code"])
def test_a_conversation_stops_between_turns_and_one_that_ends_is_kept(api, agent):
    api.script = lambda request: costing(1, say("ok"))
    keys = {"agent": agent, "prompts": [{"input": list("abc")}]}
    with pytest.raises(bench.Stopped, match=r"spent: \$2\.00"):
        bench.run(experiment(**keys, budget_usd=1.5))
    assert len(api.requests) == 2

    [run] = bench.run(experiment(**keys, budget_usd=4.5)).runs()
    assert (run.ending, run.cost_usd, spent()) == ("completed", 3, 5)


def test_an_acp_agent_is_stopped_once_it_reports_too_much(monkeypatch):
    monkeypatch.setattr("bench.agents.acp.agent.WIND_DOWN_SECONDS", 0.1)
    agent = {"kind": "acp", "command": [sys.executable, str(Path(__file__).parents[2] / "acp_agent.py")]}
    usage = {"used": 1, "size": 9, "cost": {"amount": 2, "currency": "USD"}}
    prompt = json.dumps([["update", "usage_update", usage], ["hang"]])
    with pytest.raises(bench.Stopped, match="budget"):
        bench.run(experiment(agent=agent | {"sandbox": False}, prompts=[prompt], budget_usd=1))

    assert (spent(), find_batch(None).finished_keys()) == (2, set())


def test_a_killed_runs_spend_stays_in_the_ledger(api):
    api.script = lambda request: api.hang() if request.tool_results else costing(2, READ)
    with start("run", experiment(agent=READER)) as process:
        wait_for(lambda: len(api.requests) == 2)
        process.kill()

    assert status()[0].spend == "$2.00"


@pytest.mark.parametrize(
    "keys",
    [
        {"variants": {"listed": {}, "local": {"agent": {"model": "llama"}}}},
        {"judge": {"panel": ["claude-haiku-4-5", "llama"]}},
    ],
    ids=["model", "judge"],
)
def test_a_model_with_no_price_is_refused_beside_a_priced_one(api, keys):
    with pytest.raises(bench.InputError, match="the cost of llama is unknown"):
        bench.run(experiment(agent=MESSAGES, budget_usd=1, **keys), options=bench.Options(judge=True))
    assert api.requests == []


def test_where_only_the_agent_knows_its_prices_one_call_shows_it(api):
    api.script = lambda request: READ if request["model"] == "llama" else "ok"
    variants = {"listed": {}, "local": {"agent": {"model": "llama"}}}
    with pytest.raises(bench.Stopped, match="the cost of llama is unknown"):
        bench.run(experiment(agent=READER, variants=variants, prompts=4, budget_usd=9), options=ONE_AT_A_TIME)

    assert [request["model"] for request in api.requests].count("llama") == 1
    assert len(api.requests) <= 2


def test_an_emptied_ledger_resets_nothing(api):
    api.script = lambda request: None if request.is_judge else "ok"
    keys = {"agent": MESSAGES | PER_OUTPUT_TOKEN, "prompts": 10}
    batch = bench.run(experiment(**keys), options=bench.Options(max_runs=3, judge=True))
    before = bench.report().summary.spend
    batch.attempt_log.path.write_text("")
    assert status()[0].spend == before["total"].text
    with pytest.raises(bench.Stopped, match="budget"):
        bench.run(experiment(**keys, budget_usd=3.5))

    assert len(api.requests) == 6
    assert (before["runs"].usd, before["judging"].usd > 0) == (3, True)
    assert [part.usd for part in bench.report().summary.spend.values()] == [
        pytest.approx(part.usd) for part in before.values()
    ]


def test_a_variant_that_is_always_rejected_stops_the_batch(api):
    api.script = lambda request: error(400, "no such effort") if "system" in request else None
    with pytest.raises(bench.Stopped, match=r"every run of the variant 'brief' fails.*no such effort"):
        bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=30), options=ONE_AT_A_TIME)

    assert len(find_batch(None).finished_keys()) == 3


def test_prompts_that_every_variant_rejects_blame_none(api):
    api.script = lambda request: None if request.prompt == "question 5" else error(400)
    variants = {"plain": {}, "brief": {"claude_md": text("Be brief.")}}
    with pytest.raises(bench.Stopped, match="10 runs failed"):
        bench.run(experiment(agent=MESSAGES, variants=variants, prompts=6), options=ONE_AT_A_TIME)
