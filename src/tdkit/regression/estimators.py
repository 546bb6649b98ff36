"""A user's scikit-learn regressor, behind the same interface as the built-in forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.regression.forest import Data


@dataclass(frozen=True)
class Regressors:
    """Fitted copies of the user's regressor, one for each output."""

    copies: list[Any]

    def values(self, x: Floats) -> Floats:
        """The predictions, [outputs, rows], for `x` of [features, rows]."""
        return np.array([np.ravel(copy.predict(_without_constant(x))) for copy in self.copies], float)


@dataclass(frozen=True)
class Regression:
    """How to fit the user's regressor. Unlike `Boosting`, it leaves every setting as the user gave it."""

    regressor: Any
    seed: int

    def stopped(self, models: list[Regressors]) -> tuple["Regression", list[Regressors]]:
        """The recipe for the final fit, and the folds' models: both unchanged."""
        return self, models

    def on_more(self, times: float) -> "Regression":
        """The recipe for `times` as many rows: the same."""
        return self

    def fit(self, data: Data, held_out: Data | None = None) -> Regressors:
        """Fit a copy to each output. Any `random_state` that the user left out becomes `seed`."""
        from sklearn.base import clone

        x, targets = data
        seeds = {
            name: self.seed
            for name, value in self.regressor.get_params().items()
            if name.endswith("random_state") and value is None
        }
        copies = [clone(self.regressor).set_params(**seeds) for _ in targets]
        for copy, target in zip(copies, targets, strict=True):
            copy.fit(_without_constant(x), target)
        return Regressors(copies)


def _without_constant(x: Floats) -> Floats:
    """`x` as [rows, features]. Its first feature is the constant 1, kept only if there is no other."""
    return x[1:].T if len(x) > 1 else x.T
