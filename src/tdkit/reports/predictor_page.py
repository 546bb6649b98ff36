"""The page that `tdkit fit --report` writes: the answer first, and then how far it can be trusted."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.reports.page import Page

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"
ABOVE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2, "frameon": False}  # clear of the lines
MOST_FEATURES = 15  # that are drawn


class Projection(NamedTuple):
    """The open sequences' mean curve."""

    times: Floats
    whole: Floats
    watched: Floats
    """The part that is not extrapolated."""


class Checked(NamedTuple):
    """The held-out rows' mean curve, and what was seen."""

    times: Floats
    predicted: Floats
    seen: Floats
    seen_name: str


class HeldOut(NamedTuple):
    """The rows that were scored."""

    ages: Floats
    weights: Floats
    returns: Floats
    predictions: dict[str, Floats]


class Findings(NamedTuple):
    """What the page draws."""

    quantity: str
    """What is predicted, as an axis's label."""
    curve: str
    """The same, for what a curve shows."""
    names: list[str]
    """Of the sequence and time columns."""
    projection: Projection | None
    checked: Checked | None
    held_out: HeldOut | None
    importance: list[tuple[str, float]]
    surprises: list[list[Any]]


def page(comparison: Any, findings: Findings) -> Page:
    """`comparison` is a predictor's `Comparison`."""
    facts = comparison.facts
    out = Page(f"Predicting {facts['predicts']}")
    _answer(out, facts, findings)
    out.heading("How well it predicts").verdict(comparison.verdict)
    if comparison.basis:
        rows = [*comparison.errors.items(), ("TD minus supervised", comparison.difference)]
        out.table(
            ["Method", comparison.metric, "95% from", "to"], [(name, *estimate) for name, estimate in rows]
        )
        out.text(f"Lower is better. Measured with {comparison.basis}.")
    if findings.held_out:
        out.heading("Calibration and bias").figure(
            check_figure(findings, facts["time_unit"]),
            "Held-out predictions beside what was seen, on the same rows and horizon as the errors above. A "
            "sound model follows the dashed lines.",
        )
    if findings.importance:
        out.heading("Which features matter").figure(
            _importance_figure(findings.importance),
            "How much the held-out squared error rises when a feature is shuffled among the rows. Features "
            "that say the same thing share the credit.",
        )
    if findings.surprises:
        out.heading("The largest surprises").text("The rows at which the prediction changed most.")
        out.table([*findings.names, "At the row before", "At this row"], findings.surprises)
    _what_was_read(out, facts)
    return out


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _answer(out: Page, facts: dict[str, Any], findings: Findings) -> None:
    count, mean, share = facts["unfinished"], facts["mean"], facts["extrapolated"]
    low, high = facts["range"]
    over = {0: "all the rows (no sequence is open)", 1: "the one open sequence"}.get(
        count, f"the {count:,} open sequences"
    )
    out.verdict(
        f"Over {over}, the mean {findings.quantity} is {_number(mean)}, and may be from {_number(low)} to "
        f"{_number(high)}."
    )
    if facts["chance"] is not None:
        out.verdict(
            f"The mean chance of {facts['event']} within the horizon is {facts['chance']:.1%}, so expect it "
            f"in about {count * facts['chance']:,.0f} of the {count:,}."
        )
    if count < 2:
        return
    each = [mean, low, high, mean * (1 - share), mean * share]
    columns = ["", "Prediction", "From", "To", "Within what was watched", "Extrapolated"]
    rows = [["Mean", *each]]
    if not facts["event"]:  # a total of waiting times means nothing
        rows.append(["Total", *(count * value for value in each)])
    out.table(columns, rows)
    out.text(
        f"{share:.0%} of it rests on ages or states that nothing in the table was seen to leave. The range "
        "allows for that and for the size of the sample, but not for the luck of single sequences."
    )
    if findings.projection:
        out.figure(
            _projection_figure(findings.projection, findings.curve, facts["time_unit"]),
            "The mean curve of the open sequences, from when watching stopped.",
        )


