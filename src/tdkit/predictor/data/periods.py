"""Transactions as periods: a row at the end of each, with its sum and with features of the past alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Array, Floats, Ints
from tdkit.predictor.data.sequences import Sequences, spans
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.data.time_axis import SLACK
from tdkit.predictor.data.watching import resolution
from tdkit.predictor.task import SECONDS
from tdkit.tables.columns import Column
from tdkit.tables.frames import Columns

DERIVED = ("age", "recency", "frequency", "mean amount", "spending rate", "recent rate")
MEMORY = 4
"""The periods over which a transaction's weight in the recent rate halves."""
MOST_PERIODS = 2_000_000
"""Rows that are made for a fit. Beyond this, it takes a sample of the sequences."""
_MONTH = np.timedelta64(1, "M")


def watched_until(transactions: Sequences) -> Floats:
    """For each sequence, the first time that does not count."""
    task, last = transactions.task, transactions.last
    if task.until_column:
        until = transactions.times(task.until_column)
        transactions.refuse(last & np.isnan(until), f"In <place>, {task.until_column!r} is empty")
        return until[last]
    if task.until is not None:
        return np.full(last.sum(), task.until)
    return transactions.times(task.time)[last] + resolution(transactions)


def history(transactions: Sequences, rows: Ints, now: Floats) -> Columns:
    """The features at the times `now`, at which `rows` are the latest transactions."""
    task, unit = transactions.task, transactions.unit
    period, amounts = task.period or 1.0, transactions.column(task.column).values
    transactions.refuse(~np.isfinite(amounts), f"In <place>, the amount {task.column!r} is empty or infinite")
    recency = (now - transactions.times(task.time)[rows]) / unit
    age, count = transactions.elapsed[rows] + recency, transactions.positions[rows] + 1.0
    total = _running(transactions, amounts, np.ones(len(amounts)))[rows]
    memory = MEMORY * period
    recent = _running(transactions, amounts, 0.5 ** (transactions.gaps / memory))[rows] * 0.5 ** (
        recency / memory
    )
    recent_span = (1 - 0.5 ** ((age + period) / memory)) * memory / np.log(2)
    values = (
        age,
        recency,
        count / (age + period),
        total / count,
        total / (age + period),
        recent / recent_span,
    )
    derived = {name: Column("number", value) for name, value in zip(derived_names(), values, strict=True)}
    return {name: transactions.column(name, rows) for name in transactions.columns} | derived


def derived_names() -> tuple[str, ...]:
    """As features. The table may have an age of its own."""
    return tuple(f"{name} (derived)" for name in DERIVED)


def _running(transactions: Sequences, amounts: Floats, decays: Floats) -> Floats:
    """Each sequence's sum so far, which shrinks by `decays` from each row to the next."""
    backwards = returns.discounted(
        rewards=amounts[::-1], terminated=transactions.first[::-1], gamma=np.roll(decays, 1)[::-1]
    )
    return np.asarray(backwards)[::-1]


def as_periods(transactions: Sequences, seed: int) -> Sequences:
    """The periods are counted back from `until`, so that the last is whole."""
    transactions = _affordable(transactions, seed)
    task, until = transactions.task, watched_until(transactions)
    calendar = _Periods((task.period or 1.0) * transactions.unit, _calendar_months(transactions))
    owners = np.cumsum(transactions.first) - 1
    back = calendar.holding(transactions.times(task.time), until[owners])
    finished = (steps_of(transactions).ends & (back >= 0))[transactions.last]
    oldest, newest = back[transactions.first], np.where(finished, back[transactions.last], 0)
    counts = np.maximum(oldest - newest + 1, 0)
    if not counts.any():
        raise ValueError("There is no transaction before until (--until)")
    counted = np.flatnonzero(back >= 0)
    places = (np.cumsum(counts) - counts + oldest)[owners[counted]] - back[counted]
    latest = np.zeros(counts.sum(), np.int64)
    np.maximum.at(latest, places, counted)
    latest = np.maximum.accumulate(latest)
    now = calendar.end_of(-spans(-oldest, counts), np.repeat(until, counts))

    columns = history(transactions, latest, now)
    sums = np.bincount(places, transactions.column(task.column, counted).values, len(now))
    columns[task.column] = Column("number", sums)
    columns[task.time] = columns[task.time]._replace(values=now)
    if task.until_column:
        columns[task.until_column] = columns[task.time]._replace(values=np.repeat(until, counts))
    features = task.features | dict.fromkeys(derived_names(), "number")
    return Sequences.sort(replace(task, features=features, derived=derived_names()), columns, in_order=True)


def _affordable(transactions: Sequences, seed: int) -> Sequences:
    """A sample of the sequences that has at most `MOST_PERIODS`."""
    task = transactions.task
    watched = np.maximum(watched_until(transactions) - transactions.times(task.time)[transactions.first], 0)
    needed = watched / ((task.period or 1.0) * transactions.unit)
    if needed.max() > MOST_PERIODS:
        raise ValueError(f"period is too short: one sequence would have over {MOST_PERIODS:,} periods")
    shuffled = transactions.shuffled(seed)
    return transactions.chosen(np.sort(shuffled[np.cumsum(needed[shuffled]) <= MOST_PERIODS]))


def _calendar_months(transactions: Sequences) -> int:
    """How many calendar months a period is, or 0 if it has a fixed length.

    A fixed length would catch two monthly bills in one period and none in another. So a period of about a
    month, such as 30 days, follows the calendar if the transactions do.
    """
    task = transactions.task
    if transactions.columns[task.time].kind != "date":
        return 0
    per_unit = transactions.unit / SECONDS["months"]
    months = (task.period or 1.0) * per_unit
    whole = round(months)
    if task.time_unit in ("months", "years"):
        return whole if math.isclose(months, whole) else 0
    gaps = transactions.gaps[transactions.gaps > 0] * per_unit
    monthly = (gaps > 1 - SLACK) & (np.abs(gaps - np.round(gaps)) < SLACK)
    return whole if abs(months - whole) < SLACK and monthly.sum() > len(gaps) / 2 else 0


@dataclass(frozen=True)
class _Periods:
    """Periods, numbered back from `until`: 0 is the last, and those after it are negative."""

    length: float
    """On the scale of `Sequences.times`."""
    months: int
    """If this is not 0, each is so many calendar months instead."""

    def holding(self, times: Floats, until: Floats) -> Ints:
        """The period that each time is in."""
        if not self.months:
            return np.ceil(np.round((until - times) / self.length, 12)).astype(np.int64) - 1
        back = (_month_of(until) - _month_of(times)).astype(np.int64) // self.months
        return np.where(times < self.end_of(back, until), back, back - 1)

    def end_of(self, back: Ints, until: Floats) -> Floats:
        """The first time after each of these periods."""
        if not self.months:
            return np.asarray(until - back * self.length)
        last_month = _month_of(until)
        gone, left = until - _start_of(last_month), _start_of(last_month + _MONTH) - until
        month = last_month - back * self.months * _MONTH
        start, stop = _start_of(month), _start_of(month + _MONTH)
        # An `until` on the last day of its month stands for the last day of each.
        return np.where(left <= SECONDS["days"], stop - left, np.minimum(start + gone, stop))


def _month_of(times: Floats) -> Array:
    return np.floor(times).astype("M8[s]").astype("M8[M]")


def _start_of(months: Array) -> Floats:
    return months.astype("M8[s]").astype(float)
