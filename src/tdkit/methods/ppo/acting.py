"""Filling a rollout. On twins with hidden sizes this runs compiled, and otherwise as Python."""

import math
from typing import Final

from tdkit.core.arrays import Array, Ints
from tdkit.core.compiler import Part, Scratch, kernel
from tdkit.core.random import Random
from tdkit.methods.ppo.board import Streams
from tdkit.methods.ppo.distributions import Distribution
from tdkit.methods.ppo.rollout import Rollout
from tdkit.neural.minibatch.network import BatchNetwork

DIVERGED, FAULTY = 1, 2


class Chooser(Part):
    """Turns the actor's outputs into the rollout's next actions. It stays compiled under a torch module."""

    distribution: Final[Distribution]
    rollout: Final[Rollout]
    explore: Final[bool]
    seed: Final[int]
    random: Final[Random]
    noise: Scratch
    earlier: int = 0  # cells in the rollouts before this one

    @kernel
    def choose(self, outputs: Array, rows: Ints) -> bool:
        """Return whether the outputs are finite."""
        rollout, total = self.rollout, 0.0
        for i in range(len(rows)):
            for output in outputs[i]:
                total += output
            if self.explore:
                self.draw_noise(rollout.filled * rollout.real.shape[1] + rows[i])
            action = rollout.actions[rollout.filled, rows[i]]
            self.distribution.choose(outputs[i], rollout.board.masks[rows[i]], self.noise, action)
        if self.explore:
            self.note_logs(outputs, rollout.filled, rows)
        return math.isfinite(total)

    @kernel
    def note_logs(self, outputs: Array, time: int, rows: Ints) -> None:
        rollout = self.rollout
        self.distribution.judge(outputs, rollout.masks[time], rollout.actions[time], rows)
        for i in range(len(rows)):
            rollout.logs[time * rollout.real.shape[1] + rows[i]] = self.distribution.logs[0, i]

    def draw_noise(self, cell: int) -> None:
        """Each cell has a random stream of its own, so there is no state to save."""
        self.random.seed(self.seed, self.earlier + cell)
        self.distribution.draw_noise(self.random, self.noise)


class Actor(Part):
    network: Final[BatchNetwork]
    chooser: Final[Chooser]
    rows: Final[Ints]  # 0, 1, 2 and so on, for each stream
    table: Scratch
    running: bool = False  # do the streams stand where the rollout left them?

    @kernel
    def act(self) -> bool:
        """Choose each stream's action. Return whether the network's outputs are finite."""
        rollout, finite = self.chooser.rollout, True
        rollout.note_start()
        for start in range(0, len(self.rows), len(self.table)):
            rows = self.rows[start : start + len(self.table)]
            rollout.board.inputs.gather(rollout.board.present, rows, self.table)
            finite &= self.chooser.choose(self.network.predict(self.table[: len(rows)]), rows)
        return finite

    def recall_logs(self) -> None:
        """For a rollout that was loaded. The batches are those of `act`, and so is the rounding."""
        rollout = self.chooser.rollout
        for time in range(rollout.filled):
            for start in range(0, len(self.rows), len(self.table)):
                rows = self.rows[start : start + len(self.table)]
                rollout.board.inputs.gather(rollout.present[time], rows, self.table)
                self.chooser.note_logs(self.network.predict(self.table[: len(rows)]), time, rows)


@kernel
def collect(actor: Actor, streams: Streams, times: int, episodes: int) -> int:
    """Step the streams so many times, or until so many episodes end. Return 0, DIVERGED or FAULTY."""
    rollout = actor.chooser.rollout
    for _ in range(times):
        if not actor.act():
            return DIVERGED
        actor.running = False  # in case an environment raises, or Ctrl-C comes
        if not streams.step(rollout.actions[rollout.filled]):
            return FAULTY
        episodes -= rollout.note_result()
        actor.running = True
        if episodes <= 0:
            break
    return 0
