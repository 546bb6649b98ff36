"""What every control method reaches with no options, on every problem: the table in docs/methods.md.

Name methods to run only those: `python defaults.py Sarsa PPO`.
"""

import runpy
import sys
from pathlib import Path

import harness  # noqa: F401

# isort: split
import numpy as np

import tdkit as td
from tdkit import methods

SEEDS = range(5)
HORIZON = 200  # steps over which a policy is judged, where the problem sets no limit

Inventory = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "inventory.py"))["Inventory"]
PROBLEMS = {
    "Taxi": "Taxi-v4",
    "Cliff": "CliffWalking-v1",
    "Lake": "FrozenLake-v1",
    "Lake 8×8": "FrozenLake8x8-v1",
    "Blackjack": "Blackjack-v1",
    "Access": "tdkit/AccessControl-v0",
    "Inventory": Inventory(),
    "Car": "MountainCar-v0",
    "Pole": "CartPole-v1",
    "Acrobot": "Acrobot-v1",
    "Pendulum": "Pendulum-v1",
}
PER_STEP = {"Access", "Inventory"}  # they never end


def greedy_return(agent):
    """Exactly, where the model is known."""
    problem = agent.problem
    if problem.known_model() is None:
        return td.evaluate(agent, 100, seed=0).mean
    return td.solve(problem, gamma=1.0, horizon=problem.limit or HORIZON, policy=agent).start_value


def budget(agent):
    return 2 * agent.usual_steps()


def cell(cls, name):
    """The median over the seeds, and the steps that it took; unless the method refuses the problem."""
    try:
        agents = [cls(PROBLEMS[name], seed=seed) for seed in SEEDS]
    except ValueError:
        return "no", None
    for agent in agents:
        agent.learn(steps=budget(agent), progress=False)
    median = np.median([greedy_return(agent) for agent in agents])
    return f"{median / HORIZON if name in PER_STEP else median:.3g}", budget(agents[0])


if __name__ == "__main__":
    controls = [cls for cls in methods.learners().values() if cls.controls]
    print("| Method | Steps |", " | ".join(PROBLEMS), "|")
    print("|---" * (len(PROBLEMS) + 2) + "|")
    for cls in map(methods.find, sys.argv[1:]) if sys.argv[1:] else controls:
        cells, budgets = zip(*(cell(cls, name) for name in PROBLEMS), strict=True)
        print(f"| `{cls.__name__}` | {max(filter(None, budgets)):,} |", " | ".join(cells), "|", flush=True)
