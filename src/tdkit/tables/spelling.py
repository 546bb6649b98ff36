"""Reads text as numbers, dates or booleans, and says which option settles it when that is ambiguous."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd

from tdkit.core.arrays import Array, Floats
from tdkit.core.checks import show

TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
NO_NUMBER = (*NO_LABEL, "none", "-", "–", "—", "?", ".")  # these can be real labels, but never numbers
ISO_DATE = r"\d{4}-\d\d-\d\d([ T].*)?"

_GROUP = " \u00a0\u202f'’"
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)([1-9]\d{{0,2}}([{other}{_GROUP}]\d\d\d?)*[{other}{_GROUP}]\d{{3}}|\d*)"
        rf"(\{mark}\d*)?([eE][+-]?\d+)?|[+-]?[iI]nf(inity)?"
    )
    for mark, other in (".,", ",.")
}
_CURRENCY = re.compile(r"\s*[$€£¥₹]\s*")
_WITH_UNIT = re.compile(r"[-+\d.,]*\d( ?°[CF]?| [^\W\d][^\s\d]*)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?(?:[T, ]+(.+))?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?:[T, ]+(.+))?")
_MONTH_NAME = re.compile(r"(?=.*(\d{4}|\d\D+\d)).*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.I)
_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?")


@dataclass(frozen=True)
class Spelling:
    """What the user said about how the table is written."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    names: tuple[str, ...] = ()  # of the columns of a file that has no header
    usual_mark: str | None = "."  # not the user's: the decimal mark that the rest of the file suggests

    def blank(self, words: Iterable[str], usual: tuple[str, ...]) -> Array:
        meaningless = {*usual, *(word.strip().lower() for word in self.missing)}
        return np.array([word.lower() in meaningless for word in words], bool)


def interpret(
    name: str, words: Array, spelling: Spelling, where: Callable[[int], str], *, required: bool
) -> tuple[str, Floats] | None:
    """The kind and the values of a column's distinct `words`, or None if they are labels."""
    values = np.full(len(words), np.nan)
    given = np.flatnonzero(~spelling.blank(words, NO_NUMBER))
    found = _interpret(name, words[given], spelling, lambda i: where(given[i]), required)
    if found is None or (found[0] == "boolean" and not required and "none" in map(str.lower, words)):
        return None
    values[given] = found[1]
    return found[0], values


def _interpret(
    name: str, words: Array, spelling: Spelling, where: Callable[[int], str], required: bool
) -> tuple[str, Floats] | None:
    if not len(words):
        return "number", np.empty(0)
    if all(word.lower() in TRUTH for word in words):
        truths = np.array([TRUTH[word.lower()] for word in words])
        if required or len(set(truths)) == 2 or len(words[0]) > 1:  # a lone F or N is a label
            return "boolean", truths
    if (first := _WITH_UNIT.fullmatch(words[0])) and all(word.endswith(first[1]) for word in words):
        bare = np.array([word.removesuffix(first[1]) for word in words], object)
        return _interpret(name, bare, spelling, where, required)
    marks = spelling.decimal or (",." if spelling.usual_mark == "," else ".,")
    readers = [("number", partial(_number, mark)) for mark in marks]
    if spelling.date_format:
        readers.insert(0, ("date", partial(_formatted_date, spelling.date_format)))
    else:
        readers += [("date", partial(_date, day_first)) for day_first in (True, False)]
    probe = words[:: len(words) // 200 + 1]
    shares = [np.isfinite([read(word) for word in probe]).mean() for _, read in readers]
    if max(shares) <= 0.5 and not required:
        return None
    kind = readers[int(np.argmax(shares))][0]
    readings = [
        np.array([read(word) for word in words])
        for (other, read), share in zip(readers, shares, strict=True)
        if other == kind and share == max(shares)
    ]
    whole = [reading for reading in readings if not np.isnan(reading).any()]
    if not whole:
        i = int(np.argmax(np.isnan(min(readings, key=lambda reading: np.isnan(reading).sum()))))
        other_fix = (
            "If the column holds labels, pass it as categorical (--categorical)"
            if kind == "number"
            else "If it is a date, give its spelling as date_format (--date-format), such as %d/%m/%Y"
        )
        raise ValueError(
            f"Column {name!r} should hold {kind}s, but {where(i)} has {show.repr(words[i])}. Correct it, or "
            f"if it means that there is no value, pass it as missing (--missing). {other_fix}"
        )
    if len(whole) == 2 and (differ := whole[0] != whole[1]).any():
        i = int(np.argmax(differ))
        if kind == "date":
            raise ValueError(
                f"Column {name!r} has ambiguous dates: {words[i]!r} in {where(i)} could be day/month or "
                "month/day. Say which with date_format (--date-format), such as %d/%m/%Y or %m/%d/%Y"
            )
        if spelling.usual_mark is None or spelling.usual_mark not in words[i]:
            raise ValueError(
                f"Column {name!r} has ambiguous numbers: {words[i]!r} in {where(i)} could be {whole[0][i]:g} "
                f"or {whole[1][i]:g}. Give the decimal mark as decimal (--decimal), '.' or ','"
            )
    return kind, whole[0]


def decimal_marks(words: Iterable[str]) -> set[str]:
    """The marks that some word needs in order to be a number."""
    readable = ({mark for mark in ".," if not math.isnan(_number(mark, word.strip()))} for word in words)
    return {marks.pop() for marks in readable if len(marks) == 1}


def _number(mark: str, word: str) -> float:
    word, scale = _CURRENCY.sub("", word).replace("−", "-"), 1
    if word.startswith("(") and word.endswith(")"):  # an accountant's minus
        word, scale = word[1:-1], -1
    if word.endswith("%"):
        word, scale = word[:-1].rstrip(), scale * 100
    if not _NUMBER[mark].fullmatch(word):
        return math.nan
    digits = "".join(letter for letter in word if letter == mark or letter not in ".," + _GROUP)
    return float(digits.replace(",", ".")) / scale


def _date(day_first: bool, word: str) -> float:
    """Seconds since 1970, in UTC if the word has a time zone."""
    if match := _CLOCK.fullmatch(word):
        return sum(float(part or 0) * unit for part, unit in zip(match.groups(), (3600, 60, 1), strict=True))
    if match := _YEAR_FIRST.fullmatch(word):
        year, month, day, clock = match.groups()
    elif match := _YEAR_LAST.fullmatch(word):
        first, separator, second, year, clock = match.groups()
        day, month = (first, second) if day_first or separator == "." else (second, first)
        year = year if len(year) == 4 else ("20" if year < "69" else "19") + year
    else:
        return _timestamp(word) if _MONTH_NAME.match(word) else math.nan
    return _timestamp(f"{year}-{month:0>2}-{day or 1:0>2} {clock or ''}") if int(month) <= 12 else math.nan


def _formatted_date(date_format: str, word: str) -> float:
    try:
        return _timestamp(datetime.strptime(word, date_format))
    except (ValueError, re.error):
        return _timestamp(word) if re.fullmatch(ISO_DATE, word) else math.nan


def _timestamp(moment: str | datetime) -> float:
    try:
        return float(pd.Timestamp(moment).timestamp())
    except (ValueError, OverflowError):
        return math.nan
