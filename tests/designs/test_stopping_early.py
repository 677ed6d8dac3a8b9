import random

import pytest
from scipy.stats import ttest_rel
from support import MESSAGES, cli, error, experiment, text

import bench

VARIANTS = {"base": {}, "short": {"system_prompt": text("SHORT")}, "same": {"system_prompt": text("SAME")}}


def words(request):
    """`same` is one word longer and shorter by turns, in the order in which the prompts run."""
    number = int(request.prompt.split()[-1])
    return (
        50
        + number
        - ("SHORT" in request.text) * (30 + number % 4)
        + ("SAME" in request.text) * (-1) ** ORDER.index(number)
    )


ORDER = [int(name[1:]) for name in random.Random(0).sample(sorted(f"p{n}" for n in range(20)), 20)]


def trial(**keys):
    keys = {"agent": MESSAGES, "variants": VARIANTS, "prompts": 20, "primary": "words_per_turn"} | keys
    return experiment(stopping="sequential", **keys)


@pytest.fixture(autouse=True)
def model(api):
    api.plays(lambda request: "word " * words(request))


def test_each_variant_is_dropped_once_decided_and_the_report_allows_for_it(api):
    batch = bench.run(trial(margins={"words_per_turn": 20}))
    summary = bench.report().summary

    short, same = summary.comparisons[:2]
    plain = ttest_rel([-30 - number % 4 for number in ORDER[:5]], [0] * 5)
    assert [(variant.runs, variant.missing) for variant in summary.variants] == [(10, 0), (5, 0), (10, 0)]
    assert (len(api.requests), summary.stopping.runs_saved, summary.interim) == (25, 35, None)
    assert (short.verdict, same.verdict) == ("lower", "inconclusive")  # futile, though it lies within the margin
    assert short.p_adjusted == pytest.approx(2 * 16 * plain.pvalue, rel=1e-3)  # a first look has a 16th of alpha
    assert (short.ci_low, short.ci_high) == pytest.approx(plain.confidence_interval(1 - 0.05 / 16))
    assert "Stopping early saved 35 of 60 runs (58%)" in cli("report").stdout
    assert "25/25 runs" in cli("status").stdout
    assert len(list(batch.decisions)) == 2


def test_looks_survive_any_number_of_stops_and_are_never_taken_twice(api):
    batch = bench.run(trial(), options=bench.Options(max_runs=13))
    assert [c.test for c in bench.report().summary.comparisons[:2]] == ["undecided"] * 2
    for _ in range(6):
        bench.resume(options=bench.Options(max_runs=3))
    bench.run(trial())

    assert [(one.prompts, one.outcomes) for one in batch.decisions] == [
        (5, {"short": "real", "same": "open"}),
        (10, {"same": "futile"}),
    ]
    assert (len(api.requests), bench.report().summary.exploratory) == (25, None)


def test_a_judged_primary_is_judged_before_each_look(api):
    api.plays(lambda request: "word " * words(request), lambda r, *_: 5 if len(r.prompt) < 300 else 1)
    variants = {name: VARIANTS[name] for name in ("base", "short")}
    batch = bench.run(trial(variants=variants, primary="judge.prose_quality", judge={"axes": ["prose_quality"]}))

    assert [one.outcomes for one in batch.decisions] == [{"short": "real"}]
    assert len(api.judge_calls) == 10


def test_no_look_is_taken_during_a_judges_outage(api, quick_backoff):
    api.script = lambda request: error(500) if request.is_judge else "ok"
    with pytest.raises(bench.Stopped):
        bench.run(trial(prompts=4, primary="judge.prose_quality", max_wait="1s"))

    assert bench.report().summary.stopping.taken == 0


def test_a_run_that_always_fails_holds_a_look_up_only_once(api):
    healthy = api.script
    api.script = lambda r: error(400) if r.prompt == f"question {ORDER[0]}" and "SAME" in r.text else healthy(r)
    with pytest.raises(bench.Stopped):
        bench.run(trial())
    assert bench.report().summary.stopping.taken == 0
    bench.resume()

    assert "The looks went without 1 run that kept failing" in cli("report").stdout


@pytest.mark.parametrize("change", [{"prompts": 24}, {"samples": 2}, {"primary": "seconds"}, {"baseline": "short"}])
def test_it_cant_be_extended_or_asked_another_question(api, change):
    bench.run(trial())
    with pytest.raises(bench.InputError, match="--new"):
        bench.run(trial(**change))

    assert len(api.requests) == 25


def test_it_needs_a_primary():
    with pytest.raises(bench.InputError, match="needs one metric"):
        bench.load(trial(primary=None))


def test_looks_count_only_the_prompts_that_give_the_metric(api):
    prompts = [
        {"id": f"p{n}", "input": f"q {n}"} | ({"checks": {"contains": "x"}} if n in ORDER[4:] else {})
        for n in range(20)
    ]
    batch = bench.run(trial(prompts=prompts, primary="passed"))

    assert [decision.prompts for decision in batch.decisions] == [8, 12]


def test_a_breakdown_is_no_way_to_peek(api):
    prompts = [{"id": f"p{n}", "input": f"q {n}", "metadata": {"suite": "all"}} for n in range(20)]
    bench.run(trial(prompts=prompts), options=bench.Options(max_runs=12))

    assert {one.test for one in bench.report(by=["suite"]).summary.breakdowns} == {"undecided"}


def test_a_look_takes_whole_clusters(api):
    prompts = [{"id": f"p{n}", "input": f"question {n}", "cluster": f"talk-{n // 2}"} for n in range(20)]
    bench.run(trial(prompts=prompts))
    summary = bench.report().summary

    assert summary.stopping.looks == [10, 16, 20]
    assert (summary.comparisons[0].prompts, summary.comparisons[0].units, summary.comparisons[0].verdict) == (
        10,
        5,
        "lower",
    )
