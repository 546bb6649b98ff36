"""Link functions: from a model's scores to its predictions."""

import numpy as np

from tdkit.core.arrays import Floats


def linked(link: str, scores: Floats) -> Floats:
    """Predictions from scores of [outputs, rows]. `link` is "identity", "log", "logistic" or "softmax"."""
    if link == "identity":
        return scores
    if link == "log":
        return np.exp(scores)
    if link == "logistic":
        return 0.5 + 0.5 * np.tanh(0.5 * scores)
    odds = np.exp(scores - scores.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))
