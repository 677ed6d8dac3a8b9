import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import cli, write

import bench
from bench.reporting.sections.verdicts import answer

CLEAN = "variant,prompt,words,ok\nold,a,1200.5,1\nold,b,30,0\nold,c,41,1\nnew,a,1000,1\nnew,b,12.25,1\nnew,c,20,0\n"


def summary(content, **options):
    write({"scores.csv": content})
    return bench.report("scores.csv", **options).summary


def test_a_table_is_analysed_like_a_batch():
    write({"scores.csv": CLEAN})
    made = bench.report("scores.csv")
    data = json.loads((made.folder / "summary.json").read_text())

    expected = stats.ttest_rel([1000, 12.25, 20], [1200.5, 30, 41])
    words = data["comparisons"][0]
    assert (data["baseline"], words["variant"], words["metric"], words["prompts"]) == ("old", "new", "words", 3)
    assert (words["p_value"], words["ci_low"]) == pytest.approx((expected.pvalue, expected.confidence_interval().low))
    assert summary(CLEAN, baseline="NEW").comparisons[0].difference == -words["difference"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("1000", "1.000"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("variant,prompt", "Arm,instance_id"),
        CLEAN.replace("variant,prompt", "config,Task"),
        CLEAN.replace(",1\n", ",Y\n").replace(",0\n", ",N\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("1200.5", '"1,200.5"').replace("1000", '"1,000"'),
        "Results, March\n,,,\n" + CLEAN.replace("variant,prompt,words", "Variant,PROMPT,Words"),
        CLEAN.replace("new,b", "New,B").replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
        "".join(f"{number or ''},{line},\n" for number, line in enumerate(CLEAN.splitlines())),
        "".join(
            f"{n or 'run_id'},{line},{['note', 'no', 'fine'][min(n, 2)]}\n" for n, line in enumerate(CLEAN.split())
        ),
        CLEAN.replace("1200.5", "1 200.5") + "old,Median,41,1\nnew,Avg,344,1\n",
        CLEAN.replace("new,a", "\ufeffvariant,prompt,words,ok\nnew,a"),
        CLEAN + "old,Total,1271.5,2\nnew,Total,1032.25,2\n",
        CLEAN.replace("new,a", "variant,prompt,words,ok\nnew,a"),
    ],
)
def test_as_people_save_it(content):
    assert summary(content).comparisons == summary(CLEAN).comparisons


def test_the_long_form_and_missing_cells():
    rows = [line.split(",") for line in CLEAN.splitlines()[1:]]
    long = "variant,prompt,sample,metric,value\n" + "".join(
        f"{v},{p},1,words,{w}\n{v},{p},1,ok,{o}\n" for v, p, w, o in rows
    )

    assert summary(long).comparisons == summary(CLEAN).comparisons
    assert [c.prompts for c in summary(CLEAN.replace(",30,", ",NA,")).comparisons] == [2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(",30,", ",3O,"), "scores.csv:3: words: '3O' isn't a number"),
        (CLEAN.replace(",30,", ",inf,"), "'inf' isn't a number"),
        (CLEAN + "old,,2303,4\n", "scores.csv:8: the prompt is empty"),
        ("variant;prompt;words\na;p;1,234\n", "may be a decimal or a thousand"),
        ("variant,prompt,sample,x\na,p,1,1\na,p,1,2\n", "line 2 has the same variant, prompt and sample"),
        ("variant,prompt,x,X\na,p,1,2\n", "the column 'x' appears twice"),
        ("variant,prompt,x\na,p,50%\nb,p,50\n", "some cells are percentages"),
        ('variant,prompt,x,y\na,p,"12,5","1,100"\n', "may be a decimal or a thousand"),
        (CLEAN.replace(",30,", ",failed,"), "scores.csv:3: words: 'failed' isn't a number like the others"),
        (CLEAN.replace(",30,", ",3 0,"), "'3 0' isn't a number"),
        ("variant\tprompt\tx\na\tp\t1.234\n", "may be a decimal or a thousand"),
        ("variant,prompt,x,\na,p,2,5\n", "more cells than columns"),
        ("variant,prompt,x\n", "found no scores"),
        ("a,b\n1,2\n", "Line 1 has: a, b. Name the columns with --variant and --prompt"),
        ("arm,condition,task,x\na,c,p,1\na,d,p,2\nb,c,p,1\n", "arm and condition could each name the variant"),
        ("arm,when,x\na,1,2\n", "no column seems to name the prompt. Choose one with --prompt: arm, when, x."),
        ("variant,prompt,cluster,x\na,p,one,1\nb,p,two,1\n", "scores.csv:3: the prompt 'p' is in two clusters"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, message):
    with pytest.raises(bench.InputError) as caught:
        summary(content)
    assert message in str(caught.value)


def test_turns_are_averaged_within_their_run():
    made = summary(
        "variant,prompt,turn,x\n" + "".join(f"{v},p,{t},{t + n}\n" for n, v in enumerate("ab") for t in range(9))
    )

    assert [(variant.runs, variant.means["x"]) for variant in made.variants] == [(1, 4), (1, 5)]
    assert made.comparisons[0].p_value is None


def test_means_are_over_shared_prompts_so_that_they_agree_with_the_verdict():
    made = summary("variant,prompt,x\na,p,10\na,q,12\na,long,900\nb,p,30\nb,q,34\n")
    assert [(variant.means["x"], variant.missing) for variant in made.variants] == [(11, 0), (32, 1)]


def test_a_rehearsals_scores_stay_simulated():
    made = summary("variant,prompt,x,simulated\na,p,1,True\nb,p,2,True\n")
    assert (made.simulated, list(made.metrics)) == (True, ["x"])


def test_a_capped_run_cant_make_a_variant_better():
    rows = [
        f"old,p{n},{100 + n % 3},completed\nnew,p{n},{(101, 5)[n % 2]},{('completed', 'time_cap')[n % 2]}"
        for n in range(20)
    ]
    made = summary("\n".join(["variant,prompt,x,ending", *rows]), primary="x", goal="lower")

    assert (made.variants[1].capped, made.comparisons[0].verdict, made.comparisons[0].outcome) == (10, "lower", None)


def test_a_label_in_another_case_is_the_same_label():
    rows = [f"{v},p,{s},{m},1" for v, s, m in (("base", 1, "Words"), ("BASE", 2, "words"), ("new", 1, "words"))]
    made = summary("\n".join(["variant,prompt,sample,metric,value", *rows]))

    assert ([variant.runs for variant in made.variants], list(made.metrics)) == ([2, 1], ["Words"])


def test_a_task_may_be_called_sum():
    assert summary(CLEAN.replace(",a,", ",sum,")).prompts == 3


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def two_agents(column="agent", numbered=False):
    """The change costs one agent 14% more, and the other 20% less."""
    rows = [
        (name, arm, f"t{task}", *[1] * numbered, (1 + task) * (factor + task % 3 / 100 if arm == "new" else 1))
        for name, factor in (("one", 1.13), ("two", 0.79))
        for arm in ("old", "new")
        for task in range(30)
    ]
    return table(f"{column},arm,task,{'sample,' * numbered}total_cost", rows)


@pytest.mark.parametrize("column", ["agent", "editor", "fault_id"])
@pytest.mark.parametrize("numbered", [False, True])
def test_a_second_factor_is_chosen_from_or_pooled_on_purpose(column, numbered):
    content = two_agents(column, numbered)
    with pytest.raises(bench.InputError, match=f"one, two.*--where {column}=one"):
        summary(content)
    one, two, both = (summary(content, where={column: value}) for value in ("ONE", "two", ["one", "two"]))

    assert [(round(s.comparisons[0].percent), s.comparisons[0].outcome) for s in (one, two)] == [
        (14, "worse"),
        (-20, "better"),
    ]
    assert (one.id, two.id, both.variants[0].runs) == ("scores-ONE", "scores-two", 60)
    assert one.source_notes[0] == "The variant is the column arm, and the prompt is task."


def test_the_command_takes_columns_and_conditions():
    write({"s.csv": two_agents().replace("arm,task", "prompt,ticket")})
    options = ["--variant", "prompt", "--prompt", "ticket", "--where"]

    assert "it lowers total cost by 20%." in cli("report", "s.csv", *options, "agent=two").stdout
    assert "Did you mean 'two'?" in cli("report", "s.csv", *options, "agent=twoo").stderr


def test_what_a_run_produced_is_no_second_factor():
    rows = [
        (v, p, s, ("ok", "late")[s % 2], ("15", "[1]")[p % 2], s + p) for v in "ab" for p in range(4) for s in (1, 2)
    ]
    made = summary(table("variant,prompt,nth,stop_reason,actual_output,x", rows))

    assert list(made.metrics) == ["x"]
    assert "pooled whatever their stop_reason" in made.notes[1]


@pytest.mark.parametrize(
    ("grades", "mean"),
    [("PASS FAIL pass Pass", 0.75), ("C I P N", 0.375), ("yes NO no no", 0.25), ("PASS TIMEOUT ERROR pass", 2 / 3)],
)
def test_grades_are_scores_and_counters_are_not(grades, mean):
    rows = [(v, "p", 7 - n, n, grade) for v in "ab" for n, grade in enumerate(grades.split())]
    made = summary(table("variant,prompt,run_number,iteration,resolved", rows))

    assert (made.variants[0].means, made.metrics["resolved"].goal) == ({"resolved": pytest.approx(mean)}, "higher")


def test_a_dearer_variant_isnt_equivalent_because_prompts_differ_in_cost():
    rows = [
        (v, p, 2 ** (p % 8) * (1.14 + (-1) ** (p // 8) * 0.5 if v == "new" else 1))
        for v in ("old", "new")
        for p in range(48)
    ]
    [found] = summary(table("variant,prompt,cost_usd", rows)).comparisons

    assert (found.verdict, found.margin) == ("inconclusive", pytest.approx(0.1 * found.baseline_mean))
    assert (found.percent, found.percent_high) == pytest.approx((14, 100 * found.ci_high / found.baseline_mean))
    assert max(abs(found.d_low), found.d_high) < 0.3


def test_each_mean_is_over_the_prompts_of_its_own_comparison():
    prompts = {"base": range(20), "same": range(40), "half": range(10), "apart": range(20, 40)}
    rows = [
        (v, p, "hard" if p < 10 else "easy" if p < 20 else "other", int(p >= 10)) for v in prompts for p in prompts[v]
    ]
    made = summary(table("variant,prompt,kind,passed", rows))
    text = Path("reports/scores/summary.md").read_text()

    assert [(one.means["passed"], one.missing) for one in made.variants] == [(0.5, 0), (0.5, 0), (0, 0), (None, 0)]
    assert "| pass rate | 50% | 50% | 0% (against 0% on its 10 prompts) |" in text
    assert (text.count("apart"), "Left out, with no prompt that base also has a score for: apart." in text) == (1, True)


def costs(lost, saving):
    rng = np.random.default_rng(0)
    values = np.exp(0.3 * rng.normal(size=(60, 1)) + 0.5 * rng.normal(size=(2, 60, 3))) * [[[1]], [[1 - saving]]]
    cut = np.quantile(values[1], 1 - lost)
    rows = [
        (("old", "new")[v], p, values[v, p, s]) for v, p, s in np.ndindex(2, 60, 3) if not v or values[v, p, s] <= cut
    ]
    return table("variant,prompt,cost_usd", rows)


@pytest.mark.parametrize(("baseline", "seeming"), [("old", "lower"), ("new", "higher")])
def test_missing_runs_make_no_winner(baseline, seeming):
    [found] = summary(costs(lost=0.15, saving=0), baseline=baseline).comparisons

    assert (found.verdict, found.verdict_without_missing, found.outcome) == ("inconclusive", seeming, None)
    assert "Finish or score the missing runs" in Path("reports/scores/summary.md").read_text()
    assert summary(costs(lost=0.02, saving=0.4)).comparisons[0].outcome == "better"


def test_missing_runs_make_no_equivalence():
    rows = [(v, p, 1) for v in ("old", "new") for p in range(60) if v == "old" or p >= 15]
    [found] = summary(table("variant,prompt,passed", rows), primary="passed", margin=0.1).comparisons

    assert (found.verdict, found.verdict_without_missing) == ("inconclusive", "equivalent")


def test_a_cluster_column_makes_its_prompts_one_unit():
    rows = [(v, p, p // 5, p + (v == "b") * (4, 1, 3, -1)[p // 5]) for v in "ab" for p in range(20)]
    [found] = summary(table("variant,prompt,cluster,x", rows)).comparisons

    assert (found.prompts, found.units) == (20, 4)
    assert found.p_value == pytest.approx(stats.ttest_1samp([4, 1, 3, -1], 0).pvalue)


def next_step_of(content, **options):
    return answer(summary(content, **options)).next_step


def scored(header, old, new, prompts=60):
    """`old` and `new` give each prompt's cells."""
    return table(
        f"variant,prompt,{header}",
        [(v, p, *cells(p)) for v, cells in (("old", old), ("new", new)) for p in range(prompts)],
    )


def test_passes_in_percent_are_not_squeezed_into_a_rate():
    made = summary(scored("passed", lambda p: [100 * (p < 14)], lambda p: [100 * (4 < p < 16)], 20), primary="passed")

    assert (made.comparisons[0].verdict, made.comparisons[0].ci_low < -15) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("name", "goal"),
    [("token_f1", None), ("tokens/s", None), ("tokens_per_sec", None), ("effort", None), ("Wall time (s)", "lower")],
)
def test_only_a_name_that_is_all_about_spending_is_better_lower(name, goal):
    made = summary(scored(f"{name},x", lambda p: [3 + p % 2, p], lambda p: [2 + p % 3, p]))
    assert [metric.goal for metric in made.metrics.values()] == [goal, None]


@pytest.mark.parametrize("levels", [("yes", "no"), (10, 50)])
def test_a_second_factor_that_looks_like_a_score_is_not_pooled(levels):
    content = two_agents("thinking").replace("one,", f"{levels[0]},").replace("two,", f"{levels[1]},")
    with pytest.raises(bench.InputError, match="the column thinking has several values"):
        summary(content)


def test_a_second_factor_is_found_on_some_of_the_prompts_and_variants():
    lines = [line for line in two_agents("output_style").splitlines() if not re.match(r"two,\w+,t\d\d", line)]
    with pytest.raises(bench.InputError, match="the column output_style has several values"):
        summary("\n".join([*lines, *(f"one,third,t{task},1" for task in range(30))]))


@pytest.mark.parametrize(
    ("header", "kept", "advice"),
    [
        ("pass@1", 20, "but worse on pass rate."),
        ("quality", 20, "if you accept that it also changes quality."),
    ],
)
def test_a_cheaper_variant_isnt_advised_without_what_it_loses(header, kept, advice):
    assert advice in next_step_of(
        scored(f"{header},cost", lambda p: [1, 10 + p % 3], lambda p: [int(p < kept), 7 + p % 2])
    )


def test_a_real_harm_whose_interval_passes_the_margin_is_not_dismissed():
    content = scored("passed,cost", lambda p: [int(p < 110), 10 + p % 3], lambda p: [int(p < 92), 7 + p % 2], 200)
    said = answer(summary(content))

    assert said.statements[0].claim.endswith("The runs can't tell if that passes the margin of 10 points.")
    assert said.next_step.startswith("Use new if you accept that its pass rate could be up to 13.8 points worse.")


def test_the_cost_of_a_broken_or_timed_out_run_makes_no_winner():
    def comparison(ending):
        content = scored(
            "verdict,cost", lambda p: ["PASS", 10 + p % 3], lambda p: [ending, 0] if p < 20 else ["PASS", 10 + p % 3]
        )
        return summary(content, primary="cost").headline[0]

    assert (comparison("ERROR").difference, comparison("TIMEOUT").outcome) == (0, None)


def test_a_jobs_status_doesnt_take_the_place_of_the_pass_rate():
    made = summary(scored("status,resolved", lambda p: ["success", 1], lambda p: ["success", p % 2]))
    assert made.leading == ["resolved"]


@pytest.mark.parametrize(
    ("margin", "message"), [(5, "For five points, write 0.05"), (float("inf"), "a rate goes from")]
)
def test_a_margin_that_would_make_anything_equivalent_is_refused(margin, message):
    with pytest.raises(bench.InputError, match=message):
        summary(scored("passed", lambda p: [1], lambda p: [1]), primary="passed", margin=margin)
