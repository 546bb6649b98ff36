"""How long each sequence was watched. What is filled in is a fact, and what is empty is unknown."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Bools, Floats
from tdkit.predictor.data.sequences import Sequences, moments
from tdkit.predictor.data.sources import RowSource
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.data.time_axis import even_step
from tdkit.predictor.task import SECONDS, Task
from tdkit.tables.frames import one_value
from tdkit.tables.spelling import Spelling

MANY_ENDINGS = 5
"""Where this many are expected, seeing none has a chance of under 1%."""
LONG_BEFORE = 0.05
"""The share of the table's span by which a typical open sequence must stop short to need `until`."""
FEWEST_OPEN = 5
EARLIEST_DATE = 10 * SECONDS["years"]
"""Times from 1980 on are taken for dates. Earlier ones may be durations, which count from 1970."""


def silences(sequences: Sequences) -> Floats:
    """For each sequence, the time from its last row until watching stopped."""
    task, last = sequences.task, sequences.last
    stopped = sequences.times(task.stop or task.time)[last]
    if task.until_column:
        stopped = np.fmax(stopped, sequences.times(task.until_column)[last])
    elif task.until is not None:
        stopped = np.maximum(stopped, task.until)
    return np.asarray((stopped - sequences.times(task.time)[last]) / sequences.unit)


def until_of(task: Task, given: Any, source: RowSource, spelling: Spelling) -> float | None:
    """The option `until` as a time. None if it is a column, or each sequence's last row."""
    if given is None and task.period:
        given = "end"
    if task.until_column or given is None or given == "last_row":
        return None
    head = source.head(task, 1000)
    if given == "end":
        latest = float(max(source.total(task, _latest_time)))
        return latest + resolution(head) if task.period else latest
    kind = head.columns[task.time].kind
    until = _as_time(task, given, kind, spelling)
    if kind == "date" and until % SECONDS["days"] == 0 and not task.period:
        # "31 March" takes in the rows of that day, whatever their time of day.
        latest = float(max(source.total(task, _latest_time)))
        if until < latest < until + SECONDS["days"]:
            return latest
    return until


def _as_time(task: Task, given: Any, kind: str, spelling: Spelling) -> float:
    try:
        column = one_value("until", given, kind, spelling)
        if column.given().all():
            return float(moments(column)[0])
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f'until must be a time like those of {task.time!r}, a column, "end" or "last_row", not '
        f"{checks.show.repr(given)}"
    )


def _latest_time(sequences: Sequences, carry: None) -> tuple[list[float], None]:
    task = sequences.task
    return [sequences.times(task.stop or task.time).max()], None


def resolution(sequences: Sequences) -> float:
    """How long a time such as "31 May" lasts, on the scale of `Sequences.times`."""
    times = sequences.times(sequences.task.time)
    if sequences.columns[sequences.task.time].kind == "date":
        return 1 if (times % SECONDS["days"]).any() else SECONDS["days"]
    return 1e-9 * max(np.abs(times).max(), 1) if (times % 1).any() else 1


def check_until(sequences: Sequences, steps: Steps) -> None:
    """Refuses an `until` that the rows contradict."""
    task = sequences.task
    if task.until_column:
        until = sequences.times(task.until_column)
        message = f"In <place>, {task.until_column!r} is empty. An open sequence needs its time until"
        sequences.refuse(steps.open & np.isnan(until), message)
    elif task.until is not None:
        until = np.full(len(sequences), task.until)
    else:
        return
    sequences.refuse(
        sequences.times(task.time) > until,
        "The row of <place> comes after until (--until), which is when watching stopped. Give a later until, "
        "or remove the later rows",
    )


def check_horizons(sequences: Sequences) -> None:
    """Refuses a horizon's column that holds deadlines. Dates and durations are both read as seconds."""
    task = sequences.task
    if not task.horizon_column or sequences.columns[task.horizon_column].kind != "date":
        return
    times, horizons = sequences.times(task.time), sequences.times(task.horizon_column)
    if task.time_kind == "date" and EARLIEST_DATE < np.median(times) <= np.median(horizons):
        raise ValueError(
            f"The horizon {task.horizon_column!r} holds dates, but a horizon is a length of time. Give the "
            f"time left at each row: {task.horizon_column!r} less {task.time!r}"
        )


def ask_for_until(sequences: Sequences, steps: Steps) -> None:
    """An event log has no row for a quiet day, so its open sequences were watched beyond their last rows."""
    task = sequences.task
    if task.stop or steps.open.sum() < FEWEST_OPEN or not task.measures_time:
        return
    times, gaps = sequences.times(task.time), sequences.gaps[~sequences.last]
    if task.time_kind != "date" and not _is_a_calendar(times, sequences.first):
        return
    short_by = float(np.median(times.max() - times[steps.open]))
    finest = gaps[gaps > 0].min() * task.unit if gaps.any() else 0.0  # stopping this much short is not long
    if short_by > max(LONG_BEFORE * np.ptp(times), finest) and not even_step(task, gaps):
        raise ValueError(
            f"Give until (--until): when watching stopped. The rows are unevenly spaced, and a typical open "
            f"sequence stops {task.length(short_by / task.unit)} before the table does. Pass a time, "
            'a column, "end" if all were watched to the table\'s last time, or "last_row" if each was lost '
            "from view at its last row"
        )


def _is_a_calendar(times: Floats, first: Bools) -> bool:
    """Whether sequences start all along the table's span. On a scale of age they start together."""
    return bool(np.median(times[first] - times.min()) > LONG_BEFORE * np.ptp(times))


def flags_are_defaults(sequences: Sequences, steps: Steps) -> bool:
    """Whether the table's last period shows no endings, where many are expected."""
    final = _final_period(sequences)
    if final.all() or steps.ends[final].any():
        return False
    return bool(steps.ends[~final].mean() * final.sum() >= MANY_ENDINGS)


def survivors(sequences: Sequences, steps: Steps) -> Bools:
    """The open last rows that are known to have lasted the step after them."""
    task = sequences.task
    known = steps.open & task.target.step_is_filled_in(sequences)
    if task.done:
        known &= sequences.column(task.done).given()
    elif task.target.ends_are_unmarked:
        # An empty outcome says that there was none, if others that stop at the same time have theirs.
        final = _final_period(sequences)
        together = steps.open[final].sum() > steps.open.sum() / 2
        known &= together and steps.ends[final].any()
    if flags_are_defaults(sequences, steps):
        known &= ~_final_period(sequences)
    return known


def _final_period(sequences: Sequences) -> Bools:
    times = sequences.times(sequences.task.time)
    return np.asarray(times == times.max())
