"""A Gymnasium environment made from a twin, so that the dynamics are written once."""

import copy
from typing import Any

import gymnasium
import numpy as np

from tdkit.core import checks
from tdkit.core.random import Random
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Spaces
from tdkit.envs.twin import Twin, gives_masks
from tdkit.envs.twins.vetting import check_code


class TwinEnv(gymnasium.Env[Any, Any]):
    """Learners run a copy of `twin` compiled. Anything else steps it as Python, through `reset` and `step`.

    `observations` and `actions` are Gymnasium spaces, or `n` for `Discrete(n)`.
    """

    def __init__(self, twin: Twin, *, observations: Any, actions: Any) -> None:
        if not isinstance(twin, Twin):
            raise TypeError(f"twin must be an instance of a td.extend.Twin, not {checks.show.repr(twin)}")
        check_code(twin)
        problem = Problem(Spaces(observations, actions))
        self._observations: Any = problem.observations
        self._actions: Any = problem.examined.actions
        self.observation_space, self.action_space = self._observations.space, problem.action_space
        self._fresh, self._live, self._random = copy.deepcopy(twin), copy.deepcopy(twin), Random()

    def twin(self) -> Twin:
        """A copy of the twin, as it was given."""
        return copy.deepcopy(self._fresh)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. The twin's `random` is seeded from `np_random`."""
        super().reset(seed=seed)
        self._random = Random.seeded(int(self.np_random.integers(2**62)))
        return self._observations.decode(self._live.reset(self._random)), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Step the twin as Python, and return Gymnasium's five values."""
        result = self._live.step(self._actions.encode(action, "action"), self._random)
        observation, reward, terminated, truncated = (*result, False)[:4]
        observation = self._observations.decode(observation)
        return observation, float(reward), bool(terminated), bool(truncated), self._info()

    def _info(self) -> dict[str, Any]:
        if not gives_masks(self._live):
            return {}
        allowed = np.ones(self._actions.size, bool)
        self._live.write_mask(allowed)
        return {"action_mask": allowed.astype(np.int8)}
