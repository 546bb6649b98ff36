"""The base of the methods that learn the values of a given policy."""

from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, read_only
from tdkit.core.locking import unlocked
from tdkit.core.options import option
from tdkit.engine.policies import Policy
from tdkit.engine.rules.base import Rule
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import read_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Opaque
from tdkit.experience.batch_training import batch_limit
from tdkit.experience.given_policies import GivenPolicies, PolicySnapshot
from tdkit.experience.history import History
from tdkit.experience.log import Log
from tdkit.experience.pending_row import check_order
from tdkit.experience.stepper import AskPolicies
from tdkit.experience.transitions import Transitions
from tdkit.features.base import Encoding
from tdkit.features.encoders import Single
from tdkit.learners.kit import Kit
from tdkit.learners.learner import Learner


def as_it_stands(name: str, policy: Any) -> Any:
    """A copy of the policy, so that later changes to an agent or an array do not reach the learner."""
    while hasattr(policy, "policy"):  # an agent, or a solution
        policy = policy.policy() if getattr(policy, "controls", False) else policy.policy
    if isinstance(policy, PolicySnapshot):  # two learners, on two threads, must not share its scratch space
        return policy.frozen()
    if callable(policy) or isinstance(policy, str):
        return policy
    return checks.numeric(name, policy, None).copy()


class Prediction(Learner):
    """Base of the methods that learn the values of a given policy."""

    controls: ClassVar[bool] = False
    trains_in_batches: ClassVar[bool] = False
    """Does `replay` take `until_converged`? The rule's increments must be affine in the weights."""

    policy: Any = option(
        default="uniform",
        help="The policy whose values are learned: 'uniform', an array, a function or an agent.",
        check=as_it_stands,
    )
    behavior: Any = option(default=None, help="The policy that acts, if it is another.", check=as_it_stands)

    @property
    def v(self) -> Floats:
        """Each state's value: a read-only copy."""
        return read_only(self._readout.table()[:, 0])

    @unlocked
    def value(self, observation: Any) -> float:
        """The expected return from this observation on."""
        self._lock.acquire()
        try:
            self._readout.refresh()
            return float(self._readout.best_value(self._kit.reader.encode(observation)))
        finally:
            self._lock.release()

    def values(self, observations: Any) -> Floats:
        """`value` for many observations."""
        return self._readout.rows(observations)[:, 0]

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The action that `policy` is most likely to take."""
        self._kit.reader.encode(observation)
        chances = self._policies.target.row(observation, mask)
        if mask is not None:
            chances = np.where(read_mask(mask, len(chances)), chances, -1)
        return self._decode(int(chances.argmax()))

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        policy = self.behavior if explore and self.behavior is not None else self.policy
        return Player(problem, policy=policy, seed=seed).learn(episodes=episodes, progress=progress)

    def _columns(self) -> int:
        return 1

    def _make_policy(self, kit: Kit) -> Policy:
        if "_policies" not in vars(self):
            self._policies = GivenPolicies(self.policy, self.behavior, self.problem, kit.reader)
        return self._policies.part

    def _ask_policies(self) -> AskPolicies | None:
        return self._policies.ask

    def _complete(self, log: Log, given: Transitions) -> Log:
        if not len(log.rewards):
            return log
        if given.behavior_probs is None and not self._policies.off_policy:
            if len(log.actions) and not isinstance(self.policy, str):  # "uniform" stands for no policy given
                self._policies.check_on_policy(log, given)
            return log
        if not len(log.actions):
            raise ValueError("Off-policy replay needs actions=, and a learner that was given an action space")
        return log.replace(ratios=self._policies.ratios(log, given))

    def _converge(self, log: Log) -> Floats:
        if not self.trains_in_batches:
            return super()._converge(log)
        if self._kit.has_network:
            raise ValueError(
                "until_converged=True solves for linear weights: it does not combine with network"
            )
        summing = self._assemble(Kit(self.problem, self._options, columns=1, batch=True))
        check_order(summing, log)
        weights, td_errors = batch_limit(summing, log, self.weights)
        self.feeder.truncate()
        self.weights = weights
        return td_errors


class _Blind(Single):
    """The features of a `Player`, which has no use for them."""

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


def _borrowed(name: str, policy: Any) -> Any:
    return policy if isinstance(policy, PolicySnapshot) else as_it_stands(name, policy)


class Player(Prediction):
    """Follows a policy and learns nothing. It lasts one call, so it may borrow a learner's weights."""

    policy: Any = option(default="uniform", help="The policy to follow.", check=_borrowed)

    def _make_kit(self) -> Kit:
        return _BlindKit(self.problem, self._options, columns=1)

    def rule(self, kit: Kit) -> Rule:
        return Rule(Weights())
