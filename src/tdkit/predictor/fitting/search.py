"""Chooses the model, λ and the penalty by their error on held-out folds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.core.errors import DivergenceError
from tdkit.predictor.data import censoring
from tdkit.predictor.data.censoring import Folds
from tdkit.predictor.data.steps import Steps
from tdkit.predictor.options import Options
from tdkit.predictor.solvers import fitted_td, least_squares
from tdkit.predictor.solvers.least_squares import LinearModel
from tdkit.predictor.task import Task
from tdkit.regression.forest import Boosting

LAMBDAS = (1.0, 0.97, 0.9, 0.7, 0.4, 0.0)
PENALTIES = (3.0, 0.5, 0.1, 0.02, 3e-3, 3e-4, 1e-5)  # per row, so that they carry over to more rows
USUAL = 0.9, 3e-4  # λ and the penalty
CENSORED = 0.1  # a table is, if more than this share of its returns was not seen
LEAST_SHARE, MOST_SHARE = 0.3, 0.8  # of trees in a mixture; beyond these, one model alone does as well
FEWEST_FOR_TREES = 200  # rows
MOST_SCORED = 60_000  # rows, evenly spread
MOST_GROWN_ON = 100_000


@dataclass(frozen=True, eq=False)
class Candidate:
    view: str  # which features it takes: "plain", "curved" or "trees"
    lam: float
    models: list[Any]  # one without each fold
    held_out: Floats  # their predictions for the scored rows
    penalty: float = 0.0  # per row
    recipe: Any = None  # how to fit a model that is not linear


class Choice(NamedTuple):
    linear: Candidate | None
    fitted: Candidate | None  # trees, or the user's regressor
    share: float  # of the prediction that comes from `fitted`

    @property
    def main(self) -> Candidate:
        main = self.fitted if self.share > 0.5 else self.linear
        assert main is not None
        return main


@dataclass
class Search:
    task: Task
    options: Options
    views: dict[str, Floats]
    steps: Steps
    folds: Folds
    tick: Callable[[], None]
    total_rows: int  # of the table that these rows are a sample of
    open_values: Floats | None = None  # what stands in for the unseen part of each return, if that is large
    candidates: list[Candidate] = field(default_factory=list)

    def run(self) -> "Search":
        """Fits the candidates."""
        steps, model = self.steps, self.options.model
        self.separated = self.folds.separate(steps)
        self.scored = np.flatnonzero(steps.known)[:: len(steps.last) // MOST_SCORED + 1]
        self.censored = steps.unseen.mean() > CENSORED
        start, self.candidates = self._pilot(), []
        self._guess(self.values(start))
        if model in ("auto", "linear"):
            for view in self.views:
                if view != "trees":
                    self.candidates += self._linear(view)
        if self.candidates:
            start = self.choice().main
            self._guess(self.values(start))
        if model not in ("auto", "linear") or (model == "auto" and len(self.scored) >= FEWEST_FOR_TREES):
            self._add_fitted(start)
        if not self.candidates:
            raise DivergenceError("The TD equations have no solution at this lam and penalty. Raise either")
        return self

    # Scoring

    def _guess(self, guesses: Floats) -> None:
        """Sets the returns that candidates are scored on. `guesses` complete those that were cut short."""
        if self.open_values is not None:
            guesses[:, self.steps.open] = self.open_values
        self.targets = self.steps.returns(guesses, 1.0)[:, self.scored]

    def _predict(self, view: str, models: list[Any], rows: Any) -> Floats:
        x, folds = self.views[view][:, rows], self.folds.fold[rows]
        out = np.empty((len(self.steps.rewards), len(folds)))
        for fold, model in enumerate(models):
            if not (inside := folds == fold).any():
                continue
            out[:, inside] = (
                model.values(x)[:, inside] if isinstance(model, LinearModel) else model.values(x[:, inside])
            )
        return fitted_td.feasible(self.task, out)

    def values(self, candidate: Candidate) -> Floats:
        """Held-out predictions for every row."""
        return self._predict(candidate.view, candidate.models, slice(None))

    def _candidate(self, view: str, lam: float, models: list[Any], **more: Any) -> Candidate:
        rows = self.scored if len(self.scored) < len(self.steps.last) else slice(None)
        return Candidate(view, lam, models, self._predict(view, models, rows), **more)

    def losses(self, candidate: Candidate) -> Floats:
        return np.asarray(((candidate.held_out - self.targets) ** 2).sum(axis=0))

    def _clearly(self, rival: Candidate, holder: Candidate, weights: Floats) -> Candidate:
        """The least of many noisy errors is often a lucky one, so the holder stays unless clearly beaten."""
        gains = self.losses(holder) - self.losses(rival)
        gain, error = censoring.mean_and_error(gains, weights, self.folds.unit[self.scored])
        return rival if gain > (2 if self.censored else 0.5) * error else holder

    def choice(self, without: int = -1) -> Choice:
        """What to use, judged on every fold but `without`."""
        weights = (self.folds.fold[self.scored] != without).astype(float)

        def best(rivals: list[Candidate]) -> Candidate | None:
            return min(rivals, key=lambda candidate: float(self.losses(candidate) @ weights), default=None)

        fitted = best([c for c in self.candidates if c.recipe])
        linear = best([c for c in self.candidates if not c.recipe])
        usual = [c for c in self.candidates if (c.lam, c.penalty) == USUAL]
        if linear and usual:  # the last has the most features
            linear = self._clearly(linear, usual[-1], weights)
        if linear is None or fitted is None:
            return Choice(linear, fitted, float(linear is None))
        # Where neither is clearly the better, a mixture usually beats both.
        apart = fitted.held_out - linear.held_out
        weighted = apart * weights
        share = (weighted * (self.targets - linear.held_out)).sum() / max((weighted * apart).sum(), 1e-300)
        if share < LEAST_SHARE:
            return Choice(linear, None, 0.0)
        return Choice(linear, fitted, 1.0 if share > MOST_SHARE else round(float(share), 2))

    def nested(self) -> Floats:
        """Held-out predictions for every row, with the choice of model held out too."""
        out = np.zeros_like(self.steps.rewards)
        for fold in range(self.folds.count):
            rows = self.folds.fold == fold
            out[:, rows] = self.without(fold, {view: x[:, rows] for view, x in self.views.items()})
        return out

    def without(self, fold: int, views: dict[str, Floats]) -> Floats:
        """The predictions, for these features, of what would be chosen and fitted without a fold."""
        linear, fitted, share = self.choice(fold)
        parts = [
            weight * fitted_td.feasible(self.task, candidate.models[fold].values(views[candidate.view]))
            for candidate, weight in ((linear, 1 - share), (fitted, share))
            if candidate and weight
        ]
        return np.asarray(np.sum(parts, axis=0))

    # Linear models

    def _pilot(self) -> Candidate:
        """A first guess, by plain LSTD."""
        systems = least_squares.FoldSystems(self.views["plain"], self.separated, USUAL[0], self.folds.fold)
        start = LinearModel("identity", np.zeros((len(self.steps.rewards), len(self.views["plain"]))))
        return self._candidate("plain", USUAL[0], systems.without_each(start, systems.at(start), 3e-3))

    def _linear(self, view: str) -> list[Candidate]:
        options, x, found = self.options, self.views[view], []
        penalties = PENALTIES if options.penalty is None else [options.penalty / self.total_rows]
        for lam in LAMBDAS if options.lam is None else [options.lam]:
            folds = least_squares.FoldSystems(x, self.separated, lam, self.folds.fold)
            model = LinearModel(options.link(self.task), np.zeros((len(self.steps.rewards), len(x))))
            systems = folds.at(model)
            for penalty in penalties:
                try:
                    if model.link != "identity":
                        model = least_squares.fixed_point(
                            model, folds.total, penalty * x.shape[1], tolerance=0.5
                        )
                        systems = folds.at(model)
                    models = folds.without_each(model, systems, penalty)
                except DivergenceError:
                    break
                found.append(self._candidate(view, lam, models, penalty=penalty))
            self.tick()
        return found

    # Trees and other regressors

    def _round(self, recipe: Any, before: Candidate, lam: float) -> Candidate:
        """One round of fitted TD for each fold's model, which bootstraps from itself alone."""
        steps, x, models = self.separated, self.views["trees"], []
        for fold, old in enumerate(before.models):
            inside = self.folds.fold == fold
            values = old.values(self.views[before.view])
            targets = fitted_td.next_targets(self.task, steps, values, lam, ~inside)
            training, held_out = (np.flatnonzero(rows & steps.known) for rows in (~inside, inside))
            training, held_out = (rows[:: len(rows) // MOST_GROWN_ON + 1] for rows in (training, held_out))
            stop_on = (x[:, held_out], targets[:, held_out]) if len(held_out) else None
            models.append(recipe.fit((x[:, training], targets[:, training]), stop_on))
            self.tick()
        recipe, models = recipe.stopped(models)
        self.candidates.append(self._candidate("trees", lam, models, recipe=recipe))
        return self.candidates[-1]

    def _add_fitted(self, start: Candidate) -> None:
        fixed, recipe = self.options.lam, fitted_td.recipe_for(self.task, self.options, self.steps)
        lam = USUAL[0] if self.censored else 1.0
        if fixed is not None:
            lam = fixed
        best = self._round(recipe, start, lam)
        if self.censored or lam < 1:
            self.candidates.pop()  # it still leans on the linear start
            best = self._round(recipe, best, lam)
        # Whichever supplied the guesses would be flattered by them, so both do.
        self._guess((self.values(start) + self.values(best)) / 2)

        def better(rival: Candidate) -> bool:
            return bool(self.losses(rival).sum() < self.losses(best).sum())

        def hopeless() -> bool:
            """Trees that lose to a linear model seldom catch up, and on many rows trying takes long."""
            return len(self.scored) > 5000 and self.choice().fitted is None

        for shape in recipe.other_shapes(larger=not hopeless()) if isinstance(recipe, Boosting) else []:
            if better(rival := self._round(shape, best, lam)):
                best, recipe = rival, shape
                break
        tunable = fixed is None and not hopeless()
        for lower in [lower for lower in (0.9, 0.5) if lower < lam and tunable]:
            if not better(rival := self._round(recipe, best, lower)):
                break
            best = rival
