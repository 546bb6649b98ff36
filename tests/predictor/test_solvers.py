import numpy as np
import pandas as pd
import pytest
from logs import EXACT, FEATURES, TARGETS, drifting, predictor, walks
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import scale

import tdkit as td
from tdkit.regression import forest

close = np.testing.assert_allclose
STATES = pd.DataFrame({"state": list("ABCDE")})


def design(table):
    return np.column_stack([np.ones(len(table)), scale(table[["a", "b"]]), pd.get_dummies(table.kind)])


def transitions(table, target):
    """Each sequence's (row, reward, discount, next row), from the definitions."""
    for _, rows in table.groupby("id"):
        steps = []
        for i, j in zip(rows.index, rows.index[1:], strict=False):
            one, two = table.loc[i], table.loc[j]
            discount = {"after_row": 0.8, "with_row": 0.5 ** ((two.t - one.t) / 3)}.get(target, 1)
            reward = {"after_row": one.r, "with_row": discount * two.r}.get(target, 0)
            steps.append((i, reward, discount, j))
        end = rows.iloc[-1]
        if end.done and target != "with_row":
            label = np.array(["low", "mid", "top"]) == end.grade
            reward = {"number": end.y, "after_row": end.r, "boolean": end.won, "labels": label}[target]
            steps.append((end.name, reward, 0, end.name))
        yield steps


@pytest.mark.parametrize("lam", [0, 0.6, 1])
@pytest.mark.parametrize("target", ["number", "after_row", "with_row", "boolean", "labels"])
def test_the_increments_of_td_lambda_sum_to_zero_at_the_fit(target, lam):
    table = drifting(120)
    model = predictor(**TARGETS[target], **EXACT, features=FEATURES, lam=lam).fit(table)
    x, p = design(table), model.predict_proba(table) if target == "labels" else model.predict(table)
    total = 0
    for steps in transitions(table, target):
        trace, before = 0, 0
        for i, reward, discount, j in steps:
            trace, before = x[i] + lam * before * trace, discount
            total += np.multiply.outer(trace, reward + discount * p[j] - p[i])
    close(total, 0, atol=1e-6)


def test_lambda_one_is_supervised_learning():
    table = drifting(unfinished=0)
    x, options = design(table)[:, 1:], {"model": "linear", "lam": 1, "penalty": 5, "features": FEATURES}
    close(predictor(outcome="y", **options).fit(table).predict(table), Ridge(5).fit(x, table.y).predict(x))
    left = table.groupby("id").t.transform("max") - table.t
    before = ~table.done  # an event's own row is not learned from, and has no time left
    expected = Ridge(5).fit(x[before], left[before]).predict(x).clip(0) * before
    close(predictor(time_to="done", **options).fit(table).predict(table), expected)
    for outcome in ("won", "grade"):
        peer = LogisticRegression(C=1 / 5, tol=1e-10, max_iter=999).fit(x, table[outcome])
        close(
            predictor(outcome=outcome, **options).fit(table).predict_proba(table),
            peer.predict_proba(x),
            atol=1e-5,
        )


@pytest.mark.parametrize("options", [EXACT, EXACT | {"link": "identity"}, {"model": LinearRegression()}])
def test_td_zero_gives_the_values_of_the_likeliest_chain(options):
    """Sutton and Barto's example 6.4: A led to B and 0, and B pays in 6 cases of 8."""
    table = pd.DataFrame({"id": [0, *range(8)], "t": [0] + [1] * 8, "state": list("ABBBBBBBB")})
    table["y"] = [0, 0, 0, 1, 1, 1, 1, 1, 1]
    close(predictor(outcome="y", lam=0, **options).fit(table).predict(table[:2]), 0.75, atol=2e-3)


@pytest.mark.parametrize(
    "options", [{}, {"model": "trees", "lam": 0}, {"solver": "incremental"}, {"model": LinearRegression()}]
)
def test_every_solver_learns_the_random_walk_from_sequences_that_are_cut(options):
    model = predictor(outcome="right", **options).fit(walks(2500, cut=6))
    close(model.predict(STATES), np.arange(1, 6) / 6, atol=0.04)


def test_the_incremental_rule_at_lambda_one_is_widrow_hoff():
    table, weights = drifting(unfinished=0), np.zeros(6)
    x = design(table)
    for rows in table.groupby("id").indices.values():
        weights = weights + 0.01 * (table.y[rows].to_numpy() - x[rows] @ weights) @ x[rows]
    model = predictor(outcome="y", features=FEATURES, solver="incremental", lam=1, alpha=0.01)
    close(model.partial_fit(table).predict(table), x @ weights)
    with pytest.raises(td.DivergenceError):
        model.set_params(alpha=50.0).fit(table)


@pytest.mark.parametrize("lam", [0, 1])
def test_the_time_to_an_event_is_unbiased_when_sequences_are_watched_briefly(lam):
    lives = np.random.default_rng(0).geometric(0.1, 20_000)
    table = pd.DataFrame([(i, t, t == n - 1) for i, n in enumerate(lives) for t in range(min(n, 3))])
    model = td.TDPredictor(sequence=0, time=1, time_to=2, lam=lam, **EXACT).fit(table)
    close(model.predict(table[~table[2]][:1]), 10, rtol=0.05)


def test_outcomes_that_the_features_separate_need_no_penalty():
    table = drifting(unfinished=0)
    close(
        predictor(outcome="won", features=["y"], lam=0, **EXACT).fit(table).predict(table),
        table.won,
        atol=1e-5,
    )


def test_dates_are_measured_in_the_time_unit():
    days = pd.to_datetime(["2024-01-30", "2024-01-31", "2024-02-03"])
    table = pd.DataFrame({"id": 1, "t": days, "stage": list("abc"), "failed": [0, 0, 1]})
    for times in (days, days.tz_localize("Asia/Tokyo"), days.date, days.strftime("%Y%m%d").astype(int)):
        model = predictor(time_to="failed", time_unit="hours", lam=0, **EXACT).fit(table.assign(t=times))
        close(model.predict(table), [96, 72, 0], atol=1e-6)


@pytest.mark.parametrize("link", ["identity", "log", "logistic", "softmax"])
def test_a_forest_predicts_what_scikit_learn_does(link):
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = np.digitize(x[:, 0] * x[:, 1], [0] if link == "logistic" else [-0.3, 0.3])
    if link in ("identity", "log"):
        peer = HistGradientBoostingRegressor(max_iter=9, loss="poisson" if link == "log" else "squared_error")
        expected = peer.fit(x, y).predict(x)[None]
    else:
        peer = HistGradientBoostingClassifier(max_iter=9).fit(x, y)
        expected = peer.predict_proba(x).T[link == "logistic" :]
    close(forest._exported(link, peer, 0).values(np.ascontiguousarray(x.T)), expected)
