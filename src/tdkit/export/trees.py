"""Boosted trees, as operators. The one that ONNX has for trees gives float32, in which values could tie."""

import numpy as np

from tdkit.export.graph import Tensor
from tdkit.regression.forest import Forest


def forest_values(forest: Forest, x: Tensor) -> Tensor:
    """`[batch, 1]`, for a forest with one output and no link. Every row walks down every tree at once."""
    # The baseline becomes a first tree of one leaf, and each leaf leads to itself.
    features, left, right = np.vstack([forest.nodes, [-1, 0, 0]]).T
    own, is_leaf = np.arange(len(features)), features < 0
    left, right = np.where(is_leaf, own, left), np.where(is_leaf, own, right)
    level = np.append(own[-1], forest.roots)
    nodes = (x.take([0]) * 0).to(np.int64) + level  # [batch, tree]
    numbers, columns, lefts, rights = map(
        x.graph.constant, (np.append(forest.numbers, forest.baseline), features.clip(min=0), left, right)
    )
    while not is_leaf[level].all():
        read = x.apply("GatherElements", columns.apply("Gather", nodes), axis=1)
        above = read.apply("Greater", numbers.apply("Gather", nodes))
        nodes = rights.apply("Gather", nodes).where(above, lefts.apply("Gather", nodes))
        level = np.union1d(left[level], right[level])
    return numbers.apply("Gather", nodes).sum_in_order(axis=1).shaped(1)
