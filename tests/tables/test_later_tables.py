"""A table to predict on is often too short to show how it is written."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tdkit as td
from tdkit.tables import parsing, shortcuts
from tdkit.tables.opening import open_table
from tdkit.tables.spelling import Spelling

pytestmark = pytest.mark.usefixtures("interpreted")
IDS = np.repeat(np.arange(40), 2)
TABLE = pd.DataFrame({"id": IDS, "t": [0, 1] * 40, "x": 50.5 * IDS, "y": 50.5 * IDS + IDS % 3})


def predictor(features=("*", "x"), **options):
    options["features"] = features
    return td.TDPredictor(
        sequence="id", time="t", outcome="y", model="linear", lam=1, penalty=1e-6, **options
    )


def read(table, want, spelling=None):
    with open_table(table, spelling or Spelling(), ["x"]) as opened:
        return opened.read({"x": want})["x"]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "a.csv").write_text(text)
        return tmp_path / "a.csv"

    return write


@pytest.mark.parametrize("sep", ["\t", ";"])
def test_the_decimal_mark_is_remembered(sep, file, tmp_path):
    predictor().fit(file(TABLE.to_csv(index=False, sep=sep, decimal=","))).save(tmp_path / "model")
    model = td.load(tmp_path / "model")
    assert model.predict(file(f"id{sep}x\n1{sep}1.274\n")) == pytest.approx(1274, abs=3)
    assert model.predict(file("id,x,other\n1,1.274,0.5\n")) == pytest.approx(1.274, abs=3)
    with pytest.raises(ValueError, match="ambiguous numbers"):
        model.predict(file("id,x\n1,1.274\n"))


def test_a_point_is_not_carried_over_to_another_kind_of_file(file):
    model = predictor().fit(file(TABLE.to_csv(index=False)))
    assert model.predict(file('id,x\n1,"1,274"\n')) == pytest.approx(1274, abs=3)
    with pytest.raises(ValueError, match="ambiguous numbers"):
        model.predict(file("id;x\n1;1,274\n"))


@pytest.mark.parametrize(("form", "third_of_april"), [("%d/%m/%Y", "03/04/2024"), ("%m/%d/%Y", "4/3/2024")])
def test_the_order_of_day_and_month_is_remembered(form, third_of_april, file):
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(IDS, "D")
    model = predictor().partial_fit(TABLE.assign(x=days.strftime(form)))
    later = pd.DataFrame({"id": [99], "t": 0, "x": third_of_april, "y": 50.5 * 33})
    for table in (later, file(later.to_csv(index=False))):
        assert model.predict(table) == pytest.approx(50.5 * 33, abs=3)
    assert model.partial_fit(later).predict(later) == pytest.approx(50.5 * 33, abs=3)


def test_another_unit_is_refused():
    model = predictor().fit(TABLE.assign(x=TABLE.x.astype(str) + " kg"))
    assert model.predict(pd.DataFrame({"x": ["100 kg"]})) == pytest.approx(100, abs=3)
    with pytest.raises(ValueError, match="'lb', but it was in 'kg'"):
        model.predict(pd.DataFrame({"x": ["100 lb"]}))


@pytest.mark.parametrize(
    ("word", "want", "spelling"),
    [
        ("-12.50", "number", {}),
        ("2024-02-29", "date", {}),
        ("2024-02-29T23:59:59.25+01:00", "date", {}),
        ("20240229", "date", {}),
        ("Feb 2024", "date", {}),
        ("March 5, 2024", "date", {}),
        ("1/2/24", "date", {"habits": {"x": ("month/day/year",)}}),
        ("05-Mar-69 12:30 AM", "date", {"date_format": "%d-%b-%y %I:%M %p"}),
        ("1/2/2024 9:05", "date", {"habits": {"x": ("month/day/year",)}}),
        ("01.02.2024", "date", {"habits": {"x": ("day/month/year",)}}),
        ("2024/01/02", "date", {"date_format": "%Y/%d/%m"}),
    ],
)
def test_a_shortcut_gives_what_the_parser_does(word, want, spelling, monkeypatch):
    frame = pd.DataFrame({"x": [word, None]})
    with monkeypatch.context() as patch:
        patch.delattr(parsing, "parsed")
        quick = read(frame, want, Spelling(**spelling))
    monkeypatch.setattr(shortcuts, "FEW", 0)
    np.testing.assert_array_equal(quick.values, read(frame, want, Spelling(**spelling)).values)


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "Y", "W", "D", "h"])
def test_periods_are_their_starts_in_every_carrier(frequency, tmp_path):
    frame = pd.DataFrame({"x": pd.period_range("2023-12-30", periods=3, freq=frequency)})
    frame.to_parquet(tmp_path / "a.parquet")
    starts = [period.start_time.timestamp() for period in frame.x]
    for table in (frame, pa.table(frame), tmp_path / "a.parquet"):
        assert read(table, "time").values.tolist() == starts


@pytest.mark.parametrize(
    "text",
    [
        "id,t,x,y\n1,0,5,1\n2,0,6,2\nTotal,0,11,3\n",
        "id,t,x,y\n1,0,5,1\n2,0,6,2\nAlle,,11,3\n",
        "id,t,x,y\n,days,,\n1,0,5,1\n2,0,6,2\n",
        "shop,x\na,5\nb,6\nGrand Total,11\n",
    ],
)
def test_totals_and_units_are_not_data(text, file):
    model = predictor().fit(TABLE)
    for method in (model.predict, model.fit):
        with pytest.raises(ValueError, match=r"row [13], .* looks like totals"):
            method(file(text))
    assert len(model.predict(file("id,t,x\n,,5\n,,6\n"))) == 2


def test_a_numeric_id_is_no_feature_but_an_income_is():
    own = np.random.default_rng(0).choice(10**6, 40, replace=False)[IDS]
    extra = {"AccountNo": 7 * own + 1, "copy": IDS, "income": own, "store_id": IDS % 4, "paid": own % 9973}
    table = TABLE.assign(**extra).assign(id=[f"C-{i:04}" for i in IDS], y=IDS % 3)
    model = predictor().fit(table)
    assert model.features_ == ["x", "income", "store_id", "paid"]
    assert len(model.predict(table[model.features_])) == len(table)
    assert "AccountNo" in predictor(features=["*", "x", "AccountNo"]).fit(table).features_
