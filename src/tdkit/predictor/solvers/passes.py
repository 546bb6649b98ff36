"""The jobs that are run over each part of a table. Their results add up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.data.census import Census
from tdkit.predictor.data.open_sequences import Tails
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.solvers import least_squares
from tdkit.predictor.solvers.least_squares import LinearModel


def count(sequences: Sequences, carry: None = None) -> tuple[Census, None]:
    """Takes the census."""
    return Census.of(sequences, steps_of(sequences)), None


def keep_tails(encoder: RowEncoder, sequences: Sequences, carry: None = None) -> tuple[list[Tails], None]:
    """Gathers the last rows of the open sequences."""
    return [Tails.of(sequences, steps_of(sequences), encoder)], None


@dataclass(frozen=True)
class Systems:
    """What a pass of a linear fit gives."""

    settled: Floats  # the system of the steps that are known
    opened: Floats  # that of the open ends
    tails: list[Tails]

    def __add__(self, other: "Systems") -> "Systems":
        return Systems(self.settled + other.settled, self.opened + other.opened, self.tails + other.tails)


@dataclass(frozen=True)
class Summing:
    """One pass of a linear fit."""

    encoder: RowEncoder
    model: LinearModel
    lam: float
    remember: bool
    inherited: tuple[Ints, Floats] | None = None
    """Rows, and the traces that an earlier call left for them."""
    completion: Callable[[Floats], Floats] | None = None
    """Gives the value of an open end from its features. Without it, the model bootstraps from itself."""
    trust: float = 1.0
    """The share of its own values at the open ends that it then bootstraps from."""

    def __call__(self, sequences: Sequences, carry: Floats | None = None) -> tuple[Systems, Floats]:
        steps, model, width = steps_of(sequences), self.model, self.encoder.width
        carry = np.zeros(width) if carry is None else carry
        settled, opened = np.zeros((2, model.weights.size, model.weights.size + 1))
        carries, scores = [np.empty((width, 0))], [np.empty((len(model.weights), 0))]
        for rows, x in self.encoder.blocks(sequences, training=True):
            z, u = least_squares.traces(x, steps, self.lam, rows, carry, self._inheritance(rows, x))
            if (at := np.flatnonzero(steps.open[rows])).size:
                carried, scored = -u[:, at], model.weights @ x[:, at]
                opened += self.open_system(x[:, at], carried, scored)
                u[:, at] = 0
                if self.remember:
                    carries.append(carried)
                    scores.append(scored)
            settled += least_squares.system(model, x, u, steps.rewards[:, rows] @ z.T)
        if not self.remember:
            return Systems(settled, opened, []), carry
        tails = Tails.of(sequences, steps, self.encoder, np.hstack(carries), np.hstack(scores))
        return Systems(settled, opened, [tails]), carry

    def open_system(self, x: Floats, carries: Floats, scores: Floats) -> Floats:
        """The part of the system that comes from these open ends."""
        if self.completion is None:
            return self.trust * least_squares.system(self.model, x, -carries, 0.0, scores)
        z = x + self.lam * carries
        return least_squares.system(self.model, x, z - carries, self.completion(x) @ z.T, scores)

    def _inheritance(self, rows: slice, x: Floats) -> Floats | None:
        if self.inherited is None:
            return None
        resumed, traces = self.inherited
        here, out = slice(*np.searchsorted(resumed, [rows.start, rows.stop])), np.zeros_like(x)
        out[:, resumed[here] - rows.start] = traces[:, here]
        return out
