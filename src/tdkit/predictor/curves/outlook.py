"""The open sequences' mean prediction: how much of it is extrapolated, and the range that it may lie in."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.predictor.curves.learning import Learned
from tdkit.predictor.data.clocks import REGULAR
from tdkit.predictor.data.timeline import HORIZON, WAITED, Timeline
from tdkit.predictor.task import Task

TAIL_DOUBT = 0.2
"""The extrapolated part may be this much too high or too low, on a logarithmic scale. The data cannot say:
it is about what separates a trend that stops from one that goes on."""
FURTHEST = 10
"""The sequences that got furthest. If most are still open, the table stops before the process does."""
MOST_AVERAGED, MOST_JACKKNIFED = 20_000, 2000
"""The open sequences that the mean is taken over, and that each fold's mean is."""


@dataclass(frozen=True)
class Outlook:
    """Of the open sequences or, if there are none, of all the rows. For labels it is about one of them."""

    mean: float
    low: float
    high: float
    extrapolated: float
    output: int = 0
    """Which label: the commonest."""

    @classmethod
    def of(cls, task: Task, values: Floats, margin: float, extrapolated: float, population: int) -> "Outlook":
        """`values` are the predictions of a sample of `population`. `margin` is the model's error, at 95%."""
        output = int(values.mean(axis=1).argmax())
        mean, count = float(values[output].mean()), values.shape[1]
        sampling = 2 * values[output].std() * np.sqrt(max(1 / count - 1 / population, 0))
        tail = mean * extrapolated
        ends_of_tail = tail * np.exp([-TAIL_DOUBT, TAIL_DOUBT])
        # The three doubts are independent, so their squares add.
        below = math.hypot(margin, sampling, tail - ends_of_tail.min())
        above = math.hypot(margin, sampling, ends_of_tail.max() - tail)
        least = 0 if task.never_negative or task.probabilities else task.target.least
        most = 1 if task.probabilities else np.inf
        return cls(
            mean, float(max(mean - below, least)), float(min(mean + above, most)), extrapolated, output
        )


def averaged_rows(timeline: Timeline) -> Ints:
    """The rows that an outlook is about."""
    rows = np.flatnonzero(timeline.open if timeline.open.any() else timeline.watched > 0)
    return rows[:: len(rows) // MOST_AVERAGED + 1]


def outlook_of(learned: Learned, timeline: Timeline, population: int) -> Outlook:
    """The outlook of the curves. Its margin is the jackknife's, over the folds."""
    rows = averaged_rows(timeline)
    x = timeline.x[:, rows]
    known = np.minimum(known_ticks(timeline, rows), x[HORIZON])
    watched, whole = learned.curves.at(x, np.column_stack([known, x[HORIZON]]))[:-1].transpose(2, 0, 1)
    head, tail = np.abs(watched.mean(axis=1)).sum(), np.abs((whole - watched).mean(axis=1)).sum()
    extrapolated = float(tail / max(head + tail, 1e-300)) if timeline.open.any() else 0.0
    output, few = whole.mean(axis=1).argmax(), x[:, :: len(rows) // MOST_JACKKNIFED + 1]
    means = [curves.within_horizon(few)[output].mean() for curves in learned.without_fold]
    margin = special.stdtrit(len(means) - 1, 0.975) * np.std(means) * np.sqrt(len(means) - 1)
    return Outlook.of(timeline.task, whole, margin, extrapolated, population)


def rough_share(timeline: Timeline) -> float:
    """The extrapolated share for a model without curves: what it would be at a constant hazard and reward."""
    rows = np.flatnonzero(timeline.open)
    if not len(rows) or not _cut_off(timeline, timeline.age + timeline.watched):
        return 0.0
    hazard = timeline.ends[timeline.last].sum() / max(timeline.watched[timeline.first].sum(), 1)
    staying = timeline.retention * max(1 - hazard, 0)
    return float(np.mean(staying ** known_ticks(timeline, rows)))


def known_ticks(timeline: Timeline, rows: Ints) -> Floats:
    """How long each of these rows stays among ages and states that something was seen to leave.

    A steady clock tells when it passes the furthest reading that was watched. Without one, a sequence's age
    does, unless its features move among states that all lead somewhere: TD joins those up, at any age.
    """
    x, left = timeline.x, timeline.watched > 0
    known = np.full(len(rows), np.inf)
    steady = [clock for clock in timeline.clocks if clock.speed]
    for clock in steady:
        readings = clock.read(x) / clock.speed
        known = np.minimum(known, (readings + timeline.watched).max() - readings[rows])
    if not steady and not _is_closed(timeline):
        known = np.minimum(known, (timeline.age + timeline.watched).max() - timeline.age[rows])
    for feature in x[:WAITED]:
        if left.any() and not np.ptp(feature[left]):  # a state that was entered, but never left
            known[feature[rows] != feature[left][0]] = 0
    return np.asarray(np.maximum(known, 0))


def _is_closed(timeline: Timeline) -> bool:
    """Whether some feature moves, and none runs off the edge of the data as a running total does."""
    cyclic = {row for clock in timeline.clocks for row in np.flatnonzero(clock.dial)}
    moving = False
    for row, feature in enumerate(timeline.x[:WAITED]):
        moves = np.sign(np.diff(feature)[~timeline.last[:-1]])
        if not moves.any() or row in cyclic:
            continue
        moving = True
        if abs(moves.sum()) >= REGULAR * np.abs(moves).sum():
            progress = feature * np.sign(moves.sum())
            at_the_edge: Bools = (progress == progress.max()) & (timeline.watched > 0)
            if len(np.unique(timeline.unit[at_the_edge])) < FURTHEST / 2 and _cut_off(timeline, progress):
                return False
    return moving


def _cut_off(timeline: Timeline, progress: Array) -> bool:
    """Whether most of the sequences that made the most progress are still open."""
    furthest = np.argsort(progress[timeline.last], kind="stable")[-FURTHEST:]
    return bool(timeline.open[timeline.last][furthest].mean() > 0.5)
