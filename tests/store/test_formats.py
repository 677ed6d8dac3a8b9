"""Each folder holds simulated batches as a release wrote them. Never regenerate one: add a folder instead."""

import shutil
from pathlib import Path

import pytest
from support import contents

import bench
from bench.store.results import find_batch


def keep(name):
    shutil.copytree(Path(__file__).with_name(name), ".", dirs_exist_ok=True)


def batch_of(name):
    return find_batch(next(Path("results").glob(f"{name}-*")))


def test_the_plainest_batch_opens_whole():
    keep("format-1")
    summary = bench.report().summary

    assert [(variant.name, variant.runs) for variant in summary.variants] == [("plain", 2), ("brief", 2)]
    assert (summary.judge.scored, summary.exploratory, summary.variants[0].means["passed"]) == (4, None, 0.5)
    assert summary.comparisons[0].difference == 2.0


def test_diffs_judgements_labels_looks_and_ablations_open_whole():
    keep("format-1-full")
    graded, early, rules = (bench.report(batch_of(name)).summary for name in ("graded", "early", "rules"))

    metrics = ("passed", "lines_changed", "judge.similarity", "judge.compliance", "judge.win", "judge.criteria")
    assert [[one.means[name] for name in metrics] for one in graded.variants] == [
        [0, 2, 7, 1, 0.5, 1],
        [1, 2, 6, 0, 0.5, 1],
    ]
    assert (graded.judge.scored, [one.agreement.of for one in graded.judge.calibration]) == (4, [1, 2, 2, 1])
    assert (early.stopping.runs_saved, early.ranked[0].difference, early.exploratory) == (12, -57.5, None)
    assert [rule.difference for rule in rules.rules] == pytest.approx([-196 / 3, -29 / 3])


@pytest.mark.parametrize(
    ("folder", "name", "go_on"),
    [
        ("format-1", "kept", lambda: bench.judge(bench.run("experiment.yaml", rehearse=True))),
        ("format-1-full", "graded", lambda: bench.judge(bench.run("graded.yaml", rehearse=True))),
        ("format-1-full", "early", lambda: bench.run("early.yaml", rehearse=True)),
        ("format-1-full", "rules", lambda: bench.ablate("rules.yaml", rehearse=True).batch),
    ],
)
def test_its_experiment_still_continues_it(folder, name, go_on):
    keep(folder)
    batch = batch_of(name)
    before = contents(batch.folder / "runs"), batch.attempts()

    assert go_on().id == batch.id
    assert (contents(batch.folder / "runs"), batch.attempts()) == before
