import csv
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from statsmodels.stats.inter_rater import cohens_kappa
from support import MESSAGES, cli, experiment, start, text, write

import bench
from bench.analysis.judge.agreement import latest_labels
from bench.stats.agreement import agreement, rank_correlation, wilson

VARIANTS = {"okapi-variant": {}, "zebra-variant": {"user_claude_md": text("Be brief.")}}


def judged_batch(api, prompts):
    def judge(request, name, wording):
        if name == "overall":
            return "first" if "GOOD" in json.dumps(request.shown["first"]) else "second"
        return 5 if "GOOD" in request.prompt else 2

    api.plays(lambda request: "=GOOD \x1b[2J reply" if "Be brief" in request.text else "POOR reply", judge)
    judge = {"axes": ["prose_quality"], "pairwise": True}
    return bench.judge(bench.run(experiment(agent=MESSAGES, variants=VARIANTS, prompts=prompts, judge=judge)))


@pytest.fixture
def batch(api):
    return judged_batch(api, prompts=4)


def rank(keys, *options):
    with start("calibrate", *options, stdin=subprocess.PIPE) as process:
        return process.communicate(keys, timeout=100)


def test_pairs_are_blind_and_each_choice_is_kept_for_later(batch):
    _, shown = rank("1\nwhat\n2\nu\nt\n1\n1\nu\nq\n")
    rank("2\n")

    assert [label.choice for label in latest_labels(batch.labels)] == ["first", "tie", "first", "second"]
    assert len({(label.first, label.axis) for label in batch.labels}) == 4
    assert ("GOOD" in shown, "POOR" in shown, "variant" in shown, "\x1b" in shown) == (True, True, False, False)
    assert json.loads(cli("calibrate", "--json").stdout)[0]["agreement"]["of"] == 2


def fill_in(choose):
    assert cli("calibrate", "--export", "pairs.csv").returncode == 0
    rows = list(csv.DictReader(Path("pairs.csv").read_text(encoding="utf-8-sig").splitlines(keepends=True)))
    lines = [f"{row['pair']};{choose(row)};{choose(row)}" for row in rows]
    write({"labels.csv": "\n".join(["My ranking", "Pair;Overall;Prose quality", *lines])})
    return rows


@pytest.mark.parametrize(("liked", "share", "verdict"), [("GOOD", 1, "trusted"), ("POOR", 0, "not trusted")])
def test_choices_from_a_spreadsheet_measure_the_judge(api, liked, share, verdict):
    judged_batch(api, prompts=10)
    rows = fill_in(lambda row: 1 if liked in row["first"] else 2)
    found = bench.calibrate(labels="labels.csv")

    assert "variant" not in json.dumps(rows)
    assert {(one.on, one.agreement.value, one.agreement.of, one.verdict) for one in found} == {
        ("judge.win", share, 10, verdict),
        ("judge.prose_quality", share, 10, verdict),
    }
    assert bench.report().summary.judge.calibration == found
    assert "The judge was checked against your choices" in cli("report").stdout


def test_a_reworded_axis_is_ranked_afresh(batch):
    fill_in(lambda row: 1)
    bench.calibrate(labels="labels.csv")
    spec = yaml.safe_load(Path("experiment.yaml").read_text())
    experiment(**spec | {"judge": spec["judge"] | {"axes": {"prose_quality": "Is it rude?"}}})

    assert [one.on for one in bench.calibrate(bench.judge())] == ["judge.win"]


def test_labels_can_name_variants_and_a_bad_row_stores_none(batch):
    rows = ["prompt,axis,first,second,choice", "p0,overall,,,Zebra-Variant", "p1,overall,zebra-variant,okapi-variant,1"]
    write({"good.csv": "\n".join(rows), "bad.csv": "\n".join([*rows, "p2,overall,,,1"])})
    with pytest.raises(bench.InputError, match=r"bad.csv:4: '1' isn't a choice"):
        bench.calibrate(labels="bad.csv")

    assert list(batch.labels) == []
    assert [(one.agreement.value, one.agreement.of) for one in bench.calibrate(labels="good.csv")] == [(1, 2)]


def test_a_table_of_choices_in_both_orders_counts_each_pair_once():
    choices = ["1,1", "1,1", "2,2", "2,1", "2,0", "2,0", "2,2", "2,2"]
    rows = [f"judge-a,q{n // 2},{n % 2 + 1},{choice}" for n, choice in enumerate(choices)]
    write({"t.csv": "\n".join(["variant,prompt,sample,human_choice,judge_choice", *rows])})
    [found] = bench.calibrate("t.csv")

    assert (found.agreement.value, found.agreement.of, found.consistency.value) == (5 / 8, 4, 0.5)
    assert "62.5%" in cli("calibrate", "t.csv").stdout


def test_the_figures_are_the_textbook_ones():
    ratings = [(0, 0)] * 20 + [(0, 1)] * 5 + [(1, 0)] * 10 + [(1, 1)] * 15

    assert agreement(ratings).kappa == pytest.approx(cohens_kappa([[20, 5], [10, 15]]).kappa)
    assert np.round([wilson(0.8, 10), wilson(0.8, 50)], 2).tolist() == [[0.49, 0.94], [0.67, 0.89]]
    assert rank_correlation([1, 2, 2, 4, 5], [1, 3, 2, 9, 5]) == pytest.approx(0.8721, abs=1e-4)
    assert (agreement([(1, 1)] * 9).kappa, rank_correlation([1] * 9, range(9))) == (None, None)


def test_the_pairs_that_it_asks_for_settle_it():
    ratings = [(0, 0)] * 4 + [(1, 1)] * 4 + [(0, 1), (1, 0)]
    more = agreement(ratings).more_pairs

    assert [agreement(ratings, 10 + extra).verdict for extra in (0, more - 1, more)] == ["unsettled"] * 2 + ["trusted"]


@pytest.mark.parametrize(("size", "kappa"), [(10, 0.8), (30, 0.4), (60, 0.6)])
def test_kappas_interval_covers(size, kappa):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        human = rng.choice(3, size, p=[0.4, 0.4, 0.2])
        judge = np.where(rng.random(size) < kappa, human, rng.choice(3, size, p=[0.4, 0.4, 0.2]))
        low, high = agreement(list(zip(human, judge, strict=True))).kappa_interval
        covered.append(low <= kappa <= high)

    assert np.mean(covered) >= 0.92
