"""How a judge is called, and what is made of each way in which it can reply."""

import json
import time

import pytest
from support import MESSAGES, Heard, encode, experiment, say, stopping

import bench
from bench.agents.structured_replies import json_in
from bench.store.results import find_batch

ANSWER = json.dumps({"tone": {"reason": 'It says {"a": 1}.', "score": 4}})
KINDS = pytest.mark.parametrize("kind", ["messages", "claude-code"])


def run_and_judge(observer=None, prompts=1, stall_after="3m", **judge):
    file = experiment(
        agent=MESSAGES, prompts=prompts, stall_after=stall_after, judge={"axes": {"tone": "Warm."}} | judge
    )
    return bench.run(file, options=bench.Options(judge=True), observer=observer)


@KINDS
def test_json_in_a_fence_is_read(api, kind):
    api.script = lambda request: f"Here it is:\n```json\n{ANSWER}\n```" if request.is_judge else None
    batch = run_and_judge(kind=kind)

    assert [judgement.score for judgement in batch.judgements] == [4]
    assert [attempt.state for attempt in batch.attempts()] == ["done", "done"]


@pytest.mark.parametrize(
    ("reply", "is_read"),
    [
        (f"~~~\n{ANSWER}\n~~~\nI hope {{this}} helps.", True),
        (f'<think>Perhaps {{"tone": 1}}?</think>{ANSWER}', True),
        (f"{ANSWER}\nOr rather: {ANSWER.replace('4', '1')}", False),
        (ANSWER[:-1], False),
    ],
)
def test_only_one_whole_answer_is_read(reply, is_read):
    assert json_in(reply) == (json.loads(ANSWER) if is_read else None)


@KINDS
@pytest.mark.parametrize(("reason", "said"), [("max_tokens", "cut off.*`max_tokens`"), ("refusal", "refused")])
def test_a_cut_off_reply_or_a_refusal_is_paid_for_once_and_named(api, kind, reason, said):
    replies = ["An answer.", stopping(reason, '{"tone":')]
    api.script = lambda request: replies.pop(0) if replies else api.hang()  # bench hangs up on Claude Code's own retry
    for _ in range(2):
        with pytest.raises(bench.Stopped, match=f"no usable reply for 1 run.*{said}"):
            run_and_judge(kind=kind)

    assert [attempt.cost_usd > 0 for attempt in find_batch(None).attempts() if attempt.judge] == [True]


def test_some_unusable_replies_are_mentioned_and_stop_nothing(api, quick_backoff):
    api.script = lambda request: "No." if request.is_judge and "question 0" in request.prompt else None
    heard = Heard()
    run_and_judge(heard, prompts=2)

    assert "no usable reply for 1 run" in heard


def test_a_judge_that_never_works_stops_the_runs_too(api, monkeypatch, quick_backoff):
    monkeypatch.setattr("bench.running.pool.pool.HOPELESS_IN_A_ROW", 3)
    api.script = lambda request: "No."
    with pytest.raises(bench.Stopped, match="call after call has failed"):
        bench.run(experiment(agent=MESSAGES, prompts=20), options=bench.Options(judge=True, jobs=1))

    assert len(api.requests) - len(api.judge_calls) == 3


def test_effort_and_thinking_are_sent_and_make_it_another_judge(api):
    run_and_judge()
    run_and_judge(effort="low", thinking=2000)
    run_and_judge(effort="low", thinking=2000, max_tokens=3000)

    plain, thoughtful = api.judge_calls
    assert ("thinking" in plain, list(plain["output_config"])) == (False, ["format"])
    assert (thoughtful["output_config"]["effort"], thoughtful["thinking"]["budget_tokens"]) == ("low", 2000)
    assert thoughtful["max_tokens"] == 2000 + plain["max_tokens"]
    with pytest.raises(bench.InputError, match="no room for an answer"):
        run_and_judge(thinking=2000, max_tokens=2000)


def test_a_reply_may_take_longer_than_stall_after_while_it_keeps_coming(api):
    def trickle(exchange, request):
        exchange.send_response(200)
        exchange.send_header("content-type", "text/event-stream")
        exchange.end_headers()
        for _ in range(8):
            exchange.wfile.write(b'event: ping\ndata: {"type": "ping"}\n\n')
            time.sleep(0.1)
        exchange.wfile.write(encode(request, [{"type": "thinking", "thinking": "{}"}, say(ANSWER)]).encode())
        exchange.close_connection = True

    api.script = lambda request: trickle if request.is_judge else None
    batch = run_and_judge(stall_after="0.6s")

    assert ([judgement.score for judgement in batch.judgements], api.judge_calls[0]["stream"]) == ([4], True)
