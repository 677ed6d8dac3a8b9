"""Quick, seeded versions of benchmarks/verdicts.py."""

import random

import numpy as np
import pytest
import verdicts
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.power import TTestPower

from bench.stats.means import pass_at
from bench.stats.power import smallest_effect
from bench.stats.screening import design, rows_for
from bench.stats.sequential import Sequential, look_sizes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", ["skewed", "count", "1 to 5", "pass/fail"])
def test_false_findings_stay_near_five_percent_and_intervals_cover(rng, shape):
    assert verdicts.coverage(rng, 1500, shape) >= 0.93
    assert max(verdicts.false_findings(rng, 200, shape).values()) <= 0.09


def test_the_thresholds_are_those_of_quadratic_spending():
    assert Sequential(20, 1).thresholds == pytest.approx([0.0031, 0.0105, 0.0214, 0.0365], abs=1e-4)
    assert list(Sequential(20, 3).thresholds) == pytest.approx([0.0010, 0.0034, 0.0067, 0.0113], abs=1e-4)
    assert [look_sizes(prompts) for prompts in (3, 6, 10, 20)] == [[3], [5, 6], [5, 8, 10], [5, 10, 15, 20]]


@pytest.mark.parametrize(("prompts", "variants"), [(20, 1), (10, 3), (201, 7)])
def test_the_adjusted_p_agrees_with_the_look(prompts, variants):
    plan = Sequential(prompts, variants)
    for look, threshold in enumerate(plan.thresholds):
        p_values = [1e-200, 1e-12, threshold * 0.999, threshold * 1.001, 0.3, 1]
        repeated = [plan.repeated_p(p, look) for p in p_values]
        assert [p * variants < 0.05 for p in repeated] == [plan.outcome(p, look) == "real" for p in p_values]
        assert repeated == sorted(repeated)
        assert all(adjusted >= p for adjusted, p in zip(repeated, p_values, strict=True))


def test_stopping_early_saves_runs(rng):
    assert verdicts.stopping(rng, 300, 40, 3, size=0)[0] >= 0.2
    assert verdicts.stopping(rng, 300, 40, 3, size=2)[0] >= 0.4


@given(st.integers(1, 130), st.integers())
def test_a_design_is_balanced_and_orthogonal(rules, seed):
    signs = 2 * design(rules, random.Random(seed)).astype(int) - 1

    assert rules < len(signs) == rows_for(rules) <= rules + 12
    assert not signs.sum(axis=0).any()
    assert (signs.T @ signs == len(signs) * np.eye(rules)).all()


def test_screening_takes_a_third_of_the_runs(rng):
    effects = [verdicts.WITHIN_A_PROMPT] + [0] * 19

    assert verdicts.rate(80, lambda: verdicts.screened(rng, effects, 8)[0]) >= 0.8  # 192 runs
    assert verdicts.rate(80, lambda: verdicts.fixed(rng, effects, 28)[0]) < 0.8  # 588 runs


def test_the_confirmation_has_its_power(rng):
    assert verdicts.rate(300, lambda: verdicts.confirmed(rng, 12)) >= 0.77


def test_pairing_halves_the_runs_where_prompts_differ(rng):
    pairs = np.array([one.values for one in verdicts.simulate(rng, [0.4], 500)]).T
    unpaired, paired = verdicts.runs_against_unpaired(rng, 100, pairs)

    assert unpaired >= 2 * paired


@pytest.mark.parametrize("prompts", [5, 20, 200])
def test_the_smallest_effect_has_eighty_percent_power(prompts):
    assert TTestPower().power(smallest_effect(prompts, 0.05), prompts, 0.05) == pytest.approx(0.8, abs=0.01)


def test_pass_at_k():
    assert pass_at(2, passes=2, runs=4) == pytest.approx((5 / 6, 1 / 6))
