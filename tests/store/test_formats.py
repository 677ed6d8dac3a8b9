"""format-1/ holds a simulated batch as the first release wrote it. Never regenerate it: add a folder instead."""

import shutil
from pathlib import Path

import pytest
from support import contents

import bench


@pytest.fixture(autouse=True)
def kept():
    shutil.copytree(Path(__file__).with_name("format-1"), ".", dirs_exist_ok=True)


def test_it_opens_whole():
    summary = bench.report().summary

    assert [(variant.name, variant.runs) for variant in summary.variants] == [("plain", 2), ("brief", 2)]
    assert (summary.judge.scored, summary.exploratory, summary.variants[0].means["passed"]) == (4, None, 0.5)
    assert summary.comparisons[0].difference == 2.0


def test_its_experiment_still_continues_it():
    [folder] = Path("results").iterdir()
    before = contents(folder / "runs"), (folder / "attempts.jsonl").read_text()
    batch = bench.judge(bench.run("experiment.yaml", rehearse=True))

    assert batch.id == folder.name
    assert (contents(folder / "runs"), (folder / "attempts.jsonl").read_text()) == before
