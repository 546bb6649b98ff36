"""Fits the two models of `model.py`, and finds the share of each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.curves import fixed_horizon
from tdkit.predictor.curves.bands import Bands
from tdkit.predictor.curves.direct import FOLDS, fit_direct
from tdkit.predictor.curves.fixed_horizon import FixedHorizonModel, Jumps, Sweep, jumps_of
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.curves.product_limit import ProductLimit
from tdkit.predictor.data.timeline import HORIZON, WAITED, Timeline
from tdkit.predictor.options import Options
from tdkit.predictor.targets import Reward

FEWEST_JUMPED = 10
"""The mean number of rows that TD follows before it bootstraps is at least this: λ ≥ 0.9."""
JUMPS_PER_WATCH = 8
"""On dense rows, λ rises until this many jumps span what was watched."""
SHARED_NOISE = 1.4
"""The folds learn from one another's rows, so the true standard error is this many times the plain one."""
DOUBT = 2.0
"""TD gets no share unless the direct model's errors point towards it by this many standard errors."""
MOST_SWEPT = 150_000
"""Rows that TD learns from, divided by the outputs. It holds each one's counts at every step."""
SPLIT_HORIZONS = (0.1, 0.5, 2)
"""A near, a middling and a far horizon, as multiples of the longest watch."""
MOST_WEIGHED = 50_000
"""Rows on which the share is found."""


@dataclass(frozen=True)
class Learned:
    """A model, and its copies that did not learn from each fold of units."""

    curves: Curves
    without_fold: list[Curves]
    lam: float


def learn_curves(timeline: Timeline, options: Options, tick: Callable[[], None]) -> Learned:
    """Fits the direct model and TD, and mixes them."""
    direct = learn_direct(timeline, options.seed)
    tick()
    return with_forest(direct, timeline, options, tick)


def learn_direct(timeline: Timeline, seed: int) -> Learned:
    """The direct model alone."""
    timeline = _with_enough_units(timeline)
    blank = Curves(
        axis=timeline.axis,
        bands=Bands.of(timeline),
        retention=timeline.retention,
        clocks=timeline.clocks,
        ends_on_row=timeline.ends_on_row,
        has_deadline=timeline.has_deadline,
        open_ends_lasted=bool(np.sum(timeline.watched[timeline.open] > 0) > timeline.open.sum() / 2),
        origin=timeline.origin,
    )
    if not np.ptp(timeline.x[:WAITED], axis=1).any() and not isinstance(timeline.task.target, Reward):
        models = [replace(blank, product_limit=limit) for limit in _product_limits(timeline)]
    else:
        ordinary = fit_direct(_before_deadline(timeline), blank.bands, seed)
        models = [replace(blank, direct=direct) for direct in ordinary]
        if _at_deadline(timeline).any():
            final = fit_direct(timeline, blank.bands, seed, last_tick=_at_deadline(timeline))
            models = [replace(model, at_deadline=last) for model, last in zip(models, final, strict=True)]
    return Learned(models[0], models[1:], 1.0)


def with_forest(
    direct: Learned, timeline: Timeline, options: Options, tick: Callable[[], None], *, bootstrap: bool = True
) -> Learned:
    """Adds fixed-horizon TD. Without `bootstrap` it is a random survival forest: supervised learning."""
    if not np.ptp(timeline.x[:WAITED], axis=1).any():
        return direct
    timeline = _with_enough_units(timeline)
    most = MOST_SWEPT // max(len(timeline.amounts), 1)
    if len(timeline) > most:  # the sequences come in random order
        timeline = timeline.cut(np.arange(len(timeline)) == most - 1).take(slice(most))
    ordinary, bands = _before_deadline(timeline), direct.curves.bands
    lam = _usual_lam(timeline, bands) if options.lam is None else options.lam
    jumps = jumps_of(ordinary, lam if bootstrap else 1.0, options.seed)
    if not bootstrap:
        jumps = jumps._replace(going=np.zeros(len(timeline), bool))
    targets = _split_targets(direct.curves, ordinary, jumps_of(ordinary, lam, options.seed))
    sweep, models = Sweep(ordinary, bands, jumps), []
    for fold in range(FOLDS):
        training, trees = timeline.unit % FOLDS != fold, None
        if options.model != "linear":
            # A leaf of open ends alone would know nothing of what follows them.
            rows = np.flatnonzero(training & (ordinary.watched > 0) & ~ordinary.open)
            rows = rows if len(rows) else np.flatnonzero(training)
            trees = fixed_horizon.grow_trees(timeline.x, targets, rows, options.seed + fold)
        models.append(sweep.learn(trees, training, 1.0 if options.penalty is None else options.penalty))
        tick()
    alone = options.model == "trees" or options.lam is not None
    share = 1.0 if alone else _share(direct.without_fold, models, timeline)
    if share == 0:
        return direct
    copies = [
        replace(copy, bootstrapped=model, share=share)
        for copy, model in zip(direct.without_fold, models, strict=True)
    ]
    return Learned(
        replace(direct.curves, bootstrapped=fixed_horizon.pooled(models), share=share), copies, lam
    )


