"""Whatever a user passes as an environment, in the one form that learners and planners read."""

from functools import partial
from typing import Any, Self

import gymnasium

from tdkit.core import checks
from tdkit.envs import known, recipes
from tdkit.envs.grid import Grid
from tdkit.envs.instances import packing, settings
from tdkit.envs.instances.examined import Examined, Owner, examine
from tdkit.envs.making import make, with_limit
from tdkit.envs.model import Model
from tdkit.envs.spaces import Finite, Spaces
from tdkit.envs.twin import Twin, gives_masks
from tdkit.envs.twins import vetting
from tdkit.envs.twins.tables import table_twin

__all__ = ["Problem", "make"]


class Problem:
    """A Gymnasium id, an environment, a function that makes one, `Spaces` or another `Problem`, with what is
    known about it.

    For an id, `max_episode_steps` replaces the registered limit. Otherwise it can only shorten episodes.
    Tables and constants are read from the environment here, once. A problem made from another steps the same
    environment, unless it runs compiled: `copies.copy_of` gives one that is independent.
    """

    def __init__(self, env: Any, *, max_episode_steps: int | None = None, mask_actions: bool = False) -> None:
        if max_episode_steps is not None:
            max_episode_steps = checks.integer("max_episode_steps", max_episode_steps, 1)
        limits = [max_episode_steps]
        self.masked = checks.flag("mask_actions", mask_actions)
        self._own_env: Any = None  # a copy of a pristine environment, once one is needed
        self._owner: Owner | None = None
        if isinstance(env, Problem):
            examined: Examined = env.examined
            self.masked |= env.masked
            limits.append(env.limit)
            self._verdict: vetting.Verdict = env._verdict
        else:
            examined = env if isinstance(env, Examined) else examine(env, max_episode_steps)
            self._owner = None if examined.pristine else examined.owner
            self._verdict = vetting.vet(examined)
        self.examined: Examined = examined
        self.name, self.observations = examined.name, examined.observations
        self.id = examined.id  # None unless it was made from an id alone
        self.action_space: Any = None if examined.actions is None else examined.actions.space
        self.limit: int | None = min(
            filter(None, [*limits, examined.limit, self._verdict.limit]), default=None
        )
        self.ranges: known.Ranges | None = examined.facts.ranges
        self.grid: Grid | None = examined.facts.grid
        self.masked |= getattr(getattr(examined.given, "unwrapped", None), "always_masked", False) is True
        if self.masked and self._gives_no_mask():
            raise ValueError(f"mask_actions=True needs info['action_mask'], and {self.name} gives none")

    def __repr__(self) -> str:
        return f"Problem({self.name})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[dict[str, Any], list[Any]]:
        """With the attributes that the environment's own way of being pickled would leave behind."""
        env = self.examined.given
        layers = [] if isinstance(env, Spaces) else packing.self_pickling_layers(env)
        return vars(self), [(layer, packing.packable_attributes(layer)) for layer in layers]

    def __setstate__(self, state: tuple[dict[str, Any], list[Any]]) -> None:
        own, layers = state
        vars(self).update(own)
        for layer, attributes in layers:
            vars(layer).update(attributes)

    def close(self) -> None:
        """Close the environment if tdkit made it for this problem. A user's own is never closed.

        This also happens once nothing refers to the problem, or to any that was made from it.
        """
        if self._owner:
            self._owner.close()

    @property
    def remakeable(self) -> bool:
        """Was it given as an id or a function? Then tdkit may make more of it unasked."""
        return self.id is not None or self.examined.maker is not None

    @property
    def env(self) -> Any:
        """The environment to step, or None for `Spaces`."""
        examined = self.examined
        if not examined.pristine:
            return None if isinstance(examined.given, Spaces) else examined.given
        if self._own_env is None:
            if packing.can_pack(examined.given):  # a copy keeps whatever the constructor drew at random
                env = with_limit(packing.pack(examined.given).unpack(), examined.limit)
                self._own_env, self._owner = env, Owner(partial(packing.close_copy, env))
            else:
                env = make(examined.name, max_episode_steps=examined.limit)
                self._own_env, self._owner = env, Owner(env.close)
        return self._own_env

    @property
    def actions(self) -> Finite | None:
        """How the actions are numbered, or None if there are none. Refuses continuous ones."""
        actions = self.examined.actions
        if actions is None or isinstance(actions, Finite):
            return actions
        raise ValueError(
            f"{self.name} has a continuous action space, {self.action_space}, and this method needs "
            "discrete actions. Use td.SAC or td.PPO, or wrap it in gymnasium.wrappers.DiscretizeAction."
        )

    @property
    def terminates(self) -> bool:
        """Is it known that an episode can terminate? For most environments, only stepping can tell."""
        facts = self.examined.facts
        return facts.terminates or (facts.model is not None and facts.model.episodic)

    def twin(self) -> Twin | None:
        """A fresh compiled stand-in, or None unless that is provably the same problem."""
        if not self._verdict.usable:
            return None
        if self.examined.facts.compiled and self.examined.facts.twin is None:
            return table_twin(self.model())
        twin = self.examined.new_twin()
        # A user's twin that cannot give masks leaves them to the environment.
        return None if twin and self.masked and not gives_masks(twin) else twin

    def known_model(self) -> Model | None:
        """The exact model, or None. It has masks only if this problem obeys them."""
        model = self.examined.facts.model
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
        examined = self.examined
        if isinstance(examined.given, Spaces):
            recipe = recipes.of_spaces(examined.given)
        elif examined.id is not None and not examined.facts.compiled:
            recipe = recipes.of_id(examined.id)
        else:
            recipe = recipes.of_env(examined.given, examined.facts)
        if recipe is None:
            return None
        if examined.baseline is not None:
            wanted = settings.settings(examined.given.unwrapped, examined.baseline)
            recipe["settings"] = settings.without_unseen(wanted) if examined.id else wanted
        return recipe | {"limit": self.limit, "masked": self.masked}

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
            examined = examine(env, limit)
            if isinstance(env, gymnasium.Env):
                examined = examined._replace(owner=Owner(env.close))
            problem = cls(examined, max_episode_steps=limit, mask_actions=recipe["masked"])
            wanted = recipe.get("settings")
            changed = wanted and settings.difference(wanted, examined.given.unwrapped)
        except (LookupError, TypeError, AttributeError, AssertionError) as error:
            raise ValueError(f"The saved environment is damaged: {error!r}") from None
        if changed:
            problem.close()
            raise ValueError(
                f"A new {problem.name} may not be the environment that was learned in: its {changed!r} was "
                "edited, is drawn at random or cannot be compared. Pass the one that you mean: "
                "td.load(path, env=...)."
            )
        return problem

    def _gives_no_mask(self) -> bool:
        """Is it certain that there are no masks? For most environments, only stepping can tell."""
        facts = self.examined.facts
        if facts.model is not None:
            return facts.model.masks is None
        return facts.twin is not None and known.reader_of(self.examined.given.unwrapped) is not None
