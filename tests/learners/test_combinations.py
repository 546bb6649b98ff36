"""Random combinations of method, options, features and problem."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdkit as td
from tdkit import methods
from tdkit.learners.learner import Learner

F, S = td.features, td.schedules
LEARNERS = [cls for cls in methods.learners().values() if issubclass(cls, Learner)]
ANYWHERE = [None, F.Tiles(2, 2, size=5), F.Fourier(1), F.RBF(2), F.Identity(), F.Aggregate(2)]
PROBLEMS = [
    "FrozenLake-v1",
    "Blackjack-v1",
    "tdkit/MaximizationBias-v0",
    "tdkit/RandomWalk-v0",
    "MountainCar-v0",
]
CHOICES = {
    "gamma": [0.0, 0.9, 1.0],
    "alpha": [1e-4, S.Linear(1e-4, 0, steps=30), S.VisitCount(0.6), "swift"],
    "features": ANYWHERE,
    "initial_value": [-3.0],
    "max_episode_steps": [1, 7],
    "epsilon": [0.0, 1.0, S.Exponential(1, 0.1, episodes=3)],
    "temperature": [0.3],
    "lam": [1e-9, 0.8, 1.0],
    "trace": ["replacing", "dutch"],
    "n": [2, 50],
    "update": ["episode"],
    "visit": ["first", "every"],
    "exploring_starts": [True],
    "behavior": ["uniform"],
    "method": ["tdc", "gtd2"],
    "statistic": ["expectile"],
    "entropy": [0.1],
}


def check(seed, folder):
    """True if the options combine. Then splitting, reading and saving must leave the run as it is."""
    random = np.random.default_rng(seed)
    cls, env = LEARNERS[random.integers(len(LEARNERS))], PROBLEMS[random.integers(len(PROBLEMS))]
    names = [name for name in CHOICES if name in cls.declared and random.random() < 0.45]
    options = {name: CHOICES[name][random.integers(len(CHOICES[name]))] for name in names}
    try:
        whole, split = (cls(env, seed=seed, **options) for _ in range(2))
    except ValueError as refusal:
        if not any(name in str(refusal) for name in names):
            raise
        return False
    whole.learn(steps=70)
    split.learn(steps=33)
    split.weights  # noqa: B018
    split.save(Path(folder, "agent.td"))
    split = td.load(Path(folder, "agent.td"))
    split.learn(steps=37)
    assert np.isfinite(whole.weights).all()
    assert_array_equal(split.weights, whole.weights, f"{whole}")
    return True


@pytest.mark.usefixtures("interpreted")
def test_as_python(tmp_path):
    assert sum(check(seed, tmp_path) for seed in range(300)) > 150


def test_compiled_with_bounds_checks_and_an_empty_cache(tmp_path):
    """COMBINATIONS=300 widens it, which takes some minutes."""
    count = int(os.environ.get("COMBINATIONS", "5"))
    script = f"import runpy; check = runpy.run_path({__file__!r})['check']\n"
    script += f"assert sum(check(seed, {str(tmp_path)!r}) for seed in range({count}))"
    variables = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", script], env=variables, check=False).returncode == 0
