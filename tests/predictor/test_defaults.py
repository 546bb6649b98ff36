import numpy as np
import pandas as pd
import pytest
from logs import FEATURES, drifting, predictor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import tdkit as td

pytestmark = pytest.mark.filterwarnings("ignore:.*is extrapolated")
SPEND = {
    "sequence": "customer",
    "time": "month",
    "reward": "spend",
    "reward_timing": "with_row",
    "gamma": 0.9,
}


@pytest.fixture(scope="module")
def customers():
    """Four months, and what each customer went on to spend."""
    future = td.datasets.customers(2000, 60, seed=2)
    later = future[future.month > 3]
    return future[future.month <= 3], (later.spend * 0.9 ** (later.month - 4)).groupby(later.customer).sum()


@pytest.mark.parametrize("options", [{}, {"model": "linear"}])
def test_customers_who_drop_out_are_not_overvalued(customers, options):
    log, truth = customers
    predicted = td.TDPredictor(**SPEND, **options).fit(log).predict(log[log.month == 3])
    assert 0.6 < predicted.mean() / truth.mean() < 1.25
    assert np.mean((predicted - truth) ** 2) < truth.var()


def test_nightly_updates_keep_them_from_running_away(customers, tmp_path):
    log, truth = customers
    for model in (
        td.TDPredictor(**SPEND).fit(log[log.month < 3]),
        td.TDPredictor(**SPEND).partial_fit(log[log.month < 3]),
    ):
        model.save(tmp_path / "model.td")
        updated = td.load(tmp_path / "model.td").partial_fit(log[log.month == 3])
        assert 0.5 < updated.predict(log[log.month == 3]).mean() / truth.mean() < 1.8


def test_plain_linear_td_does_overvalue_them(customers):
    log, truth = customers
    model = td.TDPredictor(**SPEND, features=["idle", "orders", "total"], model="linear", lam=0, penalty=1000)
    assert model.fit(log).predict(log[log.month == 3]).mean() > 2 * truth.mean()


def test_a_backtest_gives_a_verdict_when_nothing_has_finished(customers):
    comparison = td.TDPredictor(**SPEND).compare(customers[0])
    assert "That is over 3 units of month, the longest that can be checked" in comparison.verdict
    assert "No test can check the 100%" in comparison.verdict
    assert comparison.errors["TD"].value < 0.95 * comparison.errors["constant"].value


def test_trees_are_chosen_for_what_a_line_cannot_follow():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(1500), "a": rng.normal(size=1500), "b": rng.normal(size=1500)})
    table = table.assign(y=np.sign(table.a * table.b) + rng.normal(0, 0.1, 1500)).merge(
        pd.Series([0, 1], name="t"), "cross"
    )
    model = predictor(outcome="y").fit(table[:2000])
    assert model.model_ == "trees"
    assert model.score(table[2000:]) > -0.25
    assert model.partial_fit(table[2000:]).model_ == "linear"
    whole = predictor(outcome="y", model="linear", lam=1, penalty=model.penalty_).fit(table)
    np.testing.assert_allclose(model.predict(table), whole.predict(table), atol=0.05)


@pytest.mark.parametrize(
    ("plans", "features"), [(np.array(["trial", "paid", "gone"]), ["plan", "t"]), (np.arange(3), ["plan"])]
)
def test_states_that_settle_are_left_to_td(plans, features):
    """Rewards fall and then level off, so their trend would give a third of the true values."""
    rng, chances = np.random.default_rng(0), np.array([[0.5, 0.2, 0.3], [0, 0.99, 0.01], [0, 0, 1]])
    pay, states = np.array([10.0, 10, 0]), [np.zeros(1500, int)]
    for _ in range(3):
        states.append((rng.random((1500, 1)) > chances.cumsum(axis=1)[states[-1]]).sum(axis=1))
    (t, ids), flat = np.divmod(np.arange(6000), 1500), np.concatenate(states)
    table = pd.DataFrame({"id": ids, "t": t, "plan": plans[flat], "r": pay[flat]})
    model = predictor(reward="r", reward_timing="after_row", gamma=0.9, features=features).fit(table)
    truth = np.linalg.solve(np.eye(3) - 0.9 * chances, pay)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"plan": plans, "t": 2})), truth, atol=10)


def test_trees_take_two_labels():
    table, options = drifting(unfinished=0), {"features": FEATURES, "model": "trees", "lam": 1}
    labelled = table.assign(won=table.won.map({0: "lost", 1: "won"}))
    np.testing.assert_allclose(
        predictor(outcome="won", **options).fit(labelled).predict_proba(table),
        predictor(outcome="won", **options).fit(table).predict_proba(table),
        atol=0.05,
    )


