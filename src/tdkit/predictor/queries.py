"""The rows that a fitted model is asked about, and its answers for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.data import periods, watching
from tdkit.predictor.data.preprocessing import RowEncoder
from tdkit.predictor.data.sequences import Sequences, horizons_of, moments
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.data.timeline import WAITED, inputs_of, moved_on
from tdkit.predictor.solvers.fitted_td import feasible
from tdkit.predictor.targets import Reward, TimeTo
from tdkit.tables.columns import Column
from tdkit.tables.frames import Columns, OpenTable

if TYPE_CHECKING:
    from tdkit.predictor.fitting.fit import Fit


@dataclass(frozen=True)
class Query:
    """Some rows. Each array has an entry for each."""

    columns: Columns
    count: int
    sequences: Sequences | None = None
    """For lags: these rows, among the earlier rows of their sequences."""
    places: Ints | None = None
    """Which of these rows each row of `sequences` is, or -1."""
    waited: Floats | float = 0.0
    """The time that has passed since each row."""
    horizons: Floats | None = None
    """In place of the task's."""

    @classmethod
    def in_order(cls, sequences: Sequences) -> "Query":
        """Every row, in order of sequence and time, judged by its features alone."""
        return cls({}, len(sequences), sequences, np.arange(len(sequences)))

    def blocks(self, encoder: RowEncoder) -> Iterator[tuple[Any, Floats]]:
        """A few of the rows at a time, and their features."""
        if self.sequences is None or self.places is None:
            yield from encoder.unordered_blocks(self.columns, self.count)
            return
        for rows, x in encoder.blocks(self.sequences, training=False):
            wanted = self.places[rows] >= 0
            yield self.places[rows][wanted], x if wanted.all() else np.ascontiguousarray(x[:, wanted])


def read(
    fit: "Fit", table: OpenTable, wants: dict[str, str], optional: tuple[str | None, ...] = ()
) -> Columns:
    """The table may lack the `optional` columns, and those that no prediction depends on. They are blank."""
    task, absent = fit.task, [name for name in wants if not table.matches(name)]
    spare = (fit.encoder.constants() - {task.time, task.horizon_column}) | (
        set(optional) - set(task.features)
    )
    if (needed := [name for name in absent if name not in spare]) and table.names[:1] == ["column1"]:
        used = dict.fromkeys(filter(None, (task.sequence, task.time, *task.features)))
        raise ValueError(
            f"The table has no column {needed[0]!r}, and no header. Name its {len(table.names)} columns in "
            f"order as names (--names). The model was fitted on {','.join(used)}"
        )
    present = {name: want for name, want in wants.items() if name not in absent or name not in spare}
    columns = table.read(present or wants)
    blank = Column("number", np.full(len(next(iter(columns.values())).values), np.nan))
    columns = dict.fromkeys(absent, blank) | columns
    fit.encoder.warn_of_unseen(columns)
    return columns


def read_rows(fit: "Fit", table: OpenTable) -> Query:
    """Every row of a table, in its own order."""
    task = fit.task
    wants = task.wants(order=bool(fit.encoder.lags or task.period or not task.features), target=False)
    if task.period:
        wants[task.column] = "number"
    marker = _event_column(fit)
    if marker and table.matches(marker):
        wants[marker] = task.wants()[marker]
    return rows_query(fit, read(fit, table, wants))


def rows_query(fit: "Fit", columns: Columns) -> Query:
    """Every row of these columns."""
    task, count = fit.task, len(next(iter(columns.values())).values)
    if task.period:
        transactions = Sequences.sort(task, columns)
        rows = transactions.unsorted(np.arange(count))
        return Query(periods.history(transactions, rows, moments(columns[task.time])), count)
    if fit.encoder.lags and count:
        return _with_history(fit, Sequences.sort(task, columns), np.arange(count))
    return Query(columns, count)


def latest_query(fit: "Fit", sequences: Sequences) -> tuple[Query, Ints]:
    """Each open sequence as of `until`, and the place in the table of its last row."""
    task, places = sequences.task, np.arange(len(sequences)) if sequences.order is None else sequences.order
    if task.period:
        until, times = periods.watched_until(sequences), sequences.times(task.time)
        counted = np.add.reduceat(
            times < np.repeat(until, sequences.lengths), sequences.starts, dtype=np.int64
        )
        rows = sequences.starts + counted - 1
        going = (counted > 0) & ~steps_of(sequences).ends[rows]
        return Query(periods.history(sequences, rows[going], until[going]), int(going.sum())), places[
            rows[going]
        ]
    steps = steps_of(sequences)
    watching.check_until(sequences, steps)
    rows = places[steps.open]
    if fit.encoder.lags:
        query = _with_history(fit, sequences, rows)
    else:
        query = Query({name: column.take(rows) for name, column in sequences.columns.items()}, len(rows))
    return replace(query, waited=watching.silences(sequences)[steps.open[sequences.last]]), rows


