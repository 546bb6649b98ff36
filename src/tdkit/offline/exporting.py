"""A fitted policy as an ONNX graph. Each function mirrors one of this folder in NumPy."""

import numpy as np

from tdkit.core.arrays import Ints
from tdkit.envs.spaces import Finite
from tdkit.export.features import Binary, Features
from tdkit.export.graph import Tensor, side_by_side
from tdkit.export.policy import PolicyGraph
from tdkit.export.trees import forest_values
from tdkit.features.encoders import Single
from tdkit.offline.bases import BumpBasis, ScaledBasis
from tdkit.offline.caution import ENOUGH, RARE
from tdkit.offline.counted import TableQ
from tdkit.offline.greedy import Greedy
from tdkit.offline.iteration import FeatureQ


def add_policy(graph: PolicyGraph, greedy: Greedy) -> None:
    """The best action that the log shows well enough or, if there is none, the log's commonest."""
    if isinstance(greedy.q, TableQ):
        assert isinstance(greedy.reader, Finite)
        states = graph.observe(greedy.reader, Single(greedy.reader.size))
        assert isinstance(states, Binary)
        values, counts = _judge_states(greedy.q, states.indices.shaped())
    else:
        assert greedy.inputs is not None
        values, counts = _judge_features(greedy.q, graph.observe(greedy.inputs.reader, greedy.inputs.encoder))
    if allowed := graph.allowed(len(greedy.taken)):
        counts = counts.where(allowed, 0.0)
    most = counts.reduce("ReduceMax", axis=1, keep=True)
    trusted = counts.apply("Greater", 0.0)
    if greedy.caution:
        trusted = trusted.apply("And", counts.apply("GreaterOrEqual", (most * RARE).apply("Min", ENOUGH)))
    graph.choose(values.where(trusted, -np.inf).where(most.apply("Greater", 0.0), greedy.taken))


def _judge_states(q: TableQ, states: Tensor) -> tuple[Tensor, Tensor]:
    rows = _search(q.states, states)
    shown = rows.rows_of(q.states).apply("Equal", states).shaped(1)
    return rows.rows_of(q.values), rows.rows_of(q.counts.astype(float)).where(shown, 0.0)


def _search(ordered: Ints, numbers: Tensor) -> Tensor:
    """By bisection: the place of the last entry that is at most each number, or else 0."""
    places = numbers * 0
    for power in reversed(range(len(ordered).bit_length())):
        further = (places + 2**power).apply("Min", len(ordered) - 1)
        places = further.where(further.rows_of(ordered).apply("LessOrEqual", numbers), places)
    return places


def _judge_features(q: FeatureQ, inputs: Features) -> tuple[Tensor, Tensor]:
    if q.forests:
        inputs = _dense(inputs)
    x = _basis(q.basis, inputs).with_last_column(1.0)
    leverages = [(x * (x @ inverse)).reduce("ReduceSum", axis=1, keep=True) for inverse in q.inverses]
    counts = x.graph.constant(1.0) / side_by_side(leverages)
    if q.forests:
        fitted = side_by_side([forest_values(forest, _dense(inputs)) for forest in q.forests])
        return fitted.clip(q.lowest, q.highest), counts
    gains = (x @ q.weights.T).clip(q.lowest, q.highest) - q.lowest
    return gains * counts / (counts + q.caution) + q.lowest, counts


def _basis(basis: ScaledBasis | BumpBasis, inputs: Features) -> Tensor:
    """Without its constant."""
    if isinstance(basis, BumpBasis):
        points = (_dense(inputs) - basis.mean) * basis.scales
        lengths = (points * points).reduce("ReduceSum", axis=1, keep=True)
        squares: Tensor = lengths - (points * 2) @ basis.centers.T + (basis.centers**2).sum(axis=1)
        return (squares * -0.5).apply("Exp") @ basis.mixing
    if isinstance(inputs, Binary):
        places = np.full(inputs.size + 1, -1)  # the last is for padding
        places[basis.kept] = np.arange(len(basis.kept))
        return _dense(Binary(inputs.indices.rows_of(places), len(basis.kept)))
    return inputs.take(basis.kept) * basis.scales


def _dense(inputs: Features) -> Tensor:
    return inputs.dense().to(float) if isinstance(inputs, Binary) else inputs
