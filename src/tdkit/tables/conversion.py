"""How a pandas Series becomes a typed column."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tdkit.tables import parsing, shortcuts
from tdkit.tables.columns import WHOLE, Column, text_column
from tdkit.tables.labels import as_id
from tdkit.tables.spelling import NO_LABEL, NO_NUMBER, TRUTH, Spelling

Where = Callable[[int], str]  # describes a row, for a message
_FLAGS = TRUTH | {"0": 0.0, "1": 1.0}
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
_ROUNDED = re.compile(r"\d\.\d+[eE]\+\d\d")  # as a spreadsheet saves a long number
_ITEM = re.compile(r"[^][(),\s]+")
_LARGEST_EXACT = 2.0**53


def typed(
    name: str, series: Any, want: str, spelling: Spelling, where: Where, *, parse: bool = True
) -> Column:
    """The column, as the kind in `want` (see `OpenTable.read`). With `parse=False`, text is only labels."""
    if isinstance(series.dtype, pd.ArrowDtype):
        series = pa.array(series).to_pandas(date_as_object=False)
    if want == "vector":
        return _vectors(name, series, spelling, where)
    if series.dtype == object and len(series) and isinstance(series.iloc[0], list | dict | set | np.ndarray):
        raise ValueError(f"Column {name!r} holds lists or records. Drop it, or spread it over plain columns")
    if want == "id":
        return _ids(name, series, where)
    if want == "text":
        return _without_blanks(text_column(series), spelling)
    if want == "any" and isinstance(series.dtype, pd.CategoricalDtype):
        text = text_column(series)
        if not set(map(str.lower, text.labels)) <= set(_FLAGS):
            return _without_blanks(text, spelling)
    if want == "flag":
        column = _native(series, spelling)
        return _flags(text_column(series)) if column is None else column

    column = _native(series, spelling)
    if parse and (column is None or _may_be_times(column, want, spelling)):
        column = _parsed(name, series if column is None else column.values, want, spelling, where)
    if column is None:
        column = _flags_or_labels(name, text_column(series), want, spelling, where)
    if want not in ("any", "time") and (want == "date") != (column.kind == "date") and column.given().any():
        fix = (
            ". If they are dates, give their spelling as date_format (--date-format)"
            if want == "date"
            else ""
        )
        raise ValueError(f"Column {name!r} should hold {want}s, but it holds {column.kind}s{fix}")
    return column


def _native(series: Any, spelling: Spelling) -> Column | None:
    """The column, if its values are already numbers, booleans or times."""
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    elif series.dtype == object and pd.api.types.infer_dtype(series) in _NUMERIC_OBJECTS:
        series = pd.to_numeric(series)
    kind = series.dtype.kind
    if kind == "M":
        moments = series.dt.tz_convert(None) if series.dt.tz else series
        return Column("date", (moments.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    if kind == "m":
        return Column("date", series.dt.total_seconds().to_numpy(float, na_value=np.nan))
    if kind not in "biuf":
        return None
    if isinstance(series.dtype, np.dtype):
        values = np.ascontiguousarray(series.to_numpy(), float)
    else:
        values = series.to_numpy(float, na_value=np.nan)
    if spelling.missing:  # such as -999
        values = np.where(np.isin(values, pd.to_numeric(spelling.missing, errors="coerce")), np.nan, values)
    return Column("boolean" if kind == "b" else "number", values)


def _may_be_times(column: Column, want: str, spelling: Spelling) -> bool:
    if want not in ("time", "date") or column.kind != "number" or not len(column.values):
        return False
    return parsing.may_be_times(np.fmin.reduce(column.values), np.fmax.reduce(column.values), spelling)


def _parsed(name: str, values: Any, want: str, spelling: Spelling, where: Where) -> Column | None:
    codes, distinct = pd.factorize(values)
    is_text = not isinstance(values, np.ndarray)
    if is_text and values.dtype == object and any(isinstance(cell, float) for cell in distinct):
        spelling = replace(spelling, shown_mark=".")  # as `Spelling.written` will write them

    def first_use(word: int) -> str:
        return where(int(np.argmax(codes == word)))

    column = None
    if len(distinct) <= shortcuts.FEW:
        column = shortcuts.read(name, list(map(spelling.written, distinct.tolist())), want, spelling)
    if column is None:
        if is_text:
            distinct = pa.array(map(spelling.written, distinct.tolist()), pa.string())
        uses = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
        found = parsing.parsed(name, distinct, uses, want, spelling, first_use)
        column = None if found is None else _native(found, spelling)
    return None if column is None else Column(column.kind, np.append(column.values, np.nan)[codes])


def _flags_or_labels(name: str, text: Column, want: str, spelling: Spelling, where: Where) -> Column:
    words = set(map(str.lower, text.labels))
    given = words - set(spelling.blanks(NO_NUMBER))
    if want == "any":
        # A lone F or N is a label, and so is yes beside none.
        clear = len({TRUTH.get(word) for word in given}) == 2 or all(len(word) > 1 for word in given)
        if not (given <= set(TRUTH) and clear and "none" not in words):
            return _without_blanks(text, spelling)
    elif strays := given - set(TRUTH):
        row = int(np.argmax(np.append([x.lower() in strays for x in text.labels], False)[text.values]))
        raise ValueError(f"Column {name!r} should hold {want}s, but {where(row)} has {text.shown(row)!r}")
    return _flags(_without_blanks(text, spelling))


def _without_blanks(text: Column, spelling: Spelling) -> Column:
    blanks = set(spelling.blanks(NO_LABEL))
    blank = np.array([label.lower() in blanks for label in text.labels], bool)
    if not blank.any():
        return text
    codes = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)
    return Column("text", codes[text.values], text.labels[~blank])


def _flags(text: Column) -> Column:
    values = np.array([_FLAGS.get(word.lower(), np.nan) for word in (*text.labels, "")])
    return Column("boolean", values[text.values])


def _vectors(name: str, series: Any, spelling: Spelling, where: Where) -> Column:
    """Cells that are lists or arrays, or text such as [0.1, 0.2] or [0.1 0.2]. A number is a list of one."""
    if (column := _native(series, spelling)) is not None:
        return Column("vector", column.values[:, None])
    given = np.flatnonzero(series.notna())
    cells = [_ITEM.findall(cell) if isinstance(cell, str) else np.ravel(cell) for cell in series.iloc[given]]
    width = len(cells[0]) if cells else 1
    if odd := [row for row, cell in zip(given, cells, strict=True) if len(cell) != width]:
        raise ValueError(f"Column {name!r} has lists of {width} values, but not in {where(int(odd[0]))}")
    items = pd.Series(np.concatenate(cells) if cells else [])
    plain = Spelling(advice=spelling.advice)
    numbers = typed(name, items, "number", plain, lambda item: where(given[item // width]))
    values = np.full((len(series), width), np.nan)
    values[given] = numbers.values.reshape(len(given), width)
    return Column("vector", values)


def _ids(name: str, series: Any, where: Where) -> Column:
    if series.dtype.kind == "i" and isinstance(series.dtype, np.dtype):
        return Column("integer", series.to_numpy(np.int64))
    text = text_column(series, as_id)
    if (text.values < 0).any():
        row = int(np.argmin(text.values))
        raise ValueError(f"Column {name!r} is empty in {where(row)}. Every row needs its id")
    too_long = series.dtype.kind == "f" and series.abs().max() > _LARGEST_EXACT
    whole = all(map(WHOLE.fullmatch, text.labels))
    if too_long or (not whole and any(map(_ROUNDED.fullmatch, text.labels))):
        raise ValueError(
            f"Column {name!r} has ids that were rounded as numbers (such as 1.23E+17), so different ones may "
            "have become the same. Export them again, as text"
        )
    return Column("integer", text.labels.astype(np.int64)[text.values]) if whole else text
