"""Sweeps against one long run of the same learner, and the published figures from a new process."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from harness import CORES, best, duration, race, seconds, use_cores

import tdkit as td

# 10,000 short runs each, by steps so that the single run does the same number.
JOBS = {
    "Q-learning on FrozenLake, 1,000 steps a run": (td.QLearning, "FrozenLake-v1", 1000, {}),
    "SARSA(λ) on Taxi, 5,000 steps a run": (td.Sarsa, "Taxi-v4", 5000, {"lam": 0.9}),
    "n-step TD on a random walk, 1,000 steps a run": (td.TD, "tdkit/RandomWalk19-v0", 1000, {"n": 4}),
}
GRID = {"alpha": [0.02 * (step + 1) for step in range(10)]}
MILLION = """
import resource, sys, tdkit as td
results = td.sweep(td.TD, "tdkit/RandomWalk-v0", grid={"alpha": [0.05, 0.1]}, seeds=500_000, episodes=250,
                   truth=True, out=sys.argv[1] if sys.argv[1:] else None)
results.runs, results.summary()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def line(job, figure):
    print(f"| {job} | {figure} |", flush=True)


def long_runs(cls, env, steps, options, alphas):
    for alpha in alphas:
        cls(env, alpha=alpha, seed=0, **options).learn(steps=1000 * steps)


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, env=os.environ | variables).stdout


def main():
    print("| Job | tdkit |\n|---|---|")
    for name, (cls, env, steps, options) in JOBS.items():
        swept = partial(td.sweep, cls, env, grid=GRID, seeds=1000, steps=steps, **options)
        use_cores(1)
        # A short run stays in the costly start, with tied actions and short episodes. So does α = 0.
        singles = {"a long run": GRID["alpha"], "a long run with α = 0": [0.0] * len(GRID["alpha"])}
        rivals = [partial(long_runs, cls, env, steps, options, alphas) for alphas in singles.values()]
        one, *times = race(partial(swept, workers=1), *rivals, repeats=3)
        for rival, time in zip(singles, times, strict=True):
            line(f"{name}: share of the step rate of {rival}", f"{time / one:.0%}")
        use_cores(2)
        two = best(partial(swept, workers=2), 3)
        line(f"{name}: two cores against one", f"{one / two:.2f}×")
    use_cores(1)
    for settings in 1, 100:
        grid = {"alpha": [(step + 1) / 100 for step in range(settings)]}
        empty = partial(
            td.sweep, td.Sarsa, "Taxi-v4", grid=grid, seeds=10_000 // settings, steps=1, workers=1
        )
        each = best(empty) / 10_000
        line(f"Overhead of a run, in {settings} × {10_000 // settings:,}", duration(each))

    use_cores(min(len(CORES), 2))
    warm = best(lambda: td.reproduce("figure-7.2"), 3)
    line("Figure 7.2, warm", duration(warm))
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "tdkit", "reproduce", "--out", folder
        cached = best(partial(python, *command, "figure-7.2"), 3)
        line("`tdkit reproduce figure-7.2`, start-up included", duration(cached))
        cold = seconds(partial(python, *command, "all", NUMBA_CACHE_DIR=f"{folder}/cache"))
        line("`tdkit reproduce all`, with nothing compiled", duration(cold))
        for label, out in ("", []), (", with out=", [f"{folder}/runs"]):
            peak = float(python("-c", MILLION, *out))
            line(f"Memory for a million runs of 250 episodes{label}", f"{peak:.0f} MB")


if __name__ == "__main__":
    main()
