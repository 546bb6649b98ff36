"""What an environment's wrappers have learned, such as the running mean of `NormalizeObservation`.

A learner's weights mean nothing without it, so it is saved with them, and put into the wrappers of any other
environment that the learner is given.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from tdkit.envs import known
from tdkit.envs.instances.settings import written_by

State = dict[str, Any]
"""Numbers and arrays, by a key such as "observations/NormalizeObservation/0/obs_rms.mean"."""

_OBSERVING = gymnasium.ObservationWrapper, gymnasium.vector.VectorObservationWrapper


def of(env: Any) -> State:
    """A copy of the wrappers' state. `env` may be a vector environment."""
    return {key: np.array(getattr(holder, name)) for key, holder, name in _places(env)}


def restore(env: Any, saved: State) -> None:
    """Give the same wrappers of another environment this state. Refuses one that lacks them altogether."""
    places = {key: (holder, name) for key, holder, name in _places(env)}
    missing = [key for key in saved if key.startswith("observations/") and key not in places]
    if missing and isinstance(env, gymnasium.Env) and known.transparent(env):
        raise ValueError(
            f"The learner saw its observations through {missing[0].split('/')[1]}, and env has no such "
            "wrapper. Wrap env as it was in learning; the wrapper is then given the learner's statistics."
        )
    for key in saved.keys() & places.keys():
        holder, name = places[key]
        value = np.array(saved[key])
        if value.dtype.kind not in "iuf":
            raise ValueError(f"The saved state is damaged: {key} is not made of numbers")
        setattr(
            holder,
            name,
            value if isinstance(getattr(holder, name), np.ndarray) or value.ndim else value.item(),
        )


@contextmanager
def lent(env: Any, state: State) -> Iterator[None]:
    """Let the wrappers have this state for the length of a block, and then give them back their own."""
    own = of(env)
    restore(env, state)
    try:
        yield
    finally:
        restore(env, own)


def _places(env: Any) -> Iterator[tuple[str, Any, str]]:
    """The key, owner and attribute name of each number that a wrapper learns."""
    seen: Counter[str] = Counter()
    while isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        cls, observing = type(env), isinstance(env, _OBSERVING)
        prefix = f"{'observations' if observing else 'other'}/{cls.__name__}/{seen[cls.__name__]}/"
        seen[cls.__name__] += 1
        learned = written_by(cls, "observation", "observations") if observing else frozenset()
        for name, value in vars(env).items():
            if _numeric(value) and (name in learned or (name in ("mean", "var", "count") and _running(env))):
                yield prefix + name, env, name
            elif name != "env" and _running(value):
                numbers = [field for field, held in vars(value).items() if _numeric(held)]
                yield from ((f"{prefix}{name}.{field}", value, field) for field in numbers)
        env = env.env


def _running(value: Any) -> bool:
    """Does it keep a running mean, as `RunningMeanStd` and its many imitations do?"""
    return _numeric(getattr(value, "__dict__", {}).get("mean"))


def _numeric(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.ndarray) and np.asarray(value).dtype.kind in "iuf"
