"""Pictures of learning, each drawn from plain arrays onto one Matplotlib axes."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import EngFormatter

from tdkit.core.arrays import Bools, Floats
from tdkit.envs.grid import Grid
from tdkit.reports.figures import COLORS

_BINS = 200  # points in a curve
_MOST_DOTS = 5000
# The cells along a grid's side up to which there is room for arrows, and for numbers too.
_MOST_MARKED, _MOST_WRITTEN = 40, 14
_SHADES = LinearSegmentedColormap.from_list("values", ["#5b9bd5", "#a8dbc5", "#ffffcc"])  # under black text


def _binned(series: Floats) -> tuple[Floats, list[Floats]]:
    """Equal runs of a series, and the place of each one's middle, counted from 1."""
    runs = np.array_split(series, min(_BINS, len(series)))
    lengths = np.array([len(run) for run in runs])
    return lengths.cumsum() - (lengths - 1) / 2, runs


def _counting(ax: Any, label: str) -> None:
    ax.set_xlabel(label)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def learning_curve(ax: Any, returns: Floats, best: float | None = None, greedy: float | None = None) -> None:
    """The episodes' returns, with marks for the best possible and for the greedy policy's."""
    places, runs = _binned(returns)
    means = np.array([run.mean() for run in runs])
    binned = f" (mean of {len(runs[0]):,})" if len(runs[0]) > 1 else ""
    ax.plot(places, means, label=f"while learning{binned}")
    if best is not None:
        ax.axhline(best, color="black", linestyle="--", linewidth=1, label=f"best possible: {best:.4g}")
    if greedy is not None and np.isfinite(greedy):
        ax.plot(len(returns), greedy, "o", color=COLORS[1], label=f"greedy policy: {greedy:.4g}")
    ax.set(title="Return of each episode", ylabel="return")
    if best is not None:
        gap = max(best - np.median(means), abs(best) / 2)
        if gap > 0 and best - means.min() > 10 * gap:  # the first losses would flatten all that follows
            ax.set_ylim(best - 8 * gap, best + gap / 2)
            ax.set_ylabel(f"return (early ones reach {means.min():,.0f})")
    _counting(ax, "episode")
    ax.legend(edgecolor="none")


def spread(ax: Any, returns: Floats) -> None:
    """A histogram of returns."""
    ax.hist(returns, bins=30)
    ax.axvline(returns.mean(), color=COLORS[1], label=f"mean: {returns.mean():.4g}")
    ax.set(title="Returns in evaluation", xlabel="return", ylabel="episodes")
    ax.legend(frameon=False)


def error_curve(ax: Any, errors: Floats) -> None:
    """The RMS error after each episode."""
    places, runs = _binned(errors)
    ax.plot(places, [run.mean() for run in runs])
    ax.set(title="Distance from the exact values", ylabel="RMS error", ylim=(0, None))
    _counting(ax, "episode")


def td_errors(ax: Any, errors: Floats, steps: int) -> None:
    """The mean and the spread of TD errors, which were sampled evenly from `steps` steps."""
    places, runs = _binned(errors)
    places = places * steps / len(errors)
    if len(runs[0]) > 1:
        low, high = np.transpose([np.percentile(run, [5, 95]) for run in runs])
        ax.fill_between(places, low, high, alpha=0.25, linewidth=0, label="middle 90%")
    ax.plot(places, [run.mean() for run in runs], linewidth=1, label="mean")
    ax.axhline(0, color="black", linewidth=0.5)
    ax.set(title="TD errors", ylabel="δ")
    _counting(ax, "step")
    ax.legend(edgecolor="none")


def grid_values(ax: Any, grid: Grid, values: Floats, chosen: Bools | None, shown: Bools) -> None:
    """Each `shown` state's value, and an arrow for each of its `chosen` actions."""
    rows, columns = grid.cells.shape
    table = np.ma.masked_invalid(np.where(shown, values, np.nan).reshape(rows, columns))
    ax.set_facecolor("#dddddd")
    image = ax.imshow(table, cmap=_SHADES)
    ax.figure.colorbar(
        image, ax=ax, label="value", shrink=0.8, location="bottom" if columns > 2 * rows else None
    )
    ax.set(title="Values" if chosen is None else "Values and greedy actions", xticks=[], yticks=[])
    ax.grid(False)
    ax.spines[:].set_visible(False)
    if (~shown & (grid.cells.ravel() == ".")).any():
        ax.set_xlabel("blank grey cells cannot be reached")
    if max(rows, columns) > _MOST_MARKED:
        return
    size = min(11, 95 / columns, 62 / rows)
    decimals = int(np.clip(2 - np.floor(np.log10(np.abs(table.filled(0)).max() + 1e-9) + 1e-3), 0, 2))
    for (row, column), cell in np.ndenumerate(grid.cells):
        state = row * columns + column
        if cell == "#":
            ax.fill_between([column - 0.5, column + 0.5], row - 0.5, row + 0.5, color="#444444", linewidth=0)
        elif cell != ".":
            place = (column - 0.32, row - 0.3) if shown[state] else (column, row)
            ax.text(*place, cell, ha="center", va="center", size=size, weight="bold", parse_math=False)
        if shown[state] and max(rows, columns) <= _MOST_WRITTEN:
            low = 0.0 if chosen is None else 0.33  # below the arrows
            ax.text(
                column, row + low, f"{values[state]:.{decimals}f}", ha="center", va="center", size=0.8 * size
            )
    if chosen is not None and (arrows := np.argwhere(chosen & shown[:, None])).size:
        (row, column), (down, right) = divmod(arrows[:, 0], columns), np.array(grid.moves)[arrows[:, 1]].T
        style = {"angles": "xy", "scale_units": "xy", "scale": 3.4, "units": "xy", "width": 0.035}
        ax.quiver(column, row - 0.08, right, down, headlength=4, headaxislength=3.6, headwidth=4, **style)


def state_values(ax: Any, values: Floats, shown: Bools, exact: Floats | None = None) -> None:
    """The value of each `shown` state, beside the exact one if that is given."""
    states = np.flatnonzero(shown)
    states = states[:: -(-len(states) // _MOST_DOTS)]
    if exact is not None:
        ax.plot(states, exact[states], "_" if len(states) > 30 else "o", color="black", label="exact")
    ax.plot(states, values[states], ".", markersize=4 if len(states) > 30 else 9, label="learned")
    ax.set(title="Values", xlabel="state", ylabel="value")
    ax.xaxis.get_major_locator().set_params(integer=True)
    if exact is not None:
        ax.legend(frameon=False)


def against_exact(ax: Any, values: Floats, exact: Floats, label: str) -> None:
    """Learned values against exact ones, which lie on the diagonal if they agree."""
    every = -(-len(values) // _MOST_DOTS)
    ax.axline((float(exact[0]),) * 2, slope=1, color="black", linestyle="--", linewidth=1)
    ax.plot(exact[::every], values[::every], ".", alpha=0.6)
    ax.set(title="Each state's value", xlabel=label, ylabel="learned")


def surface(ax: Any, first: Floats, second: Floats, values: Floats, names: tuple[str, str]) -> None:
    """Values over two coordinates. `values[i, j]` belongs to `first[j]` and `second[i]`."""
    ax.figure.colorbar(
        ax.pcolormesh(first, second, values, cmap="viridis", rasterized=True), ax=ax, label="value"
    )
    ax.set(title="Value surface", xlabel=names[0], ylabel=names[1])
    ax.grid(False)
