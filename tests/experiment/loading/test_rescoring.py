"""Old runs are graded by an edited check or rubric only if their task is the same."""

from pathlib import Path

import pytest
from support import Heard, experiment, write

import bench
from bench.analysis.scores.from_batch import Scorer
from bench.experiment.schedule import matrix
from bench.store.batch import Batch
from bench.store.results import find_batch
from bench.workflows.support.inputs import follow_own_file


def task(answer, **keys):
    prompt = {"id": "sum", "input": "Add them.", "workspace": "data", "checks": [{"contains": answer}]}
    other = {"id": "other", "input": "Hello.", "checks": [{"contains": answer}]}
    return experiment(prompts=[prompt | {"expected": answer} | keys, other])


@pytest.fixture(autouse=True)
def frozen():
    write({"data/numbers.txt": "1 2"})
    live = bench.load(task("3"))
    Path("results").mkdir()
    Batch.create(Path.cwd() / "results", live, matrix(live), simulated=False)


def followed():
    batch = find_batch(None)
    follow_own_file(batch, Heard())
    return batch


@pytest.mark.parametrize(
    ("numbers", "keys"),
    [
        ("2 2", {}),
        ("1 2", {"files": {"numbers.txt": {"text": "2 2"}}}),
        ("1 2", {"setup": "echo 1 >> numbers.txt"}),
        ("1 2", {"env": {"OFFSET": "1"}}),
        ("1 2", {"input": "Add them, plus one."}),
        ("1 2", {"workspace": "absent"}),
    ],
)
def test_a_check_and_an_expected_answer_edited_with_their_fixture_dont_grade_old_runs(numbers, keys):
    write({"data/numbers.txt": numbers})
    task("4", **keys)
    batch = followed()

    assert (batch.scoring.checks["sum"][0].contains, batch.scoring.rubrics["sum"].expected) == ("3", "3")
    assert batch.scoring.outdated[-1] == "sum"
    assert "sum are those from before your edit" in Scorer(batch).notes()[0]


def test_other_prompts_take_their_edits_and_so_does_this_one_once_its_fixture_is_back():
    write({"data/numbers.txt": "2 2"})
    task("4")
    assert followed().scoring.checks["other"][0].contains == "4"

    write({"data/numbers.txt": "1 2"})
    scoring = followed().scoring
    assert (scoring.checks["sum"][0].contains, scoring.outdated) == ("4", [])


def test_a_new_hidden_test_in_the_workspace_is_no_change_to_the_task():
    write({"data/test.sh": "true"})
    task("3", checks=[{"command": "sh test.sh", "files": {"test.sh": "data/test.sh"}}])
    assert followed().scoring.checks["sum"][0].command == "sh test.sh"
