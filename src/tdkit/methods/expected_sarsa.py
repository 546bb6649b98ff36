"""Expected SARSA."""

from typing import Any

from tdkit.engine.policies import Exploring
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.rules.bootstrapping import Target
from tdkit.engine.weights.base import Weights
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.levelled import Levelled
from tdkit.learners.shared_options import MultiStep

__all__ = ["ExpectedSarsa"]


class Expected(Target):
    policy: Exploring

    def ahead(self, weights: Weights, after: Moment) -> float:
        return self.policy.expected(weights.values(after.x), after.mask)


class ExpectedSarsa(MultiStep, Levelled, Control):
    """SARSA without the noise of the next action's draw (van Seijen et al. 2009).

        δ = r + γ Σ π(a' | s') Q(s', a') - Q(s, a)

    >>> agent = td.ExpectedSarsa("CliffWalking-v1", alpha=1.0, gamma=1.0, seed=0)
    >>> history = agent.learn(episodes=500)
    >>> td.evaluate(agent).mean
    -15.0
    """

    buffer: int | None = shared.buffer()
    replays: int | None = shared.replays()
    network: Any = shared.network()

    def rule(self, kit: Kit) -> Rule:
        return self._levelled(kit, kit.replaying(kit.bootstrapping(Expected(kit.policy))))

    def _any_behavior(self) -> bool:
        return self.lam == 0 and self.n == 1
