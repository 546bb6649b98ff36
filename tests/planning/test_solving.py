import _thread
import itertools
import subprocess
import sys
import threading

import gymnasium
import numpy as np
import pytest
from scipy.sparse import csr_array

import tdkit as td
from tdkit.planning import value_iteration
from tdkit.planning.solving import METHODS

OPTIMA = {  # at gamma 1, 0.99 and 0.9
    "FrozenLake-v1": (14 / 17, 0.5420259, 0.0688909),
    "FrozenLake8x8-v1": (1, 0.4146404, 0.0064111),
    "CliffWalking-v1": (-13, -12.2478977, -7.4581342),
    "CliffWalkingSlippery-v1": (-64.7091759, -46.3526722, -9.9364173),
    "Taxi-v4": (7.93, 6.3274643, -1.2633231),
}


def arrays(shape, states, actions, seed):
    """A random problem's transitions and rewards. States lead anywhere, round a ring, or to their half."""
    rng = np.random.default_rng(seed)
    here = np.arange(states)[:, None, None]
    draws = rng.integers(states, size=(states, actions, 3))
    targets = {
        "anywhere": draws,
        "backwards": (here - 1 - draws % 2) % states,
        "forwards": (here + 1 + 0 * draws) % states,
        "halves": draws // 2 * 2 + here % 2,
    }[shape]
    p = np.zeros((states, actions, states))
    np.add.at(p, (here, np.arange(actions)[:, None], targets), rng.dirichlet(np.ones(3), (states, actions)))
    return p, rng.normal(size=(states, actions))


def values_of(policy, p, r, gamma):
    each = np.arange(len(p))
    return np.linalg.solve(np.eye(len(p)) - gamma * p[each, policy], r[each, policy])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("id", OPTIMA)
