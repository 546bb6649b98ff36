import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.sparse import coo_matrix, csr_array

import tdkit as td

rng = np.random.default_rng(0)
P, R = rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2, 4))


def test_dense_and_sparse_forms_agree():
    expected = td.solve(td.MDP(P, (P * R).sum(axis=2), terminal=[3])).q
    flat_p, flat_r = P.reshape(8, 4), R.reshape(8, 4)
    for form in (P.tolist(), R), (csr_array(flat_p), R), (coo_matrix(flat_p), coo_matrix(flat_r)):
        np.testing.assert_allclose(td.solve(td.MDP(*form, terminal=[3])).q, expected)


def test_it_is_a_gymnasium_environment():
    env = td.MDP(P, R, start=1, terminal=[3])
    check_env(env, skip_render_check=True)
    env, arrivals = pickle.loads(pickle.dumps(env)), np.zeros(4)
    for _ in range(3000):
        assert env.reset()[0] == 1
        state, reward, ended, *_ = env.step(0)
        assert (reward, ended) == (R[1, 0, state], state == 3)
        arrivals[state] += 1 / 3000
    np.testing.assert_allclose(arrivals, P[1, 0], atol=0.04)
    with pytest.raises(ValueError, match="action"):
        env.step(2)


def test_the_rows_of_terminal_states_are_ignored():
    empty = P * (np.arange(4) < 3)[:, None, None]
    assert td.solve(td.MDP(empty, R, terminal=[3])).v[3] == 0


def test_later_edits_to_the_arrays_change_nothing():
    p, r = P.copy(), R.copy()
    env = td.MDP(p, r)
    p[:], r[:] = 0, 0
    np.testing.assert_array_equal(td.solve(env).v, td.solve(td.MDP(P, R)).v)


def test_from_env_adds_repeated_entries():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), float)
    mdp = td.MDP.from_env(env)
    first = slice(*mdp.model.offsets[:2])
    chances = np.bincount(mdp.model.targets[first], mdp.model.probabilities[first])
    np.testing.assert_allclose(chances, [2 / 3, 0, 0, 0, 1 / 3])
    assert td.solve(mdp, gamma=1).start_value == pytest.approx(14 / 17)
    with pytest.raises(ValueError, match="no table P"):
        td.MDP.from_env("Blackjack-v1")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": P * 0.9}, "sum to 1, but state 0, action 0"),
        ({"transitions": P - 0.5}, "from 0 to 1"),
        ({"transitions": P * np.nan}, "from 0 to 1"),
        ({"transitions": P.transpose(1, 0, 2)}, r"\[S, A, S\]"),
        ({"transitions": csr_array((7, 4))}, r"\[S \* A, S\]"),
        ({"transitions": csr_array((8, 4))}, "sum to 1"),
        ({"rewards": R * np.inf}, "finite"),
        ({"rewards": np.zeros((2, 4))}, "shape"),
        ({"start": [1, 1, 0, 0]}, "sum to 1"),
        ({"start": 4}, "start"),
        ({"terminal": [-1]}, "terminal"),
        ({"terminal": range(4)}, "at least one state"),
        ({"masks": np.ones((4, 3))}, "masks"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        td.MDP(**{"transitions": P, "rewards": R} | changes)


@pytest.mark.parametrize("forbidden", ["pays -inf", "leads nowhere"])
def test_forbidden_actions_need_not_be_defined(forbidden, interpreted):
    """Puterman's two-state example, as QuantEcon writes it."""
    transitions = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]])
    rewards, masks = np.array([[5.0, 10], [-1, -np.inf]]), [[True, True], [True, False]]
    if forbidden == "leads nowhere":
        transitions[1, 1], rewards[1, 1] = 0, 0
    mdp = td.MDP(transitions, rewards, masks=masks)
    np.testing.assert_allclose(td.solve(mdp, gamma=0.95).v, [-60 / 7, -20])
    assert td.QLearning(mdp, max_episode_steps=9, seed=0).act(1) == 0
    with pytest.raises(ValueError, match="state 1, action 1"):
        td.MDP(transitions, rewards, masks=np.ones((2, 2), bool))
