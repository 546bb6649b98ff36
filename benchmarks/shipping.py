"""`actions` beside a loop over `act`, NumPy and the exported file; and the cost of `score="greedy"`."""

from harness import duration, race

# isort: split

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime

import tdkit as td

SIZES = 16, 100_000
LOOPED = 2000  # rows, beyond which the loop over `act` is not worth waiting for
RANDOM = np.random.default_rng(0)


def table():
    agent = td.QLearning("Taxi-v4", seed=0)
    agent.learn(steps=200_000)
    q = agent.q
    return agent, lambda states: q.take(states, axis=0).argmax(axis=1)


def tiles():
    agent = td.Sarsa("MountainCar-v0", features=td.features.Tiles(8, 8), seed=0)
    agent.learn(steps=100_000)
    weights, space = agent.weights, agent.problem.observations
    offsets, firsts = np.outer([1, 3], np.arange(8)) % 8 / 8, 81 * np.arange(8)

    def in_numpy(points):
        places = ((points - space.low) * (8 / (space.high - space.low))).clip(0, 8 - 1 / 16).T
        rows, columns = (places[:, None, :] + offsets[:, :, None]).astype(np.intp)
        return weights.take(9 * rows + columns + firsts[:, None], axis=0).sum(axis=0).argmax(axis=1)

    return agent, in_numpy


def perceptron(activate, dtype):
    """The same layers as the agent's, with other weights."""
    sizes = pairwise([4, 64, 64, 2])
    layers = [(RANDOM.normal(size=size).astype(dtype) / 8, np.zeros(size[1], dtype)) for size in sizes]

    def in_numpy(points):
        units = ((points - 0.1) * 1.1).clip(-10, 10).astype(dtype)
        for weights, biases in layers[:-1]:
            units = activate(units @ weights + biases)
        return (units @ layers[-1][0] + layers[-1][1]).argmax(axis=1)

    return lambda points: np.concatenate([in_numpy(points[i : i + 512]) for i in range(0, len(points), 512)])


def normalise_and_leak(sums):
    sums -= sums.mean(axis=1, keepdims=True)
    sums /= np.sqrt(np.einsum("ij,ij->i", sums, sums) / sums.shape[1] + 1e-5)[:, None]
    return np.maximum(sums, 0.01 * sums)


def streaming():
    agent = td.QLearning("CartPole-v1", network=(64, 64), seed=0)
    agent.learn(steps=2000)
    return agent, perceptron(normalise_and_leak, np.float64)


def ppo():
    agent = td.PPO("CartPole-v1", seed=0)
    agent.learn(steps=2000)
    return agent, perceptron(np.tanh, np.float32)


def exported(agent):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        agent.export(Path(folder, "policy.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "policy.onnx"), options)
    return lambda observations: session.run(None, {"observation": observations})[0]


def draw(space, rows):
    if not space.shape:
        return RANDOM.integers(space.n, size=rows)
    return np.float32(RANDOM.uniform(space.low.clip(-2), space.high.clip(max=2), (rows, *space.shape)))


def compare(name, agent, in_numpy, rows):
    batch, in_runtime = draw(agent.problem.observations.space, rows), exported(agent)
    each = list(batch[:LOOPED]) if batch.ndim > 1 else batch[:LOOPED].tolist()
    assert (in_runtime(batch) == agent.actions(batch)).mean() > 0.9999
    calls = range(max(1, 2000 // rows))
    ours, numpy, runtime, loop = race(
        lambda: [agent.actions(batch) for _ in calls],
        lambda: [in_numpy(batch) for _ in calls],
        lambda: [in_runtime(batch) for _ in calls],
        lambda: [[agent.act(observation) for observation in each] for _ in calls],
        repeats=3,
    )
    ratios = " | ".join(f"{theirs / ours:.2f}×" for theirs in (loop * rows / len(each), numpy, runtime))
    print(f"| {name} | {rows:,} | {duration(ours / len(calls) / rows)} | {ratios} |", flush=True)


if __name__ == "__main__":
    print("| Policy | Rows | `actions`, a row | Against a loop over `act` | NumPy | ONNX Runtime |")
    print("|---|---|---|---|---|---|")
    policies = {
        "A table, Taxi": table,
        "Tiles, MountainCar": tiles,
        "QLearning, network=(64, 64)": streaming,
        "PPO, CartPole": ppo,
    }
    for name, make in policies.items():
        made = make()
        for rows in SIZES:
            compare(name, *made, rows)
    print("\n| QLearning, 500 episodes | A run, scored by its return | By its greedy policy |\n|---|---|---|")
    for env, seeds in {
        "CliffWalking-v1": 300,
        "Taxi-v4": 100,
        "Blackjack-v1": 1000,
        "MountainCar-v0": 20,
    }.items():
        sweep = partial(td.sweep, td.QLearning, env, episodes=500, seeds=seeds, workers=1, progress=False)
        times = race(partial(sweep, score="return"), partial(sweep, score="greedy"), repeats=3)
        print(f"| {env} | {duration(times[0] / seeds)} | {duration(times[1] / seeds)} |", flush=True)
