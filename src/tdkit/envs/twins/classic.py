"""Twins of Gymnasium's classic control problems: float64 states, and observations rounded to float32.

A twin's constants have the names of the environment's attributes, and are read from them.
"""

import math
import numbers
from typing import Any, ClassVar, Final, Self

import numpy as np
from gymnasium.spaces import Box, Discrete

from tdkit.core.arrays import Floats
from tdkit.core.compiler import inline
from tdkit.core.random import Random
from tdkit.envs.twin import Twin


@inline
def _clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@inline
def _wrap(angle: float) -> float:
    """The same angle, from -π to π."""
    return angle - 2 * math.pi * float(np.rint(angle / (2 * math.pi)))


class Physics(Twin):
    """Base of the classic twins."""

    sizes: ClassVar[tuple[int, int]]  # of the state and of the observation
    choices: ClassVar[int | None]  # None for one continuous action
    reach: ClassVar[tuple[float, ...]]  # how far from 0 each coordinate of the state is probed
    requires: ClassVar[dict[str, Any]] = {}  # attributes whose other values are not covered

    state: Floats
    observation: Floats

    @classmethod
    def constants(cls, env: Any) -> dict[str, float] | None:
        """The environment's constants, or None if it was changed in a way that the twin does not cover."""
        values: dict[str, Any] = {
            field.name: getattr(env, field.name, None) for field in cls._fields if field.final
        }
        actions, observations = env.action_space, env.observation_space
        covered = (
            all(isinstance(value, numbers.Real) and math.isfinite(value) for value in values.values())
            and all(np.array_equal(getattr(env, name, ()), value) for name, value in cls.requires.items())
            and isinstance(observations, Box)
            and observations.shape == cls.sizes[1:]
            and observations.dtype == np.float32
            and (actions == Discrete(cls.choices) if cls.choices else actions.shape == (1,))
        )
        return values if covered else None

    @classmethod
    def fresh(cls, **constants: float) -> Self:
        """A twin with these constants, before its first episode."""
        return cls(np.zeros(cls.sizes[0]), np.zeros(cls.sizes[1]), **constants)

    def observe(self) -> Floats:
        """The observation of the present state."""
        for i in range(len(self.state)):
            self.observation[i] = np.float32(self.state[i])
        return self.observation


class MountainCar(Physics):
    """MountainCar-v0."""

    sizes, choices = (2, 2), 3
    reach = (1.2, 0.07)

    min_position: Final[float]
    max_position: Final[float]
    max_speed: Final[float]
    goal_position: Final[float]
    goal_velocity: Final[float]
    force: Final[float]
    gravity: Final[float]

    def reset(self, random: Random) -> Floats:
        self.state[0], self.state[1] = random.between(-0.6, -0.4), 0.0
        return self.observe()

    def step(self, action: int, random: Random) -> tuple[Floats, float, bool]:
        push = (action - 1) * self.force - math.cos(3 * self.state[0]) * self.gravity
        velocity = _clip(self.state[1] + push, -self.max_speed, self.max_speed)
        position = _clip(self.state[0] + velocity, self.min_position, self.max_position)
        if position == self.min_position and velocity < 0:
            velocity = 0.0
        self.state[0], self.state[1] = position, velocity
        return self.observe(), -1.0, position >= self.goal_position and velocity >= self.goal_velocity


class CartPole(Physics):
    """CartPole-v0 and CartPole-v1."""

    sizes, choices = (4, 4), 2
    reach = (2.8, 3.0, 0.25, 3.0)
    requires: ClassVar[dict[str, Any]] = {"kinematics_integrator": "euler"}

    gravity: Final[float]
    masspole: Final[float]
    total_mass: Final[float]
    length: Final[float]
    polemass_length: Final[float]
    force_mag: Final[float]
    tau: Final[float]
    theta_threshold_radians: Final[float]
    x_threshold: Final[float]
    _sutton_barto_reward: Final[bool]

    def reset(self, random: Random) -> Floats:
        for i in range(4):
            self.state[i] = random.between(-0.05, 0.05)
        return self.observe()

    def step(self, action: int, random: Random) -> tuple[Floats, float, bool]:
        state, mass = self.state, self.total_mass
        cos, sin = math.cos(state[2]), math.sin(state[2])
        push = ((2 * action - 1) * self.force_mag + self.polemass_length * state[3] ** 2 * sin) / mass
        turn = (self.gravity * sin - cos * push) / (self.length * (4 / 3 - self.masspole * cos**2 / mass))
        state[0] += self.tau * state[1]
        state[1] += self.tau * (push - self.polemass_length * turn * cos / mass)
        state[2] += self.tau * state[3]
        state[3] += self.tau * turn
        fell = abs(state[0]) > self.x_threshold or abs(state[2]) > self.theta_threshold_radians
        reward = (-1.0 if fell else 0.0) if self._sutton_barto_reward else 1.0
        return self.observe(), reward, fell


