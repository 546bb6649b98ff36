"""`tdkit fit` and `tdkit predict`."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import tdkit as td
from tdkit.cli import arguments, output
from tdkit.core import checks

EXAMPLES: dict[str, dict[str, Any]] = {
    "weather": {"sequence": "week", "time": "date", "outcome": "rain_on_saturday"},
    "subscriptions": {
        "sequence": "customer",
        "time": "month",
        "time_unit": "months",
        "reward": "paid",
        "reward_timing": "after_row",
        "done": "cancelled",
        "horizon": 12,
    },
    "tickets": {
        "sequence": "ticket",
        "time": "at",
        "time_to": "closed",
        "horizon": 30,
        "until": "2026-03-31",
    },
    "purchases": {"sequence": "customer", "time": "date", "reward": "amount", "period": 14, "horizon": 84},
}


def _option(meaning: str, *names: str) -> Any:
    return typer.Option(*names, help=meaning, show_default=False)


Missing = Annotated[list[str] | None, _option("A word that means there is no value. Repeat it for more.")]
Decimal = Annotated[str | None, _option("The decimal mark, . or , (needed only where that is ambiguous).")]
DateFormat = Annotated[str | None, _option("Such as %d/%m/%Y (needed only where dates are ambiguous).")]
Encoding = Annotated[str | None, _option("Of a text file, such as cp1252. By default UTF-8.")]
Sheet = Annotated[str | None, _option("Of a workbook. By default the one that has the columns.")]
Names = Annotated[str | None, _option("The columns of a file that has no header, with commas between.")]
Until = Annotated[str | None, _option("When watching stopped: a time, a column, end or last_row.")]
FILE = "A CSV, TSV, Parquet, JSON Lines or Excel file, with a row per step."


def fit(
    file: Annotated[Path | None, typer.Argument(help=FILE, show_default=False)] = None,
    example: Annotated[
        str | None, _option("In place of a file: weather, subscriptions, tickets or purchases.")
    ] = None,
    sequence: Annotated[str | None, _option("The column of ids.")] = None,
    time: Annotated[str | None, _option("The column that orders a sequence: numbers or dates.")] = None,
    outcome: Annotated[
        str | None, _option("Predict this column's final value. Empty means unfinished.")
    ] = None,
    reward: Annotated[str | None, _option("Predict this column's future sum.")] = None,
    time_to: Annotated[str | None, _option("Predict the time until this column is true.")] = None,
    done: Annotated[str | None, _option("The column that marks true ends.")] = None,
    reward_timing: Annotated[str | None, _option("after_row, or with_row if it is known at its row.")] = None,
    gamma: Annotated[float | None, _option("The discount per row.")] = None,
    half_life: Annotated[float | None, _option("The time over which a reward's weight halves.")] = None,
    horizon: Annotated[
        str | None, _option("Predict only this far ahead: a length of time, a column, or inf.")
    ] = None,
    until: Until = None,
    stop: Annotated[str | None, _option("The column at which each row's interval stops.")] = None,
    period: Annotated[
        float | None, _option("Rows are transactions: sum them into periods of this length.")
    ] = None,
    time_unit: Annotated[str | None, _option("For dates: from seconds to years. By default days.")] = None,
    features: Annotated[
        list[str] | None,
        _option("Columns, with commas between. By default *: all but sequence, time and target."),
    ] = None,
    categorical: Annotated[list[str] | None, _option("Columns whose numbers are really labels.")] = None,
    lags: Annotated[int, typer.Option(help="Previous rows to use as further features.")] = 0,
    model: Annotated[str, typer.Option(help="auto, linear or trees.")] = "auto",
    lam: Annotated[str, typer.Option(help="λ, from 0 to 1.")] = "auto",
    penalty: Annotated[str, typer.Option(help="The ridge penalty of a linear model.")] = "auto",
    link: Annotated[
        str, typer.Option(help="identity makes a linear model of chances plainly linear.")
    ] = "auto",
    solver: Annotated[str, typer.Option(help="batch, or incremental for the 1988 rule.")] = "batch",
    alpha: Annotated[str, typer.Option(help="The incremental solver's step size.")] = "auto",
    seed: Annotated[int, typer.Option("--seed", "--random-state", help="Fixes the folds and the trees.")] = 0,
    missing: Missing = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    names: Names = None,
    save: Annotated[Path | None, _option("Save the model here, for `tdkit predict`.")] = None,
    report: Annotated[Path | None, _option("Write an HTML page here.")] = None,
    plot: output.Plot = None,
    json: output.Json = False,
) -> None:
    """Learn to predict from a table of sequences, and compare TD with supervised learning."""
    if (file is None) == (example is None):
        raise ValueError("Give a file, or try --example weather")
    _check_outputs([file], save, report, plot=plot)
    flags = {
        "sequence": sequence,
        "time": time,
        "outcome": outcome,
        "reward": reward,
        "time_to": time_to,
        "done": done,
        "reward_timing": reward_timing,
        "gamma": gamma,
        "half_life": half_life,
        "horizon": None if horizon is None else _length_or_column(horizon),
        "until": until,
        "stop": stop,
        "period": period,
        "time_unit": time_unit,
        "lags": lags,
        "model": model,
        "link": link,
        "solver": solver,
        "missing": missing,
        "decimal": decimal,
        "date_format": date_format,
        "encoding": encoding,
        "sheet": sheet,
        "lam": arguments.value(lam),
        "penalty": arguments.value(penalty),
        "alpha": arguments.value(alpha),
        "features": _listed(features),
        "categorical": _listed(categorical),
        "names": _listed(names),
    }
    options = {name: value for name, value in flags.items() if value is not None}
    if example is not None:
        options = EXAMPLES[checks.choice("example", example, EXAMPLES)] | options
    elif sequence is None:
        raise ValueError("Give --sequence: the column that says which sequence each row belongs to")
    predictor = td.TDPredictor(**options, random_state=seed)
    with _plain_warnings():
        comparison = predictor.fit_and_compare(file or getattr(td.datasets, str(example))())
    if save:
        predictor.save(save)
    if report:
        comparison.report(report)
    if plot:
        comparison.plot(plot)
    _print_fit(predictor, comparison, json)


def _length_or_column(flag: str) -> float | str:
    try:
        return float(flag)
    except ValueError:
        return flag


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Print each warning once, as a line on standard error, without Python's file and line number."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"Warning: {message}", file=sys.stderr)


def _listed(flags: str | list[str] | None) -> list[str] | None:
    if flags is None:
        return None
    joined = flags if isinstance(flags, str) else ",".join(flags)
    return [name.strip() for name in joined.split(",") if name.strip()]


def _check_outputs(inputs: list[Path | None], *paths: Path | None, plot: Path | None = None) -> None:
    output.check_outputs(*paths, plot=plot)
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, (*paths, plot)):
        if path.resolve() in taken:
            raise ValueError(f"Writing {path} would replace an input or another output. Choose another name")
        taken.append(path.resolve())


def _print_fit(predictor: Any, comparison: Any, json: bool) -> None:
    facts, errors = comparison.facts, {name: error._asdict() for name, error in comparison.errors.items()}
    chosen = {"model": predictor.model_, "lam": predictor.lam_, "penalty": predictor.penalty_}
    if json:
        scores = {
            "metric": comparison.metric,
            "errors": errors,
            "difference": comparison.difference._asdict(),
        }
        return output.print_json(
            {**facts, **chosen, **scores, "basis": comparison.basis, "verdict": comparison.verdict}
        )
    print(f"Predicting {facts['predicts']}")
    model = f"{predictor.model_}, λ = {predictor.lam_:g}"
    if predictor.penalty_ is not None:
        model += f", penalty {output.text(predictor.penalty_)}"
    (low, high), over = map(output.text, facts["range"]), "open sequences" if facts["unfinished"] else "rows"
    of_label = f" for {facts['label']}" if facts["label"] else ""
    lines = {
        "periods" if facts["period"] else "rows": f"{facts['rows']:,}",
        "sequences": f"{facts['finished']:,} finished, {facts['unfinished']:,} unfinished",
        "features": ", ".join(map(_described, facts["features"])) or "none",
        "model": model,
        "mean": f"{output.text(facts['mean'])}{of_label} over the {over}, range {low} to {high}",
        "extrapolated": f"{facts['extrapolated']:.0%}",
    }
    if facts["chance"] is not None:
        lines["chance"] = (
            f"{facts['chance']:.1%} of {facts['event']} within the horizon (for each sequence: "
            "tdkit predict --latest --curve)"
        )
    output.print_facts(lines)
    print()
    if comparison.basis:
        rows = [*comparison.errors.items(), ("TD - supervised", comparison.difference)]
        output.print_table(
            ["held out", comparison.metric, "95% from", "to"], [(name, *error) for name, error in rows]
        )
        print()
    print(comparison.verdict)
    return None


def _described(feature: dict[str, Any]) -> str:
    notes = ", ".join(f"{feature[count]:,} {count}" for count in ("levels", "missing") if feature[count])
    return f"{feature['name']} ({notes})" if notes else str(feature["name"])


def predict(
    model: Annotated[Path, typer.Argument(help="What `tdkit fit --save` wrote.")],
    file: Annotated[Path, typer.Argument(help=FILE)],
    out: Annotated[
        Path | None, _option("A .csv, .tsv, .parquet or .jsonl file. By default, standard output.")
    ] = None,
    latest: Annotated[bool, typer.Option("--latest", help="Write one row for each open sequence.")] = False,
    curve: Annotated[str | None, _option("Add the curve at these horizons, such as 1,7,30.")] = None,
    until: Until = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    names: Names = None,
    json: output.Json = False,
) -> None:
    """Write a table's rows, with a prediction for each."""
    from tdkit.predictor import export
    from tdkit.tables.writing import output_format

    _check_outputs([model, file], out)
    suffix = output_format(out) if out else ".json" if json else ".csv"
    predictor = td.load(model)
    if not isinstance(predictor, td.TDPredictor):
        raise ValueError(f"{model} holds a learner, not a predictor. `tdkit evaluate` runs those")
    spelling = {"missing": missing, "decimal": decimal, "date_format": date_format}
    predictor.set_params(**{name: value for name, value in spelling.items() if value})
    # These belong to one file, so the training file's say nothing about this one.
    predictor.set_params(encoding=encoding, sheet=sheet, names=_listed(names))
    if until is not None:
        if not latest:
            raise ValueError("--until goes with --latest: every other prediction is as of its own row")
        predictor.set_params(until=until)
    write = export.write_latest if latest else export.write_predictions
    with _plain_warnings():
        rows = write(predictor, file, suffix, out, _listed(curve))
    if out and json:
        output.print_json({"rows": rows, "out": out})
