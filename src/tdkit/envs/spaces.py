"""Gymnasium's spaces as the engine sees them: a row number, or a flat vector of float64."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints

UNBOUNDED = 1e30
"""A bound beyond this is no bound: some spaces give float32's largest number in place of infinity."""
_LARGEST_GRID = 2**20  # elements of a Box of whole numbers, beyond which it is taken for an image
_MOST_ROWS = 2**62  # that an int64 can safely number
_SHORT = 24  # coordinates, below which Python sums a vector faster than NumPy


@dataclass(frozen=True)
class Spaces:
    """Stands in for an environment when you supply the experience. `n` means `Discrete(n)`."""

    observations: Any
    actions: Any = None

    def __post_init__(self) -> None:
        for name in ("observations", "actions"):
            space = getattr(self, name)
            if not isinstance(space, spaces.Space) and (space is not None or name == "observations"):
                if not isinstance(space, numbers.Integral):
                    raise TypeError(
                        f"{name} must be a Gymnasium space or a count, not {checks.show.repr(space)}"
                    )
                object.__setattr__(self, name, spaces.Discrete(checks.integer(name, space, 1)))


def _children(space: Any) -> dict[Any, Any] | None:
    """The spaces within a Tuple or a Dict, by key. None for any other space."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else None


def _axes(space: Any) -> list[tuple[int, int]] | None:
    """The start and length of each whole-numbered coordinate, or None if the space is not made of such."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    if isinstance(space, spaces.MultiBinary):
        return [(0, 2)] * math.prod(space.shape)
    if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind in "iub":
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return [(int(low), high - low + 1) for low, high in bounds]
    found = [_axes(child) for child in (_children(space) or {}).values()]
    return [axis for axes in found for axis in axes or []] if found and all(found) else None


def _flatten(space: Any, value: Any) -> list[Any]:
    """The numbers in one element of a space. Raises ValueError if it has another form."""
    children = _children(space)
    if children is None:
        array = np.asarray(value)
        if array.shape != space.shape:
            raise ValueError
        return list(array.ravel().tolist())
    if len(value) != len(children):
        raise ValueError
    return [number for key, child in children.items() for number in _flatten(child, value[key])]


def _flatten_many(name: str, space: Any, values: Any) -> Array:
    """A batch as [rows, coordinates]: an array, a list of observations or a dict of columns."""
    children = _children(space)
    if children is None:
        array = checks.numeric(name, values, None)
        if array.shape[:1] == (0,):
            return np.zeros((0, math.prod(space.shape)), array.dtype)
        if array.ndim == 0 or array.shape[1:] != space.shape:
            wanted = ", ".join(["rows", *map(str, space.shape)])
            raise ValueError(f"{name} must have shape [{wanted}] for {space}, not {list(array.shape)}")
        return array.reshape(len(array), -1)
    if hasattr(values, "columns") and isinstance(space, spaces.Dict):  # a data frame, read by name
        values = {key: values[key] for key in values.columns}
    elif hasattr(values, "columns"):
        values = np.asarray(values)
    try:
        if isinstance(values, Mapping):
            columns = [values[key] for key in children]
        elif isinstance(values, np.ndarray) and values.shape[1:] == (len(children),):
            columns = list(values.T)
        elif all(len(value) == len(children) for value in values):
            columns = [[value[key] for value in values] for key in children]
        else:
            raise TypeError
    except (LookupError, TypeError):
        raise ValueError(f"{name} must hold one element of {space} in each row") from None
    return np.hstack([_flatten_many(name, *pair) for pair in zip(children.values(), columns, strict=True)])


def _unflatten(space: Any, numbers: list[Any]) -> Any:
    """Take one element of `space` off the front of `numbers`."""
    children = _children(space)
    if children is not None:
        values = {key: _unflatten(child, numbers) for key, child in children.items()}
        return values if isinstance(space, spaces.Dict) else tuple(values.values())
    if isinstance(space, spaces.Discrete):
        return int(numbers.pop(0))
    count = math.prod(space.shape)
    taken = numbers[:count]
    del numbers[:count]
    return np.array(taken, space.dtype).reshape(space.shape)


