import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import EXACT, FEATURES, TARGETS, drifting, predictor
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold

from tdkit.predictor.fitting import fit

close = np.testing.assert_allclose
TABLE = drifting()
FIXED = {"model": "linear", "lam": 0.5, "penalty": 1.0, "features": FEATURES}


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pl.from_pandas, pa.Table.from_pandas])
def test_the_order_of_rows_and_the_kind_of_frame_change_nothing(convert):
    options = {"outcome": "grade", "features": FEATURES, "lags": 1, "model": "linear", "lam": 0.7}
    expected = predictor(**options).fit(TABLE).predict_proba(TABLE)
    shuffled = TABLE.sample(frac=1, random_state=0).astype({"id": str, "kind": "category"})
    model = predictor(**options).fit(convert(shuffled))
    close(model.predict_proba(convert(shuffled.drop(columns="grade"))), expected[shuffled.index], atol=1e-7)
    assert list(model.classes_) == ["low", "mid", "top"]
    assert list(model.predict(TABLE)) == list(model.classes_[expected.argmax(axis=1)])


def test_lags_use_earlier_rows_of_the_same_sequence_only():
    table = TABLE.assign(r=TABLE.groupby("id").a.shift(2).fillna(0))
    model = predictor(
        reward="r", reward_timing="after_row", gamma=0.0, features=["a"], lags=2, lam=0, **EXACT
    )
    predicted, position = model.fit(table).predict(table), table.groupby("id").cumcount()
    assert np.corrcoef(predicted[position > 1], table.r[position > 1])[0, 1] > 0.98
    early = table[(position < 3) & (table.id % 2 == 0)]
    close(model.predict(early), predicted[early.index])


def test_outcomes_may_be_spelled_and_placed_in_several_ways():
    expected = predictor(outcome="won", **FIXED).fit(TABLE).predict(TABLE)
    spellings = [
        TABLE.won.map({1: yes, 0: no}) for yes, no in [("Yes", "no"), ("TRUE", "FALSE"), (True, False)]
    ]
    for won in (
        *spellings,
        spellings[0].astype("category"),
        TABLE.won.astype("Int8"),
        TABLE.won.where(TABLE.done),
    ):
        model = predictor(outcome="won", **FIXED).fit(TABLE.assign(won=won))
        close(model.predict_proba(TABLE)[:, 1], expected)
    close(
        predictor(outcome="won", done="done", **FIXED).fit(TABLE.fillna({"won": 0})).predict(TABLE), expected
    )


def test_missing_values_unseen_levels_and_extremes_give_finite_predictions():
    holes = TABLE.assign(a=TABLE.a.mask(TABLE.index % 7 == 0), kind=TABLE.kind.mask(TABLE.index % 5 == 0))
    model = predictor(outcome="y", **FIXED).fit(holes)
    rows = pd.DataFrame(
        {"a": [None, 1e9, holes.a.max()], "b": [None, 0.0, 0.0], "kind": [None, "new", "new"]}
    )
    predicted = model.predict(rows)
    assert np.isfinite(predicted).all()
    assert predicted[1] == predicted[2]
    assert model.predict(TABLE[:0]).shape == (0,)


def test_explain_gives_each_steps_td_error():
    model = predictor(**TARGETS["after_row"], **FIXED).fit(TABLE)
    rows = model.explain(TABLE[::-1]).sort_index()
    following = rows.groupby("id").prediction.shift(-1).mask(TABLE.done, 0)
    close(rows.td_error, TABLE.r + 0.8 * following - model.predict(TABLE))
    unlabelled = predictor(outcome="y", **FIXED).fit(TABLE).explain(TABLE.drop(columns="y"))
    assert unlabelled.td_error.isna().sum() == 60


@pytest.mark.parametrize("target", [TARGETS["after_row"], {"outcome": "y", "done": "done"}])
def test_explain_needs_no_target_and_joins_with_the_table(target):
    dates = pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(TABLE.t, "D")
    table = TABLE.assign(id=TABLE.id.astype(str), t=dates)
    model = predictor(**target, **FIXED).fit(table)
    rows = table.merge(model.explain(table.drop(columns=["r", "y"])), on=["id", "t"])
    close(rows.prediction, model.predict(table))
    assert rows.td_error.isna().sum() == (len(table) if "reward" in target else 60)


