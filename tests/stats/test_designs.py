"""Quick, seeded versions of benchmarks/verdicts.py."""

import random

import numpy as np
import pytest
import simulation
import verdicts
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.power import TTestPower

from bench.stats.estimators import PairedProportions, PairedT
from bench.stats.means import pass_at
from bench.stats.plackett_burman import design, rows_for
from bench.stats.power import Sizing, Variation
from bench.stats.sequential import Sequential, look_sizes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", ["cost", "count", "1 to 5", "pass/fail"])
def test_false_findings_stay_near_five_percent_and_intervals_cover(rng, shape):
    found = verdicts.simulated_accuracy(rng, 300, shape, 0.2, 20, 3)

    assert (found["coverage"] >= 0.92, found["false equivalent"] <= 0.05) == (True, True)
    assert max(verdicts.false_findings(rng, 40, shape).values()) <= 0.125


@pytest.mark.parametrize("shape", ["1 to 5", "pass/fail"])
def test_a_rare_lapse_is_seldom_called_equivalent(rng, shape):
    assert verdicts.rare_lapses(rng, 300, shape, 0.1, 20, 3) <= 0.05


def test_losing_the_slowest_runs_makes_no_winner(rng):
    falsely_cheaper, saving_found = verdicts.with_missing_runs(rng, 100, 100, 3)
    assert (falsely_cheaper <= 0.02, saving_found >= 0.8) == (True, True)


def test_a_planned_pass_rate_effect_is_found_four_times_in_five(rng):
    population = simulation.simulate(rng, [-0.8], 50_000, 1, "pass/fail")
    differences = (population[1] - population[0]).ravel()
    prompts = Sizing(PairedProportions(), differences.std()).units_to_detect(-differences.mean())

    def is_found():
        return simulation.compared(verdicts.resampled(rng, population, prompts), "pass/fail")[0].is_real

    assert verdicts.rate(400, is_found) == pytest.approx(0.8, abs=0.07)


def test_no_planned_effect_on_a_pass_rate_passes_one():
    sizing = Sizing(PairedProportions(), Variation.usual(0.5).spread(1))
    assert [sizing.smallest_effect(2), sizing.smallest_effect(4) <= 1] == [None, True]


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
    assert verdicts.stopping(rng, 100, 40, 3, size=0)[0] >= 0.2
    assert verdicts.stopping(rng, 100, 40, 3, size=2)[0] >= 0.4


@given(st.integers(1, 130), st.integers())
def test_a_design_is_balanced_and_orthogonal(rules, seed):
    signs = 2 * design(rules, random.Random(seed)).astype(int) - 1

    assert rules < len(signs) == rows_for(rules) <= rules + 12
    assert not signs.sum(axis=0).any()
    assert (signs.T @ signs == len(signs) * np.eye(rules)).all()


def test_screening_takes_a_third_of_the_runs(rng):
    effects = [simulation.WITHIN_A_PROMPT] + [0] * 19

    assert verdicts.rate(50, lambda: simulation.screened(rng, effects, 8)[0].is_real) >= 0.8  # 192 runs
    assert verdicts.rate(50, lambda: simulation.compared(simulation.simulate(rng, effects, 28))[0].is_real) < 0.8  # 588


def test_the_confirmation_has_its_power(rng):
    assert verdicts.rate(150, lambda: verdicts.confirmed(rng, 12)) >= 0.75


def test_pairing_halves_the_runs_where_prompts_differ(rng):
    unpaired, paired = verdicts.runs_against_unpaired(rng, 100, simulation.simulate(rng, [0.4], 500))

    assert unpaired >= 2 * paired


@pytest.mark.parametrize("prompts", [5, 20, 200])
def test_the_smallest_effect_has_eighty_percent_power(prompts):
    assert TTestPower().power(Sizing(PairedT(), spread=1).smallest_effect(prompts), prompts, 0.05) == pytest.approx(
        0.8, abs=0.01
    )


def test_pass_at_k():
    assert pass_at(2, passes=2, runs=4) == pytest.approx((5 / 6, 1 / 6))
