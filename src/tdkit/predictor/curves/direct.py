"""The model that does not bootstrap: the hazard of ending and the reward, regressed on the time ahead.

Each row is paired with every band that it was watched into. Being lost from view only shortens its time at
risk, so it needs no weights. This is a landmark survival regression (van Houwelingen 2007).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.curves.bands import Bands
from tdkit.predictor.curves.design import Expansion, ahead_terms, clock_terms, fades_of
from tdkit.predictor.curves.rate_regression import Design, rate_of, regress
from tdkit.predictor.data.clocks import FeatureClock, distinct
from tdkit.predictor.data.timeline import AT_RISK, ENDED, HORIZON, PAID, Timeline
from tdkit.predictor.targets import Outcome, Reward

FOLDS = 5
USUAL_SPREAD, FREE_SPREAD = 0.5, 10.0
"""How large a weight is taken to be at first, on a logarithmic scale. A free term keeps its spread."""
HEADROOM = 2.0
"""No rate is predicted to be over this many times the highest that was seen. It leaves room for growth."""
NO_SPREAD = 1e-4
"""That of a weight which is held at 0."""
FREE = -1
"""The constant's group, whose penalties are not learned."""
MOST_PAIRS = 4_000_000
"""Of a row and a band, over all the rates. Rows of one sequence say much the same, so the rest add little."""


@dataclass(frozen=True)
class Rate:
    """One fitted regression."""

    link: str
    slopes: Floats
    """[terms, bands]"""
    effects: list[Floats]
    """[readings, bands], for the time ahead and then for each clock."""
    ceiling: float | None = None
    """The highest score. Under a logarithmic link, a row unlike any that was seen could have any rate."""


@dataclass(frozen=True)
class DirectModel:
    """The fitted regressions. `kind` says what their rates are.

    "causes": the hazard of each way of ending. "ending": the hazard, and the mean outcome of an ending.
    "flow": the hazard, the payments per tick, and the mean payment. "time": the hazard alone.
    """

    kind: str
    expansion: Expansion
    clocks: list[FeatureClock]
    regressions: list[Rate]
    outputs: int

    def rates(self, x: Floats) -> Floats:
        """The hazard of ending and then each output's gain per tick, as [1 + outputs, rows, bands]."""
        features, levels = self.expansion(x).T, [clock.levels(x) for clock in self.clocks]
        fitted = []
        for rate in self.regressions:
            scores = features @ rate.slopes + rate.effects[0]
            for effect, level in zip(rate.effects[1:], levels, strict=True):
                scores += effect[level]
            if rate.ceiling is not None:
                np.minimum(scores, rate.ceiling, out=scores)
            fitted.append(rate_of(rate.link, scores))
        if self.kind == "causes":
            total = np.sum(fitted, axis=0)
            return np.asarray(np.array([total, *fitted[: self.outputs]]) / np.maximum(total, 1))
        if self.kind == "ending":
            return np.array([fitted[0], fitted[0] * fitted[1]])
        if self.kind == "flow":
            return np.array([fitted[0], fitted[1] * fitted[2]])
        return np.array(fitted)


def fit_direct(
    timeline: Timeline, bands: Bands, seed: int, last_tick: Bools | None = None
) -> list[DirectModel]:
    """The model, and then its near copies without each of `FOLDS` folds of units.

    Given `last_tick`, it learns only from those rows, and only from the last tick of their horizons.
    """
    rows = np.flatnonzero(timeline.watched > 0 if last_tick is None else last_tick)
    if not len(rows):
        rows = np.arange(len(timeline))
    most = MOST_PAIRS // (bands.watched * max(len(timeline.amounts), 1))
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
    counts = _counts(timeline, bands, rows, last_tick is not None)
    if isinstance(timeline.task.target, Reward):
        paying = replace(timeline, amounts=(timeline.amounts != 0).astype(float))
        counts = np.concatenate([counts, _counts(paying, bands, rows, last_tick is not None)[PAID:]])

    x = timeline.x[:, rows]
    informative = np.abs(counts[-1]).sum(axis=1) + 1e-9  # the endings or payments that follow each row
    expansion, clocks = Expansion.of(x, informative, timeline.x), distinct(timeline.clocks, x)
    kind, targets = _targets(timeline, counts)
    fits = []
    for link, count, exposure, attrition in targets:
        design = _design(expansion, clocks, bands, x, timeline.unit[rows], attrition=attrition)
        copies = regress(design, link, count, exposure, FOLDS)
        rates = [_rate(design, link, weights, clocks, bands, attrition) for weights in copies]
        if link == "log" and count.any():
            highest = (count[exposure > 0] / exposure[exposure > 0]).max()
            rates = [replace(rate, ceiling=float(np.log(HEADROOM * highest))) for rate in rates]
        fits.append(rates)
    model = DirectModel(kind, expansion, clocks, [], len(timeline.amounts))
    return [replace(model, regressions=list(rates)) for rates in zip(*fits, strict=True)]


