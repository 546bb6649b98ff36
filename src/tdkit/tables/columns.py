"""A typed column, and how a pandas Series becomes one."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tdkit.core.arrays import Array, Bools
from tdkit.tables.spelling import NO_LABEL, TRUTH, Spelling, interpret

NO_LABELS = np.empty(0, object)
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")  # text that an integer spells in exactly the same way


class Column(NamedTuple):
    """Numbers, booleans and dates (in seconds) are floats, NaN where missing. Text is an index into `labels`,
    -1 where missing. Ids are text or, when nothing is lost by it, of the kind "integer"."""

    kind: str
    values: Array
    labels: Array = NO_LABELS

    def take(self, rows: Any) -> "Column":
        return Column(self.kind, self.values[rows], self.labels)

    def given(self) -> Bools:
        return np.asarray(self.values >= 0 if self.kind == "text" else ~np.isnan(self.values))

    def blank(self, rows: int) -> "Column":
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
        whole = np.array([_WHOLE.fullmatch(label) is not None for label in self.labels], bool)
        hashes[whole] = pd.util.hash_array(self.labels[whole].astype(np.int64))
        return np.asarray(hashes[self.values])


def joined(columns: Sequence[Column]) -> Column:
    """One after another."""
    if all(column.kind != "text" for column in columns):
        return Column(columns[-1].kind, np.concatenate([column.values for column in columns]))
    texts = [column if column.kind == "text" else _text(pd.Series(column.values)) for column in columns]
    codes, labels = pd.factorize(np.concatenate([text.labels for text in texts]), sort=True)
    ends = np.cumsum([len(text.labels) for text in texts])
    own_codes = (np.append(part, -1) for part in np.split(codes, ends[:-1]))
    return Column(
        "text", np.concatenate([c[t.values] for c, t in zip(own_codes, texts, strict=True)]), labels
    )


def typed(name: str, series: Any, want: str, spelling: Spelling, where: Callable[[int], str]) -> Column:
    """`want` is a kind, or "id", or "any" for whatever the values are, or "time" for numbers or dates, or
    "flag" for booleans among which another word is an unseen level."""
    if series.dtype == object and len(series) and isinstance(series.iloc[0], list | dict | set | np.ndarray):
        raise ValueError(f"Column {name!r} holds lists or records. Drop it, or spread it over plain columns")
    if want == "id":
        return _ids(name, series, where)
    if want == "text" or (want == "any" and isinstance(series.dtype, pd.CategoricalDtype)):
        column = _text(series)
        if want == "text" or not set(map(str.lower, column.labels)) <= {*TRUTH, "0", "1"}:
            return _labels(column, spelling)
    if want == "flag":
        return _native(series, spelling) or _flags(_text(series))
    column = _native(series, spelling) or _parsed(name, _text(series), spelling, where, want != "any")
    if want in ("time", "date") and column.kind == "number":
        column = _compact_dates(column)
    if want not in ("any", "time") and (want == "date") != (column.kind == "date") and column.given().any():
        raise ValueError(f"Column {name!r} should hold {want}s, but it holds {column.kind}s")
    return column


def _native(series: Any, spelling: Spelling) -> Column | None:
    series = series.dt.to_timestamp() if isinstance(series.dtype, pd.PeriodDtype) else series
    kind = series.dtype.kind
    if kind == "M":
        moments = series.dt.tz_convert(None) if series.dt.tz else series
        return Column("date", (moments.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    if kind == "m":
        return Column("date", series.dt.total_seconds().to_numpy(float, na_value=np.nan))
    if kind not in "biuf":
        return None
    plain = isinstance(series.dtype, np.dtype)
    values = np.ascontiguousarray(
        series.to_numpy() if plain else series.to_numpy(float, na_value=np.nan), float
    )
    if spelling.missing:  # such as -999
        values = np.where(np.isin(values, pd.to_numeric(spelling.missing, errors="coerce")), np.nan, values)
    return Column("boolean" if kind == "b" else "number", values)


def _tidy(word: str) -> str:
    """Without the differences that cannot be seen: kinds of space, and ways to encode an accent."""
    return " ".join(unicodedata.normalize("NFC", word).split())


def _text(series: Any, tidy: Callable[[str], str] = _tidy) -> Column:
    codes, distinct = pd.factorize(series)
    words = [
        str(int(value)) if isinstance(value, float) and value.is_integer() else tidy(str(value))
        for value in distinct.tolist()
    ]
    merged, labels = pd.factorize(np.array([word or None for word in words], object), sort=True)
    return Column("text", np.append(merged, -1)[codes], labels)


def _labels(text: Column, spelling: Spelling) -> Column:
    blank = spelling.blank(text.labels, NO_LABEL)
    if not blank.any():
        return text
    codes = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)
    return Column("text", codes[text.values], text.labels[~blank])


def _parsed(
    name: str, text: Column, spelling: Spelling, where: Callable[[int], str], required: bool
) -> Column:
    def first_use(word: int) -> str:
        return where(int(np.argmax(text.values == word)))

    found = interpret(name, text.labels, spelling, first_use, required=required)
    if found is None and 1 < len(text.labels) <= 4:
        # A stray word among a few distinct numbers is a mistake, and not a further label.
        counts = np.bincount(text.values + 1, minlength=len(text.labels) + 1)[1:]
        if counts[[label.isdigit() for label in text.labels]].sum() > 0.9 * counts.sum():
            found = interpret(name, text.labels, spelling, first_use, required=True)
    if found is None:
        return _labels(text, spelling)
    return Column(found[0], np.append(found[1], np.nan)[text.values])


def _flags(text: Column) -> Column:
    truths = TRUTH | {"0": 0.0, "1": 1.0}
    values = np.array([truths.get(word.lower(), np.nan) for word in (*text.labels, "")])
    return Column("boolean", values[text.values])


def _ids(name: str, series: Any, where: Callable[[int], str]) -> Column:
    if series.dtype.kind == "i" and isinstance(series.dtype, np.dtype):
        return Column("integer", series.to_numpy(np.int64))
    text = _text(series, str.strip)
    if (text.values < 0).any():
        raise ValueError(
            f"Column {name!r} is empty in {where(int(np.argmin(text.values)))}. Every row needs its id"
        )
    if all(map(_WHOLE.fullmatch, text.labels)):
        return Column("integer", text.labels.astype(np.int64)[text.values])
    return text


def _compact_dates(column: Column) -> Column:
    """Times such as 20240131 are dates. As numbers, a month's end would be a gap of 70."""
    values = column.values
    if not (len(values) and 19000101 <= values[0] <= 21001231):
        return column
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    dates = pd.to_datetime([f"{value:.12g}" for value in distinct], format="%Y%m%d", errors="coerce")
    return column if dates.hasnans else Column("date", dates.to_numpy("M8[s]").astype(float)[codes])
