"""Fixed-horizon TD(λ) (De Asis et al. 2020; for survival, Maystre and Russo 2022).

Each row follows its own sequence for a random number of rows, with mean 1 / (1 - λ), and from the row that it
lands on it follows that row's predicted curves. So the counts of time at risk, endings and reward that are
k ticks ahead of a row come from the data, or from predictions that are less than k ticks ahead. They are
averaged over similar rows one step of k at a time, and there is no fixed point to run away to.

Rows are similar if they share the leaves of random trees. Each fold of units has trees of its own, which
learn and bootstrap from the other folds alone. That gives held-out predictions for no extra work.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.core.compiler import kernel
from tdkit.predictor.curves.bands import CERTAIN, Bands
from tdkit.predictor.data.timeline import AT_RISK, ENDED, HORIZON, PAID, Timeline, geometric_sum
from tdkit.regression.forest import Forest

TREES = 5
"""For each fold."""
MOST_GROWN_ON = 40_000
"""Rows of one tree."""
MOST_STEPS = 6
"""In one band."""
EXHAUSTED = 1e-3
"""The steps stop when the discounted chance of still going has fallen to this, on average."""
UNREACHED = 1e-7
"""A band in which less than this share of the time is at risk takes the rates of the band before."""


class Jumps(NamedTuple):
    """Where each row hands over from the data to predictions."""

    landing: Ints
    """The row whose predictions take over."""
    distance: Floats
    """The ticks to that row."""
    seen: Floats
    """The ticks that come from the data. It is more than `distance` if the last row was seen to last."""
    going: Bools
    """Whether anything is left to predict."""


def jumps_of(timeline: Timeline, lam: float, seed: int) -> Jumps:
    """Draws each row's jump, of 1 / (1 - λ) rows on average. None goes past its sequence's last row."""
    rows = np.arange(len(timeline))
    lengths = np.random.default_rng(seed).geometric(max(1 - lam, 1e-9), len(rows))
    # A row at the same time would bootstrap from the same horizon.
    later = np.flatnonzero(timeline.last | (np.roll(timeline.age, -1) > timeline.age))
    reached = np.maximum(rows + lengths, later[np.searchsorted(later, rows)] + 1)
    landing = np.minimum(reached, timeline.final)
    distance = timeline.age[landing] - timeline.age
    to_the_end = (reached > timeline.final) | (timeline.ends & (distance >= timeline.watched))
    seen = np.where(to_the_end, timeline.watched, distance)
    return Jumps(landing, distance.astype(float), seen.astype(float), ~(to_the_end & timeline.ends))


@dataclass(frozen=True)
class FixedHorizonModel:
    """A row's counts are the sum of the entries of `table` for its leaves or, with no trees, its features."""

    trees: Forest | None
    """Each tree has an output of its own, which is the number of a leaf."""
    table: Floats
    """[leaves or features, channels, bands], as shares of each band's width."""
    never_negative: bool

    def check(self, width: int) -> None:
        """Refuses a loaded model with malformed trees, since compiled code follows them blindly."""
        if self.trees is not None:
            self.trees.check(width)
            leaves = self.trees.numbers[self.trees.nodes[:, 0] < 0]
            no_baseline = np.array_equal(self.trees.baseline, np.zeros(len(self.trees.roots)))
            plain = self.trees.link == "identity" and no_baseline
            if not (plain and ((leaves >= 0) & (leaves < len(self.table))).all()):
                raise ValueError("its trees are malformed")

    def membership(self, x: Floats) -> Any:
        """[rows, leaves], with a 1 for each leaf that a row is in. With no trees it is [rows, features]."""
        if self.trees is None:
            return x[:HORIZON].T
        leaves = self.trees.values(np.ascontiguousarray(x)).T.astype(np.int32)
        starts = np.arange(len(leaves) + 1, dtype=np.int32) * np.int32(leaves.shape[1])
        ones = np.ones(leaves.size, self.table.dtype)
        return sparse.csr_array((ones, leaves.ravel(), starts), shape=(len(leaves), len(self.table)))

    def rates(self, x: Floats) -> Floats:
        """The predicted counts over the predicted time at risk, as [1 + outputs, rows, bands]."""
        counts = self.membership(x) @ self.table.reshape(len(self.table), -1)
        counts = counts.reshape(-1, *self.table.shape[1:]).transpose(1, 0, 2)
        reached = counts[AT_RISK] > UNREACHED
        rates = np.empty(counts[ENDED:].shape)
        np.divide(counts[ENDED:], np.maximum(counts[AT_RISK], UNREACHED), out=rates)
        if not reached.all():
            latest = np.maximum.accumulate(np.where(reached, np.arange(reached.shape[1]), 0), axis=1)
            rates = np.take_along_axis(rates, latest[None], axis=2)
        if self.trees is None:  # unlike an average, a line can leave the range of what it was fitted to
            rates[0] = np.clip(rates[0], 0, 1)
            rates[1:] = np.maximum(rates[1:], 0 if self.never_negative else -np.inf)
        return rates


