"""Decides what is provably known about an environment. Whatever is in doubt is left to its own `step`."""

import inspect
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import Wrapper, wrappers
from gymnasium.spaces import Discrete, Tuple

from tdkit.envs.grid import COMPASS, Grid
from tdkit.envs.mdp import MDP
from tdkit.envs.model import Model
from tdkit.envs.twin import Twin
from tdkit.envs.twins import blackjack, classic, probes

Ranges = tuple[tuple[float, ...], tuple[float, ...]]

_HARMLESS = (wrappers.PassiveEnvChecker, wrappers.OrderEnforcing, wrappers.TimeLimit)
# These leave the problem as it is, but do work of their own that a twin would skip.
_WATCHERS = (
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.HumanRendering,
    wrappers.RenderCollection,
)

# CartPole's space is unbounded in speed, and twice as wide as an episode can get in position and angle.
_RANGES: dict[str, Ranges] = {"CartPoleEnv": ((-2.4, -3.0, -0.21, -3.5), (2.4, 3.0, 0.21, 3.5))}


class Known(NamedTuple):
    """The facts about an environment: its exact model, its twin, its ranges and its layout on a grid."""

    model: Model | None = None  # its twin follows the table, unless `twin` is given
    twin: Callable[[], Twin | None] | None = None
    ranges: Ranges | None = None
    grid: Grid | None = None
    replaceable: bool = True  # may a twin take the environment's place?
    terminates: bool = False  # is it known to, where no model says so?

    @property
    def compiled(self) -> bool:
        """Can it run in the compiled loop?"""
        return self.replaceable and (self.model is not None or self.twin is not None)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment."""
    return [env, *layers(env.env)] if isinstance(env, Wrapper) else [env]


def time_limit(env: Any) -> int | None:
    """The shortest of the wrappers' limits. The outermost spec can be wrong when limits are stacked."""
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]
    return int(min(limits)) if limits else None


def transparent(env: Any) -> bool:
    """Is this the problem that the innermost class defines, apart from a time limit?"""
    *outer, inner = layers(env)
    return (
        all(type(layer) in _HARMLESS + _WATCHERS and _as_written(layer) for layer in outer)
        and not _shadowed(inner)
        and (env.observation_space, env.action_space) == (inner.observation_space, inner.action_space)
    )


def examine(env: Any) -> Known:
    """All that is provably known about an environment."""
    known = _dynamics(env) if transparent(env) else Known()
    # Ranges are only advice, so they hold under any wrapper that keeps the observation space.
    inner = env.unwrapped
    if reader_of(inner) and env.observation_space == inner.observation_space:
        return known._replace(ranges=_RANGES.get(type(inner).__name__))
    return known


def _dynamics(env: Any) -> Known:
    *outer, inner = layers(env)
    reader = reader_of(inner)
    known = Known()
    if reader is not None and _as_written(inner):
        known = _confirmed(reader(inner), inner)
    elif isinstance(inner, MDP) and _steps_as(inner, MDP) and _as_written(inner, MDP):
        spaces = Discrete(inner.model.states), Discrete(inner.model.actions)
        if spaces == (inner.observation_space, inner.action_space):
            known = Known(inner.model, grid=inner.grid)
    owner = next((cls for cls in type(inner).__mro__ if "twin" in vars(cls)), None)
    if owner is not None and callable(inner.twin) and _steps_as(inner, owner):
        known = known._replace(twin=inner.twin)
    unwatched = all(type(layer) in _HARMLESS for layer in outer)
    return known._replace(replaceable=unwatched and inner.render_mode is None)


def _confirmed(known: Known, inner: Any) -> Known:
    """The facts about one of Gymnasium's environments, unless its own code is seen to contradict them."""
    if known.model is not None:
        agrees = probes.follows_model(inner, known.model)
    else:
        twin = known.twin and known.twin()
        agrees = not isinstance(twin, classic.Physics) or probes.follows_physics(inner, twin)
    if agrees:
        return known
    warnings.warn(
        f"{type(inner).__name__} in Gymnasium {gymnasium.__version__} does not behave as tdkit's compiled "
        "copy of it does, so it is stepped in Python, more slowly. A newer tdkit may know it.",
        stacklevel=2,
    )
    return Known()


