"""Small environments for PPO's tests."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Dials(gymnasium.Env):
    """Two dials, of which 3 and 2 settings are allowed. Each pays 1 on its last allowed one."""

    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.MultiDiscrete([4, 3])
    allowed = np.array([1, 0, 1, 1], np.int8), np.array([1, 1, 0], np.int8)

    def __init__(self, joined=False):
        self.info = {"action_mask": np.concatenate(self.allowed) if joined else self.allowed}
        self.taken = set()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 3).astype("f"), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.taken.add(tuple(action.tolist()))
        return self.reset()[0], float(sum(action == [3, 1])), True, False, self.info
