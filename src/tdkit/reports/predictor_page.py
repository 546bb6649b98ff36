"""The page that `tdkit fit --report` writes."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.core.arrays import Floats, Ints
from tdkit.reports.page import Page

COLORS = {"TD": "#0072b2", "supervised": "#d55e00", "constant": "#7f7f7f"}
KIND_COLORS = ("#009e73", "#cc79a7", "#e69f00")
ABOVE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2, "frameon": False}  # clear of the lines


class HeldOut(NamedTuple):
    """The rows that were scored."""

    steps: Ints  # each one's position in its sequence
    weights: Floats
    returns: Floats
    predictions: dict[str, Floats]
    squares: dict[str, Floats]  # of the errors


class Findings(NamedTuple):
    names: list[str]  # of the sequence and time columns
    worked: list[list[Any]]
    surprises: list[list[Any]]
    paths: list[tuple[str, Floats, Floats]]  # a sequence's id, predictions and realised returns
    by_lambda: dict[str, tuple[list[float], Floats]]
    held_out: HeldOut | None
    label: str
    lam: str


def page(comparison: Any, findings: Findings) -> Page:
    """`comparison` is a `prediction.comparison.Comparison`."""
    out = Page(f"Predicting {comparison.facts['predicts']}").verdict(comparison.verdict)
    if comparison.basis:
        rows = [*comparison.errors.items(), ("TD minus supervised", comparison.difference)]
        out.table(
            ["Method", comparison.metric, "95% from", "to"], [(name, *estimate) for name, estimate in rows]
        )
        out.text(f"Lower is better. Measured with {comparison.basis}.")
    _what_was_read(out, comparison.facts)
    if not findings.worked:
        return out
    out.heading("One sequence, worked through").text(
        "Check here that the targets are what you meant. The TD error is the reward, plus the discount "
        "times the next prediction, minus this one. The target is what the row is trained towards, at λ = "
        f"{findings.lam}. Every prediction on this page comes from a model that did not see that row's fold."
    )
    label = findings.label.capitalize()
    out.table(
        [*findings.names, label, "Reward", "Discount", "TD error", "Target", "Realised"], findings.worked
    )
    out.heading("Error by λ" + " and by step" * bool(findings.held_out)).figure(
        error_figure(findings, comparison.metric),
        "Held-out error. By λ, it is at the best setting for each, and returns that were cut short are "
        "estimated.",
    )
    if findings.held_out:
        _calibration(out, findings.held_out, findings.label)
    _paths(out, findings)
    out.heading("The largest surprises").text("The steps at which the prediction had to change most.")
    return out.table([*findings.names, label, "Reward", "Next prediction", "TD error"], findings.surprises)


def _what_was_read(out: Page, facts: dict[str, Any]) -> None:
    counts = [facts[name] for name in ("rows", "sequences", "finished", "unfinished", "usual_step", "gaps")]
    step = f"Usual step ({facts['time_unit']})"
    out.heading("What was read").table(
        ["Rows", "Sequences", "Finished", "Unfinished", step, "Gaps"], [counts]
    )
    note = "A gap is a step over 1.5 times as long as the usual one."
    if facts["sampled_rows"] < facts["rows"]:
        note += f" Gaps, and all that follows, are from a sample of {facts['sampled_rows']:,} rows."
    features = [(f["name"], f["kind"], f["missing"], f["levels"]) for f in facts["features"]]
    out.text(note).table(["Feature", "Read as", "Missing values", "Levels"], features)


def _figure(rows: int, columns: int, size: tuple[float, float] = (4.6, 3.3)) -> tuple[Any, Any]:
    from tdkit.reports.figures import new_figure  # Matplotlib is slow to import

    return new_figure(rows, columns, size)


def _binned(bins: Ints, weights: Floats, *values: Any) -> list[Floats]:
    """Weighted means in each bin that has any weight."""
    totals = np.bincount(bins, weights)
    return [np.bincount(bins, weights * value)[totals > 0] / totals[totals > 0] for value in values]


def _quantile_bins(values: Any, count: int) -> Any:
    return np.searchsorted(np.unique(np.quantile(values, np.arange(1, count) / count)), values)


def error_figure(findings: Findings, metric: str) -> Any:
    power, held = 0.5 if metric == "RMSE" else 1, findings.held_out
    figure, axes = _figure(1, 2 if held else 1)
    for color, (kind, (lams, squares)) in zip(KIND_COLORS, findings.by_lambda.items(), strict=False):
        axes[0].plot(lams, squares**power, "o-", color=color, label=kind)
    axes[0].set(xlabel="λ", ylabel=metric, xlim=(-0.04, 1.04))
    if findings.by_lambda:
        axes[0].legend(**ABOVE)
    if held:
        for name, squares in held.squares.items():
            steps, means = _binned(_quantile_bins(held.steps, 25), held.weights, held.steps + 1.0, squares)
            axes[1].plot(steps, means**power, ".-", color=COLORS[name], label=name)
        axes[1].set(xlabel="step in the sequence", ylabel=metric)
        axes[1].legend(**ABOVE)
    return figure


def _calibration(out: Page, held: HeldOut, label: str) -> None:
    figure, (left, right) = _figure(1, 2)
    biases = []
    for name in ("supervised", "TD"):
        predicted, style = held.predictions[name], {"color": COLORS[name], "label": name}
        left.plot(
            *_binned(_quantile_bins(predicted, 10), held.weights, predicted, held.returns), "o-", **style
        )
        by_step = _quantile_bins(held.steps, 25)
        right.plot(*_binned(by_step, held.weights, held.steps + 1.0, predicted - held.returns), ".-", **style)
        means = [np.average(values, weights=held.weights) for values in (predicted, held.returns)]
        biases.append((name, *means, means[0] - means[1]))
    middle = biases[0][2]
    left.axline((middle, middle), slope=1, color="#999999", linestyle="--", linewidth=1)
    left.set(xlabel="mean " + label.replace("$", r"\$"), ylabel="mean realised")
    right.axhline(0, color="#999999", linestyle="--", linewidth=1)
    right.set(xlabel="step in the sequence", ylabel="predicted minus realised")
    left.legend(**ABOVE)
    out.heading("Calibration and bias").figure(
        figure, "A calibrated, unbiased model follows the dashed lines."
    )
    out.table(["Method", "Mean prediction", "Mean realised", "Bias"], biases)


def _paths(out: Page, findings: Findings) -> None:
    from tdkit.reports.figures import literal

    figure, axes = _figure(-(-len(findings.paths) // 3), min(len(findings.paths), 3), (3.1, 2.3))
    for ax, (name, predicted, realised) in zip(axes, findings.paths, strict=False):
        steps, marker = np.arange(1, len(predicted) + 1), "." if len(predicted) < 40 else None
        ax.plot(steps, realised, "--", color="#555555", linewidth=1)
        ax.plot(steps, predicted, color=COLORS["TD"], marker=marker)
        ax.set_title(literal(f"{findings.names[0]} {name}"[:36]), fontsize=10)
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.sharey(axes[0])
    for ax in axes[len(findings.paths) :]:
        ax.set_visible(False)
    axes[0].autoscale(axis="y")
    caption = (
        f"The {findings.label} at each step of a few sequences picked at random. Dashed: what was realised."
    )
    out.heading("Prediction paths").figure(figure, caption)
