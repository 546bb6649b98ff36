import numpy as np
import pytest
from scipy import stats

from tdkit.experiments.results import statistics


@pytest.mark.parametrize("count", [4, 32, 2000])
def test_estimates_agree_with_scipy(count):
    sample = np.random.default_rng(0).normal(5, 2, count)
    mean, low, high, iqm, *around = statistics.estimates(np.append(sample, np.nan), 0.95)
    assert (mean, iqm) == pytest.approx((sample.mean(), stats.trim_mean(sample, 0.25)))
    student = stats.ttest_1samp(sample, 0).confidence_interval()
    assert (low, high) == pytest.approx(student, abs=0.1 * (student.high - student.low))
    trimmed = stats.mstats.trimmed_mean_ci(sample, (0.25, 0.25))
    assert around == pytest.approx(trimmed, abs=0.2 * np.ptp(trimmed))


@pytest.mark.parametrize("count", [4, 12])
def test_intervals_cover_as_often_as_they_say(count):
    found = np.array(
        [statistics.estimates(row, 0.9) for row in np.random.default_rng(1).normal(size=(400, count))]
    )
    for low, high in found[:, 1:3].T, found[:, 4:6].T:
        assert 0.855 < np.mean((low < 0) & (high > 0)) < 0.95


@pytest.mark.filterwarnings("error")
def test_too_few_or_equal_scores():
    assert np.isnan(statistics.estimates(np.array([np.nan]), 0.95)).all()
    np.testing.assert_equal(statistics.estimates(np.array([2.0]), 0.95), [2, np.nan, np.nan] * 2)
    assert statistics.estimates(np.full(20, 2.0), 0.95) == [2] * 6
    tests = statistics.paired(np.array([[0.0, 0, 0], [1, 1, 1], [1, np.nan, np.nan]]), 0.95, 3)
    np.testing.assert_equal(tests["p"], [1, 0, np.nan])
    assert tests["significant"].tolist() == [False, True, False]


def test_paired_tests_follow_holm():
    differences = np.random.default_rng(2).normal([[0.5], [1.0], [0.0]], size=(3, 20))
    raw, tests = stats.ttest_1samp(differences, 0, axis=1), statistics.paired(differences, 0.95, 3)
    assert raw.pvalue.argsort().tolist() == [1, 0, 2]
    np.testing.assert_allclose(tests["p"], raw.pvalue * [2, 3, 1])
    np.testing.assert_allclose([tests["low"], tests["high"]], raw.confidence_interval(1 - 0.05 / 3))


def test_equal_settings_are_rarely_told_apart():
    first, second = np.triu_indices(10, 1)
    sweeps = np.random.default_rng(3).normal(size=(400, 10, 15))
    alarms = [statistics.paired(each[first] - each[second], 0.95, 45)["significant"].any() for each in sweeps]
    assert np.mean(alarms) < 0.07
