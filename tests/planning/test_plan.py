import json
import random
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from statsmodels.stats.power import TTestPower
from support import CLAUDE, MESSAGES, TWO, cli, contents, experiment, text, write

import bench


def trial(**keys):
    return experiment(**{"agent": MESSAGES, "variants": TWO, "prompts": 20, "primary": "words_per_turn"} | keys)


def test_it_shows_what_really_loads_and_spends_nothing(api):
    write({"a.md": "<!-- unseen -->\n" + "four" * 100 + " @b.md", "b.md": "x" * 40, "code/CLAUDE.md": "y" * 20})
    variants = {"none": {}, "mine": {"user_claude_md": "a.md", "skills": {"tidy": text("---\ndescription: x\n---\nx")}}}
    file = trial(agent={"model": "claude-sonnet-5"}, variants=variants, prompts=[{"input": "x", "workspace": "code"}])
    before = contents(".")
    none, mine = json.loads(cli("plan", file, "--json").stdout)["variants"]

    assert none["files"] == {"workspace/CLAUDE.md": 5}
    assert mine["files"] == {"config/CLAUDE.md": 102, "config/b.md": 10, "workspace/CLAUDE.md": 5}
    assert (mine["others"], mine["request_tokens"] > none["request_tokens"] + 112) == ({"skills": ["tidy"]}, True)
    assert (api.requests, contents(".")) == ([], before)


def test_it_needs_no_credential_and_says_what_it_assumes():
    said = cli("plan", trial(agent=CLAUDE), "--effect", "0.5sd").stdout

    assert "2 variants × 20 prompts × 1 sample, 40 runs" in said
    assert "Assumed: a standard deviation of 80" in said
    assert "can't answer its question. An effect of 40 is below the 47." in said


def test_a_pilot_gives_the_cost_and_the_spread(api):
    api.script = lambda request: "word " * random.Random(request.text).randint(20, 80)
    batch = bench.run(trial(), options=bench.Options(max_runs=24))
    plan_summary = bench.plan(trial(), effect=10)

    table = bench.scores().query("metric == 'words_per_turn'").pivot(index="prompt", columns="variant", values="value")
    spread, reach = (table["brief"] - table["plain"]).std(), plan_summary.reach
    assert (plan_summary.batch, plan_summary.reused, plan_summary.run_outlay.calls, reach.pilot_pairs) == (
        batch.id,
        24,
        16,
        12,
    )
    assert plan_summary.run_outlay.usd == pytest.approx(16 * np.mean([run.cost_usd for run in batch.runs()]))
    assert TTestPower().power(reach.smallest_effect / spread, 20, 0.05) == pytest.approx(0.8, abs=0.01)
    assert reach.sizes[0].prompts == pytest.approx(
        TTestPower().solve_power(10 / spread, alpha=0.05, power=0.8), abs=1.5
    )
    assert reach.sizes[0].prompts > reach.sizes[-1].prompts
    assert not (batch.folder / "looks.jsonl").exists()


def test_an_edit_that_a_resume_would_refuse_is_named(api):
    bench.run(trial(prompts=2))
    plan_summary = bench.plan(trial(prompts=2, variants=TWO | {"brief": {"user_claude_md": text("Other.")}}))

    assert (plan_summary.reused, "--new" in plan_summary.cautions[0]) == (0, True)
    assert len(list(Path("results").glob("*/batch.json"))) == 1


CHECKED = [{"input": f"q{n}", "checks": {"contains": "x"}} for n in range(20)]


@pytest.mark.parametrize(
    ("keys", "effect", "problem"),
    [
        ({"variants": {"a": {}}}, None, "only one variant"),
        ({"variants": {"a": {}, "b": {}}}, None, "b is the same as a"),
        ({"prompts": 1}, None, "no test can be made"),
        ({"prompts": 3}, None, "far above a large one"),
        ({"prompts": CHECKED, "primary": "passed"}, "4%", "An effect of 0.04 is below the 0.315"),
        ({"prompts": [*CHECKED[:2], *"abcdefgh"], "primary": "passed"}, None, "With 2 prompts, not even"),
        ({"prompts": [{"input": text, "cluster": "a"} for text in "abcd"]}, None, "in one cluster"),
        ({"budget_usd": 0.01}, None, "budget of $0.0100"),
    ],
)
def test_it_says_when_an_experiment_cant_answer(keys, effect, problem):
    plan_summary = bench.plan(trial(**keys), effect=effect)

    assert (plan_summary.can_answer, problem in " ".join(plan_summary.problems)) == (False, True)


def test_after_a_pilot_an_effect_on_cost_may_be_a_percentage(api):
    api.script = lambda request: "word " * (len(request.text) % 37 + 5 * int(request.prompt[-1]))
    batch = bench.run(trial(primary="cost_usd"))
    mean = fmean(run.cost_usd for run in batch.runs())
    reach = bench.plan("experiment.yaml", effect="20%").reach

    assert (reach.effect, reach.margin) == pytest.approx((0.2 * mean, 0.1 * mean))


def test_a_sound_experiment_has_no_problem():
    assert bench.plan(trial(), effect=60).problems == []


def test_a_pilot_of_nothing_but_ties_measures_no_spread(api):
    api.script = lambda request: "x"
    bench.run(trial(prompts=CHECKED, primary="passed"))
    reach = bench.plan("experiment.yaml").reach

    assert (reach.pilot_pairs, reach.smallest_effect) == (None, pytest.approx(0.315, abs=0.001))
