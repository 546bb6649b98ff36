"""Decides whether a column of text holds numbers, times or labels, and which notation it is written in.

A notation is used only if it reads every word of the column, and no other one reads them all differently.
Otherwise the column is refused, with a message that names a row and the option that settles it.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from tdkit.core.checks import show
from tdkit.tables import notation
from tdkit.tables.notation import listed
from tdkit.tables.spelling import NO_NUMBER, TRUTH, Spelling

SAMPLE = 200  # distinct words by which a column's kind is judged
MOST_WORDS = 0.5  # if more of them are numbers or times, the rest are mistakes and not further labels
MOST_ROWS = 0.9  # likewise by rows, for a column of a few distinct numbers and one stray word
_WITH_UNIT = re.compile(rf"[-+\d.,]*\d( ?°[CF]?| [^\W\d][^\s\d]*|{notation.JOINED_UNITS})")


def connect(**settings: Any) -> Any:
    """A new DuckDB database in memory, which prints nothing, downloads nothing and works in UTC."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


@cache
def _shared_database(process: int) -> Any:
    """Connecting takes longer than predicting a row. A forked process gets a database of its own."""
    return connect(threads=1, temp_directory="")


def parsed(
    name: str, values: Any, uses: Any, want: str, spelling: Spelling, where: Callable[[int], str]
) -> Any:
    """For a column in memory: its distinct `values` as a typed Series, or None if they are labels.

    `uses` counts the rows of each.
    """
    with _shared_database(os.getpid()).cursor() as database:
        table = pa.table({"c0": values, "uses": uses, "rowid": np.arange(len(values))})
        database.register("rows", table)
        parser = Parser(database, "c0", name, want, spelling, where, uses="uses")
        try:
            value = parser.of_text() if pa.types.is_string(table["c0"].type) else parser.of_numbers("c0")
        except duckdb.InvalidInputException as error:  # such as an unknown code in date_format
            raise ValueError(f"Cannot read column {name!r}: {error}") from None
        if value is None:
            return None
        return database.execute(f"SELECT {value} AS value FROM rows ORDER BY rowid").df()["value"]


def may_be_times(low: float, high: float, spelling: Spelling) -> bool:
    """A quick look at the ends of a column of numbers, to spare most of them `Parser.of_numbers`."""
    patterns = "|".join([*notation.COMPACT, *notation.DOUBTFUL])
    return bool(spelling.date_format) or any(re.fullmatch(patterns, f"{end:.15g}") for end in (low, high))


