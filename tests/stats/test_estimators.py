import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import xlogy
from statsmodels.stats.power import TTestPower

from bench.stats.estimate import estimate
from bench.stats.estimators import PairedProportions, PairedT, estimator_for, step_of
from bench.stats.paired import Scores, pair
from bench.stats.power import Sizing
from bench.stats.verdict import decide, effect_label


def scores(values):
    """One row for each prompt, one column for each sample."""
    grid = np.asarray(values, dtype=float).reshape(len(values), -1)
    return Scores(np.repeat(np.arange(len(grid)), grid.shape[1]), grid.ravel())


def compared(before, after, margin=None, **options):
    sides = scores(before), scores(after)
    estimator = estimator_for(np.concatenate([side.values for side in sides]), **options)
    found = estimate(pair(sides[:1], sides[1:]), estimator)
    return found, decide([(found, margin)])[0]


def paired_outcomes(gains, losses, ties):
    return [0] * gains + [1] * losses + [1] * ties, [1] * gains + [0] * losses + [1] * ties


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
    found, finding = compared([4] * 20, [4] * 20)

    reach = stats.t.ppf(0.975, 19) * math.sqrt(1 / 19 / 20)
    assert found.interval == pytest.approx((-reach, reach))
    assert (found.p, finding.d, finding.verdict) == (1, None, "inconclusive")
    assert compared([4] * 20, [4] * 20, margin=0.2)[1].verdict == "equivalent"


@pytest.mark.parametrize("score", [1, 4])
@pytest.mark.parametrize("samples", [1, 3, 10])
def test_more_samples_dont_make_twenty_ties_equivalent_within_five_points(score, samples):
    ties = np.full((20, samples), score)
    assert compared(ties, ties, margin=0.05)[1].verdict == "inconclusive"


def test_a_margin_of_twenty_points_takes_sixteen_ties():
    verdicts = [compared([1] * size, [1] * size, margin=0.2)[1].verdict for size in (15, 16)]
    assert verdicts == ["inconclusive", "equivalent"]
    assert Sizing(PairedProportions(), spread=0).units_for_equivalence(0.2) == 16


@given(st.integers(0, 30), st.integers(0, 30), st.integers(2, 30))
def test_pass_or_fail_gets_the_interval_of_agresti_and_min(gains, losses, ties):
    found, _ = compared(*paired_outcomes(gains, losses, ties))

    size = gains + losses + ties + 1
    centre = (gains - losses) / size
    error = math.sqrt((gains + losses + 1) - (gains - losses) ** 2 / size) / size
    assert found.interval == pytest.approx(tuple(np.clip(stats.norm.interval(0.95, centre, error), -1, 1)))
    assert found.p == pytest.approx(2 * stats.norm.sf(abs(centre) / error))
    assert found.difference == pytest.approx((gains - losses) / (size - 1))


@pytest.mark.parametrize(("gains", "losses", "ties"), [(0, 0, 20), (3, 1, 40), (1, 4, 95), (2, 0, 18)])
def test_the_bounds_are_where_tangos_score_test_rejects(gains, losses, ties):
    """With the loss rate that is likeliest under each bound, found here by search rather than by formula."""
    size = gains + losses + ties
    for bound in compared(*paired_outcomes(gains, losses, ties))[0].bounds:
        rates = np.linspace(max(0, -bound), (1 - bound) / 2, 200_001)[:-1]
        likelihood = xlogy(gains, rates + bound) + xlogy(losses, rates) + xlogy(ties, 1 - 2 * rates - bound)
        variance = size * (2 * rates[likelihood.argmax()] + bound * (1 - bound))
        assert abs(gains - losses - size * bound) / math.sqrt(variance) == pytest.approx(1.96, abs=0.002)


@pytest.mark.parametrize(("low", "high", "scale"), [(0, 1, None), (1, 5, (1, 5)), (0, 0.9, (0, 1))])
def test_an_interval_stays_within_what_is_possible(low, high, scale):
    found, _ = compared([low, low, high], [high, high, low], scale=scale)
    limit = scale[1] - scale[0] if scale else 1
    assert max(map(abs, (*found.interval, *found.bounds))) == limit


def test_the_prompts_of_a_cluster_count_once():
    before, after = np.random.default_rng(0).gamma(2, 30, (2, 12))
    found = estimate(pair([scores(before)], [scores(after)], np.arange(12) // 3), PairedT())

    expected = stats.ttest_rel(after.reshape(4, 3).mean(axis=1), before.reshape(4, 3).mean(axis=1))
    assert found.p == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("prompts", "p", "verdict"), [(3, 0.25, "inconclusive"), (8, 2 / 256, "higher")])
def test_a_constant_shift_in_a_continuous_score_gets_the_sign_test(prompts, p, verdict):
    before = np.arange(prompts) * math.pi
    found, finding = compared(before, before + math.e)

    assert (found.method, found.p, finding.verdict) == ("sign", p, verdict)


@pytest.mark.parametrize(
    ("values", "step"), [([0, 100], 100), ([1, 1.5, 4], 0.5), ([2 / 3, 1], 1 / 3), ([7], 1), ([0.1234567, 1], 0)]
)
def test_the_step_is_found_whatever_the_unit(values, step):
    assert step_of(np.array(values, dtype=float)) == pytest.approx(step)


def test_prompts_that_lack_a_pair_are_left_out():
    before = Scores(np.array([0, 1, 2]), np.array([1.0, 2, 900]))
    found = estimate(pair([before], [Scores(np.array([0, 1, 3]), np.array([2.0, 5, 7]))]), PairedT())
    assert (len(found.pairs.prompts), found.baseline_mean, found.difference) == (2, 1.5, 2)


def test_one_prompt_compares_its_runs_if_there_are_four_a_side():
    before, after = [10, 14, 11, 17], [20, 29, 22, 25]
    found, _ = compared([before], [after])

    assert found.method == "one prompt"
    assert found.p == pytest.approx(stats.ttest_ind(after, before, equal_var=False).pvalue)
    assert compared([before[:3]], [after[:3]])[0].p is None


def test_a_real_effect_can_be_too_small_to_matter():
    before = np.arange(40) * 10.0
    after = before + 2 + np.arange(40) % 2

    assert (compared(before, after)[1].verdict, compared(before, after)[1].significant) == ("higher", False)
    assert compared(before, after, margin=1)[1].significant


def test_holm_spans_the_family():
    rng = np.random.default_rng(1)
    family = [compared(rng.normal(size=15), rng.normal(shift, size=15))[0] for shift in (2, 1, 0)]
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
    assert Sizing(PairedT(), spread=1).units_to_detect(effect) == pytest.approx(
        TTestPower().solve_power(effect, alpha=0.05, power=0.8), abs=1.1
    )


@pytest.mark.parametrize("prompts", [2, 5, 20])
@pytest.mark.parametrize("draw", [lambda rng, size: rng.random(size) < 0.5, lambda rng, size: rng.integers(3, 6, size)])
def test_false_positives_stay_near_five_percent(prompts, draw):
    rng = np.random.default_rng(prompts)
    trials = [compared(*draw(rng, (2, prompts)))[0].p < 0.05 for _ in range(600)]
    assert np.mean(trials) < 0.07
