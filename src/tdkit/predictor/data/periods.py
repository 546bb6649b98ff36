"""Transactions as periods: a row at the end of each, with its sum and with features of the past alone."""

from dataclasses import replace

import numpy as np

from tdkit import returns
from tdkit.core.arrays import Floats, Ints
from tdkit.predictor.data.sequences import Sequences, spans
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.data.watching import resolution
from tdkit.tables.columns import Column
from tdkit.tables.frames import Columns

DERIVED = ("age", "recency", "frequency", "mean amount", "spending rate", "recent rate")
MEMORY = 4
"""The periods over which a transaction's weight in the recent rate halves."""
MOST_PERIODS = 2_000_000
"""Rows that are made for a fit. Beyond this, it takes a sample of the sequences."""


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
    length = (transactions.task.period or 1.0) * transactions.unit
    needed = np.maximum(
        watched_until(transactions) - transactions.times(transactions.task.time)[transactions.first], 0
    )
    if needed.max() / length > MOST_PERIODS:
        raise ValueError(f"period is too short: one sequence would have over {MOST_PERIODS:,} periods")
    shuffled = transactions.shuffled(seed)
    transactions = transactions.chosen(
        np.sort(shuffled[np.cumsum(needed[shuffled]) / length <= MOST_PERIODS])
    )

    task, ends = transactions.task, steps_of(transactions).ends
    until = watched_until(transactions)
    owners = np.cumsum(transactions.first) - 1
    # 0 is the last period, and those after `until` are negative.
    back = (
        np.ceil(np.round((until[owners] - transactions.times(task.time)) / length, 12)).astype(np.int64) - 1
    )
    oldest = back[transactions.first]
    finished = (ends & (back >= 0))[transactions.last]
    counts = np.maximum(oldest + 1 - np.where(finished, back[transactions.last], 0), 0)
    if not counts.any():
        raise ValueError("There is no transaction before until (--until)")
    counted = np.flatnonzero(back >= 0)
    places = (np.cumsum(counts) - counts + oldest)[owners[counted]] - back[counted]
    latest = np.zeros(counts.sum(), np.int64)
    np.maximum.at(latest, places, counted)
    latest = np.maximum.accumulate(latest)
    now = np.repeat(until, counts) + spans(-oldest, counts) * length

    columns = history(transactions, latest, now)
    sums = np.bincount(places, transactions.column(task.column, counted).values, len(now))
    columns[task.column] = Column("number", sums)
    columns[task.time] = columns[task.time]._replace(values=now)
    if task.until_column:
        columns[task.until_column] = columns[task.time]._replace(values=np.repeat(until, counts))
    features = task.features | dict.fromkeys(derived_names(), "number")
    return Sequences.sort(replace(task, features=features, derived=derived_names()), columns, in_order=True)
