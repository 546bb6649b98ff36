"""Whatever a user passes as an environment, in the one form that learners and planners read."""

import copy
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import gymnasium

from tdkit.core import checks
from tdkit.envs import known, recipes
from tdkit.envs.grid import Grid
from tdkit.envs.making import make
from tdkit.envs.model import Model
from tdkit.envs.spaces import Finite, Opaque, Spaces, Vector, codec
from tdkit.envs.table_twins import table_twin
from tdkit.envs.twin import Twin

__all__ = ["Problem", "make"]


class _Source(NamedTuple):
    """What is worked out once for an environment, and shared by the problems made from it."""

    given: Any  # an environment, or Spaces
    name: str
    observations: Finite | Vector | Opaque
    actions: Finite | Vector | Opaque | None
    facts: known.Known = known.Known()
    limit: int | None = None
    id: str | None = None  # set if it was made from an id alone


class Problem:
    """A Gymnasium id or environment, an `MDP`, `Spaces` or another `Problem`, with what is known about it.

    For an id, `max_episode_steps` replaces the registered limit. Otherwise it can only shorten episodes.
    Tables and constants are read from the environment here, once.
    """

    def __init__(self, env: Any, *, max_episode_steps: int | None = None, mask_actions: bool = False) -> None:
        if max_episode_steps is not None:
            max_episode_steps = checks.integer("max_episode_steps", max_episode_steps, 1)
        limits = [max_episode_steps]
        self.masked = checks.flag("mask_actions", mask_actions)
        self._env: Any = None
        if isinstance(env, Problem):
            self._source: _Source = env._source
            self.masked |= env.masked
            limits.append(env.limit)
        elif isinstance(env, str):
            self._source = _from_id(env, max_episode_steps)
            if not self._source.facts.compiled:  # then it was made for this problem alone
                self._env = self._source.given
        else:
            self._source = _examine(env)
        source = self._source
        self.name, self.observations = source.name, source.observations
        self.id = source.id  # None unless it was made from an id alone
        self.action_space: Any = None if source.actions is None else source.actions.space
        self.limit: int | None = min(filter(None, [*limits, source.limit]), default=None)
        self.ranges: known.Ranges | None = source.facts.ranges
        self.grid: Grid | None = source.facts.grid
        self.masked |= getattr(getattr(source.given, "unwrapped", None), "always_masked", False) is True
        if self.masked and self._gives_no_mask():
            raise ValueError(f"mask_actions=True needs info['action_mask'], and {self.name} gives none")

    def __repr__(self) -> str:
        return f"Problem({self.name})"

    @property
    def env(self) -> Any:
        """The environment to step, or None for `Spaces`. For an id, each problem has its own."""
        source = self._source
        if source.id is None:
            return None if isinstance(source.given, Spaces) else source.given
        if self._env is None and source.facts.compiled:
            # The original is never stepped, and a copy keeps whatever its constructor drew at random.
            self._env = copy.deepcopy(source.given)
        elif self._env is None:
            self._env = make(source.id, max_episode_steps=source.limit)
        return self._env

    @property
    def actions(self) -> Finite | None:
        """How the actions are numbered, or None if there are none. Refuses continuous ones."""
        actions = self._source.actions
        if actions is None or isinstance(actions, Finite):
            return actions
        raise ValueError(
            f"{self.name} has a continuous action space, {self.action_space}, and this method needs "
            "discrete actions. Use td.PPO, or wrap the environment in gymnasium.wrappers.DiscretizeAction."
        )

    def twin(self) -> Twin | None:
        """A fresh compiled stand-in, or None unless that is provably the same problem."""
        facts = self._source.facts
        if not facts.compiled:
            return None
        make_twin: Callable[[], Any] = facts.twin or (lambda: table_twin(self.model()))
        twin = make_twin()
        if not isinstance(twin, Twin | None):
            raise TypeError(f"{self.name}'s twin() must return a Twin or None, not {checks.show.repr(twin)}")
        # A user's twin that cannot give masks leaves them to the environment.
        return None if twin and self.masked and type(twin).write_mask is Twin.write_mask else twin

    def known_model(self) -> Model | None:
        """The exact model, or None. It has masks only if this problem obeys them."""
        model = self._source.facts.model
        return model if model is None or self.masked else model.unmasked

    def model(self) -> Model:
        """The exact model. Refuses if there is none."""
        model = self.known_model()
        if model is None:
            raise ValueError(
                f"There is no exact model of {self.name}. One is known for td.MDP, tdkit's environments, and "
                "FrozenLake, CliffWalking, Taxi and Blackjack if no wrapper, subclass or option alters the "
                "rules. If env.unwrapped.P tells the whole story, pass td.MDP.from_env(env)."
            )
        return model

    def recipe(self) -> dict[str, Any] | None:
        """JSON and arrays from which `from_recipe` rebuilds this very problem, or None if it cannot."""
        source = self._source
        if isinstance(source.given, Spaces):
            recipe = recipes.of_spaces(source.given)
        elif source.id is not None and not source.facts.compiled:
            recipe = recipes.of_id(source.id)
        else:
            recipe = recipes.of_env(source.given, source.facts)
        return recipe and recipe | {"limit": self.limit, "masked": self.masked}

    @classmethod
    def from_recipe(cls, recipe: dict[str, Any]) -> Self:
        """The problem that `recipe()` described. The recipe comes from a file, and is not trusted."""
        try:
            limit = None if recipe["limit"] is None else checks.integer("limit", recipe["limit"], 1)
            by_id = recipe["kind"] == "id" and not recipe["options"]
            if by_id and (limit or not gymnasium.spec(recipes.registered_id(recipe)).max_episode_steps):
                env = recipes.registered_id(recipe)
            else:
                env = recipes.rebuild(recipe, limit)
            return cls(env, max_episode_steps=limit, mask_actions=recipe["masked"])
        except (LookupError, TypeError, AttributeError, AssertionError) as error:
            raise ValueError(f"The saved environment is damaged: {error!r}") from None

    def _gives_no_mask(self) -> bool:
        """Is it certain that there are no masks? For most environments, only stepping can tell."""
        facts = self._source.facts
        if facts.model is not None:
            return facts.model.masks is None
        return facts.twin is not None and known.reader_of(self._source.given.unwrapped) is not None


