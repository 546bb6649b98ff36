"""A sweep's plots, from plain arrays. `sign` is 1 where higher is better, and -1 where lower is."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps

from tdkit.core.arrays import Array, Floats
from tdkit.reports.figures import COLORS, literal

Side = tuple[str, list[Any]]
"""An option's name and values."""
_MOST_WRITTEN = 8  # cells along a heat map's side, beyond which their numbers would not fit


class Line(NamedTuple):
    """A named line, in a band that reaches `margin` above and below it."""

    name: str
    x: Array
    y: Floats
    margin: Floats


def _focus(values: Floats, sign: int, share: float) -> tuple[float, float] | None:
    """The range to show, if a few terrible values would flatten the rest. `share` of them may be such."""
    merits = sign * values[np.isfinite(values)]
    if not len(merits):
        return None
    best = merits.max()
    reach = 4 * (best - np.quantile(merits, share, method="higher"))
    if not 0 < reach < (best - merits.min()) / 2:
        return None
    ends = sign * (best - reach), sign * (best + reach / 20)
    return min(ends), max(ends)


def _draw(ax: Any, lines: list[Line], sign: int, share: float) -> None:
    limits, drawn = _focus(np.concatenate([line.y for line in lines]), sign, share), []
    low, high = limits or (-np.inf, np.inf)
    marker = "o" if max(len(line.x) for line in lines) <= 12 else None
    names = [literal(line.name) for line in lines]
    for number, (name, (_, x, y, margin)) in enumerate(zip(names, lines, strict=True)):
        color, dashes = COLORS[number % len(COLORS)], "-" if number < len(COLORS) else "--"
        drawn += ax.plot(x, y, dashes, color=color, label=name, linewidth=1.3, marker=marker, markersize=3.5)
        inside = (low <= y) & (y <= high)  # the band of a mean that is off the scale would flood the plot
        ax.fill_between(x, y - margin, y + margin, inside, color=color, alpha=0.15, linewidth=0)
    if limits:
        ax.set_ylim(limits)
    beside = len(lines) > 6 and max(map(len, names)) < 12  # many short names make a narrow column
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if beside else {"framealpha": 0.7}
    ax.legend(drawn, names, fontsize=8, edgecolor="none", **place)


def curves(ax: Any, lines: list[Line], unit: str, measure: str, sign: int) -> None:
    """Draw learning curves."""
    _draw(ax, lines, sign, 0.15)
    ax.set(xlabel=unit, ylabel=measure)


def sensitivity(ax: Any, lines: list[Line], name: str, values: list[Any], measure: str, sign: int) -> None:
    """Draw scores against an option's `values`, which each line's `x` indexes.

    A line's `y` is NaN where runs were lost, which a cross at the edge marks.
    """
    numeric = all(type(value) in (int, float) for value in values)
    places = np.array(values, float) if numeric else np.arange(len(values))
    _draw(ax, [line._replace(x=places[line.x]) for line in lines], sign, 0.4)
    for number, line in enumerate(lines):
        if len(lost := places[line.x[np.isnan(line.y)]]):
            edge = np.full(len(lost), 0.5 - sign * (0.48 - 0.015 * number))
            ax.plot(lost, edge, "x", color=COLORS[number % len(COLORS)], transform=ax.get_xaxis_transform())
    if not numeric:
        _ticks(ax.xaxis, values)
    elif places[0] > 0 and places[-1] >= 16 * places[0] and np.median(places) < places[-1] / 4:
        ax.set_xscale("log")
    ax.set(xlabel=literal(name), ylabel=measure)


def _ticks(axis: Any, values: list[Any]) -> None:
    texts = [f"{value:.3g}" if isinstance(value, float) else literal(value) for value in values]
    every, slanted = -(-len(texts) // 12), axis.axis_name == "x" and max(map(len, texts)) > 8
    style = {"rotation": 20, "ha": "right", "rotation_mode": "anchor", "size": 8} if slanted else {}
    axis.set_ticks(range(0, len(texts), every), texts[::every], **style)


def heat_maps(axes: Any, tables: dict[str, Floats], x: Side, y: Side, measure: str, sign: int) -> None:
    """Draw each table on one of `axes`, all to one scale. An infinite entry is a setting that lost runs."""
    values = np.ravel(list(tables.values()))
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high = _focus(finite, sign, 0.4) or (finite.min(), finite.max())
    colors = colormaps["viridis" if sign > 0 else "viridis_r"].with_extremes(bad="#e8e8e8")
    for ax, (name, table) in zip(axes, tables.items(), strict=True):
        image = ax.imshow(
            np.ma.masked_invalid(table), colors, vmin=low, vmax=high, origin="lower", aspect="auto"
        )
        ax.figure.colorbar(image, ax=ax, label=measure)
        ax.set(title=literal(name), xlabel=literal(x[0]), ylabel=literal(y[0]))
        ax.grid(False)
        _ticks(ax.xaxis, x[1])
        _ticks(ax.yaxis, y[1])
        ax.plot(*np.nonzero(np.isinf(table))[::-1], "x", color="black")
        if max(table.shape) > _MOST_WRITTEN:
            continue
        for row, column in np.argwhere(np.isfinite(table)):
            shade = "black" if sign * (table[row, column] - (low + high) / 2) > 0 else "white"
            ax.text(column, row, f"{table[row, column]:.4g}", ha="center", va="center", color=shade, size=8)
