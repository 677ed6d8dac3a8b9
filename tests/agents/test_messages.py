import pytest
from support import MESSAGES, cut_off, encode, error, experiment, in_turn, say, stopping, text, write

import bench


def one_run(**keys):
    [run] = bench.run(experiment(**{"agent": MESSAGES} | keys)).runs()
    return run


@pytest.mark.parametrize(
    ("status", "said"),
    [(400, "You have reached your specified API usage limits."), (429, "enforced_spend_limit_reached")],
)
def test_a_spend_limit_stops_the_batch(api, status, said):
    api.script = lambda request: error(status, said)
    with pytest.raises(bench.Stopped, match=r"spend limit was reached.*Raise that limit"):
        bench.run(experiment(agent=MESSAGES))


def test_instructions_go_in_the_system_prompt_and_turns_keep_their_history(api):
    write({"user.md": "USER\n\n<!-- unseen -->\n\n@more.md", "more.md": "IMPORTED"})
    variant = {"system_prompt": text("SYSTEM"), "user_claude_md": "user.md", "claude_md": text("PROJECT")}
    api.script = in_turn("first reply", "second reply")
    run = one_run(
        variants={"v": variant | {"agent": {"effort": "low", "thinking": 2000}}}, prompts=[{"input": ["a", "b"]}]
    )

    last = api.requests[-1]
    assert last["system"].split() == ["SYSTEM", "USER", "@more.md", "IMPORTED", "PROJECT"]
    assert [message["content"] for message in last["messages"]] == ["a", "first reply", "b"]
    assert (last["output_config"], last["thinking"]["budget_tokens"]) == ({"effort": "low"}, 2000)
    assert [turn.texts for turn in run.turns] == [["first reply"], ["second reply"]]
    assert list(run.loaded.instructions) == ["config/CLAUDE.md", "config/more.md", "workspace/CLAUDE.md"]
    assert run.cost_usd == pytest.approx((run.tokens.input * 2 + run.tokens.output * 10) / 1e6)


@pytest.mark.parametrize(
    ("reply", "ending"), [(stopping("refusal"), "refused"), (stopping("max_tokens"), "output_cap"), ("", "empty")]
)
def test_the_models_own_failures_are_scored(api, reply, ending):
    api.script = lambda request: reply
    assert one_run().ending == ending
    assert len(api.requests) == 1


def not_a_stream(exchange, request):
    exchange.send("<html>a proxy's page</html>")


@pytest.mark.parametrize("fault", [error(500), error(529), error(429), cut_off(), not_a_stream])
def test_an_error_is_retried_and_never_stored(api, quick_backoff, fault):
    api.script = in_turn(fault, "the answer")
    assert one_run().text == "the answer"


def test_a_stalled_stream_is_retried_not_capped(api, quick_backoff):
    api.script = in_turn(cut_off(after=lambda exchange: api.hang()), "the answer")
    run = one_run(stall_after="0.6s", limits={"minutes": 0.006})

    assert (run.text, run.ending) == ("the answer", "completed")


def test_a_local_server_may_drop_a_connection_that_it_kept_open(api):
    """As llama.cpp does after each stream."""

    def reply_and_drop(exchange, request):
        exchange.send(encode(request, [say("ok")]))
        exchange.rfile.read(1)  # until the client hangs up, or begins another request
        exchange.close_connection = True

    api.script = lambda request: reply_and_drop
    batch = bench.run(experiment(agent=MESSAGES | {"base_url": api.url}, prompts=[{"input": list("ab")}]))

    assert [attempt.state for attempt in batch.attempts()] == ["done"]
