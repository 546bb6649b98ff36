"""What every table offers, and the tables that are already in memory."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.tables.columns import Column, typed
from tdkit.tables.spelling import Spelling

Columns = dict[str, Column]


def simplified(name: object) -> str:
    """Names that differ only in case, spaces, hyphens and underscores are the same name."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


class OpenTable:
    def __init__(self, names: Sequence[object], spelling: Spelling) -> None:
        self.names, self.spelling = [str(name) for name in names], spelling

    def matches(self, name: str) -> list[int]:
        if name in self.names:
            return [i for i, other in enumerate(self.names) if other == name]
        return [i for i, other in enumerate(self.names) if simplified(other) == simplified(name)]

    def find(self, name: str) -> int:
        matches = self.matches(name)
        if len(matches) > 1:
            raise ValueError(f"The table has {len(matches)} columns called {name!r}. Rename all but one")
        if not matches:
            listed = ", ".join(map(checks.show.repr, self.names[:30])) + ", ..." * (len(self.names) > 30)
            hint = checks.suggestion(name, self.names)
            if self.names[:1] == ["column1"]:
                hint = " It has no header: use the names that follow, or give your own as names (--names)."
            raise ValueError(f"The table has no column {name!r}.{hint} Its columns are {listed}")
        return matches[0]

    def read(self, wants: Mapping[str, str]) -> Columns:
        """Each named column, as the kind that is wanted of it."""
        raise NotImplementedError

    def as_given(self, name: str, column: Column) -> Any:
        """A column that was read, in a type that joins with the user's own."""
        return column.plain()


class Frame(OpenTable):
    """A pandas, Polars or Arrow frame. `rows` are its rows' positions in the file that it is a part of."""

    def __init__(self, frame: Any, spelling: Spelling, rows: Array | None = None) -> None:
        library = type(frame).__module__.partition(".")[0]
        if library == "polars" and hasattr(frame, "collect"):
            frame = frame.collect()
        self._series: Callable[[int], Any]
        if isinstance(frame, pd.DataFrame):
            names, self._series = frame.columns, lambda i: frame[frame.columns[i]]
        elif library == "polars" and hasattr(frame, "columns"):
            names, self._series = frame.columns, lambda i: _series(frame[:, i], frame.dtypes[i])
        elif library == "pyarrow" and hasattr(frame, "column_names"):
            names, self._series = frame.column_names, lambda i: _series(frame[i], frame[i].type)
        else:
            raise TypeError(
                "table must be a pandas, Polars, Arrow or Dask frame, or a path, not a "
                f"{type(frame).__name__}"
            )
        super().__init__(list(names), spelling)
        self._rows = rows

    def as_given(self, name: str, column: Column) -> Any:
        return self._series(self.find(name)).array

    def where(self, row: int) -> str:
        return f"row {(row if self._rows is None else self._rows[row]) + 1}"

    def read(self, wants: Mapping[str, str]) -> Columns:
        found = {name: self.find(name) for name in wants}
        return {
            name: typed(name, self._series(found[name]), want, self.spelling, self.where)
            for name, want in wants.items()
        }


class DaskFrame(OpenTable):
    """A Dask frame. Only the columns that are read are computed."""

    def __init__(self, frame: Any, spelling: Spelling) -> None:
        super().__init__(list(frame.columns), spelling)
        self._frame = frame

    def select(self, names: Iterable[str]) -> Any:
        """A Dask frame of these columns, in this order."""
        return self._frame[[self._frame.columns[self.find(name)] for name in names]]

    def read(self, wants: Mapping[str, str]) -> Columns:
        return Frame(self.select(wants).compute(), self.spelling).read(wants)


def _series(column: Any, dtype: Any) -> Any:
    if str(dtype).startswith("dictionary"):
        return column.to_pandas()
    categorical = str(dtype).startswith(("Categorical", "Enum"))
    return pd.Series(np.asarray(column), dtype="category" if categorical else None, copy=False)
