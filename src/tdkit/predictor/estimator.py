"""TDPredictor: the public face of prediction from a table."""

import itertools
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
from tdkit.predictor import saving
from tdkit.predictor.comparison import Comparison, compare
from tdkit.predictor.data import censoring
from tdkit.predictor.data.open_sequences import Tails
from tdkit.predictor.data.sequences import Sequences
from tdkit.predictor.data.sources import Loaded, source_of
from tdkit.predictor.data.steps import steps_of
from tdkit.predictor.fitting.fit import Fit, fit_chosen, search_if_needed, update_fit
from tdkit.predictor.fitting.study import Study, with_features
from tdkit.predictor.options import Options, spelling_of
from tdkit.predictor.solvers.least_squares import Linear
from tdkit.predictor.targets import Reward
from tdkit.predictor.task import Task
from tdkit.regression.forest import Forest
from tdkit.tables.columns import Column
from tdkit.tables.frames import Columns, OpenTable
from tdkit.tables.opening import open_table


class TDPredictor(BaseEstimator):  # type: ignore[misc]
    """Predicts, at every row of a table of sequences, how its sequence will turn out.

    It learns from finished and unfinished sequences alike, by moving each row's prediction towards those that
    follow it (Sutton 1988). A table is a pandas, Polars, Arrow or Dask frame, or the path of a file.

    >>> import tdkit as td
    >>> weather = td.datasets.weather()
    >>> model = td.TDPredictor(sequence="week", time="date", outcome="rain_on_saturday", model="linear")
    >>> chances = model.fit(weather).predict(weather)

    `sequence` names the column of ids, and `time` the one that orders each sequence. Give one target:

    - `outcome`: the final outcome, on every row or the last. Empty means unfinished.
    - `reward`: the discounted future sum, with `reward_timing`, and `gamma` or `half_life`.
    - `time_to`: the time until the row where this column is true.

    docs/prediction.md describes every option.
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
            search = search_if_needed(study)
            return self._adopt(fit_chosen(study, search))

    def compare(self, table: Any) -> Comparison:
        """Held-out errors of a constant, supervised learning and TD. It fits models of its own."""
        with self._study(table) as study:
            return compare(study, study.search())

    def fit_and_compare(self, table: Any) -> Comparison:
        """`fit` and `compare`, sharing their work."""
        with self._study(table) as study:
            search = study.search()
            fit = fit_chosen(study, None if study.options.settled else search)
            comparison = compare(study, search)
        self._adopt(fit)
        return comparison

    def partial_fit(self, table: Any, y: None = None) -> Self:
        """Learns from further rows. Open sequences carry on where they stopped.

        Here "auto" means linear: if `fit` chose trees, its best linear model takes over.
        """
        task = Task.of(self)
        options, fit, waiting = Options.of(self, task), vars(self).get("_fit"), vars(self).get("_waiting")
        fit = fit and (fit.partner or fit)
        if options.model not in ("auto", "linear") or (fit and not isinstance(fit.model, Linear)):
            raise ValueError(
                'partial_fit works with linear models, not trees or regressors. Use model="linear"'
            )
        if fit and fit.memory is None:
            raise ValueError(
                "This model has not kept its open sequences, as fit does not when there are too many. "
                "Use partial_fit from the first rows on"
            )
        task = fit.task if fit else waiting[0] if waiting else task
        with self._open(table, task, y) as opened:
            task = task if fit or waiting else with_features(task, options, opened)
            columns = opened.read(task.wants())
        if not len(columns[task.time].values):
            return self
        if fit:
            return self._adopt(update_fit(fit, columns, options))
        sequences = waiting[1].resume(task, columns)[0] if waiting else Sequences.sort(task, columns)
        study = Study(Loaded(sequences), task, replace(options, model="linear"), lambda: None)
        if study.nothing_to_learn() or len(study.task.classes) == 1:  # yet: keep the rows until there is
            carries = np.zeros((0, len(sequences.starts)))
            tails = Tails.of(sequences, steps_of(sequences), carries, None)
            tails = replace(tails, columns=study._plain.anonymised(tails.columns))
            self._waiting = replace(study.task, classes=()), tails
            return self
        study.check()
        return self._adopt(fit_chosen(study, search_if_needed(study), remember=True))

    @contextmanager
    def _open(self, table: Any, task: Task, y: None = None) -> Iterator[Any]:
        if y is not None:
            raise TypeError(
                "y is not used: the target is a column of the table, named by outcome, reward or time_to"
            )
        with open_table(table, spelling_of(self), task.wants()) as opened:
            yield opened

    @contextmanager
    def _study(self, table: Any, y: None = None) -> Iterator[Study]:
        task, ticks = Task.of(self), itertools.count(1)
        options = Options.of(self, task)
        with self._open(table, task, y) as opened, Progress("Fitting", 1) as bar:
            task = with_features(task, options, opened)
            # How many fits there will be depends on how they turn out, so the bar slows as it fills.
            study = Study(
                source_of(opened, task, options.lags),
                task,
                options,
                lambda: bar.update(1 - 0.95 ** next(ticks)),
            )
            study.check()
            yield study

    def _adopt(self, fit: Fit) -> Self:
        for name in ("_waiting", "classes_"):
            self.__dict__.pop(name, None)
        self._fit = fit
        self.lam_, self.penalty_ = fit.lam, fit.penalty
        self.features_ = [name for name in fit.task.features if name not in fit.encoder.identifiers()]
        self.model_ = {Linear: "linear", Forest: "trees"}.get(type(fit.model), "regressor")
        if fit.partner and fit.share < 1:
            self.model_, self.penalty_ = "trees and linear", fit.partner.penalty
            self.lam_ = fit.lam if fit.share > 0.5 else fit.partner.lam
        self.feature_names_in_, self.n_features_in_ = np.array(self.features_, object), len(self.features_)
        if fit.task.probabilities:
            self.classes_ = (
                np.array(fit.task.classes, object) if fit.task.classes else np.array([False, True])
            )
        return self

    # Predicting

    def _fitted(self) -> Fit:
        if "_fit" not in vars(self):
            waiting = "partial_fit has seen no sequence finish yet, or only one label, so it cannot predict"
            raise NotFittedError(waiting if "_waiting" in vars(self) else "Call fit or partial_fit first")
        return self._fit

    def _along(self, sequences: Sequences) -> Floats:
        return self._fitted().values(
            lambda encoder: encoder.blocks(sequences, training=False), len(sequences)
        )

    def _values(self, table: Any) -> Floats:
        task, encoder = self._fitted().task, self._fitted().encoder
        wants = task.wants(order=bool(encoder.lags or not task.features), target=False)
        with self._open(table, task) as opened:
            columns = self._read(opened, wants)
        if encoder.lags:
            sequences = Sequences.sort(task, columns)
            return sequences.unsorted(self._along(sequences))
        rows = len(next(iter(columns.values())).values)
        return self._fitted().values(lambda encoder: encoder.unordered_blocks(columns, rows), rows)

    def _read(self, opened: OpenTable, wants: dict[str, str]) -> Columns:
        """The table may lack a column that no prediction depends on."""
        task, absent = self._fitted().task, [name for name in wants if not opened.matches(name)]
        if absent and opened.names[:1] == ["column1"]:
            used = dict.fromkeys(filter(None, (task.sequence, task.time, *task.features)))
            raise ValueError(
                f"The table has no column {absent[0]!r}, and no header. Name its {len(opened.names)} columns "
                f"in order as names (--names). The model was fitted on {','.join(used)}"
            )
        spare = self._fitted().encoder.constants() - {task.time}
        present = {name: want for name, want in wants.items() if name not in absent or name not in spare}
        columns = opened.read(present or wants)
        blank = Column("number", np.full(len(next(iter(columns.values())).values), np.nan))
        self._fitted().encoder.warn_of_unseen(columns)
        return dict.fromkeys(absent, blank) | columns

    def _predictions(self, values: Floats) -> Array:
        return np.asarray(self.classes_[values.argmax(axis=0)] if self._fitted().task.classes else values[0])

    def predict(self, table: Any) -> Array:
        """For each row, in the table's order: the expected value, the chance of true, or the likeliest
        label."""
        return self._predictions(self._values(table))

    def predict_proba(self, table: Any) -> Floats:
        """[rows, classes]: the chance of each of `classes_`."""
        task = self._fitted().task
        if not task.probabilities:
            raise ValueError(
                f"predict_proba needs an outcome of labels or booleans. This predicts {task.describe()}"
            )
        values = self._values(table)
        return (values if task.classes else np.vstack([1 - values, values])).T

    def explain(self, table: Any) -> Any:
        """A pandas frame, in the table's order: each row's prediction, and the TD error of the step out of
        it.

        The TD error is NaN on an unfinished sequence's last row, and where the table has no rewards. For
        labels it is the share of probability that moved.
        """
        task = self._fitted().task
        with self._open(table, task) as opened:
            ends = [name for name in (task.column, task.done) if name]
            absent = [name for name in ends if not opened.matches(name)]
            if task.column in absent:  # then no sequence is finished
                absent = [name for name in ends if name not in task.features]
            wants = {name: want for name, want in task.wants().items() if name not in absent}
            columns = self._read(opened, wants)
            names = [name for name in (task.sequence, task.time) if name]
            frame = {name: opened.as_given(name, columns[name]) for name in names}
        blank = columns[task.time].blank(len(columns[task.time].values))
        sequences = Sequences.sort(task, columns | dict.fromkeys(absent, blank))
        values = self._along(sequences)
        unrewarded = isinstance(task.target, Reward) and task.column in absent
        errors = blank.values if unrewarded else sequences.unsorted(steps_of(sequences).surprises(values))
        frame |= {"prediction": self._predictions(sequences.unsorted(values)), "td_error": errors}
        return pd.DataFrame(frame, index=table.index if isinstance(table, pd.DataFrame) else None)

    def score(self, table: Any, y: None = None) -> float:
        """The negative mean squared error, over the rows whose return was realised."""
        task = self._fitted().task
        with self._open(table, task) as opened:
            sequences = Sequences.sort(task, opened.read(task.wants()))
        rows, returns = censoring.realised_returns(steps_of(sequences))
        if not rows.any():
            raise ValueError("There is nothing to score: no sequence finishes or is watched for long enough")
        return -float(((self._along(sequences)[:, rows] - returns) ** 2).sum(axis=0).mean())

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
