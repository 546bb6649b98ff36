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
        above = 1.0 + square * (0.123823054 + square * (2.34849624e-3 + square * 4.27258865e-6))
        below = 1.0 + square * (0.457152357 + square * (2.1405154e-2 + square * 1.5015945e-4))
        return x * above / below

    def through(self, slopes: Block, units: Block) -> Block:
        return slopes * (1.0 - units * units)