def test_the_index_may_hold_the_sequence_and_periods_the_time():
    quarters = pd.PeriodIndex.from_ordinals(TABLE.t, freq="Q")
    indexed = TABLE.assign(t=quarters).set_index(["id", "t"])
    rows = predictor(outcome="y", **FIXED).fit(indexed).explain(indexed)
    assert rows.index.equals(indexed.index)
    close(rows.prediction, predictor(outcome="y", **FIXED).fit(TABLE).predict(TABLE))


def test_a_third_answer_to_yes_or_no_counts_as_average():
    model = predictor(outcome="y", **FIXED).fit(TABLE.assign(a=np.where(TABLE.a > 0, "yes", "no")))
    no, unsure, empty, yes = model.predict(TABLE.loc[[0] * 4].assign(a=["No", "unsure", None, "TRUE"]))
    assert no < unsure == empty < yes


def test_only_a_constant_may_be_left_out_when_predicting(tmp_path):
    model = predictor(outcome="y", **FIXED).fit(TABLE.assign(b=1))
    close(model.predict(TABLE.drop(columns="b")), model.predict(TABLE.assign(b=1)))
    with pytest.raises(ValueError, match="no column 'a'"):
        model.predict(TABLE.drop(columns="a"))
    TABLE[["id", "t", "a"]].to_csv(tmp_path / "log.csv", header=False, index=False)
    with pytest.raises(ValueError, match=r"no header.*--names.*fitted on id,t,a,b,kind"):
        model.predict(tmp_path / "log.csv")


