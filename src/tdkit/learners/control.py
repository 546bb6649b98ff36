"""The base of the methods that learn action values, and act on them."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools, Floats
from tdkit.core.options import option
from tdkit.engine.policies import EpsilonGreedy, Exploring, Softmax
from tdkit.envs.masks import NO_MASK, missing_mask, read_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.experience.given_policies import TABLE_LIMIT, Derived, Snapshot
from tdkit.experience.history import History
from tdkit.experience.log import Log
from tdkit.learners.kit import Kit
from tdkit.learners.prediction import Player
from tdkit.learners.reading import Readable, read_only


class Acting(Readable):
    """Learns a number for each action, and takes the action whose number is highest, or explores."""

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The first of the best allowed actions. Repeatable, and changes nothing."""
        read = self._kit.reader.encode(observation)
        if mask is None and not self.problem.masked:
            return self._decode(self._best(read)[0])
        return self._decode(self._look(read, self._allowed(read, mask)))

    def policy(self, explore: bool = False, masks: Bools | None = None) -> Any:
        """A snapshot of the greedy policy or, with `explore`, of the one that is followed while learning.

        It is `[states, actions]` probabilities, within `masks` or the environment's known masks. If there can
        be no such table, it is a function from an observation to probabilities.
        """
        explore, states, actions = (
            checks.flag("explore", explore),
            self.problem.observations,
            self._kit.actions,
        )
        masks = self._masks() if masks is None else masks
        unknown = masks is None and self.problem.masked
        if (
            unknown
            or not isinstance(states, Finite)
            or (states.size * actions > TABLE_LIMIT and not self._kit.is_table)
        ):
            return self._snapshot(explore).frozen()
        values = self._table(self._view)
        allowed = np.ones(values.shape, bool) if masks is None else checks.flags("masks", masks)
        allowed = checks.shaped("masks", allowed, values.shape) | ~allowed.any(axis=1, keepdims=True)
        table = np.zeros(values.shape)
        if explore:
            self._kit.policy.weigh_all(values, allowed, table)
        else:
            table[np.arange(len(table)), np.where(allowed, values, -np.inf).argmax(axis=1)] = 1
        return table

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        player = Player(problem, policy=self._snapshot(explore), seed=seed)
        return player.learn(episodes=episodes, progress=progress)

    def _snapshot(self, explore: bool) -> Snapshot:
        return Snapshot(Derived(self._view, self._kit.policy, explore), self._kit.reader, self.problem)

    def _masks(self) -> Bools | None:
        model = self.problem.known_model()
        return None if model is None or model.masks is None else model.allowed

    def _allowed(self, read: Any, mask: Any) -> Bools:
        if mask is not None:
            return read_mask(mask, self._kit.actions)
        if not self.problem.masked:
            return NO_MASK
        if self.mask_actions or (masks := self._masks()) is None or type(read) is not int:
            raise missing_mask("mask=")
        return np.asarray(masks[read])

    def _columns(self) -> int:
        if self.problem.actions is None:
            raise ValueError(f"{type(self).__name__} chooses actions: pass td.Spaces(observations, actions)")
        return self.problem.actions.size

    def _complete(self, log: Log, given: dict[str, Any]) -> Log:
        if given["actions"] is None:
            raise ValueError(f"{type(self).__name__} learns about actions, so replay needs actions=")
        if (logged := given["behavior_probs"]) is not None:
            chances = checks.finite("behavior_probs", logged)
            checks.shaped(
                "behavior_probs", chances, (len(log.rewards), self._kit.actions)[: max(chances.ndim, 1)]
            )
            checks.require("behavior_probs", chances, (chances >= 0) & (chances <= 1), "from 0 to 1")
            if not self._any_behavior():
                raise ValueError(
                    f"{type(self).__name__} learns about the behavior that made the log, without reweighting "
                    "it. Leave out behavior_probs, or use QLearning, one-step ExpectedSarsa or td.TD."
                )
        return log

    def _any_behavior(self) -> bool:
        """Is what it learns the same whatever chose the actions?"""
        return False


class Control(Acting):
    epsilon: Any = option(default=0.1, help="The chance of a random action: a number or a schedule.")
    temperature: Any = option(
        default=None, help="Explore by softmax at this temperature, instead of epsilon."
    )

    @property
    def q(self) -> Floats:
        """`[states, actions]`: a read-only copy."""
        return read_only(self._table(self._view))

    @property
    def v(self) -> Floats:
        """Each state's best allowed action value."""
        masks = self._masks()
        return read_only(self.q.max(axis=1, where=True if masks is None else masks, initial=-np.inf))

    def action_values(self, observation: Any) -> Floats:
        self._look(self._kit.reader.encode(observation), NO_MASK)
        return self._view.seen.copy()

    def value(self, observation: Any, mask: Any = None) -> float:
        """The best allowed action's value."""
        read = self._kit.reader.encode(observation)
        if mask is None and not self.problem.masked:
            return float(self._best(read)[1])
        masks = self._masks()
        known = masks[read] if masks is not None and type(read) is int else NO_MASK
        return float(self._view.seen[self._look(read, known if mask is None else self._allowed(read, mask))])

    def values(self, observations: Any) -> Floats:
        """`action_values` for many observations: `[rows, actions]`."""
        return self._rows(self._view, observations)

    def _settle_options(self, given: dict[str, Any]) -> None:
        super()._settle_options(given)
        if self.temperature is not None:
            if given.get("epsilon") is not None:
                raise ValueError("epsilon and temperature are two ways to explore: pass one of them")
            self._options["epsilon"] = None

    def _make_policy(self, kit: Kit) -> Exploring:
        chances = np.zeros(kit.actions)
        if kit.options["temperature"] is None:
            kit.policy = EpsilonGreedy(kit.setting("epsilon", 1), chances)
        else:
            kit.policy = Softmax(kit.setting("temperature", np.inf, above=True), chances)
        return kit.policy
