import numpy as np
import pytest
from logs import drifting, predictor
from sklearn import ensemble, neighbors, pipeline, preprocessing, svm, tree

import tdkit as td
from tdkit.regression import stored

X = np.random.default_rng(0).normal(size=(100, 3))
Y = X[:, 0] + X[:, 1] ** 2


def set_node(fitted_tree, field, value):
    state = fitted_tree.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    fitted_tree.__setstate__(state)


def set_first(array, value):
    np.asarray(array)[0] = value


def widen(model):
    set_node(model.estimators_[0, 0].tree_, "feature", 10**6)
    model.estimators_[0, 0].n_features_in_ = 10**7


DAMAGES = {
    "child": (tree.DecisionTreeRegressor(), lambda m: set_node(m.tree_, "left_child", 10**9)),
    "cycle": (tree.DecisionTreeRegressor(), lambda m: set_node(m.tree_, "right_child", 0)),
    "feature": (ensemble.RandomForestRegressor(2), lambda m: set_node(m.estimators_[1].tree_, "feature", 3)),
    "pipeline": (
        pipeline.make_pipeline(preprocessing.PolynomialFeatures(), tree.ExtraTreeRegressor()),
        lambda m: set_node(m[-1].tree_, "feature", -5),
    ),
    "boosting": (ensemble.GradientBoostingRegressor(n_estimators=2), widen),
    "histogram": (
        ensemble.HistGradientBoostingRegressor(max_iter=2),
        lambda m: set_first(m._predictors[1][0].nodes["right"], 10**9),
    ),
    "neighbours": (neighbors.KNeighborsRegressor(), lambda m: set_first(m._tree.get_arrays()[1], 10**9)),
    "ball tree": (
        neighbors.KNeighborsRegressor(algorithm="ball_tree"),
        lambda m: set_first(np.asarray(m._tree.get_arrays()[2])["idx_end"], 10**9),
    ),
    "support vectors": (svm.SVR(), lambda m: setattr(m, "_dual_coef_", m._dual_coef_[:, :1])),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_a_regressor_loads_unless_an_index_points_astray(name):
    model, damage = DAMAGES[name]
    model.fit(X, Y)
    assert stored.loads(stored.dumps(model), []).predict(X).tolist() == model.predict(X).tolist()
    damage(model)
    with pytest.raises(ValueError, match="malformed"):
        stored.loads(stored.dumps(model), [])


def test_a_saved_predictor_with_a_damaged_tree_is_refused(tmp_path, monkeypatch):
    def damaged(model, dumps=stored.dumps):
        if hasattr(model, "tree_"):
            set_node(model.tree_, "left_child", 10**9)
        return dumps(model)

    model = predictor(outcome="y", features=["a"], model=tree.DecisionTreeRegressor(), lam=1).fit(drifting(4))
    monkeypatch.setattr(stored, "dumps", damaged)
    model.save(tmp_path / "a.td")
    with pytest.raises(ValueError, match=r"cannot be loaded.*malformed"):
        td.load(tmp_path / "a.td")
