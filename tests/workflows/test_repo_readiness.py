from itertools import product

import bench
from bench.workflows.support.starters import BUNDLED, copy_suite


def solution_verdicts(experiment, variants, prompts):
    part = {
        "variants": {name: experiment.variants[name] for name in variants},
        "prompts": {name: experiment.prompts[name] for name in prompts},
    }
    solutions = bench.plan(experiment.model_copy(update=part)).solutions
    return {(solution.prompt, solution.variant): solution.verdict for solution in solutions}


def test_every_task_fails_before_its_solution_and_passes_after_under_every_variant(tmp_path):
    """The variants that change the code get every task. The others only add a file that no task reads, and get one."""
    loaded = bench.load(copy_suite("repo-readiness", tmp_path / "copy"))
    change_code = ["baseline", "layout", "annotations"]
    add_a_file = {"instructions": "CLAUDE.md", "readme": "README.md", "lock-file": "pylock.toml"}

    assert (len(loaded.prompts), set(loaded.variants)) == (10, {*change_code, *add_a_file})
    for name, file in add_a_file.items():
        variant = loaded.variants[name]
        assert (list(variant.workspace), variant.patches, variant.setup) == ([file], [], None)
    for variants, prompts in ((change_code, loaded.prompts), (["baseline", *add_a_file], ["january"])):
        assert solution_verdicts(loaded, variants, prompts) == dict.fromkeys(product(prompts, variants), "sound")


def test_the_hidden_copy_of_the_projects_tests_is_current():
    suite = BUNDLED / "experiments/repo-readiness"

    assert (suite / "hidden/existing.py").read_bytes() == (suite / "project/test_hours.py").read_bytes()
