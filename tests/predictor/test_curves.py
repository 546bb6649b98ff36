"""The curves against exact answers, and a small table for each part of the method."""

import numpy as np
import pandas as pd
import pytest
from logs import predictor
from scipy import stats

import tdkit as td

pytestmark = pytest.mark.filterwarnings("ignore:.*is extrapolated")
close = np.testing.assert_allclose


def staggered(count, watch, seed=0):
    """Rows 0, 1, ... of sequences that are each watched for 1 to `watch` of them."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, watch + 1, count)
    table = pd.DataFrame({"id": np.repeat(np.arange(count), lengths)})
    return rng, table.assign(t=table.groupby("id").cumcount())


def until_first(table, marker):
    return table[table.groupby("id")[marker].cumsum() - table[marker] == 0]


def last_rows(table):
    return table.drop_duplicates("id", keep="last")


def lifetimes(count=300):
    rng = np.random.default_rng(0)
    life, cut = 10 * rng.weibull(1.5, count), rng.uniform(0, 25, count)
    return pd.DataFrame({"id": range(count), "t": 0.0, "stop": np.minimum(life, cut), "event": life <= cut})


@pytest.mark.parametrize("layout", ["intervals", "closing rows", "monthly"])
def test_with_no_features_the_curve_is_kaplan_meiers(layout):
    people, horizons = lifetimes(), [1, 4, 9.5, 15]
    options = {"stop": "stop"} if layout == "intervals" else {}
    if layout == "monthly":
        people["stop"], horizons = np.ceil(people.stop), [1, 4, 9, 15]
        table = people.loc[people.index.repeat(people.stop + 1)].assign(
            t=lambda t: t.groupby("id").cumcount()
        )
        table["event"] &= table.t == table.stop
    elif layout == "closing rows":
        table = pd.concat([people.assign(event=False), people.assign(t=people.stop)])
    else:
        table = people
    model = predictor(time_to="event", horizon=15, features=[], **options).fit(table)
    peer = stats.ecdf(stats.CensoredData.right_censored(people.stop, ~people.event))
    close(model.curve(table[:1], horizons)[0], peer.cdf.evaluate(horizons), atol=1e-9)
    area = peer.sf.evaluate(np.arange(0.0005, 15, 0.001)).mean() * 15
    close(model.predict(table[:1]), area, rtol=1e-3)


def test_with_no_features_competing_outcomes_are_aalen_johansens():
    people = lifetimes().sort_values("stop")
    people["cause"] = pd.Series(np.where(people.id % 3 * people.stop > 6, "sold", "broke"), people.index)[
        people.event
    ]
    model = predictor(outcome="cause", stop="stop", horizon=12, features=[]).fit(people)
    alive, chances = 1.0, {"broke": 0.0, "sold": 0.0}
    for at_risk, cause in zip(range(300, 0, -1), people.cause[people.stop <= 12], strict=False):
        if cause in chances:
            chances[cause] += alive / at_risk
            alive -= alive / at_risk
    close(model.curve(people[:1], [12])[0, 0], list(chances.values()))
    close(model.predict_proba(people[:1])[0], list(chances.values()))


CHAIN = np.array(
    [[0.6, 0.3, 0, 0.1, 0], [0.1, 0.6, 0.3, 0, 0], [0, 0.2, 0.5, 0, 0.3], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
)


@pytest.mark.parametrize("options", [{}, {"model": "trees", "lam": 0}, {"model": "linear", "lam": 0.5}])
def test_on_a_markov_chain_the_curves_are_its_matrix_powers(options):
    """No sequence is watched for more than four steps."""
    rng, path = np.random.default_rng(0), [np.arange(6000) % 3]
    for _ in range(4):
        path.append((rng.random((6000, 1)) > CHAIN.cumsum(axis=1)[path[-1]]).sum(axis=1))
    states, following = np.concatenate(path), np.concatenate([*path[1:], 0 * path[0]])
    t, ids = np.divmod(np.arange(30_000), 6000)
    table = pd.DataFrame({"id": ids, "t": t, "state": np.array(list("abc--"))[states]})
    table["end"] = pd.Series(following).map({3: "lost", 4: "won"})
    model = predictor(outcome="end", horizon=20, **options).fit(table[states < 3])
    curves = model.curve(pd.DataFrame({"state": list("abc")}), range(21))
    powers = np.array([np.linalg.matrix_power(CHAIN, h)[:3, 3:] for h in range(21)])
    close(curves, powers.transpose(1, 0, 2), atol=0.03)
    assert (np.diff(curves, axis=1) >= 0).all()
    assert model.extrapolated_ == 0


@pytest.fixture(scope="module")
def machines():
    """Each wears by 0 or 1 a step and fails at 15, but is watched for at most 5."""
    rng, table = staggered(1200, 6)
    table["wear"] = (
        rng.integers(15, size=1200)[table.id]
        + (table.t.gt(0) * rng.integers(2, size=len(table))).groupby(table.id).cumsum()
    )
    return until_first(table.assign(failed=table.wear == 15), "failed")


def test_td_joins_short_windows_into_a_whole_life(machines, tmp_path):
    model = predictor(time_to="failed").fit(machines)
    model.save(tmp_path / "model.td")
    close(td.load(tmp_path / "model.td").predict(pd.DataFrame({"wear": [0, 7, 14]})), [30, 16, 2], rtol=0.2)
    assert model.extrapolated_ == 0
    assert model.range_[0] < 2 * (15 - last_rows(machines).query("~failed").wear.mean()) < model.range_[1]


def test_td_gets_no_share_where_the_regression_is_right():
    rng, table = staggered(1500, 12)
    table["risk"] = rng.normal(size=1500)[table.id]
    table["event"] = (rng.random(len(table)) < 0.1 * np.exp(0.4 * table.risk)) & (table.t > 0)
    model = predictor(time_to="event", horizon=30).fit(until_first(table, "event"))
    hazards = 0.1 * np.exp([-0.4, 0.4])
    assert model.model_ == "survival regression"
    close(model.predict(pd.DataFrame({"risk": [-1, 1]})), (1 - (1 - hazards) ** 30) / hazards, rtol=0.1)


def test_a_season_is_moved_on():
    rng, table = staggered(600, 14)
    table["month"] = (rng.integers(12, size=600)[table.id] + table.t) % 12
    table["spend"] = np.where(table.month == 11, 10, 1) * rng.gamma(9, 1 / 9, len(table))
    model = predictor(reward="spend", reward_timing="after_row", horizon=30).fit(table)
    close(model.curve(pd.DataFrame({"month": [8]}), [3, 4, 15, 16, 28])[0], [3, 13, 24, 34, 55], rtol=0.06)


def test_an_age_is_moved_on_and_its_trend_levels_off():
    rng, table = staggered(1000, 10)
    table = table.assign(age=table.t, spend=(1 + 3 * 0.5**table.t) * rng.gamma(9, 1 / 9, len(table)))
    with pytest.warns(UserWarning, match="% of the open sequences' mean prediction lies beyond"):
        model = predictor(reward="spend", reward_timing="after_row", gamma=0.95).fit(table)
    truth = 20 + 3 * 0.5 ** last_rows(table).t / (1 - 0.475)
    close(model.predict(last_rows(table)), truth, rtol=0.15)
    assert model.range_[0] < truth.mean() < model.range_[1]
    close(model.extrapolated_, np.mean(20 * 0.95 ** (10 - last_rows(table).t)) / truth.mean(), atol=0.05)


def test_falling_silent_carries_on_beyond_what_was_watched():
    """A tenth leave each month without a word. A flat tail would give over twice the truth."""
    rng, table = staggered(4000, 10)
    table["spend"] = 5.0 * (table.t < rng.geometric(0.1, 4000)[table.id]) * rng.integers(2, size=len(table))
    model = predictor(reward="spend", reward_timing="after_row", horizon=60, features=["t"]).fit(table)
    close(model.predict(table[:1]), 25, rtol=0.5)


def test_endings_by_force_at_a_deadline_are_not_a_hazard():
    """Whoever lasts to the end of a course passes."""
    rng, terms = np.random.default_rng(0), np.arange(600) % 50 + 10
    lasted = np.minimum(rng.geometric(0.02, 600), terms + 1)
    table = pd.DataFrame({"id": np.repeat(np.arange(600), np.minimum(lasted, terms))})
    table["t"] = table.groupby("id").cumcount()
    table = table.assign(
        left=terms[table.id] - table.t, passed=(lasted > terms)[table.id], noise=table.id % 2
    )
    model = predictor(outcome="passed", horizon="left").fit(table)
    rows = pd.DataFrame({"left": [1, 20, 50], "noise": 0})
    close(model.predict(rows), 0.98**rows.left, atol=0.06)
    assert model.curve(rows[1:], [15]).max() < 0.01
    assert model.features_ == ["noise"]


def test_a_numeric_outcome_counts_as_0_while_it_is_still_to_come():
    rng, table = staggered(2000, 9)
    table["done"] = rng.random(len(table)) < 0.2
    table = until_first(table, "done").assign(
        size=lambda t: t.id % 2, gain=lambda t: (10.0 * t["size"] - 4).where(t.done)
    )
    model = predictor(outcome="gain", done="done", horizon=3, features=["size"]).fit(table)
    close(model.predict(pd.DataFrame({"size": [0, 1]})), np.array([-4, 6]) * (1 - 0.8**3), rtol=0.1)


def test_what_the_table_cannot_settle_is_refused():
    rng, table = staggered(500, 8)
    table = until_first(
        table.assign(age=table.t, event=(rng.random(len(table)) < 0.03) & (table.t > 0)), "event"
    )
    for features in (["age"], []):
        with pytest.raises(ValueError, match=r"cannot settle.*longest that can be checked is 4 units of t"):
            predictor(time_to="event", features=features).fit(table)
    assert predictor(time_to="event", horizon=np.inf).fit(table).extrapolated_ > 0.7


def test_a_running_total_runs_off_the_edge_and_a_new_state_is_unknown():
    rng, table = staggered(300, 8)
    table["spend"], options = (
        rng.gamma(2, size=len(table)),
        {"reward": "spend", "reward_timing": "with_row", "gamma": 0.95},
    )
    table["mood"] = rng.choice(["up", "down"], len(table))
    assert predictor(**options).fit(table).extrapolated_ == 0
    assert (
        predictor(**options).fit(table.assign(total=table.groupby("id").spend.cumsum())).extrapolated_ > 0.6
    )
    table.loc[last_rows(table).index[::2], "mood"] = "new"
    assert 0.45 < predictor(**options | {"gamma": 0.3}).fit(table).extrapolated_ < 0.7


@pytest.mark.parametrize("options", [{}, {"model": "linear", "lam": 0, "penalty": 0}, {"horizon": 5}])
def test_a_sum_of_rewards_that_are_never_negative_is_never_negative(options):
    rng, table = staggered(200, 6)
    table["x"] = rng.normal(size=len(table))
    model = predictor(reward="r", reward_timing="after_row", gamma=0.5, **options)
    assert model.fit(table.assign(r=(table.x > 1.5) * 9.0)).predict(table).min() >= 0


def test_the_verdict_weighs_censoring_by_time():
    """Yearly visits, so that a row says nothing of how long a sequence was watched."""
    rng = np.random.default_rng(0)
    risk = rng.normal(size=800)
    death, cut = rng.geometric(np.exp(0.7 * risk) / 700), rng.integers(1, 1825, 800)
    stops = np.minimum(death, cut)
    rows = [(i, t, risk[i], t == death[i]) for i in range(800) for t in [*range(0, stops[i], 365), stops[i]]]
    table = pd.DataFrame(rows, columns=["id", "t", "risk", "died"])
    model = predictor(time_to="died", horizon=730)
    comparison, rate = model.fit_and_compare(table), np.exp(0.7 * table.risk[~table.died]) / 700
    lives = np.minimum(rng.exponential(1 / rate), 730)
    close(
        comparison.errors["TD"].value,
        np.sqrt(np.mean((lives + np.expm1(-730 * rate) / rate) ** 2)),
        rtol=0.05,
    )
    close(np.sqrt(-model.score(table)), comparison.errors["TD"].value, rtol=0.02)
    assert "no detectable difference" in comparison.verdict
    checked = comparison.findings().checked
    close(checked.predicted, checked.seen, atol=0.04)


def test_the_report_finds_the_feature_that_matters(machines):
    comparison = predictor(time_to="failed").compare(machines.assign(noise=np.cos(machines.index**2)))
    importance = dict(comparison.findings().importance)
    assert importance["wear"] > 0.5 > 0.05 > importance["noise"]
