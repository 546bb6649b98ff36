"""Each way of calling a learner, on small and large problems, against plain NumPy."""

import tempfile
from functools import partial
from pathlib import Path

from harness import race, repeated, row

# isort: split
import gymnasium
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.spaces import Box
from scipy.sparse import csr_array

import tdkit as td

ALPHA, GAMMA, EPSILON = 0.1, 0.99, 0.1


class NumpyQ:
    """Q-learning as people write it: no checks, no masks unless given, and ties go to the first action."""

    def __init__(self, states, actions):
        self.q, self.random = np.zeros((states, actions)), np.random.default_rng(0)

    def start(self, s, mask=None):
        values = self.q[s] if mask is None else np.where(mask, self.q[s], -np.inf)
        explore = self.random.random() < EPSILON
        self.s, self.a = s, int(self.random.integers(len(values)) if explore else values.argmax())
        return self.a

    def step(self, reward, s, terminated=False, truncated=False, mask=None):
        ahead = 0.0 if terminated else (self.q[s] if mask is None else self.q[s][mask > 0]).max()
        self.q[self.s, self.a] += ALPHA * (reward + GAMMA * ahead - self.q[self.s, self.a])
        return self.start(s, mask)

    def act(self, s):
        return int(self.q[s].argmax())

    def value(self, s):
        return float(self.q[s].max())

    def replay(self, observations, actions, rewards, next_observations, terminated):
        q = self.q
        for s, a, r, s2, end in zip(
            observations, actions, rewards, next_observations, terminated, strict=True
        ):
            q[s, a] += ALPHA * (r + (0.0 if end else GAMMA * q[s2].max()) - q[s, a])


def compare(job, count, ours, theirs, peer="NumPy"):
    mine, other = race(ours, theirs, repeats=3)
    row(job, mine / count[0], peer, other / count[1])


def play(agent, env, steps, masked=False, learn=True):
    observation, info = env.reset(seed=0)
    action = agent.start(observation, info["action_mask"] if masked else None)
    for _ in range(steps):
        observation, reward, terminated, truncated, info = env.step(action)
        mask = info["action_mask"] if masked else None
        action = agent.step(reward, observation, terminated, mask=mask) if learn else agent.act(observation)
        if terminated or truncated:
            observation, info = env.reset()
            action = agent.start(observation, info["action_mask"] if masked else None)


def calls(states, actions):
    random, name, n = np.random.default_rng(0), f"{states:,} states × {actions} actions", 20_000
    agents = td.QLearning(td.Spaces(states, actions), alpha=ALPHA), NumpyQ(states, actions)
    visits, mask = random.integers(states, size=n).tolist(), np.ones(actions, np.int8)
    for agent in agents:
        agent.start(0)
    for job, call in {
        "step": lambda agent: [agent.step(1.0, s) for s in visits],
        "step with a mask": lambda agent: [agent.step(1.0, s, mask=mask) for s in visits],
        "act": lambda agent: [agent.act(s) for s in visits],
        "value": lambda agent: [agent.value(s) for s in visits],
    }.items():
        compare(f"`{job}`, {name}", (n, n), *(lambda agent=agent, call=call: call(agent) for agent in agents))
    for rows, times in (32, 100), (100_000, 1):  # a short log is replayed again and again, as in a loop
        log = {name: random.integers(states, size=rows) for name in ("observations", "next_observations")}
        log |= {"actions": random.integers(actions, size=rows), "rewards": random.normal(size=rows)}
        log["terminated"] = random.random(rows) < 0.01
        runs = (repeated(partial(agent.replay, **log), times) for agent in agents)
        compare(f"`replay` of {rows:,} rows, {name}", (times, times), *runs)


def random_mdp(states, actions, outcomes=3):
    random, pairs = np.random.default_rng(0), states * actions
    columns = random.integers(states, size=pairs * outcomes)
    matrix = csr_array(
        (np.full(len(columns), 1 / outcomes), columns, np.arange(pairs + 1) * outcomes), (pairs, states)
    )
    return td.MDP(matrix, random.normal(size=(states, actions)))


