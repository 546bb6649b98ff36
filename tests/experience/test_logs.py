"""Logs in the forms that people have them."""

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from numpy.testing import assert_array_equal

import tdkit as td

pytestmark = pytest.mark.usefixtures("interpreted")
PAIR = Dict(a=Discrete(2), b=Discrete(3, start=1))
SETTINGS = {
    "plain": (td.Spaces(4, 2), None),
    "dicts": (td.Spaces(PAIR, PAIR), None),
    "tuples": (td.Spaces(Tuple([Discrete(2), Discrete(3)]), Discrete(2, start=-1)), None),
    "vectors": (td.Spaces(Box(0, 1, (2,)), 2), td.features.Identity()),
    "a function": (td.Spaces(Box(0, 1, (2,)), 2), lambda observation: [observation.sum(), 1]),
    "lists": (td.Spaces(Box(0, 4, (2,), int), 2), td.features.Active(5)),
}


def series(column):
    return pd.Series(column, dtype=object, index=np.arange(len(column))[::-1])


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("form", [list, series, "frame"])
def test_a_log_of_what_step_saw_gives_the_same_weights(setting, form):
    (spaces, features), rows, action = SETTINGS[setting], [], None
    spaces.observations.seed(0)
    stepped, replayed = (td.Sarsa(spaces, features=features, lam=0.5, seed=0) for _ in range(2))
    everything = np.ones(stepped.weights.shape[1], np.int8)
    for t in range(1, 25):
        if action is None:
            here = spaces.observations.sample()
            action = stepped.start(here)
        terminated, truncated = t % 8 == 0, t % 5 == 0
        there, mask = (None, None) if terminated else (spaces.observations.sample(), everything)
        chosen = stepped.step(np.cos(t), there, terminated, truncated, mask)
        rows.append((here, action, np.cos(t), there, chosen, terminated, truncated, mask))
        here, action = there, chosen
    names = "observations actions rewards next_observations next_actions terminated truncated next_masks"
    log = dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))
    if form != "frame":
        log = {name: form(column) for name, column in log.items()}
    elif setting != "plain":
        filled = [row[0] if row[3] is None else row[3] for row in rows]
        log |= {"observations": pd.DataFrame(log["observations"]), "next_observations": pd.DataFrame(filled)}
    replayed.replay(**log)
    assert_array_equal(replayed.weights, stepped.weights)


@pytest.mark.parametrize("row", [50, 199])
def test_a_nan_is_named_even_in_a_row_that_waits(row):
    points = np.random.default_rng(0).random((201, 2))
    following = points[1:].copy()
    following[row, 0] = np.nan
    agent = td.Sarsa(SETTINGS["vectors"][0], features=td.features.Identity())
    log = {"actions": [0] * 200, "rewards": np.ones(200), "terminated": np.zeros(200)}
    with pytest.raises(ValueError, match=rf"next_observations\[{row}, 0\] is nan"):
        agent.replay(observations=points[:-1], next_observations=following, **log)
    assert agent.total_steps == 0


def test_an_empty_log_teaches_nothing():
    names = "observations", "actions", "rewards", "next_observations", "terminated", "next_masks"
    assert td.Sarsa(td.Spaces(2, 2)).replay(**{name: [] for name in names}).shape == (0,)
