"""Reads a few words in the commonest notations at once, where DuckDB would take milliseconds to plan a query.

That matters to a service that predicts one row at a time. Nothing is decided here: a word is read only if
`parsing` is certain to give the same value, and anything else is left to it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from tdkit.tables.columns import Column
from tdkit.tables.spelling import Spelling

FEW = 20  # distinct words. With more, the query's cost is shared among enough rows.
_NUMERIC_DAYS = {
    "day/month/year": ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
    "month/day/year": ["%m/%d/%Y", "%m/%d/%y"],
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?)?)?")
_CERTAIN = ["%Y%m%d", "%Y-%m", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %Y"]
_PLAIN_FORMAT = re.compile(r"([^%]|%[YymdbBHIMSp])*")  # codes that Python and DuckDB read alike


def read(name: str, words: list[str], want: str, spelling: Spelling) -> Column | None:
    """The words as numbers or dates, or None if it takes `parsing` to tell."""
    if not words or spelling.missing:
        return None
    if want == "number":
        plain = r"-?[0-9]+(\.[0-9]+)?" if spelling.likely_mark(name) == "." else "-?[0-9]+"
        if all(re.fullmatch(plain, word) for word in words):
            return Column("number", np.array(words, float))
    if want == "date":
        for form in _formats(name, spelling):
            with suppress(ValueError, re.error):
                return Column("date", np.array([_seconds(word, form) for word in words]))
    return None


def _formats(name: str, spelling: Spelling) -> Iterator[str | None]:
    """None is ISO 8601."""
    if spelling.date_format:
        if _PLAIN_FORMAT.fullmatch(spelling.date_format):
            yield spelling.date_format
        return
    yield None
    for day in _NUMERIC_DAYS.get(spelling.habit(name).way, []):
        yield from (day, f"{day} %H:%M", f"{day} %H:%M:%S")
    yield from _CERTAIN


def _seconds(word: str, form: str | None) -> float:
    if form is None:
        moment = datetime.fromisoformat(word)
        exact = _ISO.fullmatch(word) is not None
    else:
        moment = datetime.strptime(word, form)
        exact = _unpadded(moment.strftime(form)) == _unpadded(word)
    if not exact or not 1900 < moment.year <= 2100:
        raise ValueError(word)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _unpadded(word: str) -> str:
    """Spreadsheets write 1/31/2024 for 01/31/2024."""
    return re.sub(r"\b0(?=\d[/.:, ])", "", word)
