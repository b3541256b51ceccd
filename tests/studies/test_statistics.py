import numpy as np
import pytest
from scipy import stats

from tfmedseg.evaluation import statistics

RNG = np.random.default_rng(0)
FIRST = RNG.normal(0.8, 0.1, (1, 30))
SECOND = FIRST + RNG.normal(0.02, 0.05, (1, 30))
ALONE = np.arange(30)


def test_one_seed_and_lone_cases_give_scipys_tests():
    paired = stats.ttest_rel(FIRST[0], SECOND[0])
    gap = statistics.estimate_difference(FIRST, SECOND, ALONE)
    assert (gap.low, gap.high, gap.p) == pytest.approx(
        (*paired.confidence_interval(), paired.pvalue)
    )
    own = statistics.estimate_mean(FIRST, ALONE)
    assert (own.low, own.high) == pytest.approx(
        stats.ttest_1samp(FIRST[0], 0).confidence_interval()
    )
    tests = statistics.patient_tests(FIRST, SECOND, ALONE)
    assert tests.wilcoxon_p == pytest.approx(stats.wilcoxon(FIRST[0], SECOND[0]).pvalue)
    assert tests.mann_whitney_p == pytest.approx(stats.mannwhitneyu(FIRST[0], SECOND[0]).pvalue)
    assert tests.cohens_dz == pytest.approx(paired.statistic / 30**0.5)
    assert tests.cohens_d == pytest.approx(stats.ttest_ind(FIRST[0], SECOND[0]).statistic / 15**0.5)


def test_more_images_of_the_same_patients_add_no_certainty():
    repeated = np.repeat(FIRST, 5, 1), np.repeat(SECOND, 5, 1), np.repeat(ALONE * 7, 5)
    for test in (statistics.estimate_difference, statistics.patient_tests):
        assert vars(test(*repeated)) == pytest.approx(vars(test(FIRST, SECOND, ALONE)))


def test_noise_of_seeds_alone_gives_welchs_test():
    first, second = RNG.normal(0, 0.01, (3, 1)), RNG.normal(0.03, 0.03, (4, 1))
    gap = statistics.estimate_difference(FIRST + first, FIRST + second, ALONE)
    assert gap.p == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue[0])


@pytest.mark.parametrize("seed_noise", [0, 0.03])
def test_intervals_cover_seeds_and_patients(seed_noise):
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(60), rng.integers(1, 5, 60))
    covered, claimed, claimed_without_seeds = [], [], []
    for _ in range(500):
        difficulty = rng.normal(0, 0.2, 60)[groups]
        first, second = (
            difficulty
            + rng.normal(0, 0.03, 60)[groups]
            + rng.normal(0, seed_noise, (3, 1))
            + rng.normal(0, 0.1, (3, len(groups)))
            for _ in range(2)
        )
        covered.append(statistics.estimate_mean(first, groups).p > 0.05)
        claimed.append(statistics.estimate_difference(first, second, groups).p < 0.05)
        claimed_without_seeds.append(stats.ttest_rel(first.mean(0), second.mean(0)).pvalue < 0.05)
    assert 0.92 < np.mean(covered) < 0.98
    assert 0.02 < np.mean(claimed) < 0.08
    assert np.mean(claimed_without_seeds) > (0.3 if seed_noise else 0.08)


def test_the_interval_of_pairs_allows_for_patients_on_both_sides():
    apart = np.arange(60).reshape(30, 2)
    low, high = stats.ttest_1samp(FIRST[0], 0).confidence_interval()
    assert statistics.margin_of_pairs(FIRST[0], apart) == pytest.approx((high - low) / 2)
    rng, ring = np.random.default_rng(2), np.column_stack([ALONE, np.roll(ALONE, 1)])
    draws = rng.normal(size=(400, 30))[:, ring].sum(axis=-1)
    covered = [abs(own.mean()) < statistics.margin_of_pairs(own, ring) for own in draws]
    assert 0.93 < np.mean(covered) < 0.99
    assert np.mean(stats.ttest_1samp(draws, 0, axis=1).pvalue > 0.05) < 0.88


def test_equal_runs_do_not_differ():
    assert statistics.estimate_difference(FIRST, FIRST, ALONE) == statistics.Estimate(0, 0, 0, 1)
    assert statistics.patient_tests(FIRST, FIRST, ALONE).wilcoxon_p == 1


def test_holm():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert statistics.holm([0.9, 0.6]) == [1, 1]
    assert statistics.holm([]) == []
