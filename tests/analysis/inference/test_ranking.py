import json
import re
from pathlib import Path
from statistics import mean, median, stdev

import pytest
from scipy.stats import ttest_1samp
from support import MESSAGES, TWO, cli, contents, experiment, text

import bench

EXTRA = {"baseline": 0, "small": -10, "large": -30, "harmful": 40, "noise": 0}
GROUPS = {"small": "tier-1", "large": "tier-1", "harmful": "tier-2", "noise": "tier-2"}


def words(variant, prompt):
    return 50 + prompt**2 + EXTRA[variant] + (prompt * ord(variant[0])) % 5


@pytest.fixture
def tiers(api):
    def reply(request):
        return "PRIVATE-REPLY" + " word" * (words(request["system"].split()[-1], int(request.prompt.split()[-1])) - 1)

    api.plays(reply)
    variants = {name: {"system_prompt": text(f"PRIVATE-RULE says {name}"), "group": GROUPS.get(name)} for name in EXTRA}
    prompts = [
        {"id": f"PRIVATE-{n}", "input": f"PRIVATE-PROMPT {n}", "metadata": {"PRIVATE": f"PRIVATE{n % 2}"}}
        | {"expected_behavior": "PRIVATE-CRITERION", "checks": {"contains": "PRIVATE-CHECK"}}
        for n in range(8)
    ]
    scoring = {"primary": "words_per_turn", "goals": {"words_per_turn": "lower"}, "description": "PRIVATE-AIM"}
    judge = {"compliance": True, "axes": {"tone": "PRIVATE-AXIS"}, "base_url": api.url}
    return experiment(agent=MESSAGES, variants=variants, prompts=prompts, judge=judge, **scoring)


def test_a_baseline_and_then_one_tier_at_a_time(api, tiers):
    assert cli("run", tiers, "--only", "baseline").returncode == 3
    values, spread = [words("baseline", n) for n in range(8)], bench.report().summary.baseline_spread["words_per_turn"]
    assert list(dict(spread).values()) == pytest.approx(
        [8, mean(values), stdev(values), median(values), 50, max(values)]
    )

    bench.run(tiers, options=bench.Options(only=["tier-1"]))
    assert (len(api.requests), bench.report().summary.ranking) == (24, ["large", "small"])

    bench.run(tiers, options=bench.Options(only=["harmful,noise"]))
    summary = bench.report().summary
    assert (summary.ranking, summary.exploratory) == (["large", "small", "noise", "harmful"], None)
    first, second = summary.groups
    differences = [(words("small", n) + words("large", n)) / 2 - words("baseline", n) for n in range(8)]
    assert (first.difference, first.p_value) == pytest.approx((mean(differences), ttest_1samp(differences, 0).pvalue))
    assert (first.outcome, second.variants, second.significant_variants) == (
        "better",
        ["harmful", "noise"],
        ["harmful"],
    )
    with pytest.raises(bench.InputError, match="Did you mean 'tier-1'"):
        bench.run(tiers, options=bench.Options(only=["teir-1"]))


def test_pairs_that_ran_far_apart_are_flagged_in_the_ranking(tiers):
    batch = bench.run(tiers)
    bench.report()
    for path in batch.folder.glob("runs/large--*"):
        path.write_text(json.dumps((run := json.loads(path.read_text())) | {"started": run["started"] + 86400}))

    assert re.findall(r"(\w+) \(ran far apart\)", bench.report().html.read_text()) == ["large"]


def test_a_report_is_kept_until_anything_behind_it_changes(tiers):
    bench.run(tiers)
    first = bench.report()
    written = first.html.stat().st_mtime_ns

    assert (bench.report().summary.model_dump(), first.html.stat().st_mtime_ns) == (first.summary.model_dump(), written)
    assert bench.report(baseline="noise").summary.baseline == "noise"
    assert (bench.report().summary.baseline, bench.report(bench.judge()).summary.judge.scored) == ("baseline", 40)
    tiers.write_text(tiers.read_text().replace("lower", "higher"))
    assert bench.report().summary.ranking[0] == "harmful"


def test_the_dashboard_holds_text_only_while_it_is_asked_to(api, tiers):
    bench.judge(bench.run(tiers))
    bench.run(tiers, new=True)
    bench.run(tiers, rehearse=True)
    site = bench.dashboard(with_text=True).parent
    assert b"PRIVATE-REPLY" in b"".join(contents(site).values())
    assert cli("report", "--all").stdout == "reports/dashboard/index.html\n"

    assert re.findall(r"PRIVATE\S*|127\.0\.0\.1", b"".join(contents(site).values()).decode()) == []
    data, page = json.loads((site / "data.json").read_text()), (site / "index.html").read_text()
    assert [(top["comparison"]["variant"], top["simulated"]) for top in data["top_variants"]] == [
        ("large", False),
        ("small", False),
        ("harmful", False),
    ]
    assert (data["runs"], data["variants_tested"], page.count("<h3>Trend")) == (80, 4, 1)
    links = re.findall(r'<a href="([^"]+)"', page)
    assert ([Path(site, link).is_file() for link in links], (site / ".gitignore").exists()) == ([True] * 4, False)


@pytest.mark.parametrize("primary", ["words_per_turn", None])
def test_the_dashboard_goes_by_finished_batches_and_tells_those_of_one_day_apart(api, primary):
    api.script = lambda request: "word " * (int(request.prompt[-1]) + (10 if "system" in request else 400))
    file = experiment(agent=MESSAGES, variants=TWO, prompts=8, primary=primary)
    for options in (None, None, bench.Options(max_runs=6)):
        bench.run(file, new=True, options=options)
    page = bench.dashboard()
    data = json.loads(page.with_name("data.json").read_text())

    assert (data["variants_tested"], data["variants_significant"]) == (1, 1)
    assert len(set(re.findall(r">(#\d|\d\d:\d\d(?::\d\d)?)</text>", page.read_text()))) == 2


def test_the_dashboard_leaves_a_report_that_was_made_with_options(tiers):
    bench.run(tiers)
    own = bench.report(baseline="noise", margin=3)
    before = contents(own.folder)
    page = bench.dashboard(with_text=True)

    assert contents(own.folder) == before
    assert "against the baseline, baseline," in next(page.parent.glob("batches/*.html")).read_text()
