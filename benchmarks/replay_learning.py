"""Do DQN and SAC learn at their defaults? A run counts if its last policy does, over 100 greedy episodes.

Name environments to run only those. `--units` multiplies observations and rewards by factors from 0.001 to
1,000, and shifts the observations. The landers need `pip install gymnasium[box2d]`.
"""

import statistics
import sys

import harness  # noqa: F401  (one core, one thread)

# isort: split
import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward

import tdkit as td

SEEDS = range(210, 220)  # the defaults were chosen on other seeds
JOBS = [  # with the steps, the target, and how many seeds must reach it
    (td.DQN, "CartPole-v1", 40_000, 475, 9),
    (td.DQN, "Acrobot-v1", 40_000, -100, 9),
    (td.DQN, "MountainCar-v0", 60_000, -130, 9),
    (td.DQN, "LunarLander-v3", 150_000, 200, 7),
    (td.SAC, "Pendulum-v1", 15_000, -200, 9),
    (td.SAC, "LunarLanderContinuous-v3", 200_000, 200, 7),
]


def in_other_units(name, seed):
    """The environment, and the factor on its rewards."""
    env, random = gymnasium.make(name), np.random.default_rng(seed)
    shape, worth = env.observation_space.shape, 10 ** random.uniform(-3, 3)
    factors, shifts = 10 ** random.uniform(-3, 3, shape), random.uniform(-10, 10, shape)
    space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float64)
    env = TransformObservation(env, lambda observation: factors * (observation + shifts), space)
    return TransformReward(env, lambda reward: worth * reward), worth


def score(method, name, steps, seed):
    env, worth = in_other_units(name, seed) if "--units" in sys.argv else (name, 1.0)
    agent = method(env, seed=seed)
    agent.learn(steps=steps, progress=False)
    return td.evaluate(agent, 100, seed=1000 + seed, progress=False).mean / worth


def main():
    named, missed = [word for word in sys.argv[1:] if word != "--units"], False
    print("| Method | Environment | Steps | Target | Seeds that reach it | Worst | Median |")
    print("|---" * 7 + "|")
    for method, name, steps, target, needed in JOBS:
        if name in named or not named:
            scores = [score(method, name, steps, seed) for seed in SEEDS]
            reached = sum(each >= target for each in scores)
            missed |= reached < needed
            row = f"{method.__name__} | {name} | {steps:,} | {target} | {reached} of {len(SEEDS)}"
            print(f"| {row} | {min(scores):.0f} | {statistics.median(scores):.0f} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
