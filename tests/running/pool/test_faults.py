"""Limits, outages, budgets and a full disk."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import (
    CLAUDE,
    MESSAGES,
    TWO,
    WITH_TOOLS,
    Heard,
    error,
    experiment,
    in_turn,
    need_sandbox,
    tool,
    usage_headers,
)

import bench
from bench.store.results import find_batch
from bench.store.spend import Spend
from bench.workflows.status import status

ONE_AT_A_TIME = bench.Options(jobs=1)
DOLLAR_A_RUN = MESSAGES | {"price": {"input": 0, "output": 1e6 / 8}}  # "ok" is 8 tokens to the simulated endpoint


def finished():
    return len(find_batch(None).finished_keys())


@pytest.mark.parametrize("agent", [CLAUDE, MESSAGES], ids=["claude-code", "messages"])
@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        (error(401), "Check the key"),
        (error(400, "Your credit balance is too low"), "Add credit"),
        (error(400, "You have reached your specified API usage limits."), "Raise that limit"),
        (error(404, "model: nope"), "Check `model`"),
    ],
)
def test_what_retrying_cant_fix_stops_the_batch_with_the_fix(api, agent, fault, fix):
    api.script = lambda request: fault
    with pytest.raises(bench.Stopped, match=fix):
        bench.run(experiment(agent=agent, prompts=30), options=ONE_AT_A_TIME)

    assert len(api.requests) <= 4
    assert finished() == 0


@pytest.mark.parametrize("agent", [CLAUDE, MESSAGES], ids=["claude-code", "messages"])
def test_retry_after_is_honoured(api, quick_backoff, agent):
    api.script = in_turn(error(429, headers={"retry-after": 1}))
    bench.run(experiment(agent=agent))

    assert api.requests[1].at - api.requests[0].at >= 1


def test_concurrency_falls_under_rate_limits_and_rises_again(api, quick_backoff):
    seen = []

    def script(request):
        seen.append(api.open)
        time.sleep(0.05)
        return error(429) if len(seen) <= 14 else None

    api.script = script
    bench.run(experiment(agent=MESSAGES, prompts=50), options=bench.Options(jobs=8))

    assert finished() == 50
    assert max(seen[12:15]) <= 2 < 6 <= max(seen[30:])


def test_an_outage_is_waited_out_without_giving_any_run_up(api, quick_backoff):
    api.script = in_turn(None, None, *[error(503)] * 6)
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=8), options=ONE_AT_A_TIME)

    assert finished() == 16


def test_an_outage_beyond_max_wait_stops(api):
    api.script = in_turn(None, *[error(503)] * 99)
    with pytest.raises(bench.Stopped, match="longer than `max_wait`"):
        bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=8, max_wait="1s"), options=ONE_AT_A_TIME)


def test_an_endpoint_that_never_answers_stops_soon(quick_backoff):
    with pytest.raises(bench.Stopped, match="call after call has failed"):
        bench.run(experiment(agent=MESSAGES | {"base_url": "http://127.0.0.1:1"}, variants=TWO, prompts=100))
    assert len(find_batch(None).attempts()) < 60


@pytest.mark.parametrize(
    "is_poison", [lambda r: r.prompt.endswith("0"), lambda r: "system" in r], ids=["prompt", "variant"]
)
def test_what_always_fails_doesnt_hold_up_the_rest(api, quick_backoff, is_poison):
    api.script = lambda request: error(500) if is_poison(request) else None
    with pytest.raises(bench.Stopped, match="runs failed"):
        bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=8), options=ONE_AT_A_TIME)

    assert finished() == sum(not is_poison(request) for request in api.requests) >= 8


class TestBudget:
    def test_it_holds_across_resumes_and_counts_judging(self, api):
        api.script = lambda request: None if request.is_judge else "ok"
        for _ in range(2):
            with pytest.raises(bench.Stopped, match=r"budget of \$3\.50"):
                bench.run(experiment(agent=DOLLAR_A_RUN, prompts=10, budget_usd=3.5))
        assert len(api.requests) == finished() == 3

        experiment(agent=DOLLAR_A_RUN, prompts=10, budget_usd=3.5, judge={"price": DOLLAR_A_RUN["price"]})
        with pytest.raises(bench.Stopped, match="budget"):
            bench.judge()
        assert len(api.requests) == 4

        experiment(agent=DOLLAR_A_RUN, prompts=10, budget_usd=1000)
        assert len(bench.resume().finished_keys()) == 10

    def test_it_counts_failed_attempts(self, api):
        api.script = lambda request: error(400) if len(request["messages"]) > 1 else "ok"
        prompts = [{"input": [f"first {number}", "second"]} for number in range(10)]
        with pytest.raises(bench.Stopped, match="budget"):
            bench.run(experiment(agent=DOLLAR_A_RUN, prompts=prompts, budget_usd=2))

        assert Spend.of(find_batch(None).attempts()).usd == 2

    def test_an_unknown_cost_is_not_zero(self, api):
        bench.run(experiment(agent=MESSAGES | {"model": "llama"}))
        summary = bench.report().summary

        assert status()[0].spend == "unknown"
        assert (summary.spend["total"].usd, summary.variants[0].cost_usd) == (None, None)
        assert "cost_usd" not in summary.metrics


class TestSubscription:
    def limit(self, **state):
        return error(429, headers=usage_headers("rejected", five_hour=1, **state))

    def test_a_limit_pauses_until_the_reset(self, subscription, monkeypatch):
        monkeypatch.setattr("bench.running.pool.budget.RESET_MARGIN", 0)
        heard, resets = Heard(), []

        def script(request):
            if len(subscription.requests) == 2:
                resets.append(int(time.time()) + 2)
                return self.limit(resets_in=2)
            return None

        subscription.script = script
        bench.run(experiment(prompts=2), options=ONE_AT_A_TIME, observer=heard)

        assert finished() == 2
        assert subscription.requests[2].at >= resets[0]
        assert "for the subscription's limit to reset" in heard

    @pytest.mark.parametrize(
        ("state", "reason"),
        [({"resets_in": 7 * 3600}, "beyond `max_wait`.*bench resume"), ({"week_resets_in": 600}, "next week's quota")],
    )
    def test_a_reset_that_is_too_far_off_stops(self, subscription, state, reason):
        subscription.script = lambda request: self.limit(**state)
        with pytest.raises(bench.Stopped, match=reason):
            bench.run(experiment(prompts=3), options=ONE_AT_A_TIME)
        assert len(subscription.requests) == 1

    def test_it_stops_at_90_percent_of_the_week_and_status_shows_the_usage_per_run(self, subscription):
        fixed = usage_headers()
        used = {"anthropic-ratelimit-unified-7d-utilization": lambda: 0.84 + 0.02 * len(subscription.requests)}
        subscription.headers = lambda request: fixed | {name: round(value(), 2) for name, value in used.items()}
        for _ in range(2):
            with pytest.raises(bench.Stopped, match="90% of the weekly quota"):
                bench.run(experiment(prompts=10), options=ONE_AT_A_TIME)

        assert finished() == len(subscription.requests) == 3
        assert (
            "2.00% of the seven-day window per run, so about 20% in all and 14% still to go"
            in status()[0].spend_per_run
        )

    @pytest.mark.parametrize("state", [{"status": "rejected", "five_hour": 1}, {"five_hour": 0.97}])
    def test_it_doesnt_roll_into_overage_unless_told_to(self, subscription, state):
        subscription.headers = lambda request: usage_headers(overage="allowed", **state)
        for _ in range(2):
            with pytest.raises(bench.Stopped, match="max_wait"):
                bench.run(experiment(prompts=2, max_wait="1m"))
        assert finished() == len(subscription.requests) == 1

        assert len(bench.run(experiment(prompts=2, allow_overage=True)).finished_keys()) == 2

    def test_a_run_under_way_doesnt_go_on_in_overage(self, subscription):
        subscription.headers = lambda request: usage_headers("rejected", five_hour=1, overage="allowed")
        subscription.script = lambda request: time.sleep(0.3) or tool("Read", file_path="x")
        with pytest.raises(bench.Stopped, match="max_wait"):
            bench.run(experiment(agent=WITH_TOOLS, max_wait="1m"))

        assert len(subscription.requests) <= 2

    def test_at_most_four_run_at_once(self, subscription):
        def script(request):
            if 2 <= len(subscription.requests) <= 5:  # the first goes alone; these wait for one too many to come
                time.sleep(1.5)

        subscription.script = script
        bench.run(experiment(prompts=6))

        assert 1 < subscription.most_open <= 4


def test_a_full_disk_loses_no_paid_run(api):
    need_sandbox()
    api.script = lambda request: "word " * 4000
    experiment(agent=MESSAGES, prompts=60)
    Path("results").mkdir()
    bench_path = Path(sys.executable).with_name("bench")
    script = f"{bench_path} run experiment.yaml -j 4; echo $?; cp -r results kept"
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "900000", "--tmpfs", Path("results").absolute()]
    result = subprocess.run([*small_disk, "sh", "-c", script], capture_output=True, text=True, env=os.environ)

    assert result.stdout.strip() == "3"
    assert "the disk is full" in result.stderr
    assert "Traceback" not in result.stderr
    Path("kept").replace("results")
    assert 0 < finished() == len(api.requests) < 60
    bench.run("experiment.yaml")
    assert finished() == len(api.requests) == 60


@pytest.mark.parametrize(("variants", "prompts"), [({"only": {}}, 10), (TWO, 4)], ids=["one-variant", "few-left"])
def test_a_long_outage_uses_up_no_attempts(api, monkeypatch, quick_backoff, variants, prompts):
    monkeypatch.setattr("bench.running.pool.backoff.LONGEST_DELAY", 0.01)
    api.script = in_turn(None, None, None, *[error(529)] * 45)  # more than all the runs' attempts together
    bench.run(experiment(agent=MESSAGES, variants=variants, prompts=prompts), options=ONE_AT_A_TIME)

    assert finished() == len(variants) * prompts


def test_runs_that_are_always_rejected_dont_block_a_resume(api):
    api.script = lambda request: error(400) if len(request.prompt) % 2 else None
    path = experiment(agent=MESSAGES, prompts=["x" * length for length in range(1, 101)])
    for options in (bench.Options(max_runs=70, jobs=1), ONE_AT_A_TIME):
        with pytest.raises(bench.Stopped):
            bench.run(path, options=options)

    assert finished() == 50


def test_a_run_that_cant_be_judged_doesnt_block_the_rest(api):
    api.script = lambda request: error(400) if request.is_judge else None
    for limit in (1, None):
        with pytest.raises(bench.Stopped, match=r"couldn't be judged.*bench resume \S+ --judge"):
            bench.run(experiment(agent=MESSAGES, prompts=3), options=bench.Options(judge=True, max_runs=limit))

    assert finished() == 3


def test_a_run_that_cant_be_set_up_lets_paid_runs_finish(api, monkeypatch):
    monkeypatch.setattr("bench.running.pool.pool.GRACE_SECONDS", 0)
    api.script = lambda request: time.sleep(1)
    with pytest.raises(bench.Stopped, match="there is no program"):
        bench.run(
            experiment(agent=MESSAGES, variants={"good": {}, "bad": {"agent": {"kind": "acp", "command": "absent"}}})
        )

    assert finished() == 1
