"""Does PPO learn at its defaults? Pass names of environments to run only those. LunarLander needs Box2D.

A run counts only if the policy that it ends with reaches the target, over 100 greedy episodes. "Other units"
multiplies observations by factors from 0.001 to 1,000 and shifts them, and divides rewards by 1,000.
"""

import sys
from functools import partial

import harness  # noqa: F401  (one core, one thread)

# isort: split
import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward

import tdkit as td

SEEDS, REWARD_UNIT = range(200, 210), 1e-3
JOBS = [  # the environment, whether in other units, the steps, the target, and how many seeds must reach it
    ("CartPole-v1", False, 100_000, 475, 9),
    ("Acrobot-v1", False, 100_000, -100, 9),
    ("Pendulum-v1", False, 100_000, -250, 9),
    ("CliffWalking-v1", False, 100_000, -15, 9),
    ("Taxi-v4", False, 100_000, -20, 7),
    ("Taxi-v4", False, 200_000, 7, 7),
    ("FrozenLake8x8-v1", False, 300_000, 0.7, 7),
    ("LunarLander-v3", False, 500_000, 200, 7),
    ("CartPole-v1", True, 100_000, 475, 9),
    ("Pendulum-v1", True, 100_000, -250, 9),
]


def in_other_units(name):
    env = gymnasium.make(name)
    shape = env.observation_space.shape
    factors, space = np.geomspace(1e-3, 1e3, *shape), gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float64)
    env = TransformObservation(env, lambda observation: factors * (observation + 50.0), space)
    return TransformReward(env, lambda reward: REWARD_UNIT * reward)


def score(name, other_units, steps, seed):
    agent = td.PPO(partial(in_other_units, name) if other_units else name, seed=seed)
    agent.learn(steps=steps, progress=False)
    mean = td.evaluate(agent, 100, seed=1000 + seed, progress=False).mean
    return mean / REWARD_UNIT if other_units else mean


def main(names):
    print("| Environment | Steps | Target | Seeds that reach it | Worst | Median |")
    print("|---" * 6 + "|")
    missed = False
    for name, other_units, steps, target, needed in JOBS:
        if names and name not in names:
            continue
        scores = np.array([score(name, other_units, steps, seed) for seed in SEEDS])
        reached, label = (scores >= target).sum(), f"{name}, in other units" if other_units else name
        missed |= reached < needed
        summary = f"{reached} of {len(SEEDS)} | {scores.min():.3g} | {np.median(scores):.3g}"
        print(f"| {label} | {steps:,} | {target} | {summary} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
