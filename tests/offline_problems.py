"""Small problems for the tests of learning from a log."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import tdkit as td


def random_problem(seed, states=8, actions=3):
    """Random outcomes and rewards. One more state ends the episode."""
    random = np.random.default_rng(seed)
    transitions = random.dirichlet(np.full(states + 1, 0.5), (states + 1, actions))
    rewards = 0.3 * random.normal(size=transitions.shape) + random.normal(size=(states + 1, actions, 1))
    return td.MDP(transitions, rewards, terminal=[states])


def bandit(rewards):
    """A log of episodes of one step, from each action's rewards."""
    actions = np.repeat(list(rewards), [len(paid) for paid in rewards.values()])
    return {
        "observations": np.zeros(len(actions), int),
        "actions": actions,
        "rewards": np.concatenate(list(rewards.values())),
        "next_observations": np.zeros(len(actions), int),
        "terminated": np.ones(len(actions), bool),
    }


class Wear(gymnasium.Env):
    """A machine costs more as it wears, and action 1 replaces it. That pays from a wear of about 5."""

    observation_space, action_space = Box(0, 20, (1,), np.float64), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wear = np.zeros(1)  # one array throughout, as some environments have it
        return self.wear, {}

    def step(self, action):
        cost = 30 if action else 4 * self.wear[0]
        self.wear[0] = min((0 if action else self.wear[0]) + self.np_random.exponential(2), 20)
        return self.wear, -cost, self.np_random.random() < 0.1, False, {}
