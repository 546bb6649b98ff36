"""The jobs that are run over each part of a table. Their results add up."""

from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.data.census import Census
from tdkit.predictor.data.open_sequences import Tails
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.solvers import least_squares
from tdkit.predictor.solvers.least_squares import Linear


def count(sequences: Sequences, carry: None = None) -> tuple[Census, None]:
    return Census.of(sequences, steps_of(sequences)), None


@dataclass(frozen=True)
class Sums:
    whole: Floats  # the system of every row
    open: Floats  # the part of it that bootstraps from open ends, which changes when they go on
    endings: Floats  # the part of it that `Steps.excess` discounts
    quiet: Floats  # for that: the weight of the rows that have a next row, and of the open ends
    tails: list[Tails]

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


@dataclass(frozen=True)
class Summing:
    """One pass of a linear fit. `inherited` are rows, and the traces that an earlier call left for them."""

    encoder: RowEncoder
    model: Linear
    lam: float
    remember: bool
    inherited: tuple[Ints, Floats] | None = None

    def __call__(self, sequences: Sequences, carry: Floats | None = None) -> tuple[Sums, Floats]:
        steps, model, width = steps_of(sequences), self.model, self.encoder.width
        carry = np.zeros(width) if carry is None else carry
        whole, opened, endings = np.zeros((3, model.weights.size, model.weights.size + 1))
        quiet, carries = np.zeros(2), [np.empty((width, 0))]
        for rows, x in self.encoder.blocks(sequences, training=True):
            z, u = least_squares.traces(x, steps, self.lam, rows, carry, self._inheritance(rows, x))
            whole += least_squares.system(model, x, u, steps.rewards[:, rows] @ z.T)
            if (at := np.flatnonzero(steps.open[rows])).size:
                opened += least_squares.system(model, x[:, at], u[:, at], 0.0)
                carries += [-u[:, at]] if self.remember else []
            if steps.events:
                quiet += z[0] @ (steps.known[rows] & ~steps.last[rows]), z[0] @ steps.open[rows]
                at = np.flatnonzero(steps.ends[rows])
                endings += least_squares.system(model, x[:, at], z[:, at], 0.0)
        tails = [Tails.of(sequences, steps, np.hstack(carries), self.encoder.lags)] if self.remember else []
        return Sums(whole, opened, endings, quiet, tails), carry

    def _inheritance(self, rows: slice, x: Floats) -> Floats | None:
        if self.inherited is None:
            return None
        heirs, traces = self.inherited
        here, out = slice(*np.searchsorted(heirs, [rows.start, rows.stop])), np.zeros_like(x)
        out[:, heirs[here] - rows.start] = traces[:, here]
        return out
