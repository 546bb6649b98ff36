"""The ways to write a number or a time, as SQL expressions for DuckDB. Each is NULL where it does not apply.

This is the only place where text becomes a number or a time. `parsing` chooses among the ways.
"""

import re
from collections.abc import Iterable
from datetime import datetime

CURRENCY = r"(?:(?:US|R|A|C|NZ|HK|S)?\$|[€£¥₹]|^(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|PLN) )"
JOINED_UNITS = "[km]?g|lbs?|[kcm]m|ms|min|ml|kWh|kW|mph"  # that need no space: in 4G or 12A it is a code
_MONTH_NAMES = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_ENDINGS = "uary|ruary|ch|il|e|y|ust|tember|t|ober|ember"
_DAY_NAMES = "mon|tue|wed|thu|fri|sat|sun"
# Every number and time here is like this.
PROMISING = rf"(?i)\W*\d.*|({CURRENCY}|q|{_MONTH_NAMES}|{_DAY_NAMES}).*\d.*"

# Digits in groups of three (or of two, as in India), a fraction and an exponent, by the decimal mark.
_NUMBER = {
    mark: rf"[+-]?([1-9]\d{{0,2}}([{other} '’]\d\d\d?)*[{other} '’]\d{{3}}|\d*)(\{mark}\d*)?([eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}

_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_DURATION = r"-?\d+ days?|(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|([01]?\d|2[0-3]):\d\d"
_CLOCK = r"\d\d?:\d\d.*"
_CLOCKS = [
    clock + zone
    for clock in ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p")
    for zone in ("", "%z")
]

# A day's formats, with one space for each separator. Those that cannot be misread serve every order.
_CERTAIN = ["%Y %m %d", "%Y %m", "%m %Y", "%G W%V", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %Y"]
ORDERS = {
    "day/month/year": ["%d %m %y", "%d %b %y", "%d %m %Y"],
    "month/day/year": ["%m %d %y", "%b %d %y", "%m %d %Y"],
    "year/month/day": ["%y %m %d", "%y %b %d"],
}

# Times that are written as one whole number: a pattern of its digits, and the format that reads them.
_YEAR, _MONTH, _DAY = r"(19\d\d|20\d\d|2100)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_HOUR = r"([01]\d|2[0-3])"
COMPACT = {
    _YEAR + _MONTH + _DAY: "%Y%m%d",
    _YEAR + _MONTH + _DAY + _HOUR: "%Y%m%d%H",
    _YEAR + _MONTH + _DAY + _HOUR + r"[0-5]\d": "%Y%m%d%H%M",
    _YEAR + _MONTH + _DAY + _HOUR + r"[0-5]\d[0-5]\d": "%Y%m%d%H%M%S",
}
MONTHS = _YEAR + _MONTH
# These could as well be counts. With each: how to say that they are times, and the size of the blocks of
# numbers (such as one year's weeks) within which it makes no difference to the gaps.
DOUBTFUL = {
    _YEAR + r"(0[1-9]|[1-4]\d|5[0-3])": ("date_format (--date-format) %G%V, for ISO weeks", 100),
    _YEAR + r"([0-2]\d\d|3[0-5]\d|36[0-6])": ("date_format (--date-format) %Y%j", 1000),
    _YEAR + r"\.(0[1-9]|1[0-2]?)": ("its months as 2024-01", 1),
    _YEAR + "[1-4]": ("its quarters as 2024Q1", 10),
    r"\d\d" + _MONTH + _DAY: ("date_format (--date-format), such as %y%m%d", 100),
    r"[0-3]?\d" + _DAY + _YEAR: ("date_format (--date-format), such as %d%m%Y", 1),
}


def literal(text: object) -> str:
    """A string in SQL. Every word of a user's reaches a query through this."""
    return "'" + str(text).replace("'", "''") + "'"


def listed(words: Iterable[object]) -> str:
    """A list of strings in SQL."""
    return f"[{', '.join(map(literal, words))}]"


def _if_matches(cell: str, pattern: str, value: str) -> str:
    return f"CASE WHEN regexp_full_match({cell}, {literal(pattern)}) THEN {value} END"


def _replaced(cell: str, pattern: str, replacement: str = "") -> str:
    return f"regexp_replace({cell}, {literal(pattern)}, {literal(replacement)}, 'g')"


def plain_number(cell: str, mark: str | None) -> str:
    """A number as a program writes it. If the decimal `mark` is not known, only a whole one."""
    if mark == ".":
        return f"TRY_CAST(CASE WHEN NOT contains({cell}, '_') THEN {cell} END AS DOUBLE)"
    digits = f"replace({cell}, ',', '.')" if mark else cell
    return f"CASE WHEN NOT contains({cell}, '.') THEN {plain_number(digits, '.')} END"


def number(word: str, mark: str, unit: str, currency: str) -> str:
    """A number as a person writes it: with thousands marks, a percent sign, or brackets for a minus."""
    bare = _replaced(f"replace({word}, '−', '-')", f" ?{re.escape(currency)} ?|{re.escape(unit)}$")
    digits = _replaced(bare, f"[{',' if mark == '.' else '.'} '’()%]")
    sign = f"CASE WHEN contains({bare}, '(') THEN -1 ELSE 1 END"
    scale = f"CASE WHEN contains({bare}, '%') THEN 100 ELSE 1 END"
    pattern = rf"{_NUMBER[mark]}( ?%)?|\({_NUMBER[mark]}( ?%)?\)|[+-]?[iI]nf(inity)?"
    return _if_matches(bare, pattern, f"{plain_number(digits, mark)} * {sign} / {scale}")


def decimal_marks(words: Iterable[str]) -> set[str]:
    """The decimal marks that some word needs in order to be a number."""
    needed = set()
    for word in words:
        bare = " ".join(re.sub(f"{CURRENCY}|[()%−]", "", word).split())
        marks = [mark for mark in ".," if re.fullmatch(_NUMBER[mark], bare)]
        if len(marks) == 1 and re.search(r"\d", bare):
            needed.add(marks[0])
    return needed


def iso_time(cell: str) -> str:
    """A time as a program writes it, in UTC."""
    utc = _if_matches(cell, _ISO + "Z?", f"TRY_CAST({cell} AS TIMESTAMP)")
    offset = _if_matches(cell, _ISO + r"[+-]\d\d(:?\d\d)?", f"TRY_CAST({cell} AS TIMESTAMPTZ)")
    return f"coalesce({utc}, make_timestamp(epoch_us({offset})))"


def _strptime(word: str, formats: Iterable[str]) -> str:
    # Given a list of formats, DuckDB carries one row's offset over to the next, so each is tried alone.
    # Its %Y also takes 24, as the year 24.
    tries = ", ".join(f"epoch_us(try_strptime(text, {literal(form)}))" for form in formats)
    moment = f"list_transform([{word}], lambda text: make_timestamp(coalesce({tries})))"
    return f"list_filter({moment}, lambda moment: year(moment) >= 1000)[1]"


def time(word: str, order: str) -> str:
    """A day in one of `ORDERS`, with or without a time of day; a quarter; or a duration, as if from 1970.

    A zone is an offset, Z, UTC or GMT. Other names are not read: BST is British, or Bangladeshi.
    """
    word = _replaced(word, r"(\d\d:\d\d:\d\d) (\d{4})$", r"\2 \1")  # C's ctime puts the year last
    written = _replaced(word, f"[T, ]+{_CLOCK}$")
    day = _replaced(f"lower({written})", f"^({_DAY_NAMES})[a-z]*[., ]+")
    day = _replaced(day, r"(\d)(st|nd|rd|th)\b", r"\1")
    day = _replaced(day, f"({_MONTH_NAMES})({_MONTH_ENDINGS})?", r" \1 ")
    day = f"upper(trim({_replaced(day, '[-/., ]+', ' ')}))"
    # Without a likely year or three parts, it may as well be a version, a score or a part number.
    midnight = _if_matches(
        day, r".*(19|20)\d\d.*|\w+ \w+ \d\d(\d\d)?|\d{4} \w+ \d+", _strptime(day, ORDERS[order] + _CERTAIN)
    )
    if order == "month/day/year":
        midnight = f"CASE WHEN NOT regexp_matches({word}, '^\\d+\\.') THEN {midnight} END"  # dots: day first
    clock = f"coalesce(nullif(regexp_extract({word}, {literal(_CLOCK)}), ''), '0:00')"
    clock = _strptime(_replaced(_replaced(clock, r" |Z$|UTC|GMT"), r"[.,](\d{1,6})\d*", r".\1"), _CLOCKS)

    quarter = f"regexp_extract({word}, '[Qq](\\d)', 1)::INTEGER"
    year = f"regexp_extract({word}, '\\d{{4}}')::INTEGER"
    quarters = _if_matches(
        word, r"(?i)\d{4}[- ]?Q[1-4]|Q[1-4][-/ ]\d{4}", f"make_date({year}, 3 * {quarter} - 2, 1)"
    )
    duration = _if_matches(word, _DURATION, f"TRY_CAST({_replaced(word, '[,+]')} AS INTERVAL)")
    return (
        f"coalesce({midnight} + ({clock} - TIMESTAMP '1900-01-01'), {quarters}, "
        f"TIMESTAMP '1970-01-01' + {duration})"
    )


def formatted_time(word: str, date_format: str) -> str:
    """A time in the user's format, or as a program writes it."""
    formats = {date_format.replace("%Z", name) for name in ("UTC", "GMT")} | {date_format.replace("%z", "Z")}
    known = sorted(form for form in formats if "%Z" not in form)
    return f"coalesce({_strptime(word, known)}, {iso_time(word)})"


def digits(value: str) -> str:
    """A whole number's digits."""
    return f"CASE WHEN {value} = floor({value}) THEN TRY_CAST({value} AS BIGINT)::VARCHAR END"


def compact_time(word: str, date_format: str) -> str:
    """A time that is all digits. As a number it may have lost a leading zero."""
    width = len(datetime(2000, 12, 28).strftime(date_format))
    padded = f"CASE length({word}) WHEN {width} THEN {word} WHEN {width - 1} THEN '0' || {word} END"
    return _strptime(padded, [date_format.replace("%Z", "UTC")])
