"""Chooses what of a sweep to draw. `reports.sweep_plots` draws it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdkit.core.files import PathLike
from tdkit.experiments.results.labels import Cell, label
from tdkit.experiments.results.statistics import margin, moments
from tdkit.reports import sweep_plots
from tdkit.reports.figures import new_figure, picture_format, save_figure

if TYPE_CHECKING:
    from tdkit.experiments.results.results import Results

MOST_LINES = 12  # that one plot can show legibly
_BEST_LINES = 8  # that are shown when there are more: one for each colour
_MOST_PANELS = 6


def varied(results: "Results") -> list[str]:
    """The keys that take more than one value, the one with the most first."""
    counts = {key: len(_values(results, key)) for key in results.keys}
    return sorted((key for key in counts if counts[key] > 1), key=lambda key: -counts[key])


def _values(results: "Results", key: str) -> list[Cell]:
    values = list({row[key]: None for row in results.settings if key in row})
    return sorted(values) if all(isinstance(value, int | float) for value in values) else values  # type: ignore[type-var]


def _names(rows: list[dict[str, Cell]]) -> list[str]:
    """A label for each setting, without what they all share."""
    shared = {key for key, value in rows[0].items() if all(row.get(key, ...) == value for row in rows)}
    return [label({key: row[key] for key in row if key not in shared}) or label(row) for row in rows]


def _given_or_new(ax: Any) -> Any:
    return ax or new_figure(size=(6.4, 4.2))[1][0]


def curves(results: "Results", ax: Any, bands: bool = True) -> Any:
    """Draw the mean learning curves on `ax`, or on a new figure. Returns the figure."""
    ax, rows, lost = _given_or_new(ax), list(range(len(results.settings))), results.lost
    if len(rows) > MOST_LINES:  # every algorithm's best, and then its next best
        places: dict[Cell, list[int]] = {}
        for row in results.ranking():
            places.setdefault(results.settings[row]["algorithm"], []).append(row)
        ranked = sorted((place, row) for own in places.values() for place, row in enumerate(own))
        rows = sorted(row for _, row in ranked[:_BEST_LINES])
        ax.set_title(f"The best {len(rows)} of {len(results.settings):,} settings")
    counts, _, _ = moments(results.scores)
    means, deviations, lines = results.curves, results.deviations, []
    for row, name in zip(rows, _names([results.settings[row] for row in rows]), strict=True):
        half = margin(deviations[row], counts[row], 0.95) if bands else 0 * means[row]
        if lost[row]:
            name += f" ({lost[row]:,} lost)"
        lines.append(sweep_plots.Line(name, results.positions, means[row], half))
    sweep_plots.curves(ax, lines, results.scoring.unit, results.scoring.curve_label, results.scoring.sign)
    return ax.figure


def _best_at(results: "Results", keys: list[str]) -> dict[tuple[Cell, ...], int]:
    """For each algorithm and values of `keys`, its best setting."""
    best: dict[tuple[Cell, ...], int] = {}
    for number in results.ranking():
        row = results.settings[number]
        if all(key in row for key in keys):
            best.setdefault(tuple(row[key] for key in ["algorithm", *keys]), number)
    return best


def sensitivity(results: "Results", key: str, ax: Any, bands: bool = True) -> Any:
    """Draw the mean score against one option. Returns the figure."""
    ax, values = _given_or_new(ax), _values(results, key)

    def grouped(rows: Any, by: list[str]) -> dict[Any, list[int]]:
        groups: dict[Any, list[int]] = {}
        for number in sorted(rows):
            if key in (row := results.settings[number]):
                groups.setdefault(tuple((k, row[k]) for k in by if k in row), []).append(number)
        return groups

    groups = grouped(range(len(results.settings)), ["algorithm", *(k for k in results.keys if k != key)])
    if len(groups) > MOST_LINES:
        groups = grouped(_best_at(results, [key]).values(), ["algorithm"])
        ax.set_title("With the other options at their best")
    counts, means, deviations = moments(results.scores)
    halves = margin(deviations, counts, 0.95) if bands else 0 * deviations
    lost, lines = results.lost > 0, []
    for name, rows in zip(_names(list(map(dict, groups))), groups.values(), strict=True):
        rows.sort(key=lambda row: values.index(results.settings[row][key]))
        places = np.array([values.index(results.settings[row][key]) for row in rows])
        lines.append(sweep_plots.Line(name, places, np.where(lost[rows], np.nan, means[rows]), halves[rows]))
    sweep_plots.sensitivity(ax, lines, key, values, f"mean {results.scoring.label}", results.scoring.sign)
    return ax.figure


def _tables(results: "Results", x: str, y: str) -> dict[str, Any]:
    """Each algorithm's `[y, x]` mean scores: NaN where there is none, and infinite if runs were lost."""
    xs, ys = ({value: place for place, value in enumerate(_values(results, key))} for key in (x, y))
    means, tables = np.where(results.lost > 0, np.inf, results.means), {}
    for (algorithm, across, up), row in sorted(_best_at(results, [x, y]).items(), key=lambda item: item[1]):
        if algorithm not in tables:
            tables[algorithm] = np.full((len(ys), len(xs)), np.nan)
        tables[algorithm][ys[up], xs[across]] = means[row]
    return {str(name): table for name, table in list(tables.items())[:_MOST_PANELS]}


def heat_maps(results: "Results", x: str, y: str, axes: Any = None) -> Any:
    """Draw the mean score by two options, a panel for each algorithm. Returns the figure."""
    if x == y or not (tables := _tables(results, x, y)):
        raise ValueError(f"A heat map needs two options that one algorithm has, and not {x} and {y}")
    axes = _panels(len(tables))[1] if axes is None else axes
    across, up, scoring = (x, _values(results, x)), (y, _values(results, y)), results.scoring
    sweep_plots.heat_maps(axes, tables, across, up, f"mean {scoring.label}", scoring.sign)
    return axes[0].figure


def heat_keys(results: "Results") -> list[str]:
    """The two options that a heat map should show, or none if no algorithm has both."""
    keys = varied(results)[:2]
    return keys if len(keys) == 2 and _tables(results, *keys) else []


def _panels(count: int) -> tuple[Any, Any]:
    columns = 2 if count == 4 else min(count, 3)
    figure, axes = new_figure(-(-count // columns), columns, (5.6, 4.2))
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def overview(results: "Results", path: PathLike | None) -> Any:
    """One figure of all the plots that suit the grid."""
    if path is not None:
        picture_format(path)
    keys, both = varied(results)[:3], heat_keys(results)
    figure, axes = _panels(1 + len(keys) + (len(_tables(results, *both)) if both else 0))
    curves(results, axes[0])
    for key, ax in zip(keys, axes[1:], strict=False):
        sensitivity(results, key, ax)
    if both:
        heat_maps(results, both[0], both[1], axes[1 + len(keys) :])
    figure.suptitle(f"{results.about.env}: {results.census()}", parse_math=False)
    if path is not None:
        save_figure(figure, path)
    return figure
