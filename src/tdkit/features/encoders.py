"""The compiled side of features.

A feature vector `x` takes one of three forms: an `int` (the one feature that is on), an array of
integers (the features that are on), or an array of floats (every feature's value).
"""

from typing import Any, ClassVar, Final

import numpy as np

from tdkit.core.arrays import Array, Floats, Ints, zeros
from tdkit.core.compiler import Part, Scratch, variants

active = variants(lambda x: (x,), lambda x: x)
"""The features that are on in a sparse `x`."""


class Encoder(Part):
    """Turns an observation into `x`, using a row that the caller provides."""

    sparse: ClassVar[bool] = False
    tabular: ClassVar[bool] = False  # is x an int?
    size: Final[int]

    def encode(self, observation: Any, row: Array) -> Any:
        """The `x` of an observation. It may be a view of `row`."""
        raise NotImplementedError

    def keep(self, x: Any, row: Array) -> None:
        """Store `x` in a row, for `recall`."""
        for i in range(len(x)):
            row[i] = x[i]

    def recall(self, row: Array) -> Any:
        """The `x` that `keep` put in this row."""
        return row

    def width(self) -> int:
        """The length of a row."""
        return self.size

    def rows(self, count: int) -> Array:
        """Blank rows in which to keep `count` feature vectors."""
        return zeros("The features' memory", count, self.width(), dtype=np.int64 if self.sparse else float)

    def holds(self, rows: Array) -> bool:
        """Are these rows safe to recall?"""
        in_range = not self.sparse or bool(((rows >= 0) & (rows < self.size)).all())
        return rows.shape[-1] == self.width() and in_range

    def unit(self) -> Any:
        """Weights that value every state at 1, where the features allow that, and otherwise ones."""
        return 1.0


class Dense(Encoder):
    """Base of real-valued features. Write `fill`."""

    def fill(self, observation: Any, x: Floats) -> None:
        """Write all `size` features into `x`."""
        raise NotImplementedError

    def encode(self, observation: Any, row: Array) -> Any:
        self.fill(observation, row)
        return row


class Single(Encoder):
    """Base of features of which exactly one is on. By default that is the observation's own number."""

    sparse = tabular = True

    def encode(self, observation: Any, row: Array) -> Any:
        return observation

    def keep(self, x: Any, row: Array) -> None:
        row[0] = x

    def recall(self, row: Array) -> Any:
        return row[0]

    def width(self) -> int:
        return 1


class Unravelled(Encoder):
    """Lets an encoder of vectors read a finite space, whose observations arrive as row numbers."""

    inner: Final[Encoder]
    low: Final[Floats]
    lengths: Final[Ints]
    point: Scratch

    @property
    def sparse(self) -> bool:  # type: ignore[override]
        return self.inner.sparse

    def encode(self, observation: int, row: Array) -> Any:
        for axis in range(len(self.lengths) - 1, -1, -1):
            self.point[axis] = self.low[axis] + observation % self.lengths[axis]
            observation //= self.lengths[axis]
        self.keep(self.inner.encode(self.point, row), row)  # x must not be a view of the shared point
        return row

    def width(self) -> int:
        return self.inner.width()

    def unit(self) -> Any:
        return self.inner.unit()