def pooled(models: list[FixedHorizonModel]) -> FixedHorizonModel:
    """One model that averages the counts of the folds'."""
    forests = [model.trees for model in models if model.trees is not None]
    if not forests:
        return replace(models[0], table=np.mean([model.table for model in models], axis=0))
    return replace(models[0], trees=_joined(forests), table=np.concatenate([model.table for model in models]))


def grow_trees(x: Floats, targets: Floats, training: Ints, seed: int) -> Forest:
    """Extremely randomised trees (Geurts et al. 2006), whose leaves hold rows with similar `targets`."""
    from sklearn.tree import ExtraTreeRegressor

    rng, forests = np.random.default_rng(seed), []
    for _ in range(TREES):
        rows = rng.choice(training, min(len(training), MOST_GROWN_ON), replace=False)
        # The square root balances a leaf's noise against its width.
        smallest = max(round(np.sqrt(len(rows)) / 3), 5)
        model = ExtraTreeRegressor(min_samples_leaf=smallest, random_state=rng.integers(2**31))
        tree = model.fit(x[:HORIZON, rows].T, targets[:, rows].T).tree_
        leaf = tree.children_left < 0
        nodes = np.column_stack([np.where(leaf, -1, tree.feature), tree.children_left, tree.children_right])
        numbers = np.where(leaf, np.cumsum(leaf) - 1, tree.threshold)
        forests.append(
            Forest("identity", np.zeros(1), np.zeros(1, np.int64), nodes.astype(np.int64), numbers)
        )
    return _joined(forests)


def _joined(forests: list[Forest]) -> Forest:
    """All their trees, with the leaves numbered on from one forest to the next."""
    roots, nodes, numbers = [], [], []
    node_count = leaf_count = 0
    for forest in forests:
        leaf = forest.nodes[:, 0] < 0
        roots.append(forest.roots + node_count)
        nodes.append(forest.nodes + np.array([0, node_count, node_count]))
        numbers.append(np.where(leaf, forest.numbers + leaf_count, forest.numbers))
        node_count, leaf_count = node_count + len(leaf), leaf_count + leaf.sum()
    outputs = np.zeros(sum(map(len, roots)))
    return Forest("identity", outputs, np.concatenate(roots), np.concatenate(nodes), np.concatenate(numbers))


