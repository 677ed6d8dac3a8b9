"""What a report may and may not claim about a batch."""

import json
import re
from collections import defaultdict
from itertools import count, groupby
from pathlib import Path

import pytest
from support import MESSAGES, TWO, cli, error, experiment, stopping, write

import bench
from bench.reporting.sections.verdicts import answer

BASE = {"agent": MESSAGES, "variants": TWO, "prompts": 8, "primary": "words_per_turn"}


def words(request):
    return "word " * (int(request.prompt[-1]) + (10 if "system" in request else 40 + int(request.prompt[-1]) % 3))


def summary_of(**keys):
    return bench.report(bench.run(experiment(**BASE | keys))).summary


def headline(summary):
    return answer(summary).statements[0].claim


@pytest.fixture(autouse=True)
def scripted(api):
    api.script = lambda request: None if request.is_judge else words(request)


def test_the_primary_metric_is_a_family_of_its_own():
    summary = summary_of()
    primary, *rest = summary.comparisons

    assert (primary.metric, primary.verdict, primary.exploratory) == ("words_per_turn", "lower", False)
    assert primary.difference == -30.875
    assert primary.p_adjusted == primary.p_value
    assert all(other.exploratory for other in rest)
    assert min(c.p_adjusted for c in rest) == pytest.approx(min(c.p_value for c in rest) * len(rest))
    assert headline(summary) == "brief differs from plain: it lowers words per turn by 30.9 (70%)."


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"goals": {"words_per_turn": "lower"}}, "better"),
        ({"goals": {"words_per_turn": "higher"}}, "worse"),
        ({"setpoints": {"counter": "bench", "metrics": {"words_per_turn": 50}}}, "worse"),
        ({"setpoints": {"counter": "other", "metrics": {"words_per_turn": 50}}}, None),
        ({"goals": {"words_per_turn": "lower"}, "margins": {"words_per_turn": 50}}, None),
    ],
)
def test_better_needs_a_direction_and_a_size(keys, outcome):
    assert summary_of(**keys).comparisons[0].outcome == outcome


def test_brevity_that_comes_from_being_cut_off_is_not_called_better(api):
    api.script = lambda r: stopping("max_tokens", "cut") if "system" in r and r.prompt[-1] < "7" else "word " * 40
    summary = summary_of(prompts=10, goals={"words_per_turn": "lower"})

    assert [variant.capped for variant in summary.variants] == [0, 7]
    assert (summary.comparisons[0].verdict, summary.comparisons[0].outcome) == ("lower", None)
    assert "without the capped and tool-denied runs, it is" in headline(summary)


def test_errors_are_missing_data(api):
    api.script = lambda r: error(400, "too long") if "system" in r and r.prompt[-1] == "3" else words(r)
    with pytest.raises(bench.Stopped):
        bench.run(experiment(**BASE))
    summary = bench.report().summary

    assert [(variant.runs, variant.missing) for variant in summary.variants] == [(8, 0), (7, 1)]
    assert summary.comparisons[0].prompts == 7
    assert summary.interim == "1 of 16 planned runs are missing"
    assert "too long" in summary.notes[0]


def test_a_variant_that_lost_its_longest_runs_isnt_called_briefer(api):
    def reply(request):
        is_long = next(calls[request.prompt, "system" in request]) == int(request.prompt[-1]) % 3
        return error(400) if is_long and "system" in request else "word " * (100 if is_long else 10)

    calls = defaultdict(count)
    api.script = reply
    with pytest.raises(bench.Stopped):
        bench.run(experiment(**BASE, samples=3, goals={"words_per_turn": "lower"}))
    found = bench.report().summary.comparisons[0]

    assert (found.difference, found.verdict_without_missing, found.verdict) == (-30, "lower", "inconclusive")


def test_a_batch_with_no_finished_run_has_no_report(api):
    api.script = lambda request: error(401)
    cli("run", experiment(**BASE))

    assert [cli("report", *options).returncode for options in ([], ["--fail-on-regression"])] == [2, 3]


def test_clusters_run_together_count_once_and_survive_an_export():
    prompts = [{"id": f"p{n}", "input": f"question {n}", "cluster": f"talk-{n % 4}"} for n in range(8)]
    batch = bench.run(experiment(**BASE | {"prompts": prompts}))
    found = bench.report(batch).summary.comparisons[0]
    cli("export", "-o", "scores.csv")
    exported = bench.report("scores.csv", primary="words_per_turn").summary.comparisons[0]

    assert len(list(groupby(int(planned_run.prompt[1]) % 4 for planned_run in batch.plan))) == 4
    assert (found.prompts, found.units, exported.units) == (8, 4, 4)
    assert found.p_value == pytest.approx(exported.p_value)
    assert "clusters" in summary_of().exploratory