def _examine(env: Any) -> _Source:
    if isinstance(env, Spaces):
        actions = None if env.actions is None else codec(env.actions)
        return _Source(env, "td.Spaces", codec(env.observations), actions)
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise TypeError(
            "env must be a single environment, not a vector of them. Pass its id, or one of its envs."
        )
    if not isinstance(env, gymnasium.Env):
        raise TypeError(
            f"env must be a Gymnasium id, a gymnasium.Env, a td.MDP or td.Spaces, not {checks.show.repr(env)}"
        )
    inner = env.unwrapped
    name = inner.spec.id if inner.spec else type(inner).__name__
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise TypeError(f"{name} must have a Gymnasium space as its {space}")
    return _Source(
        env,
        name,
        observations=codec(env.observation_space),
        actions=codec(env.action_space),
        facts=known.examine(env),
        limit=known.time_limit(env),
    )


_compiled_ids: dict[tuple[str, int | None], tuple[Any, _Source]] = {}


def _from_id(id: str, limit: int | None) -> _Source:
    """Make and examine an id's environment. One that runs compiled is kept, to save doing so again."""
    if cached := _compiled_ids.get((id, limit)):
        then, source = cached
        now = _definition(source)
        if len(then) == len(now) and all(map(operator.is_, then, now)):
            return source
    source = _examine(make(id, max_episode_steps=limit))
    source = source._replace(id=source.name)
    if source.facts.compiled:
        _compiled_ids[id, limit] = _definition(source), source
    return source


def _definition(source: _Source) -> list[Any]:
    """Objects that change if the id's registration is edited or replaced, or its class is patched."""
    spec, members = gymnasium.registry.get(source.name), vars(type(source.given.unwrapped))
    registered = [*vars(spec).values(), *spec.kwargs.values()] if spec else []
    return registered + [member for name, member in members.items() if name != "__slotnames__"]