def reader_of(inner: Any) -> Callable[[Any], Known] | None:
    """The function that reads the facts from one of Gymnasium's own environments, or None for others.

    It is found by name, so that no subclass matches and no environment's module is imported for nothing.
    """
    cls = type(inner)
    return _READERS.get(cls.__qualname__) if cls.__module__.startswith("gymnasium.envs.") else None


def _steps_as(env: Any, cls: Any) -> bool:
    """Are its `step` and `reset` those of this class?"""
    return type(env).step is cls.step and type(env).reset is cls.reset


def _shadowed(layer: Any) -> bool:
    """Has a method been replaced on the instance?"""
    return any(inspect.isfunction(getattr(type(layer), name, None)) for name in vars(layer))


def _as_written(layer: Any, cls: type | None = None) -> bool:
    """Has no method been replaced, on the instance or in its class?"""
    cls = cls or type(layer)
    methods = [member for name, member in vars(cls).items() if callable(member) and not name.startswith("__")]
    return not _shadowed(layer) and _written_in(cls.__module__, methods)


def _written_in(module: str, functions: list[Any]) -> bool:
    return all(
        isinstance(function, staticmethod) or getattr(function, "__globals__", {}).get("__name__") == module
        for function in functions
    )


def _table(env: Any, cells: Any = None, moves: Any = COMPASS) -> Known:
    """Read a toy-text environment. It steps by `P` and its start distribution, so edits are covered."""
    if (env.observation_space, env.action_space) != (Discrete(len(env.P)), Discrete(len(env.P[0]))):
        return Known()
    fits = cells is not None and cells.size == len(env.P) and len(moves) == len(env.P[0])
    return Known(MDP.from_env(env).model, grid=Grid(cells, moves) if fits else None)


def _frozen_lake(env: Any) -> Known:
    letters = env.desc.astype(str)
    return _table(env, np.where(np.isin(letters, list("SGH")), letters, "."), COMPASS[::-1])


def _cliff_walking(env: Any) -> Known:
    cells = np.where(env._cliff, "H", ".")
    cells.flat[env.start_state_index], cells[-1, -1] = "S", "G"
    return _table(env, cells)


def _taxi(env: Any) -> Known:
    return Known() if env.fickle_passenger else _table(env)  # fickleness is not in P


def _blackjack(env: Any) -> Known:
    rules = sys.modules[type(env).__module__]
    spaces = Tuple(map(Discrete, blackjack.SHAPE)), Discrete(2)
    functions = [
        getattr(rules, name, None) for name in ("draw_card", "draw_hand", "sum_hand", "is_bust", "score")
    ]
    if (env.observation_space, env.action_space) != spaces or not _written_in(rules.__name__, functions):
        return Known()
    if rules.deck != blackjack.DECK:
        return Known()
    return Known(blackjack.model(bool(env.sab), bool(env.natural)))


def _physics(twin: type[classic.Physics], env: Any) -> Known:
    constants = twin.constants(env)
    return Known(
        twin=partial(twin.fresh, **constants) if constants else None, terminates=twin is not classic.Pendulum
    )


_READERS: dict[str, Callable[[Any], Known]] = {
    "FrozenLakeEnv": _frozen_lake,
    "CliffWalkingEnv": _cliff_walking,
    "TaxiEnv": _taxi,
    "BlackjackEnv": _blackjack,
    "MountainCarEnv": partial(_physics, classic.MountainCar),
    "CartPoleEnv": partial(_physics, classic.CartPole),
    "AcrobotEnv": partial(_physics, classic.Acrobot),
    "PendulumEnv": partial(_physics, classic.Pendulum),
}
