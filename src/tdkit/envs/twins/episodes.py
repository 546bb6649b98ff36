"""Plays the same actions in an environment and in its twin, both as Python, for `comparison` to judge."""

import time
from random import Random
from typing import Any, NamedTuple

import numpy as np

from tdkit.core.arrays import Bools, Floats
from tdkit.envs import stepping
from tdkit.envs.spaces import Finite, Vector
from tdkit.envs.twin import Twin, gives_masks

_SHORT = 10  # steps in the many short episodes, which give the statistics their power
_LONGEST = 3000  # steps in the others, which show how episodes end
_SHARE_SHORT = 0.4  # of the steps
_HABITS = 0.0, 0.0, 0.7, 0.95  # chances of repeating an action, since habits reach what dithering does not


class Episode(NamedTuple):
    """An observation is a row of numbers here, even in a finite space, and so is an action."""

    observations: Floats  # one more than the steps
    actions: Floats
    rewards: Floats
    terminated: bool
    truncated: bool


class NumpyDraws:
    """Stands in for a twin's `random`, with the numbers that `reset(seed=seed)` gives an environment.

    A twin that draws as its environment does then follows it step for step, and any difference stands out.
    """

    def __init__(self, seed: int) -> None:
        generator = np.random.default_rng(seed)
        self.uniform, self.between, self.normal = generator.random, generator.uniform, generator.normal
        self.exponential, self.gamma = generator.exponential, generator.gamma
        self.poisson, self.generator = generator.poisson, generator

    def binomial(self, trials: int, chance: float) -> int:
        """The number of successes in `trials` trials."""
        return int(self.generator.binomial(int(trials), chance))

    def below(self, n: int) -> int:
        """A draw from 0 to n - 1."""
        return int(self.generator.integers(max(n, 1)))

    def pick(self, weights: Any) -> int:
        """An index, with chance in proportion to its weight."""
        totals = np.cumsum(weights)
        return min(int(totals.searchsorted(self.uniform() * totals[-1], "right")), len(totals) - 1)


class _EnvSide:
    def __init__(self, env: Any, observations: Finite | Vector, actions: Finite | Vector) -> None:
        self._env, self._observations, self._actions = env, observations, actions
        self.mask: Any = None

    def reset(self, seed: int) -> Any:
        observation, info = stepping.reset(self._env, seed)
        self.mask = info.get("action_mask")
        return self._observations.encode(observation)

    def step(self, action: Any, seed: int) -> tuple[Any, ...]:
        _reseed(self._env.np_random, seed)
        observation, reward, terminated, truncated, info = stepping.step(
            self._env, self._actions.decode(action)
        )
        self.mask = info.get("action_mask") if info else None
        read = self._observations.blank() if terminated else self._observations.encode(observation)
        return read, np.asarray(reward).item(), terminated, truncated


class _TwinSide:
    def __init__(self, twin: Twin, observations: Finite | Vector, actions: Finite | Vector) -> None:
        self._twin, self._blank, self._actions = twin, observations.blank(), actions.size
        self._random: Any = None

    @property
    def mask(self) -> Bools:
        allowed = np.ones(self._actions, bool)
        self._twin.write_mask(allowed)
        return allowed

    def reset(self, seed: int) -> Any:
        self._random = NumpyDraws(seed)
        return self._twin.reset(self._random)

    def step(self, action: Any, seed: int) -> tuple[Any, ...]:
        _reseed(self._random.generator, seed)
        observation, reward, terminated, truncated = (*self._twin.step(action, self._random), False)[:4]
        return self._blank if terminated else observation, reward, terminated, truncated


def _reseed(generator: Any, seed: int) -> None:
    """Both sides begin each step at the same place in the stream, even if one drew more in the last."""
    if type(getattr(generator, "bit_generator", None)) is np.random.PCG64:
        place = {"state": seed, "inc": 1}
        generator.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": place,
            "has_uint32": 0,
            "uinteger": 0,
        }


def play_both(
    env: Any,
    twin: Twin,
    observations: Finite | Vector,
    actions: Finite | Vector,
    *,
    steps: int,
    seed: int,
    limit: int | None,
    seconds: float,
) -> list[tuple[Episode, Episode]]:
    """Pairs of episodes, the environment's first, for about this many steps or seconds."""
    theirs, ours = _EnvSide(env, observations, actions), _TwinSide(twin, observations, actions)
    random, due = np.random.default_rng(seed), time.monotonic() + seconds
    theirs.reset(seed)
    masked = gives_masks(twin) and theirs.mask is not None
    pairs: list[tuple[Episode, Episode]] = []
    taken = in_short = 0
    while taken < steps and time.monotonic() < due:
        short = in_short <= _SHARE_SHORT * taken
        length = min(_SHORT if short else _LONGEST, limit or _LONGEST)
        choices, episode_seed = _choices(random, length, actions), int(random.integers(2**31))
        first = _play(theirs, episode_seed, choices, actions, masked)
        with np.errstate(all="ignore"):  # as in compiled code
            pairs.append((first, _play(ours, episode_seed, choices, actions, masked)))
        taken += len(first.rewards)
        in_short += len(first.rewards) if short else 0
    return pairs


def _choices(random: np.random.Generator, length: int, actions: Finite | Vector) -> Floats:
    """For each step, numbers from 0 to 1 that say which of the allowed actions to take."""
    fresh = random.random((length, 1 if isinstance(actions, Finite) else actions.size))
    changes = random.random(length) >= _HABITS[random.integers(len(_HABITS))]
    return np.asarray(fresh[np.maximum.accumulate(np.arange(length) * changes)])


def _play(
    side: _EnvSide | _TwinSide, seed: int, choices: Floats, actions: Finite | Vector, masked: bool
) -> Episode:
    seen, taken, rewards = [np.array(side.reset(seed), float)], [], []
    terminated = truncated = False
    seeds = Random(seed)
    for choice in choices:
        if isinstance(actions, Vector):
            low, high = np.maximum(actions.low, -1e3), np.minimum(actions.high, 1e3)
            action: Any = low + choice * (high - low)
        elif masked and len(allowed := np.flatnonzero(side.mask)):
            action = int(allowed[int(choice[0] * len(allowed))])
        else:
            action = int(choice[0] * actions.size)
        observation, reward, terminated, truncated = side.step(action, seeds.getrandbits(128))
        seen.append(np.array(observation, float))
        taken.append(action)
        rewards.append(reward)
        if terminated or truncated:
            break
    return Episode(
        observations=np.reshape(seen, (len(seen), -1)),
        actions=np.reshape(taken, (len(taken), -1)).astype(float),
        rewards=np.array(rewards, float),
        terminated=bool(terminated),
        truncated=bool(truncated and not terminated),
    )
