"""Q-learning."""

from typing import Any, ClassVar

from tdkit.engine.policies import highest
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.rules.bootstrapping import Target
from tdkit.engine.weights.base import Weights
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.levelled import Levelled
from tdkit.learners.shared_options import MultiStep

__all__ = ["QLearning"]


class Best(Target):
    cuts: ClassVar[bool] = True

    def ahead(self, weights: Weights, after: Moment) -> float:
        return highest(weights.values(after.x), after.mask)

    def cuts_at(self, weights: Weights, moment: Moment) -> bool:
        values = weights.values(moment.x)
        return bool(values[moment.action] < highest(values, moment.mask))


class QLearning(MultiStep, Levelled, Control):
    """Learns the optimal action values while it explores (Watkins 1989).

        δ = r + γ max Q(s', ·) - Q(s, a)

    With `lam` it is Watkins's Q(λ), and with `n` it is tree backup. In both, credit stops at an action that
    is not greedy; one that ties for best counts as greedy.

    >>> agent = td.QLearning("CliffWalking-v1", alpha=0.5, gamma=1.0, seed=0)
    >>> history = agent.learn(episodes=500)
    >>> td.evaluate(agent).mean
    -13.0
    """

    buffer: int | None = shared.buffer()
    replays: int | None = shared.replays()
    network: Any = shared.network()

    def rule(self, kit: Kit) -> Rule:
        return self._levelled(kit, kit.replaying(kit.bootstrapping(Best())))

    def _any_behavior(self) -> bool:
        return True
