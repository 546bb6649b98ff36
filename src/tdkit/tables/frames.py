"""What every table offers, and the tables that are already in memory."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tdkit.core import checks
from tdkit.tables.columns import Column
from tdkit.tables.conversion import typed
from tdkit.tables.spelling import Spelling

Columns = dict[str, Column]
SHOWN_NAMES = 30  # in a message


def simplified(name: object) -> str:
    """Names that differ only in case, spaces, hyphens and underscores are the same name."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


class OpenTable:
    """A table whose columns can be read by name. `opening.open_table` makes one."""

    def __init__(self, names: Sequence[object], spelling: Spelling) -> None:
        self.names, self.spelling = [str(name) for name in names], spelling

    def matches(self, name: str) -> list[int]:
        """The positions of the columns with this name or, if there are none, with one like it."""
        if name in self.names:
            return [i for i, other in enumerate(self.names) if other == name]
        return [i for i, other in enumerate(self.names) if simplified(other) == simplified(name)]

    def find(self, name: str) -> int:
        """The position of the one column with this name."""
        matches = self.matches(name)
        if len(matches) > 1:
            raise ValueError(f"The table has {len(matches)} columns called {name!r}. Rename all but one")
        if not matches:
            listed = ", ".join(map(checks.show.repr, self.names[:SHOWN_NAMES]))
            if len(self.names) > SHOWN_NAMES:
                listed += ", ..."
            hint = checks.suggestion(name, self.names)
            if self.names[:1] == ["column1"]:
                hint = " It has no header: use the names that follow, or give your own as names (--names)."
            raise ValueError(f"The table has no column {name!r}.{hint} Its columns are {listed}")
        return matches[0]

    def read(self, wants: Mapping[str, str]) -> Columns:
        """Each named column, as what is wanted of it. That is a kind of `Column`, or one of these:

        - "any": whichever kind its values are.
        - "time": numbers or dates. Numbers such as 20240131 are dates.
        - "id": text or integers, none of them missing.
        - "flag": booleans, among which any other word counts as missing.
        - "vector": lists of numbers, all of one length, as values of [rows, length].
        """
        raise NotImplementedError

    def refuse_margins(self, sequence: str | None, time: str) -> None:
        """Refuse a spreadsheet's row of units or of totals, which would pass for data."""

    def as_given(self, name: str, column: Column) -> Any:
        """A column that was read, in a type that joins with the user's own."""
        return column.plain()


class Frame(OpenTable):
    """A pandas, Polars or Arrow frame."""

    def __init__(self, frame: Any, spelling: Spelling) -> None:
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

    def as_given(self, name: str, column: Column) -> Any:
        return self._series(self.find(name)).array

    def read(self, wants: Mapping[str, str]) -> Columns:
        found = {name: self.find(name) for name in wants}
        return {
            name: typed(name, self._series(found[name]), want, self.spelling, row_name)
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


def row_name(row: int) -> str:
    """A row as messages call it: counted from 1, below the header."""
    return f"row {row + 1}"


def one_value(name: str, value: Any, want: str, spelling: Spelling) -> Column:
    """An option's value, such as a date, read as if it were the only cell of a column."""
    return typed(name, pd.Series([value]), want, spelling, lambda _: "it")


def _series(column: Any, dtype: Any) -> Any:
    if str(dtype).startswith(("dictionary", "extension<pandas")):
        return column.to_pandas()
    categorical = str(dtype).startswith(("Categorical", "Enum"))
    return pd.Series(np.asarray(column), dtype="category" if categorical else None, copy=False)
