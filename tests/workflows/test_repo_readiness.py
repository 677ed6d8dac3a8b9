import bench
from bench.workflows.support.starters import BUNDLED, copy_suite


def test_every_task_fails_before_its_solution_and_passes_after_under_every_variant(tmp_path):
    file = copy_suite("repo-readiness", tmp_path / "copy")
    loaded = bench.load(file)

    verdicts = {(one.prompt, one.variant): one.verdict for one in bench.plan(file).solutions}

    assert (len(loaded.prompts), len(loaded.variants)) == (10, 6)
    assert verdicts == {(prompt, variant): "sound" for prompt in loaded.prompts for variant in loaded.variants}


def test_the_hidden_copy_of_the_projects_tests_is_current():
    suite = BUNDLED / "experiments/repo-readiness"

    assert (suite / "hidden/existing.py").read_bytes() == (suite / "project/test_hours.py").read_bytes()
