"""PPO's loss, and its slopes by the two networks' outputs. This stays compiled under a torch module.

    ρ = π(a | s) / π_old(a | s)
    loss = value_weight (V - target)² - min(ρ A, clip(ρ, 1 - ε, 1 + ε) A) - entropy H

Each term is a mean over a minibatch. A is the standardised advantage, and V is in the critic's own unit.
"""

from typing import Final

import numpy as np

from tdkit.core.arrays import Array, Bools, Ints
from tdkit.core.compiler import Part, Scratch, kernel
from tdkit.core.compiler.blocks import LANES, exp, if_above, if_below, load, store
from tdkit.methods.ppo.distributions import Distribution
from tdkit.methods.ppo.rollout import Rollout
from tdkit.neural.minibatch.products import NARROW_ROW as ROW

LOSS, ENTROPY, KL, CLIPPED = range(4)


class Objective(Part):
    distribution: Final[Distribution]
    clip: Final[float]
    entropy: float
    value_weight: Final[float]
    rollout: Final[Rollout]
    advantages: Scratch  # this and the next have an entry for each cell of the rollout
    targets: Scratch
    picked: Scratch  # [3, step]: the minibatch's old logs and advantages, and the slopes by its logs
    sums: Scratch  # of LOSS, ENTROPY, KL and CLIPPED, over the steps that were measured

    @kernel
    def actor_slopes(
        self, outputs: Array, masks: Bools, actions: Array, picks: Ints, share: float, slopes: Array
    ) -> None:
        """`share` is one step's weight in the loss."""
        distribution, picked = self.distribution, self.picked
        distribution.judge(outputs, masks, actions, picks)
        for step in range(len(picks)):
            picked[0, step] = self.rollout.logs[np.uint64(picks[step])]
            picked[1, step] = self.advantages[np.uint64(picks[step])]
        for step in range(0, len(picks), LANES):
            ratio = exp(load(distribution.logs, 0, step, ROW) - load(picked, 0, step, ROW))
            advantage = load(picked, 1, step, ROW)
            overshoot = if_above(advantage, 0.0, ratio - 1.0, 1.0 - ratio)
            store(picked, 2, step, if_below(overshoot, self.clip, -share * ratio * advantage, 0.0))
        distribution.write_slopes(picked[2:], -share * self.entropy, slopes)

    @kernel
    def critic_slopes(self, outputs: Array, picks: Ints, share: float, slopes: Array) -> None:
        weight = 2.0 * self.value_weight * share
        for step in range(len(picks)):
            slopes[step, 0] = weight * (outputs[step, 0] - self.targets[np.uint64(picks[step])])

    @kernel
    def measure(self, outputs: Array, picks: Ints) -> None:
        """Add to `sums`, given the critic's outputs for the steps whose slopes were just found."""
        loss = entropy = kl = clipped = 0.0
        for step in range(len(picks)):
            log_ratio, advantage = (
                self.distribution.logs[0, step] - self.picked[0, step],
                self.picked[1, step],
            )
            ratio, error = np.exp(log_ratio), outputs[step, 0] - self.targets[picks[step]]
            bounded = min(max(ratio, 1.0 - self.clip), 1.0 + self.clip)
            loss += self.value_weight * error * error - min(ratio * advantage, bounded * advantage)
            entropy += self.distribution.entropies[0, step]
            kl += ratio - 1.0 - log_ratio  # unbiased, and never negative
            clipped += bounded != ratio
        self.sums[LOSS] += loss - self.entropy * entropy
        self.sums[ENTROPY] += entropy
        self.sums[KL] += kl
        self.sums[CLIPPED] += clipped