def driving():
    schedules = {"epsilon": td.schedules.Linear(1, 0.1, steps=10**9), "mask_actions": True}
    schedules["alpha"] = td.schedules.Exponential(0.5, 0.01, steps=10**9)
    lake = gymnasium.make(
        "FrozenLake-v1", desc=generate_random_map(300, 0.95, seed=0), max_episode_steps=1000
    )
    for name, env, options in [
        ("Taxi with schedules and masks", gymnasium.make("Taxi-v4"), schedules),
        ("a 300×300 FrozenLake", lake, {}),
        ("a million states", random_mdp(10**6, 4), {}),
        ("500 actions", random_mdp(1000, 500), {}),
    ]:
        agent, peer = td.QLearning(env, **options), NumpyQ(env.observation_space.n, env.action_space.n)
        masked, steps = "mask_actions" in options, (1_000_000, 10_000)
        runs = lambda: agent.learn(steps=steps[0]), lambda: play(peer, env, steps[1], masked)  # noqa: B023
        compare(f"`learn`, {name}, a step", steps, *runs)
    env, agent, peer = gymnasium.make("Taxi-v4"), td.QLearning("Taxi-v4", seed=0), NumpyQ(500, 6)
    agent.learn(episodes=20_000)
    peer.q = agent.q.copy()
    steps = td.evaluate(agent, seed=0).steps
    compare(
        "`evaluate`, 100 episodes of Taxi",
        (1, 1),
        lambda: td.evaluate(agent, seed=0),
        lambda: play(peer, env, steps, learn=False),
    )
    compare(
        "`learn(episodes=1)`, Taxi",
        (200, 200),
        lambda: [agent.learn(episodes=1) for _ in range(200)],
        lambda: play(peer, env, 200 * 14),
    )


def wide_box():
    """SARSA(λ) on hashed tiles. The peer keeps only recent traces, as a careful NumPy version would."""
    n, size, points = 5000, 2**20, list(np.random.default_rng(0).random((5000, 12)))
    agent = td.Sarsa(
        td.Spaces(Box(0, 1, (12,)), 4), features=td.features.Tiles(size=size), lam=0.9, alpha=0.01
    )
    w, offsets = np.zeros((size, 4)), np.outer(np.arange(8), 2 * np.arange(12) + 1) % 8 / 8
    strides, fading = np.random.default_rng(1).integers(2**40, size=12), 0.891 ** np.arange(64).repeat(8)
    agent.start(points[0])

    def numpy():
        recent, flat = np.zeros(512, np.intp), w.reshape(-1)
        for point in points:
            tiles = ((point * 8 + offsets).astype(np.intp) @ strides + np.arange(8)) % size
            values = w[tiles].sum(axis=0)
            action = values.argmax()
            np.add.at(flat, recent, 0.01 * (1 + GAMMA * values[action] - flat[recent[:8]].sum()) * fading)
            recent = np.concatenate([tiles * 4 + action, recent[:-8]])

    compare(
        "`step`, a 12-dimensional Box", (n, n), lambda: [agent.step(1.0, point) for point in points], numpy
    )


def files(folder):
    agent, path = td.QLearning(td.Spaces(10**6, 4), alpha=ALPHA, initial_value=1.0), folder / "agent.td"
    q = agent.q
    compare(
        "`save`, a million states",
        (1, 1),
        lambda: agent.save(path),
        lambda: np.savez(folder / "q.npz", q=q),
        "np.savez",
    )
    compare(
        "`load`, a million states",
        (1, 1),
        lambda: td.load(path),
        lambda: np.load(folder / "q.npz")["q"],
        "np.load",
    )


if __name__ == "__main__":
    calls(48, 4)
    calls(10**6, 4)
    calls(1000, 500)
    driving()
    wide_box()
    with tempfile.TemporaryDirectory() as folder:
        files(Path(folder))
