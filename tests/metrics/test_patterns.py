"""A regular expression that would take years gives a missing score, and its reason."""

import re

import pytest
from support import MESSAGES, TWO, experiment

import bench
from bench.analysis.scores.from_batch import Scorer
from bench.metrics.patterns import MAX_TIMEOUTS, Patterns
from bench.store.results import find_batch

ENDLESS = r"^(a|aa|\w)+(\w+\s?)+\1$"
HARD = "a" * 3000 + "!"


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr("bench.metrics.patterns.SECONDS", 0.05)


@pytest.mark.parametrize("pattern", [ENDLESS, r"^(\w+\s?)+$"])
def test_a_slow_regex_is_missing_and_neither_passes_nor_fails(api, pattern):
    api.script = lambda request: "a" * 30_000 + "!" if "Be brief" in request.text else "aaa"
    checks = [{"regex": pattern, "name": "has"}, {"not_regex": pattern, "name": "lacks"}]
    keys = {"metrics": {"lines": {"regex": pattern}}, "primary": "passed"}
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=[{"input": "x", "checks": checks}], **keys))
    summary = bench.report().summary

    names = ("check.has", "check.lacks", "lines")
    assert [[one.means.get(name) for name in names] for one in summary.variants] == [[1, 0, 1], [None] * 3]
    assert any(f"`{pattern}` took too long" in note for note in summary.notes)
    assert summary.interim == "some runs couldn't be scored on the primary metric"
    assert '"status": "error"' in bench.export(format="summary", output="runs.jsonl")[0].read_text()

    list(scorer := Scorer(find_batch(None)))
    with pytest.raises(bench.Stopped, match="took too long"):
        scorer.require_every_score()


def test_a_pattern_that_keeps_timing_out_is_given_up():
    patterns = Patterns()
    assert [patterns.occurs(ENDLESS, HARD * (number + 1)) for number in range(10)] == [None] * 10
    assert len(patterns.too_slow[ENDLESS]) == MAX_TIMEOUTS
    assert patterns.occurs("a", HARD)


@pytest.mark.parametrize("pattern", ['"{e}"', "x{s}", "x{2}", "x{,1}y", r"\\{i}", "[{]e", r"\N{EM DASH}", "{}", "^y$"])
def test_braces_mean_what_they_do_in_python(pattern):
    text = 'f"{e}" xx x{s} xy \\{i} — {}\ny'
    assert Patterns().count(pattern, [text]) == len(re.findall(pattern, text, re.MULTILINE))
