"""The data as people have it: event logs, intervals, transactions and monthly extracts."""

import numpy as np
import pandas as pd
import pytest
from logs import EXACT, drifting, predictor

import tdkit as td
from tdkit.predictor.data import sources

pytestmark = pytest.mark.filterwarnings("ignore:.*is extrapolated")
close = np.testing.assert_allclose
START = pd.Timestamp("2026-01-01")


def tickets(wait):
    """Each is opened on one of 100 days, and closed after `wait(rng)` days. The log stops on day 100."""
    rng = np.random.default_rng(0)
    opened = pd.DataFrame({"id": range(1500), "day": rng.integers(100, size=1500), "closed": False})
    closed = opened.assign(day=opened.day + wait(rng), closed=True)
    log = pd.concat([opened, closed[closed.day <= 100]], ignore_index=True).assign(team=lambda t: t.id % 2)
    return log.assign(t=START + pd.to_timedelta(log.pop("day"), "D"))


def test_the_silence_until_the_cut_off_counts():
    log = tickets(lambda rng: rng.geometric(1 / 40, 1500))
    with pytest.raises(ValueError, match=r"Give until.*stops \d+ days before the table does"):
        predictor(time_to="closed", horizon=30).fit(log)
    chances = [
        predictor(time_to="closed", horizon=30, until=until, features=["team"])
        .fit(table)
        .curve(log[:2], [30])
        for until, table in [
            ("2026-04-11", log),
            ("end", log),
            ("cut", log.assign(cut=pd.Timestamp("2026-04-11"))),
        ]
    ]
    close(chances[0], 1 - (39 / 40) ** 30, atol=0.04)
    close(chances[1:], [chances[0]] * 2)


def test_latest_allows_for_how_long_each_has_waited(tmp_path):
    log = tickets(lambda rng: rng.integers(20, 41, 1500))
    predictor(time_to="closed", horizon=60, until=pd.Timestamp("2026-04-11")).fit(log).save(tmp_path / "a.td")
    model = td.load(tmp_path / "a.td")
    latest, going = model.latest(log, curve=[60]), log.drop_duplicates("id", keep=False).set_index("id")
    waited = (pd.Timestamp("2026-04-11") - going.t).dt.days
    assert latest.index.equals(going.index)
    assert np.abs(latest.prediction - (np.maximum(waited + 1, 20) + 40) / 2 + waited).mean() < 2
    assert latest.by_60.min() > 0.95
    assert model.latest(log, until="2026-04-16").prediction.mean() < latest.prediction.mean() - 2
    assert (model.predict(log)[log.closed] == 0).all()


def subscribers(months=4, churn=0.2):
    """Monthly rows up to one cut-off, with `done` filled in throughout."""
    rng = np.random.default_rng(0)
    joined, life = rng.integers(months, size=2500), rng.geometric(churn, 2500)
    table = pd.DataFrame({"id": np.repeat(np.arange(2500), np.minimum(life, months - joined))})
    age = table.groupby("id").cumcount()
    dates = pd.date_range("2026-01-01", periods=months, freq="MS")[joined[table.id] + age]
    return table.assign(
        t=dates, paid=10.0 + table.id % 2, price=10.0 + table.id % 2, done=age == life[table.id] - 1
    )


MONTHLY = {"reward": "paid", "reward_timing": "after_row", "done": "done", "time_unit": "months"}


@pytest.mark.parametrize("last_month", ["known", "empty", "filled by default"])
@pytest.mark.parametrize("options", [{"horizon": 12}, {"gamma": 0.9, "model": "linear"}])
def test_the_last_months_survivors_count_if_they_are_known(last_month, options):
    table = subscribers()
    if last_month != "known":
        table["done"] = table.done.astype("boolean").mask(
            table.t == table.t.max(), pd.NA if last_month == "empty" else False
        )
    truth = 10 * (1 - 0.8**12) / 0.2 if "horizon" in options else 10 / (1 - 0.72)
    close(predictor(**MONTHLY, **options).fit(table).predict(table[:1]), truth, rtol=0.08)


