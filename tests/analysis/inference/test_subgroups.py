import pytest
from support import MESSAGES, TWO, cli, experiment, stopping, text, write

import bench

FACTORS = {
    "model": ["claude-sonnet-5", "claude-opus-5"],
    "brief": {"off": {}, "on": {"rules": {"a": text("BRIEF")}}},
    "plain": {"off": None, "on": {"rules": {"b": text("PLAIN")}}},
}


def test_factors_give_main_effects_and_interactions(api):
    def reply(request):
        brief, plain, number = "BRIEF" in request.text, "PLAIN" in request.text, int(request.prompt[-1])
        return "word " * (100 + 9 * number + 5 * ("opus" in request["model"]) - 10 * brief - 20 * (brief and plain))

    api.script = reply
    bench.run(experiment(agent={"kind": "messages"}, variants={}, factors=FACTORS, prompts=6, primary="words_per_turn"))
    summary = bench.report().summary

    assert (len(summary.variants), summary.baseline) == (8, "model=claude-sonnet-5+brief=off+plain=off")
    assert {one.variant: (one.difference, one.is_real) for one in summary.effects} == {
        "model=claude-opus-5": (5, True),
        "brief=on": (-20, True),
        "plain=on": (-10, True),
        "model=claude-opus-5 × brief=on": (0, False),
        "model=claude-opus-5 × plain=on": (0, False),
        "brief=on × plain=on": (-20, True),
    }
    assert "brief=on and plain=on interact" in cli("report").stdout


def test_variants_are_one_more_factor_and_setups_add_up():
    factors = {name: {"off": {}, "on": {"setup": f"touch {name}"}} for name in "ab"}
    loaded = bench.load(experiment(variants=TWO, factors=factors, baseline="brief"))

    assert (len(loaded.variants), loaded.scoring.baseline) == (8, "brief+a=off+b=off")
    assert loaded.variants["plain+a=on+b=on"].setup.split() == ["(", "touch", "a", ")", "&&", "(", "touch", "b", ")"]


@pytest.mark.parametrize("level", [{"claude_md": text("x")}, {"agent": {"effort": "low"}}, {"skills": []}])
def test_two_factors_cant_set_one_key(level):
    with pytest.raises(bench.InputError, match="only one can"):
        bench.load(experiment(factors={name: {"off": {}, "on": level} for name in "ab"}))


def test_results_break_down_by_metadata(api):
    api.script = lambda r: "word " * (50 - 30 * ("Be brief" in r.text and "ui" in r.prompt))
    prompts = [
        {"input": f"{kind} {n}", "metadata": {"kind": kind, "n": f"{kind}{n}"}}
        for kind in ("db", "ui")
        for n in range(5)
    ]
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=prompts, primary="words_per_turn"))

    found = [(one.key, one.value, one.difference, one.exploratory) for one in bench.report().summary.breakdowns]
    assert found == [("kind", "db", 0, True), ("kind", "ui", -30, True)]
    assert len(bench.report(by=["n"]).summary.breakdowns) == 10


def test_a_table_gets_breakdowns_and_pass_rates_too():
    passes = {"a": ["1100", "1111", "0000", "0000"], "b": ["1111"] * 4}
    rows = [
        f"{v},p{n},{'xy'[n // 2]},{mark}" for v, all_ in passes.items() for n, one in enumerate(all_) for mark in one
    ]
    write({"t.csv": "\n".join(["variant,prompt,Area,ok", *rows])})
    summary = bench.report("t.csv").summary

    rates = {rate.k: (rate.pass_at_k, rate.pass_all_k) for rate in summary.pass_rates if rate.variant == "a"}
    assert rates == {1: (0.375, 0.375), 2: pytest.approx((11 / 24, 7 / 24)), 3: (0.5, 0.25), 4: (0.5, 0.25)}
    assert [(one.value, one.difference) for one in summary.breakdowns] == [("x", 0.25), ("y", 1)]


def test_a_main_effect_that_caps_made_isnt_better(api):
    api.script = lambda r: stopping("max_tokens", "cut") if "BRIEF" in r.text and r.prompt[-1] > "2" else "word " * 50
    metric_goals = {"primary": "words_per_turn", "goals": {"words_per_turn": "lower"}}
    bench.run(experiment(agent=MESSAGES, factors={"brief": FACTORS["brief"]}, prompts=10, **metric_goals))
    [effect] = bench.report().summary.effects

    assert (effect.verdict, effect.outcome, effect.verdict_without_capped) == ("lower", None, "inconclusive")
