"""`kind: openai`, against a Chat Completions endpoint on loopback."""

import json
import os
import threading

import pytest
from other_apis import Call, failure
from support import KEY, MESSAGES, Heard, experiment, in_turn, text

import bench
from bench.agents.chat_completions import _request
from bench.agents.direct import ModelCall
from bench.agents.simulated.server import SimulatedServer
from bench.experiment.model import AgentConfig
from bench.store.records import Tokens
from bench.store.results import find_batch
from bench.workflows.doctor import doctor

OPENAI_KEY = "sk-openai-test-0123456789"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 400}}
TONE = {"axes": {"tone": "Warm."}}


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def streams(*chunks, then=lambda: None):
    def send(call, request):
        call.stream([{"model": request["model"]} | chunk for chunk in chunks])
        then()

    return send


def says(content, finish_reason="stop", **delta):
    pieces = [chunk(role="assistant", **delta), chunk(content=content[:3]), chunk(content=content[3:])]
    return streams(*pieces, chunk(finish_reason), {"choices": [], "usage": USAGE})


class ChatApi(SimulatedServer):
    """Its `script` takes a request. It returns a function that replies, or None for a usual reply."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = Call
        self.requests = []
        self.script = lambda request: None
        self.closing = threading.Event()
        self.agent = {"kind": "openai", "model": "gpt-5", "base_url": f"{self.url}/v1"}

    def answer(self, call, body):
        headers = {name.lower(): value for name, value in call.headers.items()}
        self.requests.append(body | {"path": call.path, "headers": headers})
        usual = json.dumps({"tone": {"reason": "Why.", "score": 4}}) if "response_format" in body else "An answer."
        reply = self.script(body) or says(usual)
        reply(call, body)


@pytest.fixture
def chat(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    with ChatApi() as endpoint:
        yield endpoint
        endpoint.closing.set()


def one_run(chat, agent=None, **keys):
    [run] = bench.run(experiment(agent=chat.agent | (agent or {}), **keys)).runs()
    return run


def run_and_judge(observer=None, rehearse=False, **keys):
    return bench.run(experiment(**keys), options=bench.Options(judge=True), observer=observer, rehearse=rehearse)


def test_a_conversation_keeps_its_history_and_thinking_stays_out_of_the_reply(chat):
    chat.script = in_turn(says("first", reasoning_content="Hm."), says("<think>Well.</think>\n\nsecond"))
    variants = {"v": {"system_prompt": text("SYSTEM"), "user_claude_md": text("USER")}}
    run = one_run(chat, {"effort": "low"}, variants=variants, prompts=[{"input": list("abc")}])

    last = chat.requests[-1]
    assert (last["path"], last["reasoning_effort"], "max_tokens" in last) == ("/v1/chat/completions", "low", False)
    assert [message["content"] for message in last["messages"]] == ["SYSTEM\n\nUSER", "a", "first", "b", "second", "c"]
    assert [[(step.kind, step.text) for step in turn.steps] for turn in run.turns[:2]] == [
        [("thinking", "Hm."), ("text", "first")],
        [("thinking", "Well."), ("text", "second")],
    ]
    assert (run.model, run.tokens) == ("gpt-5", Tokens(input=1800, cache_read=1200, output=90))
    assert run.cost_usd == pytest.approx((1800 * 1.25 + 1200 * 0.125 + 90 * 10) / 1e6)


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("api.openai.com", "max_completion_tokens"),
        ("x.openai.azure.com", "max_completion_tokens"),
        ("pc", "max_tokens"),
    ],
)
def test_max_tokens_has_the_name_that_the_host_knows(host, name):
    call = ModelCall(AgentConfig(kind="openai", model="m", max_tokens=50), "", [])
    assert {key: value for key, value in _request(call, host).items() if "max" in key} == {name: 50}


def test_a_server_may_drop_a_connection_that_it_kept_open(chat):
    """As llama.cpp does after each stream."""

    def reply_and_drop(call, request):
        body = f"data: {json.dumps(chunk('stop', content='ok'))}\n\ndata: [DONE]\n\n"
        call.send(body)
        call.rfile.read(1)  # until the client hangs up, or begins another request
        call.close_connection = True

    chat.script = lambda request: reply_and_drop
    batch = bench.run(experiment(agent=chat.agent, prompts=[{"input": list("ab")}]))

    assert [attempt.state for attempt in batch.attempts()] == ["done"]


def test_the_models_own_failures_are_scored(chat):
    too_long = failure(400, "request (9000 tokens) exceeds the available context size (8192 tokens)")
    replies = {
        "cap": says("so far", "length"),
        "filtered": says("so far", "content_filter"),
        "refusal": says("", refusal="I can't."),
        "nothing": says(""),
        "long": too_long,
    }
    chat.script = lambda request: replies.get(request["messages"][-1]["content"])
    prompts = [{"id": name, "input": ["hello", name]} for name in replies]
    batch = bench.run(experiment(agent=chat.agent, prompts=prompts))

    assert {run.prompt: run.ending for run in batch.runs()} == {
        "cap": "output_cap",
        "filtered": "refused",
        "refusal": "refused",
        "nothing": "empty",
        "long": "context_full",
    }
    assert len(chat.requests) == 10


def test_a_reply_that_never_ends_is_capped(chat):
    def endless(call, request):
        call.stream([])
        while not chat.closing.wait(0.02):
            call.wfile.write(f"data: {json.dumps(chunk(content='la '))}\n\n".encode())

    chat.script = lambda request: endless
    run = one_run(chat, limits={"minutes": 0.005}, stall_after="0.5s")

    assert (run.ending, run.cost_usd, run.text[:2]) == ("time_cap", None, "la")


@pytest.mark.parametrize(
    "fault",
    [
        failure(500),
        failure(429),
        streams(chunk(content="half")),
        streams(chunk("error", content="half")),
        streams(chunk(content="half"), {"error": {"message": "the provider failed", "code": 502}}),
        lambda call, request: call.send("<html>a proxy's page</html>"),
        lambda call, request: call.send("<html>bad gateway</html>", 502),
        lambda call, request: streams(chunk(content="half"), then=call.server.closing.wait)(call, request),
    ],
    ids=["500", "429", "cut-off", "failed", "error-in-stream", "page", "error-page", "stall"],
)
def test_an_error_is_retried_and_never_stored(chat, quick_backoff, fault):
    chat.script = in_turn(fault)
    run = one_run(chat, stall_after="0.5s")

    assert (run.text, run.ending) == ("An answer.", "completed")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (failure(401), "credential was refused"),
        (failure(404), "model is unknown"),
        (failure(429, code="insufficient_quota"), "has no credit"),
        (streams({"error": {"message": "pay up", "code": 402}}), "has no credit"),
        (failure(400, "Budget has been exceeded!"), "spend limit was reached"),
        (failure(400, "This model's maximum context length is 8192 tokens."), "rejected.*400 This model's"),
    ],
)
def test_an_error_that_would_only_come_again_isnt_retried(chat, fault, message):
    chat.script = lambda request: fault
    with pytest.raises(bench.Stopped, match=message):
        one_run(chat)
    assert len(chat.requests) == 1


def test_the_budget_stops_a_conversation_and_needs_a_price(chat):
    with pytest.raises(bench.InputError, match="the cost of qwen3 is unknown"):
        one_run(chat, {"model": "qwen3"}, budget_usd=1)
    with pytest.raises(bench.Stopped, match="budget"):
        one_run(chat, budget_usd=0.002, prompts=[{"input": list("abcdef")}])
    assert len(chat.requests) == 2


def test_a_reply_with_no_token_counts_has_no_cost_unless_the_model_is_free(chat):
    uncounted = streams(chunk("stop", content="ok"))
    chat.script = lambda request: uncounted if len(request["messages"]) == 1 else None
    variants = {"listed": {}, "free": {"agent": {"price": {"input": 0, "output": 0}}}}
    batch = bench.run(experiment(agent=chat.agent, variants=variants, prompts=[{"input": list("ab")}]))

    assert {run.variant: run.cost_usd for run in batch.runs()} == {"listed": None, "free": 0}


def test_each_key_goes_only_to_its_own_endpoint(api, chat, monkeypatch):
    environment = {
        "OPENAI_BASE_URL": chat.agent["base_url"],
        "OPENAI_API_KEY": OPENAI_KEY,
        "OPENAI_ADMIN_KEY": "SECRET-admin",
        "OPENAI_ORG_ID": "SECRET-organization",
        "OPENAI_PROJECT_ID": "SECRET-project",
        "OPENAI_CUSTOM_HEADERS": "X-Company: SECRET-company",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Company: anthropic-header",
        "FOR_CLAUDE": "anthropic-named-0123456789",
        "OTHER_KEY": "other-key-0123456789",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    variants = {
        "claude": {},
        "usual": {"agent": {"kind": "openai", "model": "usual"}},
        "local": {"agent": chat.agent | {"model": "local"}},
        "named": {"agent": chat.agent | {"model": "named", "api_key_env": "OTHER_KEY"}},
    }
    judge = TONE | {"kind": "openai", "model": "judge"}
    run_and_judge(agent=MESSAGES | {"api_key_env": "FOR_CLAUDE"}, variants=variants, judge=judge)

    headers = {request["model"]: request["headers"] for request in chat.requests}
    assert {model: (sent["authorization"], str(sent).count("SECRET")) for model, sent in headers.items()} == {
        "usual": (f"Bearer {OPENAI_KEY}", 3),
        "judge": (f"Bearer {OPENAI_KEY}", 3),
        "local": ("Bearer none", 0),
        "named": ("Bearer other-key-0123456789", 0),
    }
    assert [word for word in ("anthropic", KEY) if word in str(headers)] == []
    assert OPENAI_KEY not in str([request.headers for request in api.requests])


def test_by_default_the_agents_model_judges_at_the_same_endpoint(api, chat):
    heard = Heard()
    batch = run_and_judge(heard, agent=chat.agent, judge=TONE)

    schema = chat.requests[1]["response_format"]["json_schema"]
    assert (chat.requests[1]["model"], schema["strict"], list(schema["schema"]["properties"])) == (
        "gpt-5",
        True,
        ["tone"],
    )
    assert ([judgement.score for judgement in batch.judgements], api.requests) == ([4], [])
    assert "Using no key at 127.0.0.1" in heard


@pytest.mark.parametrize("agent_is_openai", [False, True])
def test_a_panel_holds_judges_of_both_kinds(api, chat, agent_is_openai):
    judge = TONE | {"panel": [{"kind": "messages"}, chat.agent]}
    batch = run_and_judge(agent=chat.agent if agent_is_openai else MESSAGES, judge=judge)

    assert [request["model"] for request in api.judge_calls] == ["claude-haiku-5-5"]
    assert [attempt.cost_usd > 0 for attempt in batch.attempts() if attempt.judge] == [True, True]
    assert [judgement.is_usable for judgement in batch.judgements] == [True, True]


def test_a_judges_reply_that_is_cut_off_is_paid_for_once(api, chat):
    chat.script = lambda request: says('{"tone":', "length")
    with pytest.raises(bench.Stopped, match="cut off"):
        run_and_judge(agent=MESSAGES, judge=TONE | chat.agent)

    assert [attempt.cost_usd > 0 for attempt in find_batch(None).attempts() if attempt.judge] == [True]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"agent": {"kind": "openai", "model": "gpt-5"}}, "needs an API key. Set OPENAI_API_KEY"),
        ({"agent": {"kind": "openai", "model": "gpt-5", "thinking": 2000}}, "openai agent can't use `thinking`"),
        ({"agent": {"kind": "openai", "model": "gpt-5", "tools": ["Read"]}}, "openai agent can't use `tools`"),
        ({"agent": MESSAGES, "judge": {"kind": "openai"}}, "openai judge has no default model"),
        ({"agent": MESSAGES, "judge": {"kind": "openai", "panel": ["a", {}]}}, "openai judge has no default model"),
        ({"agent": MESSAGES, "judge": {"kind": "openai", "model": "m", "thinking": "off"}}, "can't use `thinking`"),
        ({"agent": MESSAGES, "judge": {"kind": "acp"}}, "Use one of: claude-code, messages, openai"),
    ],
)
def test_what_cant_work_is_refused_before_any_call(api, chat, keys, message):
    with pytest.raises(bench.InputError, match=message):
        run_and_judge(**keys)
    assert api.requests == []


def test_a_rehearsal_and_a_plan_make_no_call_and_the_doctor_makes_one(chat, monkeypatch):
    batch = run_and_judge(agent=chat.agent | {"api_key_env": "UNSET"}, judge=TONE, rehearse=True)
    assert [judgement.is_usable for judgement in batch.judgements] == [True]

    file = experiment(agent=chat.agent)
    assert bench.plan(file).run_outlay.usd > 0
    assert chat.requests == []

    monkeypatch.setattr("bench.workflows.doctor.why_no_sandbox", lambda: "not tried here")
    assert [diagnosis.is_fine for diagnosis in doctor(file) if diagnosis.subject != "sandbox"] == [True] * 3
    assert len(chat.requests) == 1
