"""Does `td.auto(env).learn()` solve each problem, and how long does it take once compiled?

python benchmarks/auto.py [ENV ...] [--seeds 10] [--first 400]

The policy that is kept is judged exactly where the model is known, and otherwise on 200 fresh episodes.
"""

import argparse
import statistics

import harness

import tdkit as td

TARGETS = {
    "FrozenLake-v1": 0.72,
    "FrozenLake8x8-v1": 0.85,
    "Taxi-v4": 7.9,
    "CliffWalking-v1": -13,
    "Blackjack-v1": -0.05,
    "MountainCar-v0": -115,
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
}


def solve(env, seed):
    began = harness.clock()
    agent = td.auto(env, seed=seed)
    steps = agent.learn(progress=False).steps
    seconds = harness.clock() - began
    return type(agent).__name__, td.assess(agent, 200, seed=10**6 + seed).reached, steps, seconds


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("envs", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=400)
    given = parser.parse_args()
    print("| Problem | Method | Target | Seeds that reach it | Median return | Steps | Time | Longest |")
    print("|---" * 8 + "|")
    for env in given.envs:
        td.auto(env).learn(steps=1000, every=1000)  # compiles
        runs = [solve(env, seed) for seed in range(given.first, given.first + given.seeds)]
        methods, returns, steps, times = zip(*runs, strict=True)
        reached = sum(each >= TARGETS[env] for each in returns)
        print(
            f"| {env} | {methods[0]} | {TARGETS[env]} | {reached} of {len(runs)} "
            f"| {statistics.median(returns):.3g} | {statistics.median(steps):,.0f} "
            f"| {harness.duration(statistics.median(times))} | {harness.duration(max(times))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