def test_the_answer_opens_with_what_was_tested_and_leads_with_pass_rate_and_cost():
    prompts = [{"input": f"question {n}", "checks": {"contains": "word"}} for n in range(8)]
    printed = cli("report", bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=prompts)).folder).stdout
    lines = [line for line in printed.splitlines() if line and not line.startswith("  ")]

    assert lines[:2] == [
        "Tested brief against the baseline, plain, on 8 prompts with claude-sonnet-5.",
        "In brief: user CLAUDE.md added.",
    ]
    assert lines[2].startswith("brief against plain is inconclusive on pass rate")
    assert re.fullmatch(r"brief is better than plain: it lowers cost in dollars by [\d.]+%\.", lines[3])
    assert lines[4].startswith("Next: Use brief if you accept that its pass rate could be up to 32.4 points worse.")
    assert "No clear difference in: seconds." in lines


def test_identical_variants_are_an_aa_test():
    summary = summary_of(variants={"one": {}, "two": {"extends": "one"}})

    assert summary.variants[1].identical_to == "one"
    assert headline(summary).startswith("A/A test:")


def test_an_inconclusive_verdict_says_what_was_ruled_out_and_what_would_settle_it(api):
    api.script = lambda r: "word " * (20 + int(r.prompt[-1]) * (3 if "system" in r else 5) % 11)
    said = answer(summary_of())
    [statement] = said.statements

    assert "inconclusive" in statement.claim
    assert "(95% interval)" in statement.details[1]
    assert f"about {statement.comparison.prompts_needed:,} prompts" in said.next_step


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"prompts": 9}, "size"), ({"samples": 2}, "size"), ({"primary": "chars_per_turn"}, "primary metric")],
)
def test_changing_course_after_a_look_makes_everything_exploratory(change, reason):
    assert summary_of().exploratory is None
    summary = summary_of(**change)

    assert reason in summary.exploratory
    assert all(comparison.exploratory for comparison in summary.comparisons)


def test_finishing_a_batch_or_growing_it_unseen_is_no_extension():
    bench.run(experiment(**BASE | {"prompts": 4}))
    assert bench.report(bench.run(experiment(**BASE), options=bench.Options(max_runs=2))).summary.interim
    summary = summary_of()

    assert (summary.interim, summary.exploratory) == (None, None)


def test_a_new_model_version_or_weekend_is_pointed_out():
    batch = bench.run(experiment(**BASE))
    path = next(batch.folder.glob("runs/brief--*"))
    run = json.loads(path.read_text())
    path.write_text(
        json.dumps(run | {"model": "newer", "agent_version": "anthropic 9", "started": run["started"] + 7 * 86400})
    )
    notes = " ".join(bench.report().summary.notes)

    assert "the model changed during the batch" in notes
    assert "anthropic 9 (1 run)" in notes
    assert "1 of 8 pairs ran far apart" in notes


def test_new_metrics_and_checks_need_no_new_runs(api):
    api.script = lambda request: "Sorry, so sorry! `sorry` 42"
    bench.run(experiment(**BASE | {"prompts": [{"id": "p", "input": "x"}]}))
    write({"mine.py": "def turns(run):\n    return len(run.turns) + 0.5\n", "phrases.txt": "sorry\n\nso sorry\n"})
    metrics = {"apologies": {"phrases": "phrases.txt"}, "digits": {"regex": r"\d"}, "own": {"python": "mine.py:turns"}}
    checks = [{"contains": "SORRY", "name": "polite"}, {"regex": r"^\d+$"}, {"tool_not_used": "Bash", "name": "calm"}]
    experiment(**BASE | {"prompts": [{"id": "p", "input": "x", "checks": checks}], "metrics": metrics})
    table = bench.scores()

    values = table[table["variant"] == "plain"].set_index("metric")["value"]
    assert list(table.columns) == ["variant", "prompt", "sample", "metric", "value"]
    assert values[["apologies", "digits", "own", "passed", "check.polite", "check.calm"]].tolist() == [
        2,
        2,
        1.5,
        0,
        1,
        1,
    ]
    assert len(api.requests) == 2


def test_a_failing_metric_names_its_file_and_run():
    write({"mine.py": "def broken(run):\n    return 1 / 0\n"})
    bench.run(experiment(**BASE | {"metrics": {"own": {"python": "mine.py:broken"}}}))
    with pytest.raises(bench.InputError, match=r"mine\.py: broken failed on the run .*ZeroDivisionError"):
        bench.report()


def test_a_batch_reports_after_its_experiment_is_gone():
    batch = bench.run(experiment(**BASE))
    Path("experiment.yaml").unlink()

    assert bench.report(batch.id).summary.comparisons[0].verdict == "lower"


@pytest.mark.parametrize("later", [{"name": "another"}, {}], ids=["file-reused", "newer-batch"])
def test_an_older_batch_keeps_its_own_scoring(later):
    old = bench.judge(bench.run(experiment(**BASE)))
    bench.run(experiment(**BASE | later | {"primary": "seconds", "judge": {"axes": {"new": "x"}}}), new=True)
    summary = bench.report(old).summary

    assert (summary.primary, summary.judge.scored) == ("words_per_turn", 16)