def array_form(space: Any) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type and shape of an element as one array. A Tuple's or a Dict's numbers are laid end to end."""
    children = _children(space)
    if children is None:
        return np.dtype(space.dtype), tuple(space.shape)
    dtypes, shapes = zip(*map(array_form, children.values()), strict=True)
    return np.result_type(*dtypes), (sum(map(math.prod, shapes)),)


def unflatten_many(space: Any, table: Array) -> Any:
    """From `[rows, coordinates]` to an array of elements, or a list of them for a Tuple or a Dict."""
    if _children(space) is None:
        return table.astype(space.dtype).reshape(-1, *space.shape)
    return [_unflatten(space, numbers) for numbers in table.tolist()]


class Finite:
    """A space of whole numbers, with its elements numbered from 0 in row-major order."""

    def __init__(self, space: Any, axes: list[tuple[int, int]]) -> None:
        self.space, self._axes = space, axes
        self.size = math.prod(length for _, length in axes)
        self.low, lengths = np.array(axes, float).T
        self.high = self.low + lengths - 1
        self.plain = isinstance(space, spaces.Discrete) and axes[0][0] == 0  # an element is its own number

    def blank(self) -> int:
        """A stand-in for an observation that is never used."""
        return 0

    def encode(self, value: Any, name: str = "observation") -> int:
        """An element's row. Refuses a value that is outside the space."""
        if self.plain and type(value) in (int, np.int64) and 0 <= value < self.size:
            return int(value)
        try:
            row = 0
            for number, (start, length) in zip(_flatten(self.space, value), self._axes, strict=True):
                if number != int(number) or not start <= number < start + length:
                    raise ValueError
                row = row * length + int(number) - start
        except (LookupError, OverflowError, TypeError, ValueError):
            raise ValueError(f"{name} {checks.show.repr(value)} is outside its space, {self.space}") from None
        return row

    def encode_many(
        self, values: Any, name: str = "observations", unused: Bools | None = None, invalid: int = 0
    ) -> Ints:
        """The rows of a batch. Entries that are `unused` may be outside the space, and get `invalid`."""
        ready = self.plain and type(values) is np.ndarray and values.dtype == np.int64 and values.ndim == 1
        if ready and len(values):
            rows: Any = np.ascontiguousarray(values)
            highest = rows.view(np.uint64).argmax()  # negative ones look huge; `max` takes longer to start
            if 0 <= rows[highest] < self.size:
                return np.asarray(rows)
        table = _flatten_many(name, self.space, values)
        if unused is not None:
            checks.shaped(name, table, (len(unused), table.shape[1]))
        rows = None
        outside: Any = None
        for column, (start, length) in zip(table.T, self._axes, strict=True):
            whole = column.dtype.kind != "f"
            if len(column) and not (whole and start <= column.min() and column.max() < start + length):
                good = (column >= start) & (column < start + length) & (column == np.floor(column))
                checks.require(name, column, good if unused is None else good | unused, f"in {self.space}")
                column = np.where(good, column, start)
                outside = ~good if outside is None else outside | ~good
            index = np.ascontiguousarray(column, np.int64)
            index = index - start if start else index
            rows = index if rows is None else rows * length + index
        return np.asarray(rows if outside is None else np.where(outside, invalid, rows))

    def elements(self, values: Any, name: str, unused: Bools | None = None) -> list[Any]:
        """A batch, in any form, as a list of elements of the space."""
        return [self.decode(row) for row in self.encode_many(values, name, unused).tolist()]

    def decode(self, row: int) -> Any:
        """The element that has this row."""
        if self.plain:
            return row
        numbers: list[int] = []
        for start, length in reversed(self._axes):
            row, offset = divmod(row, length)
            numbers.insert(0, start + offset)
        return _unflatten(self.space, numbers)

    def decode_many(self, rows: Ints) -> Any:
        """The elements that have these rows, as `unflatten_many` gives them."""
        if self.plain:
            return rows
        starts, lengths = zip(*self._axes, strict=True)
        return unflatten_many(self.space, np.column_stack(np.unravel_index(rows, lengths)) + starts)


def _bounds(space: Any) -> Floats:
    """The lowest and highest value of each coordinate. Raises TypeError if the space has none."""
    if isinstance(space, spaces.Box):
        return np.array([space.low.ravel(), space.high.ravel()], float)
    if axes := _axes(space):
        return np.array([(start, start + length - 1) for start, length in axes], float).T
    if children := _children(space):
        return np.hstack([_bounds(child) for child in children.values()])
    raise TypeError