class Acrobot(Physics):
    """Acrobot-v1, with the equations of Sutton and Barto's book."""

    sizes, choices = (4, 6), 3
    reach = (3.1, 3.1, 9.0, 18.0)
    requires: ClassVar[dict[str, Any]] = {
        "book_or_nips": "book",
        "torque_noise_max": 0,
        "AVAIL_TORQUE": [-1, 0, 1],
    }

    dt: Final[float]
    LINK_LENGTH_1: Final[float]
    LINK_MASS_1: Final[float]
    LINK_MASS_2: Final[float]
    LINK_COM_POS_1: Final[float]
    LINK_COM_POS_2: Final[float]
    LINK_MOI: Final[float]
    MAX_VEL_1: Final[float]
    MAX_VEL_2: Final[float]

    def reset(self, random: Random) -> Floats:
        for i in range(4):
            self.state[i] = np.float32(random.between(-0.1, 0.1))
        return self.observe()

    def step(self, action: int, random: Random) -> tuple[Floats, float, bool]:
        state, dt = self.state, self.dt
        slope = total = (0.0, 0.0, 0.0, 0.0)
        for lead, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):  # one Runge-Kutta step
            slope = self.slope(
                _along((state[0], state[1], state[2], state[3]), slope, lead * dt), action - 1.0
            )
            total = _along(total, slope, weight)
        upper, lower, spin1, spin2 = _along((state[0], state[1], state[2], state[3]), total, dt / 6)
        state[0], state[1] = _wrap(upper), _wrap(lower)
        state[2] = _clip(spin1, -self.MAX_VEL_1, self.MAX_VEL_1)
        state[3] = _clip(spin2, -self.MAX_VEL_2, self.MAX_VEL_2)
        high = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1.0
        return self.observe(), 0.0 if high else -1.0, high

    def slope(self, state: Any, torque: float) -> Any:
        """The state's derivative in time."""
        upper, lower, spin1, spin2 = state
        m1, m2, l1, inertia = self.LINK_MASS_1, self.LINK_MASS_2, self.LINK_LENGTH_1, self.LINK_MOI
        c1, c2 = self.LINK_COM_POS_1, self.LINK_COM_POS_2
        along, across = m2 * l1 * c2 * math.cos(lower), m2 * l1 * c2 * math.sin(lower)
        own = m2 * c2**2 + inertia
        d1, d2 = m1 * c1**2 + inertia + m2 * l1**2 + own + 2 * along, own + along
        phi2 = m2 * c2 * 9.8 * math.sin(upper + lower)
        phi1 = (m1 * c1 + m2 * l1) * 9.8 * math.sin(upper) - across * spin2 * (spin2 + 2 * spin1) + phi2
        turn2 = (torque + d2 / d1 * phi1 - across * spin1**2 - phi2) / (own - d2**2 / d1)
        return spin1, spin2, -(d2 * turn2 + phi1) / d1, turn2

    def observe(self) -> Floats:
        for i in range(2):
            self.observation[2 * i] = np.float32(math.cos(self.state[i]))
            self.observation[2 * i + 1] = np.float32(math.sin(self.state[i]))
            self.observation[4 + i] = np.float32(self.state[2 + i])
        return self.observation


@inline
def _along(x: Any, slope: Any, time: float) -> Any:
    return x[0] + time * slope[0], x[1] + time * slope[1], x[2] + time * slope[2], x[3] + time * slope[3]


class Pendulum(Physics):
    """Pendulum-v1. Its action is an array that holds the torque."""

    sizes, choices = (2, 3), None
    reach = (6.0, 8.0)

    max_speed: Final[float]
    max_torque: Final[float]
    dt: Final[float]
    g: Final[float]
    m: Final[float]
    l: Final[float]  # noqa: E741

    def reset(self, random: Random) -> Floats:
        self.state[0], self.state[1] = random.between(-math.pi, math.pi), random.between(-1.0, 1.0)
        return self.observe()

    def step(self, action: Any, random: Random) -> tuple[Floats, float, bool]:
        angle, spin = self.state[0], self.state[1]
        torque = _clip(action[0], -self.max_torque, self.max_torque)
        cost = _wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin += (3 * self.g / (2 * self.l) * math.sin(angle) + 3 / (self.m * self.l**2) * torque) * self.dt
        self.state[1] = _clip(spin, -self.max_speed, self.max_speed)
        self.state[0] += self.state[1] * self.dt
        return self.observe(), -cost, False

    def observe(self) -> Floats:
        self.observation[0] = np.float32(math.cos(self.state[0]))
        self.observation[1] = np.float32(math.sin(self.state[0]))
        self.observation[2] = np.float32(self.state[1])
        return self.observation
