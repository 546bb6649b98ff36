import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from numpy.testing import assert_allclose, assert_array_equal
from references import Pictures, standardised, torch_copy, torch_weights
from scipy import stats
from torch import nn

import tdkit as td
from tdkit.core.random import Random
from tdkit.methods.sac.draws import Draws

SMALL = {"network": (8,), "batch_size": 4, "warmup": 5}
UPRIGHT = np.array([1.0, 0.0, 0.0])


class Noise(gymnasium.Env):
    """Records its steps. The first reward is by far the largest return, so the values' unit stays 2."""

    observation_space = Box(-np.inf, np.inf, (3,), float)
    action_space = Box(np.array([[0.0, -30.0]]), np.array([[1.0, 10.0]]), dtype=float)

    def __init__(self):
        self.rows = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = self.np_random.normal(size=3)
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action)
        t, later = len(self.rows), self.np_random.normal(size=3)
        reward = self.np_random.normal() if t else 20.0
        squashed = (action[0] - [0.5, -10.0]) / [0.5, 20.0]
        self.rows.append((self.observation, squashed, reward, later, t % 5 == 0))
        self.observation = later
        return later, reward, t % 5 == 0, t % 7 == 6, {}


def perceptron(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 6), nn.Tanh(), nn.Linear(6, outputs))


def drawn(actor, states, noise):
    """Actions and their log chances, by torch's own distributions."""
    means, log_spreads = actor(states).chunk(2, dim=1)
    unsquashed = means + log_spreads.exp() * noise
    logs = torch.distributions.Normal(means, log_spreads.exp()).log_prob(unsquashed)
    return unsquashed.tanh(), (logs - torch.log1p(-unsquashed.double().tanh().square())).sum(1)


def values(critics, states, actions):
    return torch.cat([critic(torch.cat([states, actions], dim=1)) for critic in critics], dim=1)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(("modules", "entropy"), [(False, "auto"), (True, 0.3)])
def test_updates_are_those_of_a_plain_torch_loop(modules, entropy, monkeypatch):
    noises, draw = [], Draws.draw

    def recording(draws, outputs, random):
        draw(draws, outputs, random)
        noises.append(torch.tensor(draws.noise[:, : len(outputs)].T))

    monkeypatch.setattr(Draws, "draw", recording)
    torch.manual_seed(0)
    env, network, unit = Noise(), (perceptron(3, 4), perceptron(5, 1)) if modules else (5, 7), 2.0
    options = {"gamma": 0.9, "alpha": 0.01, "tau": 0.1, "batch_size": 6, "warmup": 10, "n": 1}
    agent = td.SAC(env, network=network, entropy=entropy, seed=0, **options)
    rule = agent._rule
    ours = [rule.actor, rule.first.network, rule.second.network]
    if modules:
        actor, *critics = (copy.deepcopy(each.training.module.module) for each in ours)
        assert (torch_weights(critics[0]) != torch_weights(critics[1])).any()
    else:
        actor, *critics = (torch_copy(each, layer_norm=each is not rule.actor) for each in ours)
    targets, weight = copy.deepcopy(critics), rule.weight() if entropy == "auto" else entropy / unit
    actor_adam = torch.optim.Adam(actor.parameters(), 0.01)
    critic_adam = torch.optim.Adam(nn.ModuleList(critics).parameters(), 0.01)

    agent.learn(steps=10)
    for _ in range(12):
        agent.learn(steps=1)
        columns = [np.array(column) for column in zip(*env.rows, strict=True)]
        now, actions, rewards, later, ended = (column[rule.losses.batches.rows] for column in columns)
        now, later = standardised(now, columns[0]), standardised(later, columns[0])
        with torch.no_grad():
            following, logs = drawn(actor, later, noises[-2])
            ahead = values(targets, later, following).amin(1) - weight * logs
            goals = torch.tensor(rewards / unit) + 0.9 * torch.tensor(~ended) * ahead
        errors = values(critics, now, torch.tensor(actions, dtype=torch.float32)) - goals[:, None]
        descend(critic_adam, 0.5 * errors.square().mean(0).sum())
        actions, logs = drawn(actor, now, noises[-1])
        descend(actor_adam, (weight * logs - values(critics, now, actions).amin(1)).mean())
        if entropy == "auto":
            weight *= np.exp(0.01 * (logs.mean().item() / 2 - 1))
        with torch.no_grad():
            for target, critic in zip(targets, critics, strict=True):
                for old, new in zip(target.parameters(), critic.parameters(), strict=True):
                    old.lerp_(new, 0.1)
        if agent.total_steps == 11:
            loss, mean_log = unit**2 * errors.square().mean().item(), logs.mean().item()
            expected = {"loss": loss, "entropy": -mean_log, "entropy_weight": unit * weight}
            assert agent.diagnostics == pytest.approx(expected, 1e-4)
    for network, module in zip([*ours, rule.second.target], [actor, *critics, targets[1]], strict=True):
        weights = np.concatenate([array.ravel() for array in network.state()["weights"]])
        assert_allclose(weights, torch_weights(module, transposed=not modules), atol=2e-4)


