"""What a hidden unit does with its sum, and the derivative of that."""

from tdkit.core.compiler import Part
from tdkit.core.compiler.blocks import Block, if_above, if_below

_SATURATED = 6.5


class Activation(Part):
    def apply(self, sums: Block, _: Block) -> Block:
        """The units, from their sums."""
        raise NotImplementedError

    def through(self, slopes: Block, units: Block) -> Block:
        """The slopes by the sums, from those by the units."""
        raise NotImplementedError


class Relu(Activation):
    def apply(self, sums: Block, _: Block) -> Block:
        return if_below(sums, 0.0, 0.0, sums)

    def through(self, slopes: Block, units: Block) -> Block:
        return if_above(units, 0.0, slopes, 0.0)


class Tanh(Activation):
    def apply(self, sums: Block, _: Block) -> Block:
        """A minimax ratio of polynomials, within 5e-6 of tanh. The library's takes one number at a time."""
        x = if_above(sums, _SATURATED, _SATURATED, sums)
        x = if_below(x, -_SATURATED, -_SATURATED, x)
        square = x * x
        above = (11.583959 * square + 737.98478) * square + 6470.0978
        below = ((square + 142.5495) * square + 3044.4461) * square + 6659.5875
        return x * (above / below + 0.028453678)

    def through(self, slopes: Block, units: Block) -> Block:
        return slopes * (1.0 - units * units)
