"""What is worked out once about an environment, and who is to close it."""

import inspect
import operator
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium

from tdkit.core import checks
from tdkit.envs import known, stepping
from tdkit.envs.instances import settings
from tdkit.envs.making import make
from tdkit.envs.spaces import Finite, Opaque, Spaces, Vector, codec
from tdkit.envs.twin import Twin
from tdkit.envs.twins.tables import table_twin


class Owner:
    """Closes an environment that tdkit made, once: when told to, or when nothing refers to the owner."""

    def __init__(self, close: Callable[[], Any]) -> None:
        self.close = weakref.finalize(self, close)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # tdkit did not open what a pickled or copied learner holds


class Examined(NamedTuple):
    """An environment, or `Spaces`, with the facts that the problems made from it share."""

    given: Any
    name: str
    observations: Finite | Vector | Opaque
    actions: Finite | Vector | Opaque | None
    facts: known.Known = known.Known()
    limit: int | None = None
    id: str | None = None  # set if it was made from an id alone
    maker: Callable[[], Any] | None = None  # set if it was made by a user's function
    baseline: settings.Baseline | None = None  # set if one may be made again, and its facts do not tell all
    owner: Owner | None = None
    pristine: bool = False  # `given` is never stepped: its twin runs, or each problem makes a copy

    def new_twin(self) -> Twin | None:
        """The twin, if the facts allow one. A user's has not been checked."""
        if not self.facts.compiled:
            return None
        if self.facts.twin is None:
            assert self.facts.model is not None
            return table_twin(self.facts.model)
        twin = self.facts.twin()
        if not isinstance(twin, Twin | None):
            raise TypeError(f"{self.name}'s twin() must return a Twin or None, not {checks.show.repr(twin)}")
        return twin


def examine(env: Any, limit: int | None) -> Examined:
    """Whatever a user passes as an environment. `limit` replaces an id's registered time limit."""
    if isinstance(env, str):
        return _from_id(env, limit)
    if isinstance(env, Spaces):
        actions = None if env.actions is None else codec(env.actions)
        return Examined(env, "td.Spaces", codec(env.observations), actions)
    if _is_maker(env):
        made = env()
        return _instance(made, remakeable=True)._replace(maker=env, owner=Owner(made.close))
    return _instance(env)


def _is_maker(env: Any) -> bool:
    if isinstance(env, gymnasium.Env) or not callable(env):
        return False
    try:
        inspect.signature(env).bind()
    except (TypeError, ValueError):
        return False
    return True


def _instance(env: Any, remakeable: bool = False) -> Examined:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise TypeError(
            "env must be a single environment, not a vector of them. Pass its id, or one of its envs."
        )
    if not isinstance(env, gymnasium.Env):
        stepping.refuse_old_gym(env)
        raise TypeError(
            "env must be a Gymnasium id, a gymnasium.Env or a function that makes one, a td.MDP or "
            f"td.Spaces, not {checks.show.repr(env)}"
        )
    inner = env.unwrapped
    name = inner.spec.id if inner.spec else type(inner).__name__
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            stepping.refuse_old_gym(getattr(env, space, None))
            raise TypeError(f"{name} must have a Gymnasium space as its {space}")
    facts = known.examine(env)
    facts_tell_all = facts.model is not None or (
        facts.twin is not None and known.reader_of(inner) is not None
    )
    compared = (remakeable or inner.spec is not None) and not facts_tell_all
    return Examined(
        env,
        name,
        observations=codec(env.observation_space),
        actions=codec(env.action_space),
        facts=facts,
        limit=known.time_limit(env),
        baseline=settings.baseline(inner) if compared else None,
    )


_compiled_ids: dict[tuple[str, int | None], tuple[list[Any], Examined]] = {}


def _from_id(id: str, limit: int | None) -> Examined:
    """Make and examine an id's environment. One that runs compiled is kept, to save doing so again."""
    if cached := _compiled_ids.get((id, limit)):
        then, examined = cached
        now = _definition(examined)
        if len(then) == len(now) and all(map(operator.is_, then, now)):
            return examined
    env = make(id, max_episode_steps=limit)
    examined = _instance(env)
    examined = examined._replace(id=examined.name, pristine=examined.facts.compiled, owner=Owner(env.close))
    if examined.baseline:  # nobody can have edited it yet, so what `reset` writes need not be compared
        examined = examined._replace(baseline=examined.baseline._replace(as_made=False))
    if examined.pristine:
        _compiled_ids[id, limit] = _definition(examined), examined
    return examined


def _definition(examined: Examined) -> list[Any]:
    """Objects that change if the id's registration is edited or replaced, or its class is patched."""
    spec, members = gymnasium.registry.get(examined.name), vars(type(examined.given.unwrapped))
    registered = [*vars(spec).values(), *spec.kwargs.values()] if spec else []
    own = [member for name, member in members.items() if name != "__slotnames__"]
    return registered + [getattr(member, "__code__", member) for member in own]