class Vector:
    """A Box, or a mixture of spaces, as a flat vector. Elements must be finite, but may exceed the bounds."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.low, self.high = _bounds(space)
        self.size = len(self.low)
        self._flat = isinstance(space, spaces.Box) and len(space.shape) == 1

    def blank(self) -> Floats:
        """A stand-in for an observation that is never used."""
        return np.zeros(self.size)

    def encode(self, value: Any, name: str = "observation") -> Floats:
        """An element as a flat float64 array. Refuses another shape, and numbers that are not finite."""
        vector: Floats | None
        if self._flat and type(value) is np.ndarray and value.dtype.kind == "f" and value.ndim:
            vector = np.ascontiguousarray(value, np.float64)
        else:
            try:
                vector = checks.numeric(name, _flatten(self.space, value))
            except (LookupError, TypeError, ValueError):
                vector = None
        if vector is None or vector.shape != (self.size,):
            raise ValueError(f"{name} {checks.show.repr(value)} does not have the form of {self.space}")
        # The quickest tests, though they can overflow.
        if not math.isfinite(sum(vector.tolist()) if self.size < _SHORT else vector.dot(vector)):
            checks.finite(name, vector)
        return vector

    def encode_many(
        self, values: Any, name: str = "observations", unused: Bools | None = None, check: bool = True
    ) -> Floats:
        """A batch as [rows, coordinates]. Rows must be finite, unless `unused` or `check` is off."""
        table = checks.numeric(name, _flatten_many(name, self.space, values))
        if unused is not None:
            checks.shaped(name, table, (len(unused), self.size))
        if check and not (good := np.isfinite(table)).all():
            checks.require(name, table, good if unused is None else good | unused[:, None], "finite")
        return table

    def elements(self, values: Any, name: str, unused: Bools | None = None) -> list[Any]:
        """A batch, in any form, as a list of elements of the space."""
        if isinstance(self.space, spaces.Box):  # left in their own precision, as single observations are
            return list(checks.numeric(name, values, None))
        return [self.decode(row) for row in np.nan_to_num(self.encode_many(values, name, unused))]

    def decode(self, vector: Floats) -> Any:
        """The element that this vector stands for."""
        return _unflatten(self.space, vector.tolist())


class Opaque:
    """Any other space, such as text or graphs. Only a function can make features of it."""

    def __init__(self, space: Any) -> None:
        self.space = space

    def elements(self, values: Any, name: str, unused: Bools | None = None) -> list[Any]:
        """A batch as a list of elements of the space."""
        return list(values)


def codec(space: Any) -> Finite | Vector | Opaque:
    """How the engine reads a space: as row numbers, as vectors or not at all."""
    axes = _axes(space)
    limit = math.log(_LARGEST_GRID if isinstance(space, spaces.Box) else _MOST_ROWS)
    if axes and sum(math.log(length) for _, length in axes) <= limit:
        return Finite(space, axes)
    try:
        return Vector(space)
    except TypeError:
        return Opaque(space)


def to_plain(space: Any) -> dict[str, Any] | None:
    """A space as JSON and arrays, or None if it is of a kind that cannot be saved."""
    kind = type(space).__name__
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"kind": "MultiDiscrete", "nvec": space.nvec, "start": space.start}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "n": list(space.shape)}
    if isinstance(space, spaces.Box):
        return {"kind": "Box", "low": space.low, "high": space.high, "dtype": str(space.dtype)}
    children = [[key, to_plain(child)] for key, child in (_children(space) or {}).items()]
    if kind in ("Tuple", "Dict") and all(child for _, child in children):
        return {"kind": kind, "children": children}
    return None


def from_plain(plain: dict[str, Any]) -> Any:
    """The reverse of `to_plain`."""
    fields = dict(plain)
    kind = checks.choice(
        "space", fields.pop("kind"), ["Discrete", "MultiDiscrete", "MultiBinary", "Box", "Tuple", "Dict"]
    )
    if kind not in ("Tuple", "Dict"):
        return getattr(spaces, kind)(**fields)
    children = [(key, from_plain(child)) for key, child in fields["children"]]
    return spaces.Dict(children) if kind == "Dict" else spaces.Tuple(child for _, child in children)