def test_a_regressor_takes_a_fold_with_nothing_to_score():
    table = drifting(5, seed=5)
    assert np.isfinite(
        predictor(outcome="y", features=FEATURES, model=Ridge()).fit(table).predict(table)
    ).all()


def test_a_category_of_thousands_of_levels_counts_without_leaking():
    rng = np.random.default_rng(0)
    effects, shops = rng.normal(size=1000), rng.integers(1000, size=12_000)
    table = pd.DataFrame(
        {"id": np.arange(12_000), "t": 0, "shop": shops, "y": effects[shops] + rng.normal(size=12_000)}
    )
    table["receipt"] = "r" + table.id.astype(str)
    model = predictor(outcome="y", categorical=["shop"], model="linear").fit(table[:10_000])
    assert model.score(table[10_000:]) > -1.25  # the noise alone gives -1, and a constant -2


def test_finished_sequences_show_no_difference():
    comparison = predictor(outcome="y", features=FEATURES, model="linear").compare(
        drifting(150, unfinished=0)
    )
    assert "no detectable difference" in comparison.verdict
    errors = comparison.errors
    assert errors["TD"].low < errors["TD"].value < errors["TD"].high
    assert errors["TD"].value < 0.8 * errors["constant"].value
    assert comparison.difference.value == pytest.approx(errors["TD"].value - errors["supervised"].value)


def test_held_out_error_is_not_flattered_by_rows_of_the_same_sequence():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "y"]).assign(id=range(60))
    comparison = predictor(outcome="y").compare(table.merge(pd.Series(range(20), name="t"), "cross"))
    assert "Neither clearly beats a constant" in comparison.verdict


def test_one_stream_is_validated_by_time():
    rng, x = np.random.default_rng(0), np.zeros(4000)
    for t in range(1, len(x)):
        x[t] = 0.9 * x[t - 1] + rng.normal()
    table = pd.DataFrame({"t": range(len(x)), "x": x})
    model = td.TDPredictor(
        time="t", reward="x", reward_timing="with_row", gamma=0.8, features="x", model="linear"
    )
    assert "folds by time" in model.fit_and_compare(table).basis
    assert np.diff(model.predict(pd.DataFrame({"x": [0, 1]})))[0] == pytest.approx(0.9 / (1 - 0.72), rel=0.12)


@pytest.mark.parametrize("sequences", [1, 2, 6])
@pytest.mark.parametrize("model", ["auto", "trees"])
def test_tiny_tables_give_sound_chances(sequences, model, tmp_path):
    table = drifting(sequences, seed=1, unfinished=0.3 * (sequences > 2))
    fitted = predictor(outcome="won", features=FEATURES, model=model)
    assert "cannot be validated" in fitted.fit_and_compare(table).verdict
    assert ((fitted.predict(table) >= 0) & (fitted.predict(table) <= 1)).all()


def test_three_wins_of_three_are_no_certainty():
    table = drifting(150)
    table = table.assign(won=table.won.where(table.id < 5))
    assert table.won.min() == 1
    with pytest.raises(
        ValueError, match=r"Every finished sequence has 'won' = 1.*longest that can be checked"
    ):
        predictor(outcome="won", features=FEATURES).fit(table)
    with pytest.raises(NotFittedError, match="only one label"):
        predictor(outcome="won", features=FEATURES).partial_fit(table).predict(table)
    finished = table.dropna(subset="won")
    assert 0.5 < predictor(outcome="won", features=FEATURES).fit(finished).predict(table).mean() < 0.99


def test_logarithms_let_a_line_form_a_ratio():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(190, 2)), columns=["needed", "left"]).assign(id=range(190), t=0)
    table["y"] = np.log(table.needed / table.left)
    assert predictor(outcome="y").fit(table).score(table) > -0.02  # a plain line leaves about 0.5


def test_trees_take_heavy_tailed_amounts_by_the_poisson_loss():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc")).assign(id=range(1500), t=0)
    truth = np.exp(table.a + table.b + table.c)
    model = predictor(outcome="y", model="trees").fit(table.assign(y=truth * rng.exponential(size=1500)))
    assert np.median(np.abs(np.log(np.maximum(model.predict(table), 1e-9) / truth))) < 0.4


def test_trees_bootstrap_where_the_final_outcome_is_noisy():
    """Every sequence passes through a few shared states, which say all that there is to say."""
    rng = np.random.default_rng(0)
    start = pd.DataFrame({"id": range(400), "t": 0, "x": rng.uniform(0, 8, 400)})
    good = np.floor(start.x) % 2
    table = pd.concat([start, start.assign(t=1, x=-1 - good)]).assign(y=good + rng.normal(0, 2, 400))
    assert predictor(outcome="y", model="trees").fit(table).lam_ < 1
