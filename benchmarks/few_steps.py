"""How many steps of the environment planning and replay need, and what they cost.

`python few_steps.py steps` counts steps, and `python few_steps.py time` times them.
"""

import sys

from harness import best, race, row

# isort: split
import gymnasium
import numpy as np
from interfaces import NumpyQ

import tdkit as td

TABLES = ["Taxi-v4", "CliffWalking-v1", "FrozenLake8x8-v1"]
SEEDS = range(10)
CHECKS = np.geomspace(100, 1_000_000, 67).astype(int).tolist()  # 15% apart
STAYS = 5  # checks in a row
HORIZON = 200  # the time limit of those that have one


def exact_return(env, policy):
    return td.solve(env, gamma=1.0, horizon=HORIZON, policy=policy).start_value


def goal(env):
    """Within 5% of the return of the policy that is optimal at γ = 0.99."""
    optimum = exact_return(env, td.solve(env, gamma=0.99).policy)
    return optimum - 0.05 * abs(optimum)


def steps_to_stay(env, advance):
    """`advance(steps)` learns, and returns the table of action values."""
    passed, enough = [], goal(env)
    for check, steps in zip(CHECKS, np.diff(CHECKS, prepend=0), strict=True):
        passed = [*passed, check] if exact_return(env, advance(steps).argmax(axis=1)) >= enough else []
        if len(passed) == STAYS:
            return passed[0]
    return np.inf


def advancing(agent):
    def advance(steps):
        agent.learn(steps=steps, progress=False)
        return agent.q

    return advance


def on_table(cls, env, seed, **options):
    return steps_to_stay(env, advancing(cls(env, seed=seed, **options)))


def on_the_car(cls, seed, **options):
    agent = cls("MountainCar-v0", seed=seed, **options)
    for check in CHECKS[20:]:
        agent.learn(steps=check - agent.total_steps, progress=False)
        if td.evaluate(agent, seed=0).mean >= -110:
            return check
    return np.inf


def count_steps():
    learners = {
        "QLearning": (td.QLearning, {}),
        "QLearning(replays=32)": (td.QLearning, {"replays": 32}),
        "DynaQ": (td.DynaQ, {}),
        "PrioritizedSweeping": (td.PrioritizedSweeping, {}),
    }
    for name, (cls, options) in learners.items():
        counts = [[on_table(cls, env, seed, **options) for seed in SEEDS] for env in TABLES]
        if cls is td.QLearning:
            counts.append([on_the_car(cls, seed, **options) for seed in SEEDS])
        print(f"| `{name}` |", " | ".join(f"{np.median(each):,.0f}" for each in counts), "|", flush=True)


def python_taxi():
    """A wrapper that tdkit does not know makes it step the environment in Python."""
    return gymnasium.Wrapper(gymnasium.make("Taxi-v4"))


class NumpyLoop:
    def __init__(self, seed):
        self.env, self.agent = python_taxi(), NumpyQ(500, 6)
        self.agent.random = np.random.default_rng(seed)
        self.action = self.agent.start(self.env.reset(seed=seed)[0])

    def advance(self, steps):
        env, agent, action = self.env, self.agent, self.action
        for _ in range(steps):
            observation, reward, terminated, truncated, _ = env.step(action)
            action = agent.step(reward, observation, terminated)
            if terminated or truncated:
                action = agent.start(env.reset()[0])
        self.action = action
        return agent.q


def time_steps():
    for env in TABLES:
        steps = int(np.median([on_table(td.PrioritizedSweeping, env, seed) for seed in SEEDS]))
        agents = iter([[td.PrioritizedSweeping(env, seed=seed) for seed in SEEDS] for _ in range(6)])
        spent = best(lambda: [agent.learn(steps=steps) for agent in next(agents)])  # noqa: B023
        row(f"Sweeping, {env}, a step until it is solved", spent / steps / len(SEEDS))

    def sweeping_steps(seed):
        return steps_to_stay("Taxi-v4", advancing(td.PrioritizedSweeping(python_taxi(), seed=seed)))

    ours = int(np.median([sweeping_steps(seed) for seed in range(3)]))
    theirs = int(np.median([steps_to_stay("Taxi-v4", NumpyLoop(seed).advance) for seed in range(3)]))
    times = race(
        lambda: td.PrioritizedSweeping(python_taxi(), seed=0).learn(steps=ours),
        lambda: NumpyLoop(0).advance(theirs),
        repeats=2,
    )
    row("Sweeping, Taxi stepped in Python, until it is solved", times[0], "NumPy Q-learning", times[1])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["steps", "time"]:
        {"steps": count_steps, "time": time_steps}[part]()