@pytest.mark.parametrize("timing", ["after_row", "with_row"])
def test_a_horizon_of_h_sums_h_rewards(timing):
    table = pd.DataFrame({"id": np.arange(60) // 6, "t": np.arange(60) % 6, "r": 1.0})
    model = predictor(reward="r", reward_timing=timing, gamma=0.5, horizon=3).fit(table)
    close(model.curve(table[:1], [1, 2, 3])[0], [1, 1.5, 1.75], rtol=1e-6)
    close(model.explain(table).td_error.dropna(), 0, atol=1e-6)
    with pytest.raises(ValueError, match="from 0 to the horizon of the fit, 3"):
        model.curve(table, [4])
    with pytest.raises(ValueError, match="curve needs a model that was fitted with horizon"):
        model.set_params(horizon=None).fit(table).curve(table, [1])


@pytest.mark.parametrize("options", [EXACT | {"lam": 1}, {"horizon": 400}])
def test_a_reward_that_comes_with_the_next_row_is_discounted_for_its_wait(options):
    table = pd.DataFrame(
        {"id": [0, 0, 1, 1], "t": [0, 365, 0, 360], "r": [0, 100, 0, 100], "done": [0, 1, 0, 1]}
    )
    model = predictor(
        reward="r", reward_timing="with_row", half_life=30, done="done", features=["r"], **options
    )
    close(
        model.fit(table).predict(table[:1]),
        100 * 0.5 ** (362.5 / 30),
        rtol=0.3 if "horizon" in options else 0.01,
    )


def test_tied_times_keep_the_tables_order():
    times = pd.to_datetime(["2026-01-03 09:00:00", "2026-01-01 09:00:00", "2026-01-01 09:00:00"])
    table = pd.DataFrame({"id": 1, "t": times, "stage": list("cba"), "closed": [1, 0, 0]})
    model = predictor(time_to="closed", lam=0, **EXACT).fit(table)
    close(model.predict(table), [0, 2, 2], atol=1e-6)
    with pytest.raises(ValueError, match="rows after the end"):
        model.fit(table.assign(t=times[0]))


def test_an_events_own_row_is_not_learned_from():
    """Every sequence finishes, and its last row repeats the features of its first."""
    people = pd.DataFrame({"id": range(300), "t": 0, "risk": np.arange(300) % 2, "died": False})
    table = pd.concat([people, people.assign(t=10 + 20 * people.risk, died=True)])
    close(predictor(time_to="died", model="linear").fit(table).predict(people[:2]), [10, 30], rtol=0.02)


def purchases():
    """Each customer buys at a steady rate of its own, from day 0 to day 139."""
    rng = np.random.default_rng(0)
    rates = rng.choice([0.05, 0.3], 400)
    ids = np.repeat(np.arange(400), rng.poisson(140 * rates))
    return pd.DataFrame({"id": ids, "t": rng.integers(140, size=len(ids)), "amount": 10.0}), rates


def test_transactions_are_summed_into_periods(tmp_path):
    table, rates = purchases()
    assert table.duplicated().any()  # and both count
    model = predictor(reward="amount", period=7, horizon=28, until=112).fit(table)
    latest = model.latest(table).prediction
    close(latest.groupby(rates[latest.index]).mean(), [14, 84], rtol=0.12)
    past = table[table.t < 112]
    close(predictor(**model.get_params()).fit(past).latest(past).prediction, latest)
    close(model.predict(table)[table.t < 50], model.predict(table[table.t < 50]))  # from the past alone
    past.to_csv(tmp_path / "log.csv", index=False)
    close(
        model.set_params(until=None).fit(tmp_path / "log.csv").latest(tmp_path / "log.csv").prediction, latest
    )


def bills(day):
    """10 a month, from one of 12 months until the end of 2025."""
    months = pd.date_range("2025-01-01", periods=12, freq="MS") + day
    rows = [(customer, date) for customer in range(36) for date in months[customer % 12 :]]
    return pd.DataFrame(rows, columns=["id", "t"]).assign(amount=10.0)


@pytest.mark.parametrize(
    "day", [pd.Timedelta(0), pd.Timedelta(days=14), pd.offsets.MonthEnd()], ids=["first", "15th", "last"]
)
@pytest.mark.parametrize(
    "lengths",
    [
        {"period": 1, "horizon": 3, "time_unit": "months"},
        {"period": 0.25, "horizon": 0.25, "time_unit": "years"},
        {"period": 30, "horizon": 90},
    ],
)
def test_periods_of_a_month_follow_the_calendar(day, lengths):
    model = predictor(reward="amount", until="2026-01-01", **lengths).fit(bills(day))
    close(model.latest(bills(day)).prediction, 30, rtol=1e-4)


def test_time_zones_move_neither_months_nor_days():
    table = bills(pd.Timedelta(0)).assign(t=lambda table: table.t.dt.tz_localize("Europe/Paris"))
    model = predictor(reward="amount", period=1, horizon=3, time_unit="months").fit(table)
    close(model.latest(table).prediction, 30, rtol=1e-4)
    days = pd.date_range("2025-03-01", periods=30, tz="America/New_York")
    table = pd.DataFrame([(i, day, 1.0) for i in range(10) for day in days], columns=["id", "t", "r"])
    close(predictor(reward="r", reward_timing="after_row", horizon=7).fit(table).predict(table), 7, rtol=1e-6)


def test_a_state_unlike_any_that_was_seen_gets_no_wild_rate():
    """Numbered days have no calendar, so at the end every live customer is later than any was before."""
    rng, days = np.random.default_rng(1), pd.date_range("2024", periods=25, freq="MS")
    days, joined, life = (days - days[-1]).days, rng.integers(24, size=300), rng.geometric(0.05, 300)
    rows = [(i, day, 10 + 20 * (i % 2)) for i in range(300) for day in days[:-1][joined[i] :][: life[i]]]
    table = pd.DataFrame(rows, columns=["id", "t", "amount"])
    model = predictor(reward="amount", until=0, period=365.25 / 12, horizon=180).fit(table)
    assert model.latest(table).prediction.max() < 1000  # six bills are at most 180


def test_a_steady_reward_stays_steady_beyond_what_was_watched():
    table = pd.DataFrame({"id": np.arange(200) // 10, "t": np.arange(200) % 10, "r": 2.0})
    close(
        predictor(reward="r", reward_timing="after_row", horizon=30).fit(table).predict(table), 60, rtol=1e-4
    )


@pytest.mark.parametrize(
    "target", [{"reward": "paid", "reward_timing": "after_row", "done": "done"}, {"time_to": "done"}]
)
def test_the_backtest_counts_part_of_a_step_as_the_prediction_does(target):
    """90 days are a little under three monthly rows."""
    table = subscribers(months=8).query("id < 400")
    checked = predictor(**target, horizon=90, features=["price"]).compare(table).findings().checked
    close(checked.seen[-1], checked.predicted[-1], rtol=0.05)


@pytest.mark.parametrize("until", ["2026-04-30", "2026-04-30 23:59:59", "2026-05-01"])
def test_monthly_rows_until_the_end_of_a_month_say_nothing_of_the_next(until):
    table = subscribers().query("id < 400")
    model = predictor(time_to="done", horizon=60, features=["price"])
    expected = model.fit(table).curve(table[:1], [60])
    close(model.set_params(until=until).fit(table).curve(table[:1], [60]), expected)


def test_until_is_asked_for_on_numbered_days_but_not_on_ages():
    log = tickets(lambda rng: rng.geometric(1 / 40, 1500)).assign(t=lambda log: (log.t - START).dt.days)
    model = predictor(time_to="closed", horizon=30, features=[])
    with pytest.raises(ValueError, match="Give until"):
        model.fit(log)
    model.fit(log.assign(t=log.t - log.groupby("id").t.transform("min")))


def test_until_a_date_takes_in_the_rows_of_that_day():
    log = tickets(lambda rng: rng.geometric(1 / 40, 1500)).assign(t=lambda log: log.t + pd.Timedelta("10h"))
    model = predictor(time_to="closed", horizon=30, features=[])
    expected = model.set_params(until="end").fit(log).latest(log)
    close(model.set_params(until="2026-04-11").fit(log).latest(log), expected)
    with pytest.raises(ValueError, match="comes after until"):
        model.set_params(until="2026-04-10").fit(log)


def test_a_horizon_is_a_length_and_not_a_date():
    table, model = subscribers().query("id < 100"), predictor(time_to="done", horizon="due", features=[])
    with pytest.raises(ValueError, match="'due' holds dates"):
        model.fit(table.assign(due=pd.Timestamp("2027-01-01")))
    model.fit(table.assign(due=pd.Timedelta(days=20)))
    close(model.predict(table.assign(due=20))[~table.done], 20, rtol=1e-5)  # under one step
    with pytest.raises(TypeError, match="a number, in units of time_unit"):
        model.set_params(horizon=pd.Timedelta(days=20)).fit(table)


def test_the_chance_of_the_event_is_reported(tmp_path):
    table, model = subscribers().query("id < 400"), predictor(time_to="done", horizon=60, features=["price"])
    comparison = model.fit_and_compare(table)
    chance = model.latest(table, curve=[60]).by_60.mean()
    close(comparison.facts["chance"], chance)
    comparison.report(tmp_path / "report.html")
    assert f"within the horizon is {chance:.1%}" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_streamed_file_and_a_dask_frame_give_the_curves_in_memory(tmp_path, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    table, model = drifting(80), predictor(time_to="done", horizon=6, until="end", features=["a", "kind"])
    expected = model.fit(table).curve(table, [2, 6])
    table.to_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(sources, "IN_MEMORY", 0)
    for source in (tmp_path / "log.parquet", dd.from_pandas(table, npartitions=3)):
        close(model.fit(source).curve(source, [2, 6]), expected, atol=1e-4)
