import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.power import TTestPower

from bench.stats.comparison import Scores, estimate, step_of
from bench.stats.verdict import decide, effect_label, prompts_to_detect


def scores(values):
    """One row for each prompt, one column for each sample."""
    grid = np.asarray(values, dtype=float).reshape(len(values), -1)
    return Scores(np.repeat(np.arange(len(grid)), grid.shape[1]), grid.ravel())


def compared(before, after, margin=None, **options):
    found = estimate(scores(before), scores(after), **options)
    return found, decide([(found, margin)])[0]


@given(st.integers(0, 10_000), st.integers(2, 40), st.integers(1, 4))
def test_ordinary_data_gives_what_scipy_gives(seed, prompts, samples):
    before, after = np.random.default_rng(seed).gamma(2, 30, (2, prompts, samples))
    found, finding = compared(before, after)

    expected = stats.ttest_rel(after.mean(axis=1), before.mean(axis=1))
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert finding.d == pytest.approx(found.difference / math.sqrt((before.var(ddof=1) + after.var(ddof=1)) / 2))


VALUES = st.sampled_from([0, 0, 1, 5, 0.1, 0.3, 1 / 3, 1e-9, 1e12, -2])


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=12))
def test_no_data_gives_nan_or_a_p_of_zero_and_swapping_sides_mirrors(pairs):
    before, after = zip(*pairs, strict=True)
    (found, finding), (mirror, _) = compared(before, after), compared(after, before)

    numbers = [found.difference, found.p, finding.d, *(found.interval or ()), *(finding.d_interval or ())]
    assert all(math.isfinite(number) for number in numbers if number is not None)
    assert found.p != 0
    assert (mirror.p, mirror.difference) == pytest.approx((found.p, -found.difference))


def test_twenty_ties_have_an_interval_and_need_a_margin_to_be_equivalent():
    found, finding = compared([1] * 20, [1] * 20)

    reach = stats.t.ppf(0.975, 19) * math.sqrt(1 / 19 / 20)
    assert found.interval == pytest.approx((-reach, reach))
    assert (found.p, finding.d, finding.verdict) == (1, None, "inconclusive")
    assert compared([1] * 20, [1] * 20, margin=0.2)[1].verdict == "equivalent"


@pytest.mark.parametrize(("prompts", "p", "verdict"), [(3, 0.25, "inconclusive"), (8, 2 / 256, "higher")])
def test_a_constant_shift_in_a_continuous_score_gets_the_sign_test(prompts, p, verdict):
    before = np.arange(prompts) * math.pi
    found, finding = compared(before, before + math.e)

    assert (found.test, found.p, finding.verdict) == ("sign", p, verdict)


@pytest.mark.parametrize(
    ("values", "step"), [([0, 100], 100), ([1, 1.5, 4], 0.5), ([2 / 3, 1], 1 / 3), ([7], 1), ([0.1234567, 1], 0)]
)
def test_the_step_is_found_whatever_the_unit(values, step):
    assert step_of(np.array(values, dtype=float)) == pytest.approx(step)


def test_prompts_that_lack_a_pair_are_left_out():
    found = estimate(
        Scores(np.array([0, 1, 2]), np.array([1.0, 2, 900])), Scores(np.array([0, 1, 3]), np.array([2.0, 5, 7]))
    )
    assert (len(found.prompts), found.baseline_mean, found.difference) == (2, 1.5, 2)


def test_one_prompt_compares_its_runs_if_there_are_four_a_side():
    before, after = [10, 14, 11, 17], [20, 29, 22, 25]
    found, _ = compared([before], [after])

    assert found.test == "one prompt"
    assert found.p == pytest.approx(stats.ttest_ind(after, before, equal_var=False).pvalue)
    assert compared([before[:3]], [after[:3]])[0].p is None


def test_a_real_effect_can_be_too_small_to_matter():
    before = np.arange(40) * 10.0
    after = before + 2 + np.arange(40) % 2

    assert (compared(before, after)[1].verdict, compared(before, after)[1].significant) == ("higher", False)
    assert compared(before, after, margin=1)[1].significant


def test_holm_spans_the_family():
    rng = np.random.default_rng(1)
    family = [estimate(scores(rng.normal(size=15)), scores(rng.normal(shift, size=15))) for shift in (2, 1, 0)]
    first, second, third = sorted(one.p for one in family)

    adjusted = sorted(finding.p_adjusted for finding in decide([(one, None) for one in family]))
    assert adjusted == pytest.approx([3 * first, 2 * second, third])


def test_rare_counts_are_flagged():
    assert compared([0] * 20, [0] * 18 + [1, 2])[0].is_rare
    assert not compared([0] * 20, [0] * 10 + [1] * 10)[0].is_rare


@pytest.mark.parametrize(("d", "label"), [(0.19, "negligible"), (-0.2, "small"), (0.5, "medium"), (0.8, "large")])
def test_effect_labels(d, label):
    assert effect_label(d) == label


@pytest.mark.parametrize("effect", [0.1, 0.4, 1.0])
def test_batch_sizes_agree_with_statsmodels(effect):
    assert prompts_to_detect(effect, 0.05) == pytest.approx(
        TTestPower().solve_power(effect, alpha=0.05, power=0.8), abs=1.1
    )


@pytest.mark.parametrize("prompts", [2, 5, 20])
@pytest.mark.parametrize("draw", [lambda rng, size: rng.random(size) < 0.5, lambda rng, size: rng.integers(3, 6, size)])
def test_false_positives_stay_near_five_percent(prompts, draw):
    rng = np.random.default_rng(prompts)
    trials = [estimate(*map(scores, draw(rng, (2, prompts)))).p < 0.05 for _ in range(1000)]
    assert np.mean(trials) < 0.07
