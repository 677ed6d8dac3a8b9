"""A new batch gets today's default judge, and a stored one keeps its own."""

import shutil
from pathlib import Path

import pytest
from support import MESSAGES, experiment

import bench
from bench.experiment.agent_kinds import ANTHROPIC
from bench.store.results import find_batch

JUDGING = bench.Options(judge=True)


def judges_of(batch):
    return [member.agent.model for member in find_batch(batch.folder).scoring.judge.members]


def test_a_released_batch_keeps_its_judge_and_a_new_one_doesnt_inherit_it():
    shutil.copytree(Path(__file__).parents[1] / "store/format-1", ".", dirs_exist_ok=True)
    batch = find_batch(None)
    attempts = batch.attempts()

    bench.report()
    bench.judge()
    bench.resume(options=JUDGING)
    bench.run("experiment.yaml", rehearse=True, options=JUDGING)

    assert (judges_of(batch), find_batch(batch.folder).attempts()) == (["claude-haiku-4-5"], attempts)
    Path("experiment.yaml").write_text(
        "agent: {kind: messages, model: m}\nname: kept\nvariants: {v: {}}\nprompts: [Hi]"
    )
    assert judges_of(bench.run("experiment.yaml", rehearse=True, new=True)) == ["claude-haiku-5-5"]


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        ({}, ["claude-haiku-5-5"]),
        ({"panel": [{"max_tokens": 900}, "other"]}, ["claude-haiku-5-5", "other"]),
        ({"model": "claude-haiku-9"}, ["claude-haiku-9"]),
    ],
)
def test_only_the_file_changes_a_batchs_judge(api, monkeypatch, judge, expected):
    batch = bench.run(experiment(agent=MESSAGES))
    monkeypatch.setitem(vars(ANTHROPIC), "judge_model", "claude-haiku-9")  # a later release's default
    experiment(agent=MESSAGES, judge=judge)
    bench.judge()

    assert judges_of(batch) == expected


def test_removing_a_named_judge_goes_back_to_the_default(api):
    bench.run(experiment(agent=MESSAGES, judge={"model": "other"}))

    assert judges_of(bench.run(experiment(agent=MESSAGES))) == ["claude-haiku-5-5"]
