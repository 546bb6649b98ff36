"""SAC's update, which is the same for every kind of network."""

import math
from typing import Final

from tdkit.core.arrays import Array
from tdkit.core.compiler import Part, outlined
from tdkit.engine.rules.base import Moment, Rule
from tdkit.methods.sac.losses import SoftLosses
from tdkit.methods.sac.steering import Controls
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.replay import Pacing

_FIRST_WEIGHT = 0.02
"""In the critics' unit, where a step's reward is about 0.1."""


class Critic(Part):
    network: Final[BatchNetwork]
    target: Final[BatchNetwork]
    tau: Final[float]

    @outlined
    def fit(self, losses: SoftLosses, slopes: Array, alpha: float) -> float:
        """Take a step toward the goals, and return the mean squared error before it."""
        loss: float = losses.differentiate_critic(self.network.forward(losses.pairs), slopes)
        if math.isfinite(loss):
            self.network.backward(slopes)
            self.network.step(alpha, 1.0)
            self.target.follow(self.network, self.tau)
        return loss

    def rescale(self, factor: float) -> None:
        self.network.rescale(factor, 0.0)
        self.target.rescale(factor, 0.0)


class SoftActorCritic(Rule):
    """Its `weights` are unused: the policy holds the actor."""

    actor: Final[BatchNetwork]
    averaged: Final[BatchNetwork]
    first: Final[Critic]
    second: Final[Critic]
    controls: Controls
    losses: SoftLosses
    pacing: Pacing
    tuned: Final[bool]  # is the entropy's weight learned?
    given_weight: Final[float]  # if not, in the rewards' unit
    log_weight: float = math.log(_FIRST_WEIGHT)
    loss: float = 0.0
    entropy: float = 0.0

    def weight(self) -> float:
        """The entropy's, in the critics' unit."""
        return math.exp(self.log_weight) if self.tuned else self.given_weight / self.losses.scale.unit

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        """It finds no TD error for the step itself, and returns 0 or, if learning has diverged, NaN."""
        self.losses.batches.keep(now.x, self.controls.squashed, reward, terminated, after.x, after.mask)
        factor = self.losses.scale.notice(reward)
        if factor != 1.0 and self.pacing.updates > 0:
            self.first.rescale(factor)
            self.second.rescale(factor)
        return math.nan if self.pacing.due() and not self.train() else 0.0

    @outlined
    def train(self) -> bool:
        """One gradient step for the critics, the actor and the entropy's weight. Is all still finite?"""
        alpha, weight = self.pacing.next_alpha(), self.weight()
        self.losses.batches.draw()
        loss = self.fit_critics(alpha, weight)
        if not math.isfinite(loss):
            return False
        entropy = self.improve_actor(alpha, weight)
        self.pacing.average(self.averaged, self.actor)
        # The entropy sought is -1 for each coordinate of the action (Haarnoja et al. 2018).
        self.log_weight += alpha * (-1.0 - entropy / len(self.controls.squashed))
        self.loss = self.pacing.report(self.loss, loss)
        self.entropy = self.pacing.report(self.entropy, entropy)
        return math.isfinite(entropy)

    def fit_critics(self, alpha: float, weight: float) -> float:
        losses, later = self.losses, self.losses.batches.later
        losses.pair_drawn(later, self.actor.predict(later))
        losses.set_goals(
            self.first.target.predict(losses.pairs), self.second.target.predict(losses.pairs), weight
        )
        losses.pair_logged()
        first = self.first.fit(losses, losses.first_slopes, alpha)
        return 0.5 * (first + self.second.fit(losses, losses.second_slopes, alpha))

    def improve_actor(self, alpha: float, weight: float) -> float:
        """Return the policy's entropy."""
        losses, first, second = self.losses, self.first.network, self.second.network
        outputs = self.actor.forward(losses.batches.now)
        entropy: float = losses.pair_drawn(losses.batches.now, outputs)
        losses.favour_lower(first.forward(losses.pairs), second.forward(losses.pairs))
        first.input_slopes(losses.first_slopes, losses.by_first)
        second.input_slopes(losses.second_slopes, losses.by_second)
        losses.differentiate_actor(outputs, weight)
        self.actor.backward(losses.actor_slopes)
        self.actor.step(alpha, 1.0)
        return entropy

    def finish(self, terminated: bool, last: Moment) -> float:
        self.losses.batches.buffer.end_episode()
        self.losses.scale.returned = 0.0
        return 0.0
