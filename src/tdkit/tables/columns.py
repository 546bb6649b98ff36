"""A column of a table, as an array of one of a few kinds."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tdkit.core.arrays import Array, Bools
from tdkit.tables.labels import as_label

NO_LABELS = np.empty(0, object)
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")  # text that an integer spells in exactly the same way


class Column(NamedTuple):
    """The values of a column.

    Of the kinds "number", "boolean" and "date" (in seconds) they are floats, NaN where missing. Of the kind
    "text" they are indices into `labels`, -1 where missing. Ids are text or, where that loses nothing, of the
    kind "integer".
    """

    kind: str
    values: Array
    labels: Array = NO_LABELS

    def take(self, rows: Any) -> "Column":
        """The column at these rows: indices, a mask or a slice."""
        return Column(self.kind, self.values[rows], self.labels)

    def given(self) -> Bools:
        """Which rows have a value."""
        return np.asarray(self.values >= 0 if self.kind == "text" else ~np.isnan(self.values))

    def blank(self, rows: int) -> "Column":
        """A column of the same kind, with so many rows and no values."""
        return Column(self.kind, np.full(rows, -1 if self.kind == "text" else np.nan))

    def trimmed(self) -> "Column":
        """Without the labels that no row uses."""
        if self.kind != "text":
            return self
        used, codes = np.unique(self.values, return_inverse=True)
        return Column("text", codes - (used < 0).sum(), self.labels[used[used >= 0]])

    def plain(self) -> Array:
        """The values, for a frame that the user gets."""
        if self.kind == "date":
            return np.round(self.values * 1e6).astype("M8[us]")
        return np.append(self.labels, [None])[self.values] if self.kind == "text" else self.values

    def shown(self, row: int) -> Any:
        """One value, for a message or a report."""
        value = self.values[row].item()
        if self.kind == "text":
            return self.labels[value] if value >= 0 else None
        if self.kind == "date" and value == value:
            return str(np.datetime64(round(value * 1e6), "us")).removesuffix(".000000").split("T00:00:00")[0]
        return int(value) if float(value).is_integer() else value

    def hashes(self) -> Array:
        """64 bits for each id, the same whether it came as 7 or as "7"."""
        if self.kind == "integer":
            return np.asarray(pd.util.hash_array(self.values))
        hashes = pd.util.hash_array(self.labels, categorize=False)
        whole = np.array([WHOLE.fullmatch(label) is not None for label in self.labels], bool)
        hashes[whole] = pd.util.hash_array(self.labels[whole].astype(np.int64))
        return np.asarray(hashes[self.values])


def joined(columns: Sequence[Column]) -> Column:
    """The columns' rows, one column after another. If any is text, so is the result."""
    if all(column.kind != "text" for column in columns):
        return Column(columns[-1].kind, np.concatenate([column.values for column in columns]))
    texts = [column if column.kind == "text" else text_column(pd.Series(column.values)) for column in columns]
    codes, labels = pd.factorize(np.concatenate([text.labels for text in texts]), sort=True)
    ends = np.cumsum([len(text.labels) for text in texts])
    values = [
        np.append(own_codes, -1)[text.values]
        for own_codes, text in zip(np.split(codes, ends[:-1]), texts, strict=True)
    ]
    return Column("text", np.concatenate(values), labels)


def text_column(series: Any, canonical: Callable[[Any], str] = as_label) -> Column:
    """A pandas Series of any type as text, with its labels in sorted order."""
    codes, distinct = pd.factorize(series)
    if series.dtype == np.float32:  # or 0.1 would be 0.10000000149
        distinct = distinct.astype(str).astype(float)
    words = np.array([canonical(value) or None for value in distinct.tolist()], object)
    merged, labels = pd.factorize(words, sort=True)
    return Column("text", np.append(merged, -1)[codes], labels)
