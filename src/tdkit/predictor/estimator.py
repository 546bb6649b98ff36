"""TDPredictor: the public face of prediction from a table."""

import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tdkit.core import storage
from tdkit.core.arrays import Array, Floats
from tdkit.core.files import PathLike
from tdkit.core.progress import Progress
from tdkit.predictor import judging, queries, saving
from tdkit.predictor.comparison import Comparison, compare
from tdkit.predictor.curves.model import Curves
from tdkit.predictor.data import watching
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.sources import Loaded
from tdkit.predictor.fitting import nightly
from tdkit.predictor.fitting.fit import Fit
from tdkit.predictor.fitting.stages import MUCH, fit_study
from tdkit.predictor.fitting.study import Study, study_of, with_until_column
from tdkit.predictor.options import Options, horizons_within, spelling_of
from tdkit.predictor.task import Task
from tdkit.tables.frames import OpenTable
from tdkit.tables.opening import open_table


class TDPredictor(BaseEstimator):  # type: ignore[misc]
    """Predicts, at every row of a table of sequences, how its sequence will turn out.

    It learns from finished and unfinished sequences alike, by moving each row's prediction towards those that
    follow it (Sutton 1988). A table is a pandas, Polars, Arrow or Dask frame, or the path of a file.

    >>> import tdkit as td
    >>> weather = td.datasets.weather()
    >>> model = td.TDPredictor(sequence="week", time="date", outcome="rain_on_saturday", model="linear")
    >>> chances = model.fit(weather).predict(weather)

    Give one target: `outcome`, `reward` or `time_to`. After a fit, `range_` is a (low, high) for the open
    sequences' mean prediction, and `extrapolated_` is the share of it that lies beyond all that was watched.

    Args:
        sequence: The column of ids. Leave it out for a single stream.
        time: The column that orders each sequence: numbers or dates.
        outcome: Predict this column's final value, which is on every row or the last. Empty means unfinished.
        reward: Predict this column's future sum. Give `reward_timing`, and `horizon`, `gamma` or `half_life`.
        time_to: Predict the time until the row where this column is true.
        done: The column that marks true ends.
        reward_timing: "after_row" if a row's reward follows its features, or "with_row" if it is known there.
        gamma: The discount per row.
        half_life: The time over which a reward's weight halves, for unevenly spaced rows.
        horizon: Predict only this far ahead: a length of time, or a column of them. `curve` needs it.
        until: When watching stopped: a time, a column, "end" (the table's last time) or "last_row".
        stop: Rows are intervals, from `time` to this column.
        period: Rows are transactions, to be summed into periods of this length.
        time_unit: For dates: "seconds", "minutes", "hours", "days", "weeks", "months" or "years".
        features: The columns to predict from. By default "*": all that have no other role.
        categorical: Columns whose numbers are labels.
        lags: How many of the sequence's previous rows are further features.
        model: "auto", "linear", "trees" or a scikit-learn regressor.
        lam: λ, from 0 (learn from the next row's prediction) to 1 (learn from what happened).
        penalty: A linear model's ridge penalty, on standardised features.
        link: "identity" makes a linear model of chances plainly linear, and not logistic or softmax.
        solver: "batch", or "incremental" for the rule of Sutton (1988).
        alpha: The incremental solver's step size.
        random_state: Fixes the folds and the trees.
        missing: Further words or codes that mean "no value".
        decimal: The decimal mark, where numbers such as 1.234 leave it in doubt.
        date_format: `strptime` codes, such as "%d/%m/%Y", where dates are in doubt.
        encoding: Of a text file that is not UTF-8, such as "cp1252".
        sheet: Of a workbook. By default, the one that has the columns.
        names: The columns of a file that has no header.
    """

    def __init__(
        self,
        *,
        sequence: str | None = None,
        time: str | None = None,
        outcome: str | None = None,
        reward: str | None = None,
        time_to: str | None = None,
        done: str | None = None,
        reward_timing: str | None = None,
        gamma: float | None = None,
        half_life: float | None = None,
        horizon: float | str | None = None,
        until: Any = None,
        stop: str | None = None,
        period: float | None = None,
        time_unit: str = "days",
        features: Any = None,
        categorical: Any = None,
        lags: int = 0,
        model: Any = "auto",
        lam: float | str = "auto",
        penalty: float | str = "auto",
        link: str = "auto",
        solver: str = "batch",
        alpha: float | str = "auto",
        random_state: int | None = 0,
        missing: Any = None,
        decimal: str | None = None,
        date_format: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        names: Any = None,
    ) -> None:
        self.sequence = sequence
        self.time = time
        self.outcome = outcome
        self.reward = reward
        self.time_to = time_to
        self.done = done
        self.reward_timing = reward_timing
        self.gamma = gamma
        self.half_life = half_life
        self.horizon = horizon
        self.until = until
        self.stop = stop
        self.period = period
        self.time_unit = time_unit
        self.features = features
        self.categorical = categorical
        self.lags = lags
        self.model = model
        self.lam = lam
        self.penalty = penalty
        self.link = link
        self.solver = solver
        self.alpha = alpha
        self.random_state = random_state
        self.missing = missing
        self.decimal = decimal
        self.date_format = date_format
        self.encoding = encoding
        self.sheet = sheet
        self.names = names

    # Learning

    def fit(self, table: Any, y: None = None) -> Self:
        """Learns from the table's finished and unfinished sequences, in place of anything learned before."""
        with self._study(table, y) as study:
            fit = fit_study(study).fit
        _warn_if_extrapolated(fit)
        return self._adopt(fit)

    def compare(self, table: Any) -> Comparison:
        """Held-out errors of a constant, supervised learning and TD. It fits models of its own."""
        with self._study(table) as study:
            return compare(study, fit_study(study, refusing=False))

    def fit_and_compare(self, table: Any) -> Comparison:
        """`fit` and `compare`, sharing their work."""
        with self._study(table) as study:
            fitted = fit_study(study)
            comparison = compare(study, fitted)
        _warn_if_extrapolated(fitted.fit)
        self._adopt(fitted.fit)
        return comparison

    def partial_fit(self, table: Any, y: None = None) -> Self:
        """Learns from further rows. Open sequences carry on where they stopped.

        Here "auto" means linear: if `fit` chose anything else, its linear model takes over.
        """
        task = Task.of(self)
        options, state = Options.of(self, task), vars(self).get("_waiting") or vars(self).get("_fit")
        nightly.check(task, options, self.until, state)
        with self._open(table, nightly.task_of(state) or task, y) as opened:
            state = nightly.updated(state, task, options, opened)
        if isinstance(state, Fit):
            return self._adopt(state)
        if state is not None:
            self._waiting = state
        return self

    @contextmanager
    def _open(self, table: Any, task: Task, y: None = None) -> Iterator[OpenTable]:
        if y is not None:
            raise TypeError(
                "y is not used: the target is a column of the table, named by outcome, reward or time_to"
            )
        with open_table(table, spelling_of(self, task), task.wants()) as opened:
            opened.refuse_margins(task.sequence, task.time)
            yield opened

    @contextmanager
    def _study(self, table: Any, y: None = None) -> Iterator[Study]:
        task, ticks = Task.of(self), itertools.count(1)
        options = Options.of(self, task)
        with self._open(table, task, y) as opened, Progress("Fitting", 1) as bar:
            # How many fits there will be depends on how they turn out, so the bar slows as it fills.
            yield study_of(opened, task, options, self.until, lambda: bar.update(1 - 0.95 ** next(ticks)))

    def _adopt(self, fit: Fit) -> Self:
        for name in ("_waiting", "classes_"):
            self.__dict__.pop(name, None)
        self._fit = fit
        self.model_, self.lam_, self.penalty_ = fit.summary()
        self.features_ = [name for name in fit.task.features if name not in fit.encoder.identifiers()]
        self.feature_names_in_, self.n_features_in_ = np.array(self.features_, object), len(self.features_)
        self.extrapolated_, self.range_ = math.nan, (math.nan, math.nan)
        if fit.outlook:
            self.extrapolated_, self.range_ = fit.outlook.extrapolated, (fit.outlook.low, fit.outlook.high)
        if fit.task.classes:
            self.classes_ = np.array(fit.task.classes, object)
        elif fit.task.probabilities:
            self.classes_ = np.array([False, True])
        return self

    # Predicting

    def _fitted(self) -> Fit:
        if "_fit" not in vars(self):
            waiting = "partial_fit has seen no sequence finish yet, or only one label, so it cannot predict"
            raise NotFittedError(waiting if "_waiting" in vars(self) else "Call fit or partial_fit first")
        return self._fit

    def _query(self, table: Any) -> queries.Query:
        with self._open(table, self._fitted().task) as opened:
            return queries.read_rows(self._fitted(), opened)

    def _predictions(self, values: Floats) -> Array:
        return np.asarray(self.classes_[values.argmax(axis=0)] if self._fitted().task.classes else values[0])

    def predict(self, table: Any) -> Array:
        """For each row, in the table's order: the expected value, the chance of true, or the likeliest label.

        With a horizon, it is of what comes within the horizon.
        """
        return self._predictions(queries.values_of(self._fitted(), self._query(table)))

    def predict_proba(self, table: Any) -> Floats:
        """[rows, classes]: the chance of each of `classes_`.

        Within a horizon, the chances of labels add up to less than 1: the rest is that of still going.
        """
        task = self._fitted().task
        if not task.probabilities:
            raise ValueError(
                f"predict_proba needs an outcome of labels or booleans. This predicts {task.describe()}"
            )
        values = queries.values_of(self._fitted(), self._query(table))
        return (values if task.classes else np.vstack([1 - values, values])).T

    def curve(self, table: Any, horizons: Any) -> Floats:
        """[rows, horizons]: the sum of the rewards, or the chance of the event or outcome, by each horizon.

        For an outcome with labels it is [rows, horizons, labels]. The horizons go up to that of the fit.
        """
        fit = self._fitted()
        curves = queries.curves_of(fit, self._query(table), self._horizons(horizons))
        return curves if fit.task.classes else curves[:, :, 0]

    def _horizons(self, horizons: Any) -> Floats:
        fit = self._fitted()
        if not (fit.task.has_horizon and isinstance(fit.model, Curves)):
            raise ValueError("curve needs a model that was fitted with horizon (--horizon), which may be inf")
        return horizons_within(horizons, fit.task.horizon or fit.model.bands.edges[-1] * fit.model.axis.tick)

    def latest(self, table: Any, *, until: Any = None, curve: Any = None) -> Any:
        """A pandas frame, indexed by sequence: each open one's `prediction` as of `until`.

        `until` is the predictor's own unless it is given, as it must be for a later table if that was a date.
        Labels add a column `probability_<label>` each, and the horizons in `curve` a column `by_<horizon>`.
        """
        fit = self._fitted()
        horizons = None if curve is None else self._horizons(curve)
        with self._open(table, fit.task) as opened:
            sequences = self._sequences(opened, self.until if until is None else until)
            query, rows = queries.latest_query(fit, sequences)
            index = None
            if name := fit.task.sequence:
                index = pd.Index(opened.as_given(name, sequences.columns[name])[rows], name=name)
        return pd.DataFrame(queries.answers(fit, query, horizons), index=index).sort_index()

    def _sequences(self, table: OpenTable, until: Any) -> Sequences:
        """A table's sequences, with their ends as far as it shows them."""
        fit = self._fitted()
        task = with_until_column(replace(fit.task, until=None, until_column=None), until, table)
        optional = (task.done,) if task.period else (task.column, task.done)
        columns = queries.read(fit, table, task.wants(), optional)
        if not table.matches(task.column):
            task, columns = task.target.without_column(task, columns)
        sequences = Sequences.sort(task, columns)
        until = watching.until_of(task, until, Loaded(sequences), table.spelling) if len(sequences) else None
        sequences.task = replace(task, until=until)
        return sequences

    def explain(self, table: Any) -> Any:
        """A pandas frame, in the table's order: each row's prediction, and the TD error of its next step.

        The TD error is NaN on an unfinished sequence's last row, and where the table has no rewards. For
        labels it is the share of probability that moved.
        """
        fit = self._fitted()
        with self._open(table, fit.task) as opened:
            sequences = self._sequences(opened, "last_row")
            names = [name for name in (fit.task.sequence, fit.task.time) if name]
            frame = {name: opened.as_given(name, sequences.columns[name]) for name in names}
            values, errors = judging.td_errors(
                fit, sequences, has_target=bool(opened.matches(fit.task.column))
            )
        frame |= {"prediction": self._predictions(values), "td_error": errors}
        return pd.DataFrame(frame, index=table.index if isinstance(table, pd.DataFrame) else None)

    def score(self, table: Any, y: None = None) -> float:
        """The negative mean squared error, over the rows whose return was seen.

        With a horizon it scores as `compare` does: as far ahead as can be checked, with weights.
        """
        fit = self._fitted()
        with self._open(table, fit.task) as opened:
            opened.find(fit.task.column)
            return -judging.squared_error(fit, self._sequences(opened, self.until))

    # Saving

    def save(self, path: PathLike) -> None:
        """`td.load` reads it back. It holds the last rows of the open sequences, for `partial_fit`."""
        state = vars(self).get("_waiting") or self._fitted()
        storage.write(path, "predictor", saving.content(self.get_params(deep=False), state))

    @classmethod
    def restore(cls, content: dict[str, Any], *, trusted: Any = ()) -> Self:
        """`trusted` names further types that a saved regressor may be made of."""
        parameters, state = saving.restored(content, trusted)
        predictor = cls(**parameters)
        if isinstance(state, Fit):
            return predictor._adopt(state)
        predictor._waiting = state
        return predictor


def _warn_if_extrapolated(fit: Fit) -> None:
    outlook = fit.outlook
    if outlook and outlook.extrapolated > MUCH:
        warnings.warn(
            f"{outlook.extrapolated:.0%} of the open sequences' mean prediction lies beyond anything that "
            f"was watched, and is extrapolated. The mean may be from {outlook.low:.4g} to {outlook.high:.4g}",
            stacklevel=3,
        )