@pytest.mark.usefixtures("interpreted")
def test_the_noise_is_standard_normal():
    draws = Draws.sized(1, 5001)
    with np.errstate(over="ignore"):
        draws.draw(np.zeros((5001, 2), np.float32), Random.seeded(0))
    noise = draws.noise[0, :5001]
    assert stats.kstest(noise, "norm").pvalue > 0.01
    assert abs(np.corrcoef(noise[:-1:2], noise[1::2])[0, 1]) < 0.06


def test_it_swings_the_pendulum_up_and_knows_what_that_is_worth():
    agent = td.SAC("Pendulum-v1", seed=0)
    assert agent.learn(steps=15_000).compiled
    assert td.evaluate(agent, 50, seed=0).mean > -200
    assert agent.value(UPRIGHT) > agent.value(-UPRIGHT) + 150


@pytest.mark.usefixtures("interpreted")
def test_splitting_reading_and_saving_leave_a_run_as_it_is(tmp_path):
    options = SMALL | {"seed": 0, "max_episode_steps": 9, "buffer": 12, "n": 2}
    whole, split = (td.SAC("Pendulum-v1", **options) for _ in range(2))
    returns = whole.learn(steps=40).returns
    first = split.learn(steps=22).returns
    split.act(UPRIGHT), split.value(UPRIGHT), td.evaluate(split, 1), td.evaluate(split, 1, explore=True)
    split.save(tmp_path / "agent.td")
    for agent in (td.load(tmp_path / "agent.td"), copy.deepcopy(split), split):
        assert_array_equal(np.r_[first, agent.learn(steps=18).returns], returns)
        assert_array_equal(agent.act(UPRIGHT), whole.act(UPRIGHT))
        assert (agent.diagnostics, agent.total_episodes) == (whole.diagnostics, 4)
    assert_allclose(whole.values([UPRIGHT, -UPRIGHT] * 3)[4], whole.value(UPRIGHT), rtol=1e-5)


@pytest.mark.usefixtures("interpreted")
def test_the_unit_of_rewards_changes_nothing():
    def learned(factor):
        env = gymnasium.wrappers.TransformReward(
            gymnasium.make("Pendulum-v1"), lambda reward: factor * reward
        )
        agent = td.SAC(env, seed=0, **SMALL)
        agent.learn(steps=30)
        return (
            agent.act(UPRIGHT)[0],
            agent.value(UPRIGHT) / factor,
            agent.diagnostics["entropy_weight"] / factor,
        )

    assert_allclose(learned(1.0), learned(2.0**-20), rtol=1e-5)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("options", [{}, {"network": nn.Sequential(nn.Flatten(), nn.Linear(256, 2))}])
def test_it_learns_from_images(options):
    env = Pictures(Box(0.0, 1.0, (1,)))
    agent = td.SAC(env, seed=0, batch_size=4, warmup=5, **options)
    before = agent.act(env.picture(0))
    agent.learn(steps=8)
    assert env.action_space.contains(agent.act(env.picture(0)))
    assert agent.act(env.picture(0)) != before


@pytest.mark.parametrize(
    ("actions", "options", "cause"),
    [
        (Discrete(2), {}, "Box of floats"),
        (Box(-np.inf, 1.0, (1,)), {}, "bounds"),
        (Box(0.0, 1.0, (1,)), {"mask_actions": True}, "discrete"),
        (Box(0.0, 1.0, (1,)), {"entropy": -1}, "entropy"),
        (Box(0.0, 1.0, (1,)), {"buffer": 10**15}, "buffer"),
        (Box(0.0, 1.0, (1,)), {"network": nn.Linear(3, 1)}, r"\[rows, 2\]"),
    ],
)
def test_what_it_cannot_do_is_refused(actions, options, cause):
    with pytest.raises(ValueError, match=cause):
        td.SAC(td.Spaces(Noise.observation_space, actions), **options)
