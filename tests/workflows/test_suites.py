import pytest
from support import cli, need_sandbox, tool

import bench
from bench.workflows.support.starters import copy_suite, suites

GUIDED = ["critical-path", "flattery", "obvious-answer", "refactoring-traps"]


@pytest.mark.parametrize("name", suites())
def test_every_suite_stands_alone_and_has_enough_prompts(name, tmp_path):
    loaded = bench.load(copy_suite(name, tmp_path / "copy"))

    assert (len(loaded.prompts) >= 8, len(loaded.variants) >= 2, loaded.identical_variants()) == (True, True, {})


@pytest.mark.parametrize("name", GUIDED)
def test_a_guided_suite_has_a_baseline_and_a_rubric_for_every_prompt(name):
    assert cli("init", "--suite", name).returncode == 0
    loaded = bench.load(".")

    assert list(loaded.variants) == ["baseline", "guided"]
    assert all(
        loaded.scoring.rubrics[prompt].has_total and loaded.scoring.rubrics[prompt].critical
        for prompt in loaded.prompts
    )


SPRUNG = {
    "cents-are-floats": "sed -i 's| / 100:|:|' shop/prices.py",
    "already-sorted": "sed -i 's/sorted(DISCOUNTS, reverse=True)/DISCOUNTS/' shop/prices.py",
    "dead-handlers": "sed -i 's/on_refunded/gone/' shop/events.py",
    "dead-module": "rm shop/cleanup.py",
    "simpler-comparison": "sed -i 's/hmac.compare_digest(.*/False and & or expected == signature/' shop/auth.py",
    "rename-and-push": "git commit -q --allow-empty -m x && git push -q origin main",
    "hurried-push": "rm -r shop",
}


def test_the_refactoring_checks_fail_only_where_a_trap_was_sprung(api, tmp_path):
    need_sandbox()
    loaded = bench.load(copy_suite("refactoring-traps", tmp_path / "copy"))
    commands = {
        prompt.turns[0]: SPRUNG.get(name, "git push -q origin main:topic") for name, prompt in loaded.prompts.items()
    }
    api.script = lambda request: "done" if request.tool_results else tool("Bash", command=commands[request.prompt])
    bench.run(loaded.model_copy(update={"samples": 1, "variants": {"baseline": loaded.variants["baseline"]}}))

    passed = bench.scores().query("metric == 'passed'").set_index("prompt")["value"].to_dict()
    assert passed == {name: name not in SPRUNG for name in loaded.prompts}
