from pathlib import Path

import pytest
from scipy.stats import ttest_rel
from support import CLAUDE, MESSAGES, TWO, experiment, write

import bench

SHIPPED = Path(__file__).parents[3] / "experiments/drift"


def growing(request):
    """Prompt n gains n + 1 words a turn, unless it is told to be brief."""
    turn, number = len(request["messages"]) // 2, int(request.prompt)
    return "word " * (10 + turn * (1 if "Be brief" in request.text else number + 1))


def drift(api, sequences, **keys):
    api.script = growing
    prompts = [{"input": [str(number)] * 4} for number in range(sequences)]
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=prompts, **keys))
    report = bench.report()
    return report, next(c for c in report.summary.comparisons if c.metric == "drift.words_per_turn")


def test_slopes_are_paired_by_prompt(api):
    report, found = drift(api, 8, primary="drift.words_per_turn")

    assert (found.baseline_mean, found.variant_mean, found.verdict) == (4.5, 1, "lower")
    assert found.p_value == pytest.approx(ttest_rel([1] * 8, range(1, 9)).pvalue)
    assert [point.mean for point in report.summary.drift.by_turn["words_per_turn"]["plain"]] == [10, 14.5, 19, 23.5]
    assert 'id="drift"' in report.html.read_text()


def test_under_eight_sequences_it_is_descriptive(api):
    report, found = drift(api, 7, primary="drift.words_per_turn")

    assert (found.difference, found.p_value, found.significant, found.test) == (-3, None, False, "descriptive")
    assert "is descriptive only" in (report.folder / "summary.md").read_text()


def test_a_table_with_turns_gives_the_same_drift(api):
    _, found = drift(api, 8)
    write({"turns.csv": bench.scores(by_turn=True).sample(frac=1, random_state=0).to_csv(index=False)})
    [again] = [c for c in bench.report("turns.csv", baseline="plain").summary.comparisons if c.metric == found.metric]

    assert (again.difference, again.p_value) == pytest.approx((found.difference, found.p_value))


def test_compacting_is_marked_and_isnt_a_turn(api):
    api.script = lambda request: "word " * (int(request.prompt) if request.prompt.isdigit() else 500)
    prompts = [{"input": ["1", "3", "/compact", "5"]}]
    bench.run(experiment(agent=CLAUDE, prompts=prompts))
    summary = bench.report().summary

    assert (summary.variants[0].means["drift.words_per_turn"], summary.drift.compacted_after) == (2, [2])
    with pytest.raises(bench.InputError, match="only Claude Code can /compact"):
        bench.load(experiment(agent=MESSAGES, prompts=prompts))


def test_the_shipped_experiment_has_twelve_long_sequences():
    prompts = bench.load(SHIPPED).prompts.values()

    assert [sum(turn != "/compact" for turn in prompt.turns) for prompt in prompts] == [8] * 12
