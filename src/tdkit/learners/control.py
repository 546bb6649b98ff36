"""The base of the methods that learn action values, and act on them."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools, Floats, read_only
from tdkit.core.locking import unlocked
from tdkit.core.options import option
from tdkit.engine.policies import EpsilonGreedy, Exploring, Softmax
from tdkit.envs.masks import NO_MASK, mask_at, masks_at, model_masks, table_masks
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.experience.given_policies import TABLE_LIMIT, LearnedPolicy, PolicySnapshot
from tdkit.experience.history import History
from tdkit.experience.log import Log
from tdkit.experience.transitions import Transitions
from tdkit.export.policy import PolicyGraph
from tdkit.export.values import values_of
from tdkit.learners.kit import Kit
from tdkit.learners.learner import Learner
from tdkit.learners.prediction import Player


class Acting(Learner):
    """Learns a number for each action, and takes the action whose number is highest, or explores."""

    @unlocked
    def act(self, observation: Any, mask: Any = None) -> Any:
        """The first of the best allowed actions. Repeatable, and changes nothing."""
        self._lock.acquire()
        try:
            readout = self._readout
            if mask is None and type(observation) is int and 0 <= observation < readout.plain_states:
                return readout.best_action(observation)
            read = self._kit.reader.encode(observation)
            if mask is None and not self.problem.masked:
                return self._decode(readout.best_action(read))
            allowed = mask_at(self.problem, read, mask, required=self.mask_actions)
            return self._decode(readout.best_allowed(read, allowed))
        finally:
            self._lock.release()

    def policy(self, explore: bool = False, masks: Bools | None = None) -> Any:
        """A snapshot of the greedy policy or, with `explore`, of the one that is followed while learning.

        It is `[states, actions]` probabilities, within `masks` or the environment's known masks. If there can
        be no such table, it is a function from an observation to probabilities.
        """
        explore, states = checks.flag("explore", explore), self.problem.observations
        allowed = None
        if isinstance(states, Finite) and (
            self._kit.is_table or states.size * self._kit.actions <= TABLE_LIMIT
        ):
            allowed = table_masks(self.problem, masks)
        if allowed is None:
            return self._snapshot(explore).frozen()
        values = self._readout.table()
        table = np.zeros(values.shape)
        if explore:
            self._kit.policy.weigh_all(values, allowed, table)
        else:
            table[np.arange(len(table)), np.where(allowed, values, -np.inf).argmax(axis=1)] = 1
        return table

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        player = Player(problem, policy=self._snapshot(explore), seed=seed)
        return player.learn(episodes=episodes, progress=progress)

    def _act_on_batch(self, observations: Any, masks: Any) -> Any:
        assert self.problem.actions is not None
        read = self._kit.reader.encode_many(observations)
        allowed = masks_at(self.problem, read, masks, [self._kit.actions], required=self.mask_actions)
        return self.problem.actions.decode_many(self._readout.view.best_actions(read, allowed))

    def _add_policy(self, graph: PolicyGraph) -> None:
        x = graph.observe(self._kit.reader, self._kit.encoder)
        graph.choose(values_of(self._learned_weights(), x))

    def _snapshot(self, explore: bool) -> PolicySnapshot:
        return PolicySnapshot(
            LearnedPolicy(self._readout.view, self._kit.policy, explore), self._kit.reader, self.problem
        )

    def _columns(self) -> int:
        if self.problem.actions is None:
            raise ValueError(f"{type(self).__name__} chooses actions: pass td.Spaces(observations, actions)")
        return self.problem.actions.size

    def _complete(self, log: Log, given: Transitions) -> Log:
        if given.actions is None:
            raise ValueError(f"{type(self).__name__} learns about actions, so replay needs actions=")
        if given.behavior_probs is not None:
            chances, rows = checks.finite("behavior_probs", given.behavior_probs), len(log.rewards)
            checks.shaped(
                "behavior_probs", chances, (rows, self._kit.actions) if chances.ndim > 1 else (rows,)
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
    """Base of the methods that learn action values, and explore by ε-greedy or softmax."""

    epsilon: Any = option(
        default=0.1, help="The chance of a random action: a number or a schedule.", changeable=True
    )
    temperature: Any = option(
        default=None, help="Explore by softmax at this temperature, instead of epsilon.", changeable=True
    )

    @property
    def q(self) -> Floats:
        """`[states, actions]`: a read-only copy."""
        return read_only(self._readout.table())

    @property
    def v(self) -> Floats:
        """Each state's best allowed action value."""
        masks = model_masks(self.problem)
        return read_only(self.q.max(axis=1, where=True if masks is None else masks, initial=-np.inf))

    def action_values(self, observation: Any) -> Floats:
        """Each action's value."""
        self._readout.best_allowed(self._kit.reader.encode(observation), NO_MASK)
        return self._readout.view.seen.copy()

    @unlocked
    def value(self, observation: Any, mask: Any = None) -> float:
        """The best allowed action's value."""
        self._lock.acquire()
        try:
            readout = self._readout
            if mask is None and type(observation) is int and 0 <= observation < readout.plain_states:
                return float(readout.best_value(observation))
            read = self._kit.reader.encode(observation)
            if mask is None and not self.problem.masked:
                return float(readout.best_value(read))
            if mask is None and (model_masks(self.problem) is None or type(read) is not int):
                allowed = NO_MASK
            else:
                allowed = mask_at(self.problem, read, mask, required=False)
            return float(readout.view.seen[readout.best_allowed(read, allowed)])
        finally:
            self._lock.release()

    def values(self, observations: Any) -> Floats:
        """`action_values` for many observations: `[rows, actions]`."""
        return self._readout.rows(observations)

    def _settle_options(self, given: dict[str, Any]) -> None:
        super()._settle_options(given)
        if self.temperature is not None:
            if given.get("epsilon") is not None:
                raise ValueError("epsilon and temperature are two ways to explore: pass one of them")
            self._options["epsilon"] = None

    def _change(self, name: str, value: Any) -> None:
        if name in ("epsilon", "temperature") and name not in self._kit.settings:
            raise ValueError(f"This learner does not explore by {name}. Make a new one that does.")
        super()._change(name, value)

    def _make_policy(self, kit: Kit) -> Exploring:
        chances = np.zeros(kit.actions)
        if kit.options["temperature"] is None:
            kit.policy = EpsilonGreedy(kit.setting("epsilon", 1), chances)
        else:
            kit.policy = Softmax(kit.setting("temperature", np.inf, above=True), chances)
        return kit.policy
