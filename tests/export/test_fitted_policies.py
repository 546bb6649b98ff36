"""A policy from a log takes its caution with it."""

import numpy as np
import pytest
from gymnasium import spaces
from shipped import compare, run, samples, session, some_masks

import tdkit as td

pytestmark = pytest.mark.usefixtures("interpreted")

BOX = spaces.Box(0, 1, (2,))


def fitted(space, observations, masked, **options):
    """Each episode is one step. The best action depends on the observation, and the last is seldom taken."""
    random, rows = np.random.default_rng(0), len(observations)
    actions = random.choice(4, rows, p=[0.2, 0.5, 0.28, 0.02])
    rewards = np.sin(5 * np.reshape(observations, (rows, -1)).sum(axis=1) + 2 * actions)
    log = {
        "observations": observations,
        "actions": actions,
        "rewards": rewards,
        "next_observations": observations,
        "terminated": np.ones(rows, bool),
    }
    if masked:
        log["masks"] = log["next_masks"] = np.ones((rows, 4), bool)
    return td.FittedQ(td.Spaces(space, 4), holdout=0, mask_actions=masked, seed=0, **options).fit(log)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("caution", [0.0, 1.0])
def test_a_table_with_rare_actions_and_unseen_states(masked, caution, tmp_path):
    states = np.random.default_rng(1).choice(np.arange(3, 60, 3), 800)
    agent = fitted(spaces.Discrete(64), states, masked, caution=caution)
    assert len(set(compare(agent, tmp_path, range(64), some_masks(64, 4) if masked else None))) > 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": td.features.Tiles(4, 4, size=200)},
        {"features": td.features.Polynomial(2)},
        {"model": "trees"},
    ],
    ids=str,
)
def test_features_and_trees_beyond_the_log_too(options, tmp_path):
    agent = fitted(BOX, 0.7 * np.array(samples(BOX, 200, seed=1)), masked=True, iterations=1, **options)
    assert len(set(compare(agent, tmp_path, samples(BOX, 60), some_masks(60, 4)))) > 2
    assert run(session(agent, tmp_path), np.zeros((0, 2)), np.zeros((0, 4), bool)).shape == (0,)
