import zipfile

import numpy as np
import pandas as pd
import pytest
from logs import predictor

import tdkit as td
from tdkit.predictor.data import sources
from tdkit.tables.labels import matched

close = np.testing.assert_allclose
LINEAR = {"outcome": "won", "model": "linear", "lam": 1, "penalty": 0.1}
pytestmark = pytest.mark.filterwarnings("ignore:Levels that were unseen")


def customers(count=500):
    """A tenth pay, and win 90% of the time. The rest win 12% of the time."""
    ids = np.arange(count)
    paid = ids % 10 == 0
    won = np.where(paid, ids % 100 != 0, (ids * 7919) % 100 < 13)
    table = pd.DataFrame({"id": ids, "plan": np.where(paid, "paid", "free"), "won": won.astype(float)})
    return table.merge(pd.DataFrame({"t": [0, 1]}), how="cross")


def rows(**columns):
    return pd.DataFrame(columns).assign(id=lambda table: 1000 + table.index, t=0)


def saved_bytes(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.parametrize(
    "options", [{}, {"link": "identity"}, {"lags": 1}, {"model": "trees", "penalty": "auto"}]
)
def test_an_unseen_level_takes_the_average_and_is_counted(options):
    table = customers()
    model = predictor(**LINEAR | options).fit(table)
    with pytest.warns(UserWarning, match="2 of 4 rows in 'plan'"):
        free, paid, trial, blank = model.predict(rows(plan=["free", "paid", "trial", None]))
    assert paid - free > 0.6
    close([trial, blank], table.won.mean(), atol=0.02)


def test_an_unseen_level_among_hundreds_takes_the_average():
    table = customers(3000)
    table["plan"] += (table.id // 10 % 200).astype(str).where(table.plan == "free", "")
    table["plan"] += np.where(table.plan == "paid", "", np.where(table.id % 10 < 5, "a", "b"))
    model = predictor(**LINEAR).fit(table)
    close(model.predict(rows(plan=["trial"])), table.won.mean(), atol=0.02)


def test_a_prediction_does_not_depend_on_the_other_rows():
    table = customers().assign(region=lambda table: np.where(table.id % 3 == 0, "north", "south"))
    model = predictor(**LINEAR).fit(table)
    asked = rows(plan=["trial", "paid", "trial"], region=["north", "east", "east"])
    close(model.predict(asked), [model.predict(asked[i : i + 1])[0] for i in range(3)])


def test_case_and_spaces_matter_only_if_they_did_in_training():
    model = predictor(**LINEAR).fit(customers())
    close(model.predict(rows(plan=["Free", " free", "FREE\u00a0"])), model.predict(rows(plan=["free"] * 3)))
    model = predictor(**LINEAR).fit(customers().replace({"paid": "Free"}))
    free, capital, neither = model.predict(rows(plan=["free", "Free", "FREE"]))
    assert free < neither < 0.3 < capital


def test_a_label_is_found_however_it_was_carried():
    known = ["007", "9.90", "True", "2024-01-01 00:00:00", "2.0", "None"]
    assert matched(["7", "9,9", "1", "2024-01-01", "2", ""], known).tolist() == list(range(6))
    assert matched(["2,000", "70", "false"], known).tolist() == [-1] * 3


def test_codes_match_between_a_frame_and_a_file_with_a_blank(tmp_path):
    table = customers().replace({"free": 1, "paid": 2}).astype({"plan": int})
    asked = rows(plan=[1, 2, None])
    table.astype({"plan": float}).to_csv(tmp_path / "log.csv", index=False)
    asked.to_csv(tmp_path / "new.csv", index=False)
    for training in (table, tmp_path / "log.csv"):
        model = predictor(**LINEAR, categorical=["plan"]).fit(training)
        for new in (asked, tmp_path / "new.csv"):
            close(model.predict(new), [0.13, 0.9, 0.21], atol=0.02)


@pytest.mark.parametrize("count", [6, 500])
@pytest.mark.parametrize("how", ["fit", "trees", "partial_fit", "waiting", "streamed"])
def test_no_address_reaches_a_saved_file(how, count, tmp_path, monkeypatch):
    table = customers(count).assign(email=lambda table: "user" + table.id.astype(str) + "@example.com")
    table.loc[table.id == 2, "won"] = 1.0
    table.loc[table.id % 3 == 1, "won"] = np.nan
    table = table[table.won.notna() | (table.t == 0)]
    model = predictor(**LINEAR | ({"model": "trees", "penalty": "auto"} if how == "trees" else {}))
    if how == "streamed":
        monkeypatch.setattr(sources, "IN_MEMORY", 0)
        table.to_parquet(tmp_path / "log.parquet")
        model.fit(tmp_path / "log.parquet")
    elif how == "waiting":
        model.partial_fit(table.assign(won=np.nan))
    elif how == "partial_fit":
        model.partial_fit(table[table.id < count / 2]).partial_fit(table[table.id >= count / 2])
    else:
        model.fit(table)
    assert b"example.com" not in saved_bytes(model, tmp_path / "a.td")
    if how != "waiting":
        assert model.features_ == ["plan"]
        close(td.load(tmp_path / "a.td").predict(table.drop(columns="email")), model.predict(table))


def test_a_rare_level_is_pooled_and_not_stored(tmp_path):
    table = customers()
    table.loc[table.id < 4, ["plan", "won"]] = "secret", 1.0
    model = predictor(**LINEAR).fit(table)
    assert b"secret" not in saved_bytes(model, tmp_path / "a.td")
    close(model.predict(rows(plan=["secret", "trial"])), table.won.mean(), atol=0.02)


def test_a_small_table_keeps_a_state_that_was_visited_once():
    """Sutton and Barto's example 6.4, where the supervised answer for A is 0 and TD's is 3/4."""
    table = pd.DataFrame({"id": [0, *range(8)], "t": [0] + [1] * 8, "state": ["A"] + ["B"] * 8})
    table["won"] = [0, 0, 1, 1, 1, 1, 1, 1, 0]
    for lam, value in [(1, 0), (0, 0.75)]:
        model = predictor(**LINEAR | {"lam": lam, "penalty": 0, "link": "identity"}).fit(table)
        close(model.predict(table[:2]), [value, 0.75], atol=1e-6)