def _rate(
    design: Design, link: str, weights: Floats, clocks: list[FeatureClock], bands: Bands, attrition: bool
) -> Rate:
    """A regression's weights as tables to look up, with its tail made safe."""
    slopes, effects = design.split(weights)
    ahead = effects[0]
    if attrition:  # it may carry on downwards, but not upwards
        ahead[:, bands.watched :] = np.minimum(ahead[:, bands.watched :], ahead[:, [bands.watched - 1]])
    for clock, table, effect in zip(clocks, design.tables[1:], effects[1:], strict=True):
        if clock.following is not None and link != "identity":
            # A wide band of the tail has its seasons' mean rate, and not their mean logarithm.
            effect[:, bands.watched :] = np.log(table[:, bands.watched :] @ np.exp(effect[:, 0]))
    return Rate(link, slopes, effects)


def _counts(timeline: Timeline, bands: Bands, rows: Ints, last_tick: bool) -> Floats:
    """What followed each row, as [channels, rows, bands that were watched]."""
    counts = np.zeros((PAID + len(timeline.amounts), len(rows), bands.watched))
    if last_tick:
        due = np.ceil(timeline.x[HORIZON, rows])
        due_in = np.minimum(bands.holding(due), bands.watched - 1)
        counts[:, np.arange(len(rows)), due_in] = timeline.counts(due - 1, due, rows)
        return counts
    for band in range(bands.watched):
        reached = np.flatnonzero(timeline.watched[rows] > bands.edges[band])
        counts[:, reached, band] = timeline.counts(bands.edges[band], bands.edges[band + 1], rows[reached])
    return counts


def _design(
    expansion: Expansion, clocks: list[FeatureClock], bands: Bands, x: Floats, unit: Ints, *, attrition: bool
) -> Design:
    fades = fades_of(bands, len(expansion.sources))
    terms = [ahead_terms(bands, attrition), *(clock_terms(clock, bands, attrition) for clock in clocks)]
    sizes = [group.shape[2] for groups in terms for group in groups]
    # The features' groups are numbered up from 0, and the clocks' down from `FREE`.
    of_clocks = FREE - np.repeat(np.arange(len(sizes)), sizes)
    groups = np.append(expansion.groups(len(fades), clocks), of_clocks)
    spreads = np.where(groups == FREE, FREE_SPREAD, USUAL_SPREAD)
    # The oldest rows were watched least, so how the effect of being old wears off cannot be learned.
    is_fading = np.arange(len(fades)) > 0
    barred = np.flatnonzero(np.outer(is_fading, expansion.are_clocks(clocks)))
    groups[barred], spreads[barred] = FREE, NO_SPREAD
    return Design(
        features=expansion(x),
        fades=fades,
        levels=[np.zeros(x.shape[1], np.int64), *(clock.levels(x) for clock in clocks)],
        tables=[np.concatenate(groups, axis=2) for groups in terms],
        groups=np.unique(groups, return_inverse=True)[1],
        spreads=spreads,
        unit=unit,
    )


class _Target(NamedTuple):
    """What one regression fits: counts over exposure, both [rows, bands]."""

    link: str
    counts: Floats
    exposure: Floats
    attrition: bool = False
    """Whether the rate may fall without end, as payments do when customers leave without saying so."""


def _targets(timeline: Timeline, counts: Floats) -> tuple[str, list[_Target]]:
    """The kind of model, as `DirectModel` describes them, and its regressions."""
    task, at_risk, ended = timeline.task, counts[AT_RISK], counts[ENDED]
    if task.probabilities:
        causes = list(counts[PAID:]) if task.classes else [counts[PAID], ended - counts[PAID]]
        return "causes", [_Target("logit", cause, at_risk) for cause in causes]
    hazard, link = _Target("logit", ended, at_risk), "log" if timeline.never_negative else "identity"
    if isinstance(task.target, Outcome):
        return "ending", [hazard, _Target(link, counts[PAID], ended)]
    if isinstance(task.target, Reward):
        paid, payments = counts[PAID:]
        return "flow", [
            hazard,
            _Target("log", payments, at_risk, attrition=True),
            _Target(link, paid, payments),
        ]
    return "time", [hazard]
