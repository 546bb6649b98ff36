"""TD(0), TD(λ) and n-step TD."""

from typing import Any, ClassVar

from tdkit.engine.rules.base import Rule
from tdkit.engine.rules.bootstrapping import StateValue
from tdkit.learners import shared_options as shared
from tdkit.learners.kit import Kit
from tdkit.learners.prediction import Prediction
from tdkit.learners.shared_options import MultiStep
from tdkit.learners.swift import swift_rule
from tdkit.schedules import Swift

__all__ = ["TD"]


class TD(MultiStep, Prediction):
    """Learns the values of `policy` by moving each prediction toward the next (Sutton 1988).

        δ = r + γ V(s') - V(s),    z = ρ (γλ z + ∇V(s)),    w += α δ z

    ρ is 1 unless `behavior` acts, and is then the ratio of the two policies' chances of the action.
    `alpha="swift"` makes it SwiftTD, which learns a step size for each feature.

    >>> critic = td.TD("tdkit/RandomWalk-v0", gamma=1.0, lam=0.8, seed=0)
    >>> history = critic.learn(episodes=100_000)
    >>> (6 * critic.v).round().tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0]
    """

    trains_in_batches: ClassVar[bool] = True

    buffer: int | None = shared.buffer()
    replays: int | None = shared.replays()
    update: str = shared.update()
    network: Any = shared.network()

    def rule(self, kit: Kit) -> Rule:
        alpha = kit.options["alpha"]
        if isinstance(alpha, Swift) or alpha == "swift":
            if kit.replays:
                raise ValueError(
                    "alpha='swift' is an online method: it does not combine with buffer or replays"
                )
            return swift_rule(kit, alpha if isinstance(alpha, Swift) else Swift())
        return kit.replaying(kit.bootstrapping(StateValue()))
