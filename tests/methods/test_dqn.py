import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from numpy.testing import assert_allclose, assert_array_equal
from references import Pictures, standardised, torch_copy, torch_weights
from torch import nn

import tdkit as td

pytestmark = pytest.mark.usefixtures("interpreted")
SMALL = {"network": (8,), "batch_size": 4, "warmup": 5}
ROWS, ACTIONS, GAMMA = 40, 3, 0.9


def random_log():
    """Its first reward is by far the largest return, so the values' unit is 2 throughout."""
    random = np.random.default_rng(0)
    path = random.normal(size=(ROWS + 1, 2)) * [0.01, 300] + [5, -100]
    masks = random.random((ROWS, ACTIONS)) < 0.5
    masks[np.arange(ROWS), random.integers(ACTIONS, size=ROWS)] = True
    return {
        "observations": path[:-1],
        "actions": random.integers(ACTIONS, size=ROWS),
        "rewards": np.r_[20.0, random.normal(size=ROWS - 1)],
        "next_observations": path[1:],
        "terminated": np.arange(ROWS) % 9 == 0,
        "truncated": np.arange(ROWS) % 7 == 6,
        "next_masks": masks,
    }


def window(log, greedy, row, newest, n):
    """The return, discount and last row of an n-step window."""
    last = row
    while last < min(row + n - 1, newest) and not (log["terminated"][last] or log["truncated"][last]):
        if not greedy[last + 1]:
            break
        last += 1
    total = sum(GAMMA**k * reward for k, reward in enumerate(log["rewards"][row : last + 1]))
    return total, 0.0 if log["terminated"][last] else GAMMA ** (last - row + 1), last


@pytest.mark.parametrize(
    ("network", "double", "n"), [((5, 7), True, 3), ((6,), False, 1), ("module", True, 2)]
)
def test_updates_are_those_of_a_plain_torch_loop(network, double, n):
    log, capacity, offset, unit = random_log(), 16, 1.5, 2.0
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, ACTIONS))
    agent = td.DQN(
        td.Spaces(Box(-np.inf, np.inf, (2,)), ACTIONS),
        network=copy.deepcopy(module) if network == "module" else network,
        gamma=GAMMA,
        double=double,
        n=n,
        layer_norm=double,
        initial_value=offset,
        alpha=0.01,
        buffer=capacity,
        batch_size=6,
        warmup=10,
        train_every=2,
        target_every=7,
        seed=0,
    )
    rule = agent._deep_q()
    online = module if network == "module" else torch_copy(rule.weights.network, layer_norm=double)
    target, adam, greedy = copy.deepcopy(online), torch.optim.Adam(online.parameters(), 0.01), []

    def values(network, observations, seen):
        return offset + unit * network(standardised(observations, log["observations"][:seen]))

    for t in range(ROWS):
        here = values(online, log["observations"][t : t + 1], t)[0]
        greedy.append(here.argmax() == log["actions"][t])
        agent.replay(**{name: column[t : t + 1] for name, column in log.items()})
        if t >= 10 and t % 2 == 1:
            rows = t - (t - rule.errors.batches.rows) % capacity
            returns, discounts, last = np.array([window(log, greedy, row, t, n) for row in rows]).T
            later, allowed = (log[name][last.astype(int)] for name in ("next_observations", "next_masks"))
            with torch.no_grad():
                choosing = values(online if double else target, later, t + 1)
                chosen = choosing.masked_fill(~torch.tensor(allowed), -np.inf).argmax(1)
                ahead = values(target, later, t + 1)[range(6), chosen]
            taken = values(online, log["observations"][rows], t + 1)[range(6), log["actions"][rows]]
            errors = taken - torch.tensor(returns) - torch.tensor(discounts) * ahead
            adam.zero_grad()
            (0.5 * (errors / unit).square().mean()).backward()
            adam.step()
            if t == 11:
                assert agent.diagnostics == {"loss": pytest.approx(errors.square().mean().item(), 1e-4)}
        if t % 7 == 6:
            target = copy.deepcopy(online)
    expected = torch_weights(online, transposed=network != "module")
    assert_allclose(rule.weights.read()[:, 0], expected, atol=2e-4)


