"""The built-in encoders, as operators."""

import math
from typing import NamedTuple

import numpy as np

from tdkit.core.arrays import Array
from tdkit.export.graph import Tensor
from tdkit.export.translator import Translator
from tdkit.features.bases import NEGLIGIBLE_EXPONENT, Bumps, Powers, Scaled
from tdkit.features.encoders import Single, Unravelled
from tdkit.features.given import BinaryRows, DenseRows, Indexed, Unchanged
from tdkit.features.tabular import Binned, Grouped
from tdkit.features.tiles import MIXER, TileCoder
from tdkit.neural.minibatch.inputs import Categories

BUILT_IN = "Use one of td.features, or network=."


class Binary(NamedTuple):
    """Sparse features: `[batch, count]` indices of those that are on, among `size`. -1 is padding."""

    indices: Tensor
    size: int

    def __matmul__(self, weights: Array) -> Tensor:
        padded = np.vstack([weights, np.zeros_like(weights[:1])])
        return self.indices.rows_of(padded).sum_in_order(axis=1)

    def dense(self) -> Tensor:
        """`[batch, size]` of float32."""
        ones = self.indices.apply("GreaterOrEqual", 0).to(np.float32)
        zeros = ones.take([0]) * np.zeros(self.size)
        return zeros.apply("ScatterElements", self.indices, ones, axis=1, reduction="add")


Features = Tensor | Binary

features_of = Translator[Features](methods=("encode", "fill", "locate", "scaled"), advice=BUILT_IN)
"""From an encoder and the observations that it takes: `[batch]` row numbers, or `[batch, coordinates]`."""


def coordinates(rows: Tensor, lengths: Array) -> Tensor:
    """From row numbers to `[batch, coordinates]`, each counted from 0."""
    return (rows.shaped(1) / row_major_strides(lengths)).apply("Mod", lengths)


def row_major_strides(lengths: Array) -> list[int]:
    return [math.prod(lengths[axis + 1 :].tolist()) for axis in range(len(lengths))]


# -- Finite spaces


@features_of.register(Single)
def _one_hot(encoder: Single, rows: Tensor) -> Features:
    return Binary(rows.shaped(1), encoder.size)


@features_of.register(Grouped)
def _grouped(encoder: Grouped, rows: Tensor) -> Features:
    return Binary(rows.rows_of(encoder.groups).shaped(1), encoder.size)


@features_of.register(BinaryRows)
def _binary_rows(encoder: BinaryRows, rows: Tensor) -> Features:
    return Binary(rows.rows_of(encoder.table), encoder.size)


@features_of.register(DenseRows)
def _dense_rows(encoder: DenseRows, rows: Tensor) -> Features:
    return rows.rows_of(encoder.table)


@features_of.register(Unravelled)
def _unravelled(encoder: Unravelled, rows: Tensor) -> Features:
    return features_of(encoder.inner, coordinates(rows, encoder.lengths).to(float) + encoder.low)


# -- Observations that are features already, or nearly


@features_of.register(Unchanged)
def _unchanged(encoder: Unchanged, points: Tensor) -> Features:
    return points


@features_of.register(Indexed)
def _indexed(encoder: Indexed, indices: Tensor) -> Features:
    return Binary(indices, encoder.size)


@features_of.register(Categories)
def _categories(encoder: Categories, points: Tensor) -> Features:
    widths = np.maximum(encoder.counts, 1)
    axes = np.repeat(np.arange(len(widths)), widths)  # the coordinate that each feature comes from
    categories = encoder.low[axes] + np.concatenate([np.arange(width) for width in widths])
    spread = points.take(axes)
    is_category = points.graph.constant(encoder.counts[axes] > 0)
    return spread.within(categories, categories).to(float).where(is_category, spread)


# -- Tiles


@features_of.register(TileCoder)
def _tiles(coder: TileCoder, points: Tensor) -> Features:
    places = ((points - coder.low) * coder.scale).clip(0.0, coder.top)
    cells = (places.with_axis(1) + coder.offsets.T).to(np.int64)  # [batch, tiling, coordinate]
    keys = (cells * coder.strides).sum_in_order(axis=2) + coder.firsts
    if coder.hashed:
        mixed = keys.apply("BitwiseXor", _upper_half(keys)) * MIXER.astype(np.int64)
        keys = _upper_half(_upper_half(mixed) * coder.size)
    return Binary(keys, coder.size)


def _upper_half(keys: Tensor) -> Tensor:
    """Only this needs an unsigned type, which few operators take: sums and products wrap alike in both."""
    return keys.to(np.uint64).apply("BitShift", 32, direction="RIGHT").to(np.int64)


@features_of.register(Binned)
def _binned(encoder: Binned, points: Tensor) -> Features:
    return features_of(encoder.grid, points)


# -- Smooth bases


def _scaled(encoder: Scaled, points: Tensor) -> Tensor:
    return ((points - encoder.low) / encoder.span).clip(0.0, 1.0)


@features_of.register(Powers)
def _powers(encoder: Powers, points: Tensor) -> Features:
    axes, scaled = len(encoder.low), _scaled(encoder, points)
    orders = np.indices([encoder.order + 1] * axes).reshape(axes, -1)  # [coordinate, feature]
    if encoder.on_circle:
        return (scaled @ (math.pi * orders) + math.pi / 2).apply("Sin")  # few runtimes have Cos in float64
    powers = scaled.with_axis(2).apply("Pow", np.arange(encoder.order + 1))  # [batch, coordinate, order]
    product = powers.take(0).take(orders[0])
    for axis in range(1, axes):
        product = product * powers.take(axis).take(orders[axis])
    return product


@features_of.register(Bumps)
def _bumps(encoder: Bumps, points: Tensor) -> Features:
    gaps = _scaled(encoder, points).with_axis(2) - encoder.centers
    exponents = (gaps * gaps).reduce("ReduceSum", axis=1) * -encoder.sharpness
    return exponents.apply("Exp").where(exponents.apply("Greater", NEGLIGIBLE_EXPONENT), 0.0)