class Sweep:
    """Works through the horizons, for one fold at a time."""

    def __init__(self, timeline: Timeline, bands: Bands, jumps: Jumps) -> None:
        self.timeline, self.bands, self.jumps = timeline, bands, jumps
        # A row can bootstrap only from the steps before, so a step should be shorter than most jumps.
        usual = np.median(jumps.distance[jumps.distance > 0]) if jumps.distance.any() else 1.0
        parts = np.minimum(np.ceil(bands.widths / max(usual // 2, 1)), MOST_STEPS).astype(int)
        inner = [
            np.linspace(bands.edges[band], bands.edges[band + 1], count + 1)
            for band, count in enumerate(parts)
        ]
        self.grid = np.unique(np.round(np.concatenate(inner)))
        self.seen = []
        for start, stop in zip(self.grid, self.grid[1:], strict=False):
            rows = np.flatnonzero(jumps.seen > start)
            self.seen.append((rows, timeline.counts(start, np.minimum(stop, jumps.seen[rows]), rows).T))
        self.totals = np.zeros((len(self.grid), len(timeline), PAID + len(timeline.amounts)))

    def learn(self, trees: Forest | None, training: Bools, penalty: float) -> FixedHorizonModel:
        """From the rows marked `training`. `penalty` is that of a linear model."""
        timeline, bands, grid = self.timeline, self.bands, self.grid
        size = len(timeline.x) + HORIZON if trees is None else int((trees.nodes[:, 0] < 0).sum())
        table = np.zeros((size, self.totals.shape[2], len(bands)))
        model = FixedHorizonModel(trees, table, timeline.never_negative)
        training = training & (timeline.watched > 0)
        members = model.membership(timeline.x)
        averaging = _averaging(members, training, penalty)
        rates = np.zeros(self.totals.shape[1:])
        for step, band in enumerate(bands.holding(grid[1:])):
            counts = np.zeros_like(rates)
            _bootstrap(counts, self.totals, grid, step, *self.jumps)
            rows, seen = self.seen[step]
            counts[rows] += seen
            means = averaging @ counts
            table[:, :, band] += means / bands.widths[band]
            _advance(self.totals, rates, members @ means, step, grid[step + 1] - grid[step])
            lasting = 1 - self.totals[step + 1, :, ENDED].mean()
            if lasting * timeline.retention ** grid[step + 1] < EXHAUSTED:
                break
        return replace(model, table=table if trees is None else table.astype(np.float32))


def _averaging(members: Any, training: Bools, penalty: float) -> Any:
    """The matrix that takes the rows' counts to each leaf's mean, or to a ridge regression's weights."""
    if sparse.issparse(members):
        taught = members.T.multiply(training).tocsc()
        return sparse.diags_array(1 / np.maximum(taught.sum(axis=1), 1)) @ taught
    taught = members.T * training
    penalties = np.full(len(taught), penalty)
    penalties[0] = 0
    return linalg.pinvh(taught @ members + np.diag(penalties)) @ taught


@kernel
def _bootstrap(
    counts: Floats,
    totals: Floats,
    grid: Floats,
    step: int,
    landing: Ints,
    distance: Floats,
    seen: Floats,
    going: Bools,
) -> None:
    """Sets each row's counts for this step to what is predicted at the row that it lands on.

    `totals` is [steps, rows, channels]: the predicted counts from each row up to each tick of `grid`.
    """
    for row in range(len(counts)):
        lasted = seen[row] - distance[row]
        start = max(grid[step] - distance[row], lasted)
        stop = min(grid[step + 1] - distance[row], grid[step])
        if going[row] and start < stop:
            at = landing[row]
            a, share_a = _locate(grid, step, start)
            b, share_b = _locate(grid, step, stop)
            alive = 1.0
            if lasted > 0:
                c, share_c = _locate(grid, step, lasted)
                alive = max(1 - _between(totals, c, share_c, at, ENDED), 1e-6)
            for channel in range(counts.shape[1]):
                gain = _between(totals, b, share_b, at, channel) - _between(totals, a, share_a, at, channel)
                counts[row, channel] = gain / alive


@kernel
def _locate(grid: Floats, step: int, tick: float) -> tuple[int, float]:
    """The step that holds `tick`, which is before `step`, and how far into it the tick is."""
    low, high = 0, step
    while high - low > 1:
        middle = (low + high) // 2
        if grid[middle] < tick:
            low = middle
        else:
            high = middle
    return low, (tick - grid[low]) / (grid[low + 1] - grid[low])


@kernel
def _between(totals: Floats, step: int, share: float, row: int, channel: int) -> float:
    return float((1 - share) * totals[step, row, channel] + share * totals[step + 1, row, channel])


def _advance(totals: Floats, rates: Floats, counts: Floats, step: int, width: float) -> None:
    """Turns the averaged counts into `rates`, and extends `totals` by a step at those rates."""
    reached = counts[:, AT_RISK] > UNREACHED
    np.divide(counts, counts[:, [AT_RISK]], out=rates, where=reached[:, None])
    rates[:, AT_RISK] = 1
    np.clip(rates[:, ENDED], 0, CERTAIN, out=rates[:, ENDED])
    at_risk = 1 - totals[step, :, ENDED]
    if width > 1:
        at_risk *= geometric_sum(np.log1p(-rates[:, ENDED]), width)
    np.multiply(rates, at_risk[:, None], out=totals[step + 1])
    totals[step + 1] += totals[step]