def _what_was_read(out: Page, facts: dict[str, Any]) -> None:
    counts = [facts[name] for name in ("rows", "sequences", "finished", "unfinished", "usual_step")]
    rows, step = "Periods" if facts["period"] else "Rows", f"Usual gap ({facts['time_unit']})"
    out.heading("What was read").table([rows, "Sequences", "Finished", "Open", step], [counts])
    if facts["sampled_rows"] < facts["rows"]:
        out.text(f"The figures above come from a sample of {facts['sampled_rows']:,} rows.")
    features = [(f["name"], f["kind"], f["missing"], f["levels"]) for f in facts["features"]]
    if features:
        out.table(["Feature", "Read as", "Missing values", "Levels"], features)


def _figure(columns: int, size: tuple[float, float]) -> tuple[Any, Any]:
    from tdkit.reports.figures import new_figure  # Matplotlib is slow to import

    return new_figure(1, columns, size)


def _label(ax: Any, x: str, y: str) -> None:
    from tdkit.reports.figures import literal

    ax.set(xlabel=literal(x), ylabel=literal(y))


def _projection_figure(projection: Projection, curve: str, unit: str) -> Any:
    figure, (ax,) = _figure(1, (7.5, 3.3))
    times, whole, watched = projection
    ax.fill_between(times, 0, watched, color=BLUE, alpha=0.35, linewidth=0, label="within what was watched")
    ax.fill_between(times, watched, whole, color=ORANGE, alpha=0.35, linewidth=0, label="extrapolated")
    ax.plot(times, whole, color=BLUE)
    ax.margins(x=0)
    _label(ax, f"time ahead ({unit})", curve)
    ax.legend(**ABOVE)
    return figure


def _binned(by: Floats, weights: Floats, *values: Floats) -> list[Floats]:
    """Weighted means in each tenth of the rows, in order of `by`."""
    bins = np.searchsorted(np.unique(np.quantile(by, np.arange(1, 10) / 10)), by)
    totals = np.bincount(bins, weights)
    return [np.bincount(bins, weights * value)[totals > 0] / totals[totals > 0] for value in values]


def check_figure(findings: Findings, unit: str) -> Any:
    """The curve beside what was seen, the calibration, and the bias by age."""
    held, checked = findings.held_out, findings.checked
    figure, axes = _figure(3 if checked else 2, (3.5, 3.3) if checked else (4.6, 3.3))
    if checked:
        axes[0].plot(checked.times, checked.predicted, color=BLUE, label="TD")
        axes[0].plot(checked.times, checked.seen, "--", color=GREY, label=checked.seen_name)
        _label(axes[0], f"time ahead ({unit})", findings.curve)
        axes[0].legend(**ABOVE)
    calibration, bias = axes[-2:]
    _label(calibration, f"predicted {findings.quantity}", "seen")
    _label(bias, f"age of the sequence ({unit})", "predicted minus seen")
    if held:
        for name, color in (("supervised", ORANGE), ("TD", BLUE)):
            predicted, style = held.predictions[name], {"color": color, "label": name}
            calibration.plot(*_binned(predicted, held.weights, predicted, held.returns), "o-", **style)
            bias.plot(*_binned(held.ages, held.weights, held.ages, predicted - held.returns), "o-", **style)
        middle = np.average(held.returns, weights=held.weights)
        calibration.axline((middle, middle), slope=1, color=GREY, linestyle="--", linewidth=1)
        bias.axhline(0, color=GREY, linestyle="--", linewidth=1)
        calibration.legend(**ABOVE)
    return figure


def _importance_figure(importance: list[tuple[str, float]]) -> Any:
    from tdkit.reports.figures import literal

    names, rises = zip(*importance[:MOST_FEATURES], strict=True)
    figure, (ax,) = _figure(1, (7.5, 0.9 + 0.27 * len(names)))
    ax.barh(
        range(len(names)),
        100 * np.array(rises),
        color=BLUE,
        tick_label=[literal(name[:40]) for name in names],
    )
    ax.invert_yaxis()
    ax.set(xlabel="rise in squared error (%)")
    return figure
