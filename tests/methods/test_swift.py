import numpy as np
import pytest
import textbook
from gymnasium.spaces import Box
from numpy.testing import assert_allclose

import tdkit as td

Swift, SPACE = td.schedules.Swift, td.Spaces(Box(-9, 9, (6,)))


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("kind", "initial", "expected"),
    [
        ("binary", 0.001, [0.541938, 2.86728, 3.319411, 3.92922, 4.279061]),
        ("binary", 0.04, [2.3563, 2.28583, 2.969737, 3.543531, 4.357374]),
        ("dense", 0.001, [-0.422898, -0.366003, -0.415145, 1.142036, -0.508075]),
        ("dense", 0.04, [-0.406584, -0.333137, -0.361953, 0.997487, -0.603274]),
    ],
)
def test_it_gives_the_authors_predictions(kind, initial, expected):
    """Every 60th output of SwiftTDNonSparse in their package, swifttd 0.2.2, which computes in float32."""
    random = np.random.default_rng(0)
    binary = (random.random((300, 6)) < 0.4) | (np.arange(6) == 0)
    X = binary * 1.0 if kind == "binary" else random.normal(size=(300, 6)).round(2)
    rows = [np.flatnonzero(x) for x in X] if kind == "binary" else X
    features = td.features.Active(6) if kind == "binary" else td.features.Identity()
    critic = td.TD(SPACE, features=features, lam=0.8, gamma=0.9, alpha=Swift(initial, 0.01, 0.1, 0.99))
    critic.start(rows[0])
    predictions = [0.0]
    for row, reward in zip(rows[1:], X[:, 1], strict=False):
        predictions.append(critic.value(row))
        critic.step(reward, row)
    assert_allclose(predictions[59::60], expected, atol=1e-5)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("form", textbook.MATRICES)
def test_without_adaptation_it_is_true_online_td(form):
    steps, X = textbook.transitions(), textbook.MATRICES[form]
    alpha = Swift(initial=0.05, meta=0, bound=1)
    critic = td.TD(td.Spaces(5), features=td.features.Table(X), alpha=alpha, gamma=0.9, lam=0.7)
    critic.replay(**textbook.log(steps))
    expected = textbook.with_traces("TD", steps, X, np.zeros((X.shape[1], 1)), 0.05, 0.9, 0.7, "dutch")
    assert_allclose(critic.weights, expected[:, 0], atol=1e-10)


def test_it_learns_to_ignore_noisy_features():
    random = np.random.default_rng(0)
    X = random.normal(size=(50_001, 40))
    log = {"observations": X[:-1], "next_observations": X[1:], "terminated": np.zeros(50_000, bool)}
    rewards = X[:-1, 0] * np.repeat([1, -1] * 25, 1000) + random.normal(
        size=50_000
    )  # the target keeps moving

    def late_error(alpha):
        critic = td.TD(td.Spaces(Box(-9, 9, (40,))), features=td.features.Identity(), gamma=0.0, alpha=alpha)
        return np.mean(critic.replay(rewards=rewards, **log)[-10_000:] ** 2)

    assert late_error("swift") < min(map(late_error, (0.001, 0.003, 0.01, 0.03)))