def test_december_is_one_month_before_january():
    model = predictor(time_to="done", **FIXED)
    expected = model.fit(TABLE).predict(TABLE)
    close(model.fit(TABLE.assign(t=202301 + TABLE.t // 12 * 100 + TABLE.t % 12)).predict(TABLE), expected)


def test_it_follows_scikit_learns_conventions():
    model, finished = predictor(outcome="y", **FIXED), TABLE.dropna()
    with pytest.raises(NotFittedError):
        model.predict(TABLE)
    assert clone(model).get_params() == model.get_params()
    assert model.fit(TABLE).score(TABLE) == pytest.approx(
        -np.mean((model.predict(finished) - finished.y) ** 2)
    )
    close(pickle.loads(pickle.dumps(model)).predict(TABLE), model.predict(TABLE))
    search = GridSearchCV(model, {"penalty": [1.0, 1e6]}, cv=GroupKFold(3)).fit(TABLE, groups=TABLE.id)
    assert search.best_estimator_.penalty_ == 1.0


def test_an_interrupted_fit_leaves_the_model_as_it_was(monkeypatch):
    model = predictor(outcome="y", **FIXED).fit(TABLE[TABLE.id < 30])
    before = model.predict(TABLE)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(fit.least_squares, "solved", interrupt)
    for learn in (model.fit, model.partial_fit):
        with pytest.raises(KeyboardInterrupt):
            learn(TABLE[TABLE.id >= 30])
    monkeypatch.undo()
    close(model.predict(TABLE), before)
    model.partial_fit(TABLE[TABLE.id >= 30])


SMALL = pd.DataFrame(
    {"id": list("pppqq"), "t": [1, 2, 3, 1, 2], "x": [1.0, 2, 3, 4, 5], "y": [1, 1, 1, 0, 0]}
)
REWARD = {"outcome": None, "reward": "y", "reward_timing": "after_row"}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"t": [1, 2, 2, 1, 2], "x": 1}, {}, "repeated row: sequence 'p' at t 2"),
        ({"y": [1, 0, 1, 0, 0]}, {}, "conflicting outcomes: 'y' is 1 in sequence 'p' at t 1"),
        ({"y": [None, 1, None, 0, 0]}, {}, "rows after the end: sequence 'p' at t 2"),
        ({"d": [0, 1, 0, 0, 1]}, {"done": "d"}, "rows after the end: sequence 'p' at t 2"),
        ({"d": [0, 0, 2, 0, 1]}, {"done": "d"}, "neither true nor false"),
        ({"y": ["win"] * 3 + ["Win"] * 2}, {}, "Spell it one way"),
        ({"y": None}, {}, "No sequence finishes"),
        ({"y": 0}, {"outcome": None, "time_to": "y"}, "No sequence finishes"),
        ({}, REWARD | {"gamma": 1}, r"No sequence finishes.*gamma = 1"),
        ({"y": [1, None, 1, 0, 0]}, REWARD | {"gamma": 0.5}, "sequence 'p' at t 2, the reward 'y' is empty"),
        ({"t": [1, None, 3, 1, 2]}, {}, "'t' is empty in row 2"),
        ({"id": ["p", "p", None, "q", "q"]}, {}, "'id' is empty in row 3"),
        ({"x": [1, 2, np.inf, 4, 5]}, {}, "sequence 'p' at t 3, 'x' is infinite"),
        ({"x": ["1", "2", "3", "four", "5"]}, {}, "'x' should hold numbers, but row 4 has 'four'.*--missing"),
        ({"x": [[1]] * 5}, {}, "'x' holds lists"),
        ({"t": list("abcab")}, {}, "'t' should hold numbers, but row 1"),
        ({"speed": 1}, {"features": ["sped"]}, "no column 'sped'. Did you mean 'speed'"),
        ({}, {"features": ["x", "Y"]}, "'y' is part of the target"),
        ({}, {"reward": "x"}, "exactly one target"),
        ({}, {"outcome": None, "reward": "y", "gamma": 0.9}, "needs reward_timing"),
        ({}, REWARD, "one of gamma"),
        ({}, {"gamma": 0.9}, "gamma does not go with outcome"),
        ({}, {"horizon": 0}, "horizon must be"),
        ({"h": [1, -1, 1, 1, 1]}, {"horizon": "h"}, "'h' is empty or negative in row 2"),
        ({}, {"period": 7}, "period does not go with outcome"),
        ({}, REWARD | {"period": 7, "gamma": 0.9}, "'after_row' does not go with period"),
        ({}, {"horizon": 2, "solver": "incremental"}, 'horizon does not go with solver="incremental"'),
        ({}, {"until": "end", "model": Ridge()}, "until does not go with a regressor"),
        ({}, {"until": 2}, "sequence 'p' at t 3 comes after until"),
        ({}, {"until": "soon"}, "until must be a time like those of 't'"),
        ({"s": [2, 4, 4, 2, 3]}, {"stop": "s"}, "sequence 'p' at t 2 overlaps the next"),
        ({"s": [2, 3, 1, 2, 3]}, {"stop": "s"}, "sequence 'p' at t 3, 's' is empty or comes before"),
        ({"t": [1, 2, 9, 1, 5]}, REWARD | {"gamma": 0.9, "horizon": 3}, "unevenly spaced.*half_life"),
        ({}, {"lam": 2}, "lam must be"),
        ({}, {"lags": 10**6}, "at most 1,000"),
        ({f"x{i}": range(5) for i in range(5)}, {"lags": 1000}, "the limit is 4,000"),
        ({}, {"model": "tree"}, "Did you mean 'trees'"),
        ({}, {"model": LogisticRegression()}, "not a classifier"),
        ({}, {"model": "trees", "solver": "incremental"}, "does not go with"),
        ({}, {"alpha": 0.1}, "alpha is the step size"),
    ],
)
def test_mistakes_are_refused_by_name(columns, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        predictor(**{"outcome": "y"} | options).fit(SMALL.assign(**columns))


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("number", 3 * TABLE.y + 1),
        ("boolean", TABLE.won.map({0: "them", 1: "us"})),
        ("boolean", (TABLE.won * TABLE.done).fillna(0)),
        ("after_row", 100 * TABLE.r),
        ("time_to", TABLE.groupby("id").t.transform("max") - TABLE.t),
        ("time_to", TABLE.done.map({True: "broken", False: "running"})),
    ],
)
def test_a_column_that_restates_the_target_is_refused(target, leak):
    model = predictor(**TARGETS[target], model="linear", lam=1, penalty=1)
    table = TABLE[["id", "t", *FEATURES, *(v for v in TARGETS[target].values() if v in TABLE)]]
    assert model.fit(table).features_ == FEATURES
    with pytest.raises(ValueError, match="'copy' merely restates the target"):
        model.fit(table.assign(copy=leak))
    assert model.set_params(features=["copy", "t", "*"]).fit(table.assign(copy=leak)).features_ == [
        "copy",
        "t",
        *FEATURES,
    ]