def test_gymnasium_optima_are_found_and_achieved(id, method):
    for gamma, optimum in zip((1, 0.99, 0.9), OPTIMA[id], strict=True):
        best = td.solve(id, gamma=gamma, method=method)
        assert best.start_value == pytest.approx(optimum, abs=1e-7)
        np.testing.assert_allclose(td.solve(id, gamma=gamma, policy=best.policy).v, best.v, atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", ["anywhere", "backwards", "forwards", "halves"])
@pytest.mark.parametrize("terminal", [[], [0, 7]])
@pytest.mark.parametrize("gamma", [0, 0.5, 0.99])
def test_values_are_within_the_tolerance(shape, terminal, gamma, method):
    p, r = arrays(shape, 150, 3, seed=1)
    masks = np.random.default_rng(0).random(r.shape) < 0.7
    masks[:, 1] = True
    env = td.MDP(p, r, terminal=terminal, masks=masks)
    found = td.solve(env, gamma=gamma, method=method, mask_actions=True)
    p[terminal], r[terminal] = 0, 0
    v = values_of(found.policy, p, r, gamma)
    q = np.where(masks, r + gamma * p @ v, -np.inf)
    np.testing.assert_allclose(q.max(axis=1), v, rtol=0, atol=1e-9)
    np.testing.assert_allclose(found.v, v, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.q, q, rtol=0, atol=1e-8)


@pytest.mark.parametrize("shape", ["anywhere", "backwards", "halves"])
@pytest.mark.parametrize("terminal", [[], [0]])
def test_gamma_very_close_to_one(shape, terminal):
    p, r = arrays(shape, 150, 3, seed=2)
    env = td.MDP(p, r - 3, terminal=terminal)
    exact = td.solve(env, gamma=1 - 1e-6, method="policy_iteration")
    np.testing.assert_allclose(td.solve(env, gamma=1 - 1e-6).v, exact.v, rtol=1e-8, atol=1e-7)


def test_a_huge_value_in_one_state_does_not_blur_the_others():
    p, r = arrays("halves", 150, 2, seed=3)
    r[1::2] = -1e12
    found = td.solve(td.MDP(p, r, terminal=[0]))
    alone = td.solve(td.MDP(p[::2, :, ::2], r[::2], terminal=[0]))
    np.testing.assert_allclose(found.v[::2], alone.v, rtol=0, atol=1e-8)


@pytest.mark.parametrize("seed", range(60))
def test_undiscounted_optimum_against_every_policy(seed):
    """Free cycles, losing cycles and traps: rewards are 0 or negative, except on ending."""
    rng = np.random.default_rng(seed)
    p = np.eye(5)[rng.integers(5, size=(5, 2, 1 + seed % 2))].mean(axis=2)
    r = -1.0 * rng.integers(2, size=(5, 2, 1)).repeat(5, axis=2)
    r[:, :, 4] = rng.integers(-3, 4, size=(5, 2))
    env = td.MDP(p, r, terminal=[4], start=4)
    p, r = p[:4, :, :4], (p * r).sum(axis=2)[:4]

    def total(policy):
        v = values_of(np.array(policy), p, r, 1 - 1e-9)
        return np.where(v < -1e4, -np.inf, v)

    best = np.max([total(policy) for policy in itertools.product(range(2), repeat=4)], axis=0)
    found = td.solve(env, gamma=1)
    np.testing.assert_allclose(found.v[:4], best, atol=1e-4)
    np.testing.assert_allclose(total(found.policy[:4]), best, atol=1e-4)


def test_endless_reward_is_refused_and_endless_loss_is_minus_infinity():
    with pytest.raises(ValueError, match="unbounded"):
        td.solve("tdkit/AccessControl-v0", gamma=1)
    with pytest.raises(ValueError, match="losing reward for ever"):
        td.solve(td.Gridworld("S#G"), gamma=1)
    assert td.solve("Taxi-v4", gamma=1, policy=np.zeros(500, int)).start_value == -np.inf


@pytest.mark.parametrize("compiled", [False, True])
def test_horizon(compiled, monkeypatch):
    if compiled:
        monkeypatch.setattr(value_iteration, "_WORTH_COMPILING", 5000)
    for id, steps, best in ("FrozenLake-v1", 100, 0.7441903), ("FrozenLake8x8-v1", 200, 0.9132202):
        assert td.solve(id, gamma=1, horizon=steps).start_value == pytest.approx(best, abs=1e-7)
    assert td.solve("Taxi-v4", gamma=1, horizon=10**9).start_value == pytest.approx(7.93)
    discounted = td.solve("FrozenLake-v1")
    within = td.solve("FrozenLake-v1", gamma=1, horizon=100, policy=discounted)
    assert within.start_value == pytest.approx(0.740165, abs=1e-6)
    three = td.solve("tdkit/Gridworld-v0", gamma=1, horizon=3, policy="uniform")
    np.testing.assert_allclose(three.v[:4], [0, -2.4375, -2.9375, -3])
    np.testing.assert_allclose(three.q.mean(axis=1), three.v)


@pytest.mark.parametrize("terminal", [[], [0, 7]])
def test_loading_rows_ahead_changes_no_value(terminal, monkeypatch):
    problem = td.MDP(*arrays("anywhere", 150, 3, seed=1), terminal=terminal)
    plain = td.solve(problem)
    monkeypatch.setattr(value_iteration, "_STREAMED", 0)
    np.testing.assert_array_equal(td.solve(problem).q, plain.q)


def test_every_form_of_policy_gives_the_same_values():
    actions = np.arange(16) % 4
    expected = td.solve("FrozenLake-v1", policy=actions)
    for policy in np.eye(4)[actions], lambda state: state % 4, expected:
        np.testing.assert_array_equal(td.solve("FrozenLake-v1", policy=policy).q, expected.q)


def test_an_agent_is_evaluated_by_its_greedy_policy():
    agent = td.QLearning("CliffWalking-v1", alpha=0.5, gamma=1.0, seed=0)
    agent.learn(episodes=1000)
    assert td.solve("CliffWalking-v1", gamma=1, policy=agent).start_value == pytest.approx(-13)


def test_masks_are_obeyed_only_on_request():
    mask = gymnasium.make("Taxi-v4").unwrapped.action_mask
    masks = np.array([mask(state) for state in range(500)], bool)
    masked = td.solve("Taxi-v4", policy="uniform", mask_actions=True)
    np.testing.assert_array_equal(np.isfinite(masked.q), masks)
    by_hand = td.solve("Taxi-v4", policy=masks / masks.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(masked.v, by_hand.v, atol=1e-7)
    with pytest.raises(ValueError, match="action_mask"):
        td.solve("FrozenLake-v1", mask_actions=True)


def test_reachable_leaves_out_holes_goals_and_the_cliff():
    counts = [td.solve(id).reachable.sum() for id in ("FrozenLake-v1", "CliffWalking-v1", "Taxi-v4")]
    assert counts == [11, 37, 400]


def test_large_problems_by_sparse_solvers():
    grid = td.Gridworld(["S" + "." * 39, *["." * 40] * 38, "." * 39 + "G"], slip=0.2)
    undiscounted = td.solve(grid, gamma=1)
    np.testing.assert_allclose(undiscounted.v, td.solve(grid, gamma=1, horizon=10**5).v, atol=1e-8)
    p, r = arrays("anywhere", 1100, 2, seed=0)
    env = td.MDP(csr_array(p.reshape(2200, 1100)), r)
    np.testing.assert_allclose(td.solve(env, method="policy_iteration").v, td.solve(env).v, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.1}, "gamma"),
        ({"tolerance": 0}, "tolerance"),
        ({"method": "value"}, "method must be one of"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 5, "method": "policy_iteration"}, "does not combine"),
        ({"policy": [0, 1]}, "shape"),
        ({"env": "CartPole-v1"}, "no exact model"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        td.solve(**{"env": "FrozenLake-v1"} | options)


def test_ctrl_c_stops_an_endless_solve():
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        td.solve("tdkit/AccessControl-v0", gamma=1, horizon=10**12)


def test_a_small_horizon_problem_loads_neither_scipy_nor_numba():
    code = "import sys, tdkit; tdkit.solve('Taxi-v4', gamma=1, horizon=200); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "numba"} & set(loaded.split())


@pytest.mark.parametrize(("states", "shuffled"), [(400, False), (1000, False), (1000, True)])
def test_a_distant_reward_takes_few_evaluations(states, shuffled):
    names = np.random.default_rng(0).permutation(states) if shuffled else np.arange(states)
    transitions, rewards = np.zeros((states, 2, states)), np.zeros((states, 2))
    transitions[names[:-1], 1, names[1:]] = transitions[names[1:], 0, names[:-1]] = 1
    transitions[names[0], 0, names[0]] = rewards[names[-2], 1] = 1
    solution = td.solve(td.MDP(transitions, rewards, start=names[0], terminal=[names[-1]]), gamma=1)
    assert solution.start_value == pytest.approx(1)
    assert solution.iterations < 20
