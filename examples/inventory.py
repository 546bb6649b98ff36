"""Ordering stock that arrives late, when unmet demand is lost (Zipkin 2008).

`Inventory` is an ordinary Gymnasium environment. Its method `twin` gives learners a compiled copy.
"""

import gymnasium
import numpy as np

import tdkit as td
from tdkit.extend import Twin

HOLDING, SHORTAGE = 1.0, 4.0  # a day's cost of each unit left over, and of each sale lost
MOST_STOCK, MOST_ORDERED, DAYS = 30, 12, 200


class Inventory(gymnasium.Env):
    """The observation is the stock, and the order that arrives tomorrow. The action is today's order."""

    def __init__(self, demand=5.0):
        self.demand = demand
        self.observation_space = gymnasium.spaces.Box(0, np.array([MOST_STOCK, MOST_ORDERED], np.float32))
        self.action_space = gymnasium.spaces.Discrete(MOST_ORDERED + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.coming, self.day = 5, 5, 0
        return np.array([self.stock, self.coming], np.float32), {}

    def step(self, action):
        left = self.stock - self.np_random.poisson(self.demand)
        cost = HOLDING * max(left, 0) + SHORTAGE * max(-left, 0)
        self.stock, self.coming = min(max(left, 0) + self.coming, MOST_STOCK), int(action)
        self.day += 1
        return np.array([self.stock, self.coming], np.float32), -cost, False, self.day == DAYS, {}

    def twin(self):
        return InventoryTwin(self.demand, np.zeros(2))


class InventoryTwin(Twin):
    demand: float
    state: np.ndarray  # compiled code cannot make arrays, so the observation is a field
    day: int = 0

    def reset(self, random):
        self.state[0], self.state[1], self.day = 5, 5, 0
        return self.state

    def step(self, action, random):
        left = self.state[0] - random.poisson(self.demand)
        cost = HOLDING * max(left, 0) + SHORTAGE * max(-left, 0)
        self.state[0], self.state[1] = min(max(left, 0) + self.state[1], MOST_STOCK), action
        self.day += 1
        return self.state, -cost, False, self.day == DAYS


def base_stock(level):
    """The usual rule: order whatever brings the stock and what is on its way up to `level`."""
    return lambda observation: int(np.clip(level - observation.sum(), 0, MOST_ORDERED))


def learn(steps=5_000_000):
    step_size = td.schedules.Exponential(0.02, 0.0005, steps=steps)
    agent = td.QLearning(Inventory(), gamma=0.9, alpha=step_size, initial_value=-45.0, seed=0)
    agent.learn(steps=steps)
    return agent


def daily_cost(policy, episodes=200):
    return -td.evaluate(policy, episodes, env=Inventory(), seed=0).mean / DAYS


if __name__ == "__main__":
    td.check_twin(Inventory())
    print(f"Cost per day of the learned policy: {daily_cost(learn(), 5000):.2f}")
    print(f"Of the best base-stock rule: {min(daily_cost(base_stock(level)) for level in range(14, 20)):.2f}")
