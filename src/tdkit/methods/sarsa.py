"""SARSA."""

from typing import Any, ClassVar

from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.rules.bootstrapping import Target
from tdkit.engine.weights.base import Weights
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.levelled import Levelled
from tdkit.learners.shared_options import MultiStep

__all__ = ["Sarsa"]


class Sampled(Target):
    needs_action: ClassVar[bool] = True

    def ahead(self, weights: Weights, after: Moment) -> float:
        return weights.value(after.x, after.action)


class Sarsa(MultiStep, Levelled, Control):
    """Learns the action values of the policy it follows, exploration included (Rummery and Niranjan 1994).

        δ = r + γ Q(s', a') - Q(s, a),    z = γλ z + ∇Q(s, a),    w += α δ z

    >>> agent = td.Sarsa("CliffWalking-v1", gamma=1.0, seed=0)
    >>> history = agent.learn(episodes=5000)
    >>> td.evaluate(agent).mean < -13  # it keeps away from the edge
    True
    """

    network: Any = shared.network()

    def rule(self, kit: Kit) -> Rule:
        return self._levelled(kit, kit.bootstrapping(Sampled()))