@dataclass(frozen=True)
class Parser:
    """Finds the SQL expression that reads one column, `cell`, of the table `rows`.

    `want` is as in `OpenTable.read`. `name` and `where`, which describes a `rowid`, are for messages.
    """

    database: Any
    cell: str
    name: str
    want: str
    spelling: Spelling
    where: Callable[[int], str]
    uses: str = "1"  # how many of the user's rows a row stands for

    def of_text(self) -> str | None:
        """An expression of type DOUBLE or TIMESTAMP, or None if the words are labels or booleans."""
        kind, value = self._plain() or self._spelled()
        return self.of_numbers(value) if value and kind == "number" else value

    def of_numbers(self, value: str) -> str:
        """`value` itself, unless times are wanted and its numbers are times, such as 20240131."""
        if self.want not in ("time", "date"):
            return value
        low, high = self._first(f"SELECT min({value})::DOUBLE, max({value})::DOUBLE FROM rows")
        if low is None or not may_be_times(low, high, self.spelling):
            return value
        words = self._collect(f"coalesce({notation.digits(value)}, ({value})::VARCHAR)")
        if not words:
            return value
        formats = [form for pattern, form in notation.COMPACT.items() if _share(pattern, words) > MOST_WORDS]
        if self.spelling.date_format:
            formats.insert(0, self.spelling.date_format)
        for form in formats:
            share, reading = self._leading({form: notation.compact_time("word", form)})
            if share > MOST_WORDS:
                return self._settled("date", reading)
        if self.want == "time" and _share(notation.MONTHS, words) < 1:
            for pattern, (fix, block) in notation.DOUBTFUL.items():
                if _share(pattern, words) > MOST_ROWS and low // block != high // block:
                    raise ValueError(
                        f"Column {self.name!r} runs from {low:.15g} to {high:.15g}, which may be dates or "
                        f"plain numbers. If dates, give {fix}. If numbers, subtract {low:.15g} from them"
                    )
        return value

    def _first(self, query: str) -> Any:
        return next(iter(self.database.execute(query).fetchall()), None)

    def _plain(self) -> tuple[str, str] | None:
        """Most columns were written by a program, and a cast reads them far quicker than `_spelled` would."""
        cell, spelling = self.cell, self.spelling
        mark = spelling.likely_mark(self.name)
        readings = {"number": notation.plain_number(cell, mark)}
        if not spelling.date_format:
            readings["date"] = notation.iso_time(cell)
        given = f"NOT list_contains({listed(spelling.blanks(NO_NUMBER))}, lower(trim({cell})))"
        for kind in reversed(readings) if self.want == "date" else readings:
            value = readings[kind]
            is_unread = f"CASE WHEN {value} IS NULL THEN {given} END"
            if not self._first(f"SELECT 1 FROM rows WHERE {is_unread} LIMIT 1"):
                if kind == "number" and mark and mark == spelling.shown_mark:
                    self._remember(way=mark)
                return kind, f"CASE WHEN {given} THEN {value} END" if spelling.missing else value
        return None

    def _spelled(self) -> tuple[str, str | None]:
        """The column's kind and expression, from a look at its distinct words."""
        words = self._collect(rf"trim(regexp_replace({self.cell}, '[\s\p{{Z}}]+', ' ', 'g'))")
        if not words:
            return "number", "NULL::DOUBLE"
        if all(word.lower() in TRUTH for word in words):
            return "boolean", None
        promising = _share(notation.PROMISING, words) > 0
        if self.want == "any" and not promising and not self.spelling.date_format:
            return "text", None

        best, kind, readings = -1.0, "", {}
        for candidate in self._possible_kinds(promising):
            share, leading = self._leading(self._numbers(words) if candidate == "number" else self._times())
            if share > best:
                best, kind, readings = share, candidate, leading
            if best == 1:
                break
        if self.want == "any" and best <= MOST_WORDS and self._leading(readings, "uses")[0] <= MOST_ROWS:
            return "text", None
        if kind == "number":
            self._keep_to_one_unit("".join(_currency_and_unit(words)).strip())
            if mark := self.spelling.decimal:
                readings = {mark: self._numbers(words)[mark]}
        return kind, self._settled(kind, readings)

    def _possible_kinds(self, promising: bool) -> list[str]:
        """On a tie the first wins: as a time, "5 days" is a duration and not a number with a unit."""
        if self.want == "date":
            return ["date"]
        if self.want == "time" and promising:
            return ["date", "number"]
        if self.want in ("time", "any"):
            return ["number", "date"]
        return ["number"]

    def _remember(self, **found: str) -> None:
        if "way" in found:
            found["delimiter"] = self.spelling.delimiter
        self.spelling.habits[self.name] = tuple(self.spelling.habit(self.name)._replace(**found))

    def _keep_to_one_unit(self, unit: str) -> None:
        """Units are dropped, so 3 lb would pass for 3 kg."""
        before = self.spelling.habit(self.name).unit
        if unit and before and unit.casefold().removesuffix("s") != before.casefold().removesuffix("s"):
            raise ValueError(
                f"Column {self.name!r} is in {unit!r}, but it was in {before!r} when fitting. Convert it"
            )
        if unit:
            self._remember(unit=unit)

    def _numbers(self, words: list[str]) -> dict[str, str]:
        """A reading for each decimal mark."""
        currency, unit = _currency_and_unit(words)
        return {mark: notation.number("word", mark, unit, currency or "$") for mark in ".,"}

    def _times(self) -> dict[str, str]:
        if self.spelling.date_format:
            return {self.spelling.date_format: notation.formatted_time("word", self.spelling.date_format)}
        return {order: notation.time("word", order) for order in notation.ORDERS}

    def _collect(self, word: str) -> list[str]:
        """Make the table `words` of the column's distinct cells, and return the words of its `sample`."""
        cell, blanks = self.cell, listed(self.spelling.blanks(NO_NUMBER))
        self.database.execute(
            f"""CREATE OR REPLACE TEMP TABLE words AS
                SELECT {cell} AS cell, {word} AS word, row, uses
                FROM (SELECT {cell}, min(rowid) AS row, sum({self.uses}) AS uses FROM rows GROUP BY 1);
            DELETE FROM words WHERE word IS NULL OR list_contains({blanks}, lower(word));
            CREATE OR REPLACE TEMP TABLE sample AS FROM words ORDER BY hash(word) LIMIT {SAMPLE}"""
        )
        return [word for (word,) in self.database.execute("SELECT word FROM sample").fetchall()]

    def _leading(self, readings: dict[str, str], weight: str = "1") -> tuple[float, dict[str, str]]:
        """The share of the sample that some reading reads, and the readings that read the most."""
        flags = ", ".join(f"{value} IS NOT NULL" for value in readings.values())
        rows = np.array(self.database.execute(f"SELECT {weight}, {flags} FROM sample").fetchall(), float)
        weights, read = rows[:, 0] / rows[:, 0].sum(), rows[:, 1:]
        shares = dict(zip(readings, read.sum(axis=0), strict=True))
        leading = {way: value for way, value in readings.items() if shares[way] == max(shares.values())}
        return 1 - weights[~read.any(axis=1)].sum(), leading

    def _settled(self, kind: str, readings: dict[str, str]) -> str:
        """The one way to read every word, as a look-up, so that each distinct word is parsed once."""
        table = f"{kind}s_{self.cell}"
        values = {way: f"v{i}" for i, way in enumerate(readings)}
        selected = ", ".join(f"{readings[way]} AS {value}" for way, value in values.items())
        self.database.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS SELECT *, {selected} FROM words")

        def first(condition: str, also: str = "") -> Any:
            return self._first(
                f"SELECT row, word, {also} FROM {table} WHERE {condition} ORDER BY row LIMIT 1"
            )

        unread = {way: first(f"{value} IS NULL") for way, value in values.items()}
        possible = [way for way in readings if unread[way] is None]
        if not possible:
            raise self._unreadable(kind, *max(unread.values()))
        chosen, *others = possible
        if not others:
            self._remember(way=chosen)
        for other in others:
            ours, theirs = values[chosen], values[other]
            if differing := first(f"{ours} <> {theirs}", f"{ours}, {theirs}"):
                if kind == "date":
                    chosen = self._order_among(possible, other, *differing[:2])
                else:
                    chosen = self._mark_for(*differing)
                break
        return f"(SELECT {values[chosen]} FROM {table} WHERE cell = {self.cell})"

    def _order_among(self, orders: list[str], other: str, row: int, word: str) -> str:
        """For a column that the first of the `orders` and the `other` read differently."""
        if (usual := self.spelling.habit(self.name).way) in orders:
            return usual
        raise ValueError(
            f"Column {self.name!r} has ambiguous dates: {word!r} in {self.where(row)} could be {orders[0]} "
            f"or {other}. Say which with date_format (--date-format), such as %d/%m/%Y or %y-%m-%d"
        )

    def _mark_for(self, row: int, word: str, one: float, another: float) -> str:
        """For a column that the two decimal marks read differently."""
        mark = self.spelling.likely_mark(self.name)
        if mark and (mark in word or self.spelling.certain_mark(self.name)):
            self._remember(way=mark)
            return mark
        raise ValueError(
            f"Column {self.name!r} has ambiguous numbers: {word!r} in {self.where(row)} could be {one:g} or "
            f"{another:g}. Give the decimal mark as decimal (--decimal), '.' or ','"
        )

    def _unreadable(self, kind: str, row: int, word: str) -> ValueError:
        if kind == "date" or self.want == "time":
            fix = (
                "If it is a date, give its spelling as date_format (--date-format), such as %d/%m/%Y or %b-%y"
            )
        elif self.spelling.decimal and notation.decimal_marks([word]):
            fix = (
                f"If its decimal mark is not {self.spelling.decimal!r}, give the other as decimal (--decimal)"
            )
        else:
            fix = "If the column holds labels, pass it as categorical (--categorical)"
        advice = f"Correct it, or if it means that there is no value, pass it as missing (--missing). {fix}"
        return ValueError(
            f"Column {self.name!r} should hold {kind}s, but {self.where(row)} has {show.repr(word)}. "
            f"{self.spelling.advice or advice}"
        )


def _currency_and_unit(words: list[str]) -> tuple[str, str]:
    """A column may have one of each."""
    currency, unit = re.search(notation.CURRENCY, "".join(words)), _WITH_UNIT.fullmatch(words[0])
    is_shared = unit is not None and all(word.endswith(unit[1]) for word in words)
    return currency[0] if currency else "", unit[1] if unit and is_shared else ""


def _share(pattern: str, words: list[str]) -> float:
    return sum(re.fullmatch(pattern, word) is not None for word in words) / max(len(words), 1)