def _with_enough_units(timeline: Timeline) -> Timeline:
    """With a handful of sequences, rows have to stand in for them."""
    used, unit = np.unique(timeline.unit, return_inverse=True)
    return replace(timeline, unit=unit if len(used) >= FOLDS else np.arange(len(timeline)))


def _product_limits(timeline: Timeline) -> list[ProductLimit]:
    """If rows tell their age, the curve starts with the sequences. If not, it starts anew at every row."""
    starts = timeline.first if timeline.origin is not None else timeline.x[WAITED] == 0
    starts = starts & (timeline.watched > 0)
    subsets = [starts, *(starts & (timeline.unit % FOLDS != fold) for fold in range(FOLDS))]
    return [ProductLimit.of(timeline, np.flatnonzero(rows if rows.any() else starts)) for rows in subsets]


def _at_deadline(timeline: Timeline) -> Bools:
    """The rows that were watched into the last tick before their deadline."""
    due = timeline.x[HORIZON]
    return np.asarray(timeline.has_deadline & (timeline.watched >= due) & (due >= 1))


def _before_deadline(timeline: Timeline) -> Timeline:
    """With watching stopped a tick before any deadline, so that endings by force are not a hazard."""
    if not timeline.has_deadline:
        return timeline
    before = np.maximum(np.ceil(timeline.x[HORIZON]) - 1, 0).astype(np.int64)
    watched = np.minimum(timeline.watched, before)
    return replace(timeline, watched=watched, ends=timeline.ends & (timeline.watched <= before))


def _usual_lam(timeline: Timeline, bands: Bands) -> float:
    gaps = np.diff(timeline.age)[~timeline.last[:-1]]
    rows_per_watch = bands.reach / max(gaps.mean(), 1) if len(gaps) else 1.0
    return round(1 - 1 / max(rows_per_watch / JUMPS_PER_WATCH, FEWEST_JUMPED), 4)


def _completed(curves: Curves, timeline: Timeline, jumps: Jumps, rows: Ints, horizon: Floats) -> Floats:
    """[outputs, rows]: what was seen of each return, and the prediction at the landing row for the rest."""
    seen, distance = np.minimum(jumps.seen[rows], horizon), jumps.distance[rows]
    spans = np.maximum(np.column_stack([seen, horizon]) - distance[:, None], 0)
    later = curves.at(timeline.x[:, jumps.landing[rows]], spans)
    # The landing row may itself have been seen to last a while, so the rest is conditional on that.
    lasted, rest = np.maximum(later[-1, :, 0], 1e-6), later[:-1, :, 1] - later[:-1, :, 0]
    weight = np.where(jumps.going[rows], timeline.retention**seen / lasted, 0.0)
    return np.asarray(timeline.realised(seen, rows) + weight * rest)


def _split_targets(direct: Curves, timeline: Timeline, jumps: Jumps) -> Floats:
    """What the trees tell rows apart by: their returns at each of `SPLIT_HORIZONS`."""
    rows, bands, targets = np.arange(len(timeline)), direct.bands, []
    for times in SPLIT_HORIZONS:
        horizon = np.full(len(rows), min(np.ceil(times * bands.reach), bands.edges[-1]))
        values = _completed(direct, timeline, jumps, rows, horizon)
        targets.append(values / max(values.std(axis=1).mean(), 1e-300))
    return np.vstack(targets)


def _share(direct: list[Curves], bootstrapped: list[FixedHorizonModel], timeline: Timeline) -> float:
    """The w at which Σ Δ (G - V) = 0, where V is the mixture and G is the return as V completes it.

    On finished sequences that is least squares. On unfinished ones it favours TD only as far as the direct
    model contradicts itself from one row to a later one, which is all that the data can show about a tail.
    """
    jumps = jumps_of(timeline, 1.0, 0)
    weighed = np.flatnonzero(timeline.watched > 0)
    weighed = weighed[:: len(weighed) // MOST_WEIGHED + 1]
    pulls, slope = np.zeros(timeline.unit.max() + 1), 0.0
    for fold, (plain, model) in enumerate(zip(direct, bootstrapped, strict=True)):
        rows = weighed[timeline.unit[weighed] % FOLDS == fold]
        x, rival = timeline.x[:, rows], replace(plain, bootstrapped=model, share=1.0)
        values = [curves.within_horizon(x) for curves in (plain, rival)]
        returns = [_completed(curves, timeline, jumps, rows, x[HORIZON]) for curves in (plain, rival)]
        apart = values[1] - values[0]
        pulls += np.bincount(timeline.unit[rows], (apart * (returns[0] - values[0])).sum(axis=0), len(pulls))
        slope += np.vdot(apart, apart - (returns[1] - returns[0]))
    pull, noise = pulls.sum(), SHARED_NOISE * pulls.std() * np.sqrt(len(pulls))
    if pull <= DOUBT * noise:
        return 0.0
    return round(float(min(pull / max(slope, 1e-300), 1.0)), 2)
