import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from tdkit.regression.forest import Boosting

X = np.random.default_rng(0).normal(size=(2, 200))
DATA = X, X[:1] ** 2


def test_trees_whose_private_arrays_change_meaning_are_noticed(monkeypatch):
    predict = HistGradientBoostingRegressor.predict
    monkeypatch.setattr(HistGradientBoostingRegressor, "predict", lambda self, x: 0.99 * predict(self, x))
    with pytest.raises(ImportError, match="cannot read the trees of scikit-learn"):
        Boosting("identity", 0, rounds=3).fit(DATA)


def test_a_forest_refuses_rows_with_too_few_features():
    forest = Boosting("identity", 0, rounds=3).fit(DATA)
    with pytest.raises(ValueError, match="malformed"):
        forest.values(X[:0])
