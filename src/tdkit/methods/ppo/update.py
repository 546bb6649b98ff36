"""One update: several epochs of Adam on a full rollout. With a torch module, it runs as Python."""

import math
from typing import Any, Final, Self

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import Part, Scratch, kernel
from tdkit.core.random import Random
from tdkit.methods.ppo.advantages import Advantages
from tdkit.methods.ppo.model import PPOModel
from tdkit.methods.ppo.objective import CLIPPED, ENTROPY, KL, LOSS, Objective
from tdkit.methods.ppo.rollout import Rollout
from tdkit.neural.minibatch.inputs import BatchInputs
from tdkit.neural.minibatch.network import BatchNetwork

_FIRST_SHUFFLE = 2**62  # of the random streams. Those below it are for actions.


@kernel
def shuffle(cells: Ints, random: Random, order: Ints) -> None:
    """Write `cells` into `order`, in a random order."""
    for i in range(len(cells)):
        place = random.below(i + 1)
        order[i] = order[place]
        order[place] = cells[i]


class Update(Part):
    actor: Final[BatchNetwork]
    critic: Final[BatchNetwork]
    inputs: Final[BatchInputs]
    advantages: Final[Advantages]
    objective: Final[Objective]
    random: Final[Random]
    seed: Final[int]
    epochs: Final[int]
    batch_size: Final[int]
    max_grad_norm: Final[float]
    order: Scratch
    table: Scratch
    actor_slopes: Scratch
    critic_slopes: Scratch

    @classmethod
    def of(cls, model: PPOModel, rollout: Rollout, options: dict[str, Any]) -> Self:
        cells, rows = rollout.real.size, model.actor.rows
        advantages = Advantages(
            rollout=rollout,
            scale=model.scale,
            gamma=options["gamma"],
            lam=options["lam"],
            normalize=options["normalize"],
            real=np.zeros(cells, np.int64),
            stops=np.zeros(cells, np.int64),
            stopped=np.zeros(cells, bool),
            values=np.zeros(cells),
            next_values=np.zeros(cells),
            advantages=np.zeros(cells),
            targets=np.zeros(cells),
        )
        objective = Objective(
            distribution=model.distribution,
            clip=options["clip"],
            entropy=0.0,
            value_weight=options["value_weight"],
            rollout=rollout,
            advantages=np.zeros(cells, np.float32),
            targets=np.zeros(cells, np.float32),
            picked=model.distribution.logs.repeat(3, axis=0),
            sums=np.zeros(4),
        )
        return cls(
            actor=model.actor,
            critic=model.critic,
            inputs=model.observer.inputs,
            advantages=advantages,
            objective=objective,
            random=Random(),
            seed=options["seed"],
            epochs=options["epochs"],
            batch_size=options["batch_size"],
            max_grad_norm=options["max_grad_norm"],
            order=np.zeros(cells, np.int64),
            table=model.observer.table(rows),
            actor_slopes=np.zeros((rows, model.actor.outputs), np.float32),
            critic_slopes=np.zeros((rows, 1), np.float32),
        )

    @kernel
    def prepare(self, present: Array, reached: Array) -> int:
        """Fix what the loss compares with. Return the count of gradient steps to take.

        The arrays are the rollout's, with a row for each cell.
        """
        advantages, rows = self.advantages, len(self.table)
        advantages.list_cells()
        real, stops = advantages.real[: advantages.real_count], advantages.stops[: advantages.stop_count]
        if len(real) == 0:
            return 0
        for start in range(0, len(real), rows):
            picks = real[start : start + rows]
            advantages.note_values(
                self.critic.predict(self._gather(present, picks)), picks, advantages.values
            )
        for start in range(0, len(stops), rows):
            picks = stops[start : start + rows]
            advantages.note_values(
                self.critic.predict(self._gather(reached, picks)), picks, advantages.next_values
            )
        self.random.seed(self.seed, _FIRST_SHUFFLE + advantages.scale.updates)
        advantages.estimate()
        advantages.standardise(self.objective)
        self.objective.sums[:] = 0.0
        return self.epochs * self._minibatches()

    @kernel
    def descend(
        self, present: Array, masks: Bools, actions: Array, alpha: float, first: int, last: int
    ) -> bool:
        """Take the gradient steps from `first` up to `last`. Return whether every gradient was finite."""
        cells, minibatches = self.advantages.real_count, self._minibatches()
        size, longer = divmod(cells, minibatches)  # so many minibatches are one step longer than the rest
        for number in range(first, last):
            epoch, minibatch = divmod(number, minibatches)
            if minibatch == 0:
                shuffle(self.advantages.real[:cells], self.random, self.order)
            start = minibatch * size + min(minibatch, longer)
            picks = self.order[start : start + size + (minibatch < longer)]
            self._add_gradient(present, masks, actions, picks, epoch == self.epochs - 1)
            if not self._step(alpha):
                return False
        return True

    def _add_gradient(
        self, present: Array, masks: Bools, actions: Array, minibatch: Ints, measured: bool
    ) -> None:
        share = 1.0 / len(minibatch)
        for start in range(0, len(minibatch), len(self.table)):
            picks = minibatch[start : start + len(self.table)]
            table, slopes = self._gather(present, picks), self.actor_slopes[: len(picks)]
            self.objective.actor_slopes(self.actor.forward(table), masks, actions, picks, share, slopes)
            self.actor.backward(slopes)
            outputs, slopes = self.critic.forward(table), self.critic_slopes[: len(picks)]
            self.objective.critic_slopes(outputs, picks, share, slopes)
            if measured:
                self.objective.measure(outputs, picks)
            self.critic.backward(slopes)

    def _step(self, alpha: float) -> bool:
        """The gradient is shortened as one vector, over all that is learned."""
        spreads = self.objective.distribution.parameters
        length = math.sqrt(
            self.actor.squared_gradient() + self.critic.squared_gradient() + spreads.squared_gradient()
        )
        if not math.isfinite(length):
            return False
        scale = self.max_grad_norm / max(length, self.max_grad_norm)
        self.actor.step(alpha, scale)
        self.critic.step(alpha, scale)
        spreads.step(alpha, scale)
        return True

    def _gather(self, rows: Array, picks: Ints) -> Array:
        self.inputs.gather(rows, picks, self.table)
        return self.table[: len(picks)]

    def _minibatches(self) -> int:
        return (self.advantages.real_count + self.batch_size - 1) // self.batch_size

    def diagnostics(self) -> dict[str, float]:
        """Means over the last epoch. Python only."""
        means: Floats = self.objective.sums / self.advantages.real_count
        return {
            "loss": float(means[LOSS]),
            "entropy": float(means[ENTROPY]),
            "kl": float(means[KL]),
            "clipped": float(means[CLIPPED]),
            "explained_variance": self.advantages.explained_variance,
        }