def _with_history(fit: "Fit", given: Sequences, rows: Ints) -> Query:
    """These rows of the table, after the earlier rows that the model has kept of their sequences."""
    task, sequences, earlier = fit.task, given, np.empty(0, np.int64)
    memory = fit.memory or fit.for_updates().memory
    if memory:
        tails, by_key = memory.tails_of(given.keys), np.argsort(given.keys)
        owners = by_key[np.searchsorted(given.keys[by_key], tails.keys)]
        begins = np.repeat(given.column(task.time, given.starts[owners]).values, tails.lengths)
        earlier = np.flatnonzero(tails.columns[task.time].values < begins)
    if len(earlier):
        sequences = Sequences.sort(task, tails.before(given, earlier)[0])
    places = np.full(len(sequences), -1)
    places[len(earlier) + rows] = np.arange(len(rows))
    columns = {name: column.take(rows) for name, column in given.columns.items()}
    return Query(
        columns, len(rows), sequences, places if sequences.order is None else places[sequences.order]
    )


def _event_column(fit: "Fit") -> str | None:
    """The column that marks the rows at which a sequence has ended already, if there are such rows."""
    task = fit.task
    if isinstance(task.target, TimeTo):
        return task.column if fit.zero_at_events and not task.stop else None
    if isinstance(task.target, Reward) and isinstance(fit.model, Curves) and fit.model.ends_on_row:
        return task.done
    return None


def _ended(fit: "Fit", query: Query) -> Bools:
    marker = _event_column(fit)
    if marker is None or marker not in query.columns:
        return np.zeros(query.count, bool)
    return np.asarray(query.columns[marker].values == 1)


def values_of(fit: "Fit", query: Query) -> Floats:
    """[outputs, rows]: the predictions."""
    out = np.empty((max(len(fit.task.classes), 1), query.count))
    if isinstance(fit.model, Curves):
        for rows, x in _inputs(fit, query):
            out[:, rows] = fit.encoder.averaged(fit.model.within_horizon, x)
        if fit.task.classes and not fit.task.bounded:  # in the whole future, it has one label or another
            out /= np.maximum(out.sum(axis=0), 1e-300)
        elif fit.task.probabilities:
            out = np.clip(out, 0, 1)
    else:
        for rows, x in query.blocks(fit.encoder):
            out[:, rows] = fit.encoder.averaged(lambda x: feasible(fit.task, fit.model.values(x)), x)
    if fit.partner and fit.share < 1:
        out = fit.share * out + (1 - fit.share) * values_of(fit.partner, query)
    out[:, _ended(fit, query)] = 0
    return out


def curves_of(fit: "Fit", query: Query, horizons: Floats) -> Floats:
    """[rows, horizons, outputs]: each output by each horizon or, for `time_to`, the chance of the event."""
    model, is_time = fit.model, isinstance(fit.task.target, TimeTo)
    ticks = model.axis.horizon(horizons)
    if model.product_limit and not model.axis.even:  # the curve is a staircase
        ticks = np.floor(ticks + 1e-3)

    def curves(x: Floats) -> Floats:
        values = 1 - model.lasting(x, ticks)[None] if is_time else model.at(x, ticks)[:-1]
        return np.asarray(values.transpose(0, 2, 1))

    out = np.empty((query.count, len(horizons), max(len(fit.task.classes), 1)))
    for rows, x in _inputs(fit, query):
        out[rows] = fit.encoder.averaged(curves, x).T
    out[_ended(fit, query)] = is_time
    return np.clip(out, 0, 1, out=out) if is_time or fit.task.probabilities else out


def answers(fit: "Fit", query: Query, horizons: Floats | None) -> dict[str, Array]:
    """As columns: the prediction, each label's chance, and the curve at any `horizons`."""
    values, labels = values_of(fit, query), fit.task.classes
    columns = {"prediction": np.array(labels, object)[values.argmax(axis=0)] if labels else values[0]}
    columns |= {f"probability_{label}": values[i] for i, label in enumerate(labels)}
    if horizons is not None:
        curves = curves_of(fit, query, horizons)
        for output, prefix in enumerate([f"{label}_" for label in labels] or [""]):
            columns |= {
                f"{prefix}by_{horizon:.12g}": curves[:, i, output] for i, horizon in enumerate(horizons)
            }
    return columns


def _inputs(fit: "Fit", query: Query) -> Iterator[tuple[Any, Floats]]:
    """The query's blocks as the curves take them."""
    task, model = fit.task, fit.model
    lengths = horizons_of(task, query.columns) if query.horizons is None else query.horizons
    horizons = np.broadcast_to(model.axis.horizon(lengths), query.count)
    if (beyond := horizons > model.bands.edges[-1]).any():
        raise ValueError(
            f"The horizon in row {np.argmax(beyond) + 1} is longer than any that the model was fitted for, "
            f"which go up to {task.length(model.bands.edges[-1] * model.axis.tick)}"
        )
    waited = model.axis.ticks(np.broadcast_to(query.waited, query.count))
    for rows, features in query.blocks(fit.encoder):
        x = inputs_of(features, 0, horizons[rows])
        if waited[rows].any():
            x = moved_on(x, waited[rows], model.clocks, model.has_deadline)
        if model.origin is not None:
            ages = np.maximum(moments(query.columns[task.time].take(rows)) - model.origin, 0) / task.unit
            x[WAITED] += model.axis.ticks(ages)
        yield rows, x
