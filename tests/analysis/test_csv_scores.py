import json

import pytest
from scipy import stats
from support import write

import bench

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
        ("a,b\n1,2\n", "no header row with 'variant' and 'prompt'"),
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
