"""Continuous actions on an engine that numbers its actions.

The agent's action is always 0. The policy sets the `Controls`, and the world and the rule read them.
"""

import math
from functools import cached_property
from typing import Any, Final

import numpy as np
from gymnasium.spaces import Box

from tdkit.core.arrays import Array, Bools, Floats
from tdkit.core.compiler import Part, kernel
from tdkit.core.random import Random
from tdkit.engine.agent import Agent
from tdkit.engine.loop import World
from tdkit.engine.policies import Policy
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import UNBOUNDED
from tdkit.experience.feeder import Feeder
from tdkit.experience.worlds import GymWorld, make_world
from tdkit.neural.minibatch.action_scale import ActionScale
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.replay import Lens

NARROWEST, WIDEST = -20.0, 2.0
"""Bounds on the logarithm of the policy's spread, as in the paper's code."""
_PERSISTENCE, _FADING = 0.9, 8000
"""The exploring noise has this correlation from step to step at first, and none after so many steps.

Independent pushes mostly cancel, and find no distant goal. Lasting ones would spoil fine control later on.
"""


class Controls(Part):
    """The action that is being taken."""

    scale: Final[ActionScale]
    squashed: Floats  # from -1 to 1
    noise: Floats  # standard normal
    persistence: float = _PERSISTENCE

    @classmethod
    def of(cls, space: Any) -> "Controls":
        if not (isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)):
            raise ValueError(f"SAC needs a Box of floats as its actions, not {space}. Use td.DQN or td.PPO.")
        if not np.abs([space.low, space.high]).max() < UNBOUNDED:
            raise ValueError(f"SAC needs bounds on every action, and {space} lacks some. Use td.PPO.")
        return cls(ActionScale.of(space), squashed=np.zeros(space.low.size), noise=np.zeros(space.low.size))

    @kernel
    def steer(self, outputs: Array, explore: bool, random: Random) -> None:
        """From the actor's row of outputs: each coordinate's mean, and then each one's log spread."""
        size, kept = len(self.squashed), self.persistence
        self.persistence = max(kept - _PERSISTENCE / _FADING, 0.0)
        for i in range(size):
            unsquashed = np.float64(outputs[0, i])
            if explore:
                self.noise[i] = kept * self.noise[i] + math.sqrt(1.0 - kept * kept) * random.normal()
                log_spread = min(max(outputs[0, size + i], NARROWEST), WIDEST)
                unsquashed += math.exp(log_spread) * self.noise[i]
            self.squashed[i] = math.tanh(unsquashed)

    def action(self, space: Any) -> Array:
        """As an element of the space. Python only."""
        return np.asarray(self.scale.elements(self.squashed, space)[0])


class SquashedGaussian(Policy):
    actor: Final[BatchNetwork]
    lens: Lens
    controls: Controls
    explore: Final[bool]

    def choose(self, rule: Any, observation: Any, x: Any, mask: Bools, random: Random) -> tuple[int, float]:
        self.lens.show(x)
        self.controls.steer(self.actor.predict(self.lens.table), self.explore, random)
        return 0, 1.0

    @kernel
    def look(self, observation: Any, random: Random) -> None:
        """Set the controls for an observation that has been read."""
        lens = self.lens
        lens.show(lens.inputs.encoder.encode(observation, lens.row[0]))
        self.controls.steer(self.actor.predict(lens.table), self.explore, random)


class SteeredWorld(World):
    """Has the fields of `inner`, so that it is saved as that would be."""

    inner: Final[World]
    controls: Final[Controls]

    def reset(self, agent: Agent) -> Any:
        return self.inner.reset(agent)

    def step(self, action: int, agent: Agent) -> tuple[Any, float, bool, bool]:
        taken: Any = self.controls.scale.apply(self.controls.squashed)
        return self.inner.step(taken, agent)

    def sound(self, observation: Any, reward: float, terminated: bool) -> bool:
        return self.inner.sound(observation, reward, terminated)


class SteeredGymWorld(GymWorld):
    def __init__(self, problem: Problem, random: Random, controls: Controls) -> None:
        if problem.env is None:
            raise ValueError("There is no environment to drive, only td.Spaces.")
        self.env, self.random, self.masked, self.seeded = problem.env, random, False, False
        self.controls, self.space = controls, problem.action_space

    def decode(self, action: int) -> Array:
        return self.controls.action(self.space)


class SteeredFeeder(Feeder):
    """For an agent whose policy is a `SquashedGaussian`."""

    @cached_property
    def world(self) -> World | GymWorld:
        policy, problem = self.agent.policy, self.problem
        assert isinstance(policy, SquashedGaussian)
        if self.reader is not problem.observations or problem.twin() is None:
            return SteeredGymWorld(problem, self.random, policy.controls)
        inner = make_world(problem, self.random, compiled=True, exploring_starts=False)
        assert isinstance(inner, World)
        fields = {field.name: getattr(inner, field.name) for field in World._fields}
        return SteeredWorld(**fields, inner=inner, controls=policy.controls)
