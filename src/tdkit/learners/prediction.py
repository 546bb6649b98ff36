"""The base of the methods that learn the values of a given policy."""

from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats
from tdkit.core.options import option
from tdkit.engine.policies import Policy
from tdkit.engine.rules.base import Rule
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import read_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Opaque
from tdkit.experience.given_policies import Following, check_covered
from tdkit.experience.history import History
from tdkit.experience.log import Log, known_masks
from tdkit.features.base import Encoding
from tdkit.features.encoders import Single
from tdkit.learners.kit import Kit
from tdkit.learners.reading import Readable, read_only


def as_it_stands(name: str, policy: Any) -> Any:
    """An agent's or an array's later changes must not reach the learner."""
    while hasattr(policy, "policy"):  # an agent, or a solution
        policy = policy.policy() if getattr(policy, "controls", False) else policy.policy
    return (
        policy if callable(policy) or isinstance(policy, str) else checks.numeric(name, policy, None).copy()
    )


class Prediction(Readable):
    controls: ClassVar[bool] = False

    policy: Any = option(
        default="uniform",
        help="The policy whose values are learned: 'uniform', an array, a function or an agent.",
        check=as_it_stands,
    )
    behavior: Any = option(default=None, help="The policy that acts, if it is another.", check=as_it_stands)

    @property
    def v(self) -> Floats:
        """Each state's value: a read-only copy."""
        return read_only(self._table(self._view)[:, 0])

    def value(self, observation: Any) -> float:
        self._fresh(self._view)
        return float(self._best(self._kit.reader.encode(observation))[1])

    def values(self, observations: Any) -> Floats:
        """`value` for many observations."""
        return self._rows(self._view, observations)[:, 0]

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The action that `policy` is most likely to take."""
        self._kit.reader.encode(observation)
        chances = self._following.target.row(observation, mask)
        if mask is not None:
            chances = np.where(read_mask(mask, len(chances)), chances, -1)
        return self._decode(int(chances.argmax()))

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        policy = self.behavior if explore and self.behavior is not None else self.policy
        return Player(problem, policy=policy, seed=seed).learn(episodes=episodes, progress=progress)

    def _columns(self) -> int:
        return 1

    def _make_policy(self, kit: Kit) -> Policy:
        if "_following" not in vars(self):
            self._following = Following(self.policy, self.behavior, self.problem, kit.reader)
        return self._following.part

    def _asker(self) -> Any:
        return self._following.ask

    def _complete(self, log: Log, given: dict[str, Any]) -> Log:
        following, logged, rows = self._following, given["behavior_probs"], len(log.rewards)
        if not rows or (logged is None and not following.off_policy):
            return log
        if not len(log.actions):
            raise ValueError("Off-policy replay needs actions=, and a learner that was given an action space")
        masks = known_masks(log, "Off-policy learning")
        shape, each = (rows, self._kit.actions), (np.arange(rows), log.actions)
        target = np.broadcast_to(following.target.rows(given["observations"], masks), shape)
        name = "behavior" if logged is None else "behavior_probs"
        acting = following.behavior.rows(given["observations"], masks) if logged is None else logged
        if np.ndim(acting) == 2:
            acting = np.broadcast_to(acting, shape) if logged is None else checks.probabilities(name, acting)
            check_covered(target, checks.shaped(name, acting, shape), "in row {}".format)
            acting = acting[each]
        taken = checks.shaped(name, checks.finite(name, acting), (rows,))
        checks.require(
            name, taken, (taken > 0) & (taken <= 1), "above 0, and at most 1, for each action taken"
        )
        return log.replace(ratios=target[each] / taken)


class _Blind(Single):
    def encode(self, observation: Any, row: Any) -> Any:
        return 0


class _Unread:
    """Stands in for the reader of a space that only the policy's function understands."""

    def blank(self) -> int:
        return 0

    def encode(self, value: Any, name: str = "") -> int:
        return 0


class _BlindKit(Kit):
    def encoding(self) -> Encoding:
        space: Any = self.problem.observations
        return Encoding(_Unread() if isinstance(space, Opaque) else space, _Blind(1))  # type: ignore[arg-type]


class Player(Prediction):
    """Follows a policy and learns nothing."""

    def _make_kit(self, options: dict[str, Any], batch: bool = False) -> Kit:
        return _BlindKit(self.problem, options, 1)

    def rule(self, kit: Kit) -> Rule:
        return Rule(Weights())
