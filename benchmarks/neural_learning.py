"""Do the streaming networks learn at their defaults? Each must reach its target on 9 seeds of 10.

A run counts only if the policy that it ends with reaches the target, over 100 greedy episodes.
"""

import sys

import harness  # noqa: F401  (one core, one thread)

import tdkit as td

STEPS, SEEDS = 100_000, range(10)
JOBS = [
    (td.ActorCritic, "CartPole-v1", {"network": (64, 64)}, 400),
    (td.Sarsa, "CartPole-v1", {"network": (64, 64), "lam": 0.8}, 400),
]


def score(method, env, options, seed):
    agent = method(env, seed=seed, **options)
    agent.learn(steps=STEPS, progress=False)
    return td.evaluate(agent, 100, seed=1000 + seed, progress=False).mean


def main():
    print("| Method | Environment | Target | Seeds that reach it | Worst | Median |")
    print("|---" * 6 + "|")
    missed = False
    for method, env, options, target in JOBS:
        scores = sorted(score(method, env, options, seed) for seed in SEEDS)
        reached, median = sum(each >= target for each in scores), (scores[4] + scores[5]) / 2
        missed |= reached < 9
        cells = method.__name__, env, target, f"{reached} of 10", f"{scores[0]:.0f}", f"{median:.0f}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
