"""A batch of actions from the policy, with their chances. Blocks make it six times as quick as a loop."""

import math

import numpy as np

from tdkit.core.arrays import Array
from tdkit.core.compiler import Part, Scratch
from tdkit.core.compiler.blocks import LANES, BlockShape, exp, if_above, if_below, load, log, root, store
from tdkit.core.random import Random
from tdkit.methods.sac.steering import NARROWEST, WIDEST
from tdkit.neural.minibatch.perceptron import rounded_up

_STRIP = BlockShape(1, wide=False)
_LOG_CONSTANT = 0.5 * math.log(2.0 * math.pi) + math.log(4.0)
_NEAREST = 1e-30  # to the middle of the disc, so that a point's square is a normal float32


class Draws(Part):
    """Each table has a row for each coordinate of the action, and a column for each step, with padding."""

    means: Scratch
    log_spreads: Scratch
    squares: Scratch  # the squared distances of the points that `noise` is made from
    noise: Scratch  # standard normal
    deviations: Scratch  # the same, times the spreads
    actions: Scratch  # tanh(mean + deviation)
    log_chances: Scratch

    @classmethod
    def sized(cls, coordinates: int, steps: int) -> "Draws":
        shape = coordinates, rounded_up(steps, LANES)
        return cls(*(np.zeros(shape, np.float32) for _ in cls._fields))

    def draw(self, outputs: Array, random: Random) -> None:
        """Given the actor's outputs for each step."""
        coordinates, columns = self.means.shape
        for i in range(coordinates):
            for step in range(len(outputs)):
                self.means[i, step], self.log_spreads[i, step] = (
                    outputs[step, i],
                    outputs[step, coordinates + i],
                )
            self._draw_noise(i, random)
            for column in range(0, columns, LANES):
                self._squash(i, column)

    def _draw_noise(self, i: int, random: Random) -> None:
        """Marsaglia's polar method: a point in the unit disc gives two normal numbers."""
        noise, squares, column = self.noise, self.squares, 0
        while column < noise.shape[1]:
            x, y = random.between(-1.0, 1.0), random.between(-1.0, 1.0)
            square = x * x + y * y
            noise[i, column], noise[i, column + 1] = x, y
            squares[i, column] = squares[i, column + 1] = square
            column += 2 if _NEAREST < square < 1.0 else 0
        for column in range(0, noise.shape[1], LANES):
            block = load(squares, i, column, _STRIP)
            store(noise, i, column, load(noise, i, column, _STRIP) * root(-2.0 * log(block) / block))

    def _squash(self, i: int, column: int) -> None:
        noise, log_spread = load(self.noise, i, column, _STRIP), load(self.log_spreads, i, column, _STRIP)
        log_spread = if_above(
            log_spread, WIDEST, WIDEST, if_below(log_spread, NARROWEST, NARROWEST, log_spread)
        )
        deviation = exp(log_spread) * noise
        drawn = load(self.means, i, column, _STRIP) + deviation
        size = if_below(drawn, 0.0, 0.0 - drawn, drawn)
        # Both tanh and log(1 - tanh²) follow from this, and keep their digits where tanh is near 1.
        tail = exp(-2.0 * size)
        squashed, squashing = (1.0 - tail) / (1.0 + tail), 2.0 * (size + log(1.0 + tail))
        store(self.deviations, i, column, deviation)
        store(self.actions, i, column, if_below(drawn, 0.0, 0.0 - squashed, squashed))
        store(self.log_chances, i, column, squashing - 0.5 * noise * noise - log_spread - _LOG_CONSTANT)