def test_the_units_of_observations_and_rewards_change_nothing():
    log, agents = random_log(), []
    log["rewards"] = np.r_[np.zeros(12), np.linspace(1, 30, ROWS - 12)]
    for factor in (1.0, 2.0**-20):
        agent = td.DQN(td.Spaces(Box(-np.inf, np.inf, (2,)), ACTIONS), seed=0, **SMALL)
        scaled = {name: factor * log[name] for name in ("observations", "next_observations", "rewards")}
        agent.replay(**log | scaled)
        agents.append(agent.values(scaled["observations"]) / factor)
    assert_allclose(*agents, rtol=1e-5)


def test_a_larger_return_changes_the_unit_and_keeps_the_values():
    agent = td.DQN(td.Spaces(3, 2), seed=0, alpha=0.0, **SMALL)
    agent.start(0)
    for _ in range(10):
        agent.step(1.0, 1)
    before = agent.q
    agent.step(1000.0, 2)
    assert_allclose(agent.q, before, rtol=1e-5)


def test_a_random_action_is_held_only_by_default_and_within_masks():
    def repeats(**options):
        agent = td.DQN(td.Spaces(Box(0, 1, (1,)), 5), seed=0, network=(), warmup=10**6, **options)
        masks = np.random.default_rng(0).random((300, 5)) < 0.95
        actions = [agent.start([0.0]), *(agent.step(0.0, [0.0], mask=mask) for mask in masks)]
        assert masks[range(300), actions[1:]].all()
        return np.mean(np.diff(actions) == 0)

    assert repeats() > 0.5
    assert repeats(epsilon=1.0) < 0.3


def test_alpha_can_change_kind_and_keeps_the_buffer():
    agent, unchanged = (td.DQN("CartPole-v1", seed=0, **SMALL) for _ in range(2))
    agent.learn(steps=20)
    agent.alpha = td.schedules.Linear(0.5, 0.0, steps=10)
    assert agent.alpha == 0.5
    agent.alpha = "auto"
    agent.learn(steps=20)
    unchanged.learn(steps=40)
    assert_array_equal(agent.weights, unchanged.weights)


def test_assigned_weights_are_those_that_act_and_go_on_learning():
    agent, other = (td.DQN(td.Spaces(3, 2), seed=seed, alpha=0.0, **SMALL) for seed in range(2))
    agent.weights = other.weights
    agent.start(0)
    for _ in range(10):
        agent.step(0.0, 1)
    assert_array_equal(agent.q, other.q)


def test_divergence_is_reported():
    with pytest.raises(td.DivergenceError):
        td.DQN("CartPole-v1", alpha=1e6, seed=0, **SMALL | {"network": (8,) * 8}, layer_norm=False).learn(
            steps=99
        )


def test_images_are_convolved_kept_as_bytes_and_resumed(tmp_path):
    env = Pictures(gymnasium.spaces.Discrete(2))
    agent = td.DQN(env, seed=0, batch_size=4, warmup=5)
    agent.learn(episodes=20)
    agent.save(tmp_path / "agent.td")
    assert agent.network == "cnn"
    assert agent._state()["agent"]["rule.inner.errors.batches.buffer.xs"].nbytes == 20 * 16 * 16
    loaded = td.load(tmp_path / "agent.td", env=copy.deepcopy(env))
    for learner in (agent, loaded):
        learner.start(env.picture(0))
        learner.step(1.0, env.picture(1))
    assert_array_equal(loaded.weights, agent.weights)
    assert td.evaluate(agent, 2).steps == 2


def test_a_table_of_states_is_explored_for_longer_the_larger_it_is():
    small, large = (td.DQN(td.Spaces(states, 2)).options["epsilon"] for states in (4, 500))
    assert (small.steps, large.steps, large.end) == (5000, 50_000, 0.1)
    assert td.DQN(td.Spaces(500, 2), epsilon=0.3).options["epsilon"] == 0.3
