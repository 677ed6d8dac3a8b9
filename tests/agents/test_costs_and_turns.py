"""Every token is counted at its price, and every turn reaches the model."""

import re

import pytest
from support import CLAUDE, MESSAGES, encode, error, experiment, in_turn, say, text, tool

import bench
from bench.agents.prices import cost_of
from bench.store.records import Tokens

EVERY_KIND = (
    '"cache_read_input_tokens": 150000, "cache_creation_input_tokens": 3000, '
    '"cache_creation": {"ephemeral_1h_input_tokens": 2000, "ephemeral_5m_input_tokens": 1000}, '
    '"server_tool_use": {"web_search_requests": 2}, '
)


def using(usage, block):
    """A reply with 100 input tokens and these others."""

    def send(exchange, request):
        body = encode({"model": request["model"], "stream": True}, [block])
        exchange.send(re.sub(r'"input_tokens": \d+', f'{usage}"input_tokens": 100', body))

    return send


def costs(agent, prices):
    variants = {name: {"agent": {"price": price}} if price else {} for name, price in prices.items()}
    return {run.variant: run.cost_usd for run in bench.run(experiment(agent=agent, variants=variants)).runs()}


def test_the_list_price_costs_what_claude_code_reports_with_every_kind_of_token(api):
    """A long prompt and then a short one, with cache writes for an hour, searches, and a subagent's own model."""
    delegate = tool("Agent", description="d", prompt="SUBTASK", model="opus", run_in_background=False)
    api.script = lambda r: using("", say("ok")) if r.tool_results else using(EVERY_KIND, reply_to(r))

    def reply_to(request):
        return say("ok") if request.prompt == "SUBTASK" else delegate

    agent = {"model": "claude-haiku-5-5", "tools": ["Agent"]}
    found = costs(
        agent, {"listed": None, "same": {"input": 0.1, "output": 0.5}, "half": {"input": 0.05, "output": 0.25}}
    )

    assert len({request["model"] for request in api.requests}) == 2
    assert found["same"] == pytest.approx(found["listed"])
    assert found["half"] - 0.04 == pytest.approx((found["listed"] - 0.04) / 2)  # searches cost the same


def test_so_does_that_price_for_a_model_that_claude_code_doesnt_know(api):
    api.script = lambda request: using(EVERY_KIND, say("ok"))
    alias = {"model": "house-model", "price": {"input": 4, "output": 20, "cache_read": 0.2}}
    variants = {"listed": {"agent": {"model": "claude-opus-5-5"}}, "alias": {"agent": alias}}
    first, second = bench.run(experiment(variants=variants)).runs()

    assert first.cost_usd == pytest.approx(second.cost_usd)


@pytest.mark.parametrize(("model", "rates"), [("claude-opus-5-5", (4, 20)), ("claude-haiku-5-5", (0.1, 0.5))])
def test_with_messages_a_price_keeps_the_models_cheap_reads_and_dear_long_prompts(api, model, rates):
    api.script = lambda request: using('"cache_read_input_tokens": 150000, ', say("ok"))
    found = costs(MESSAGES | {"model": model}, {"listed": None, "same": {"input": rates[0], "output": rates[1]}})

    assert found["same"] == pytest.approx(found["listed"])


def test_clearing_loses_no_cost_and_a_path_is_no_command(api):
    api.script = lambda request: using("", say("ok"))
    turns = ["one", "/status returns 500, why?", "/clear", "/model is slow", "/usage of the disk", "/usage"]
    skills = {"usage": text("---\ndescription: x\n---\nOWN-SKILL")}
    [run] = bench.run(experiment(variants={"v": {"skills": skills}}, prompts=[{"input": turns}])).runs()

    assert [request.prompt.strip() for request in api.requests[:3]] == ["one", turns[1], turns[3]]
    assert "OWN-SKILL" in api.requests[3].text
    assert [turn.prompt for turn in run.turns] == turns
    assert run.tokens == Tokens(input=100 * len(api.requests), output=8 * len(api.requests))
    assert run.cost_usd == pytest.approx(cost_of(run.tokens, run.model, None))


def test_a_capped_runs_cost_has_its_background_subagents_calls(api, monkeypatch):
    def script(request):
        if request.prompt != "SUBTASK":
            return using("", say("I'll wait.") if request.tool_results else delegate)
        command = "true" if len(request.tool_results) < 3 else "while :; do sleep 0.1; done"
        return using("", tool("Bash", command=command))

    monkeypatch.setattr("bench.agents.claude_code.agent.WIND_DOWN_SECONDS", 0.2)
    delegate = tool("Agent", description="d", prompt="SUBTASK", run_in_background=True)
    api.script = script
    agent = {"model": "claude-sonnet-5", "sandbox": False, "allowed_tools": ["Bash"]}
    [run] = bench.run(experiment(agent=agent, limits={"minutes": 0.04})).runs()

    assert (run.ending, run.tokens.input) == ("time_cap", 100 * len(api.requests))


def test_a_later_turn_that_still_never_reaches_the_model_is_not_scored(api):
    with pytest.raises(bench.Stopped, match="turn 2 of the prompt 'p' never reached the model"):
        bench.run(experiment(prompts=[{"id": "p", "input": ["one", "/color is wrong on the home page"]}]))


@pytest.mark.parametrize(
    "said",
    [
        "prompt is too long: 200001 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 190000 + 16000 > 200000",
        "This model's maximum context length is 8192 tokens.",
    ],
)
def test_a_conversation_that_outgrows_the_context_is_scored_but_a_first_turn_isnt(api, said):
    api.script = in_turn("wordy", error(400, said), error(400, said))
    file = experiment(agent=MESSAGES, prompts=[{"input": list("abc")}])
    [run] = bench.run(file).runs()

    assert ([turn.ending for turn in run.turns], run.cost_usd > 0) == (["completed", "context_full"], True)
    with pytest.raises(bench.Stopped, match="rejected"):
        bench.run(file, new=True)


@pytest.mark.parametrize("agent", [MESSAGES, CLAUDE], ids=["messages", "claude-code"])
def test_custom_headers_go_only_to_the_environments_own_endpoint(api, monkeypatch, agent):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Company: company-token\nauthorization: Bearer company-login")
    monkeypatch.setenv("OTHER_KEY", "other-key-0123456789")
    variants = {"own": {}, "named": {"agent": {"model": "named", "base_url": api.url, "api_key_env": "OTHER_KEY"}}}
    judge = {"model": "keyless", "base_url": api.url}
    bench.run(experiment(agent=agent, variants=variants, judge=judge), options=bench.Options(judge=True))

    sent = {r["model"]: ("company" in str(r.headers), "other-key" in str(r.headers)) for r in api.requests}
    assert sent == {"claude-sonnet-5": (True, False), "named": (False, True), "keyless": (False, False)}
