"""Intervals and tests for runs' scores. NaN marks a run without a score, which is left out."""

import math
from typing import Any

import numpy as np

from tdkit.core.arrays import Floats

RESAMPLES = 2000
FEWEST_RESAMPLED = 10
"""Runs in one setting. Resampling fewer gives intervals that are far too narrow."""
MOST_RESAMPLED = 1000
"""Runs in one setting. Beyond this the normal approximation is as good, and takes no time."""


def margin(deviation: Any, count: Any, confidence: float) -> Any:
    """Half the width of Student's interval for a mean; NaN for fewer than two runs."""
    from scipy.special import stdtrit

    with np.errstate(all="ignore"):
        return stdtrit(np.subtract(count, 1), (1 + confidence) / 2) * deviation / np.sqrt(count)


def moments(scores: Floats) -> tuple[Any, Any, Any]:
    """Along the last axis: the count, the mean and the standard deviation."""
    counts = np.isfinite(scores).sum(axis=-1)
    with np.errstate(all="ignore"):
        means = np.nansum(scores, axis=-1) / counts
        squares = np.nansum((scores - means[..., None]) ** 2, axis=-1)
        return counts, means, np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))


def _mean_and_iqm(sample: Floats, axis: int = -1) -> Floats:
    """The interquartile mean is `scipy.stats.trim_mean(sample, 0.25)`. Sorting is the quicker way to it."""
    count = sample.shape[axis]
    middle = np.sort(sample, axis)[..., count // 4 : count - count // 4]
    return np.stack([sample.mean(axis), middle.mean(axis)])


def estimates(scores: Floats, confidence: float, resample: bool = True) -> list[float]:
    """The mean and its interval, and then the interquartile mean and its interval."""
    from scipy import stats

    sample = scores[np.isfinite(scores)]
    if (count := len(sample)) == 0:
        return [math.nan] * 6
    centres = _mean_and_iqm(sample)
    if count < FEWEST_RESAMPLED or count > MOST_RESAMPLED or not resample:
        # Student's interval for the mean, and Yuen's (1974) for the interquartile mean.
        cut, ordered = count // 4, np.sort(sample)
        kept, winsorized = count - 2 * cut, ordered.clip(ordered[cut], ordered[-1 - cut])
        _, _, deviations = moments(np.stack([sample, winsorized]))
        deviations[1] *= math.sqrt((count - 1) / max(kept - 1, 1))
        half = margin(deviations, np.array([count, kept]), confidence)
        low, high = centres - half, centres + half
    else:
        # The percentiles are widened to allow for the sample's size (Hesterberg 2015).
        wider = math.erf(math.sqrt(count / (count - 1) / 2) * stats.t.ppf((1 + confidence) / 2, count - 1))
        low, high = stats.bootstrap(
            (sample,),
            _mean_and_iqm,
            n_resamples=RESAMPLES,
            confidence_level=wider,
            method="percentile",
            rng=0,
        ).confidence_interval
    return list(np.column_stack([centres, low, high]).ravel().tolist())


def paired(differences: Floats, confidence: float, family: int) -> dict[str, Any]:
    """Paired t-tests of each row, as some of `family` tests: Holm's p-values and Bonferroni's intervals."""
    from scipy.special import stdtr

    counts, means, deviations = moments(differences)
    with np.errstate(all="ignore"):
        t = np.where((means == 0) & (counts > 1), 0, np.abs(means) / deviations * np.sqrt(counts))
    p = 2 * stdtr(counts - 1, -t)
    order, corrected = np.argsort(p), np.empty(len(p))  # NaN sorts last
    corrected[order] = np.maximum.accumulate(p[order] * (family - np.arange(len(p)))).clip(max=1)
    half = margin(deviations, counts, 1 - (1 - confidence) / max(family, 1))
    interval = {"low": means - half, "high": means + half}
    return {
        "pairs": counts,
        "difference": means,
        **interval,
        "p": corrected,
        "significant": corrected < 1 - confidence,
    }
