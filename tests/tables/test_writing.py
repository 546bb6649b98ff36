import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from logs import drifting, predictor

import tdkit as td

TABLE = drifting(20)[["id", "t", "a", "won"]]
LINEAR = {"outcome": "won", "features": ["a"], "model": "linear", "lam": 1, "penalty": 1}


@pytest.fixture
def model(run):
    fitted = predictor(**LINEAR).fit(TABLE)
    fitted.save("model.td")
    return fitted


def test_the_command_keeps_the_decimal_mark_of_the_fit(run):
    table = TABLE.assign(a=(1000 + 100 * TABLE.a.abs()).astype(int))
    table.assign(a=table.a.map("{:,}".format).str.replace(",", "."), won=table.won.astype("Int64")).to_csv(
        "log.tsv", sep="\t", index=False
    )
    predictor(**LINEAR, decimal=",").fit("log.tsv").save("model.td")
    assert run("predict model.td log.tsv --out rows.csv")[0] == 0
    np.testing.assert_allclose(
        pd.read_csv("rows.csv").prediction, predictor(**LINEAR).fit(table).predict(table)
    )


def test_the_column_prediction_is_always_ours(run, model):
    TABLE.assign(Prediction=5, previous_prediction=6).to_csv("log.csv", index=False)
    assert run("predict model.td log.csv --out ~tmp.csv")[0] == 0
    rows = pd.read_csv("./~tmp.csv")
    np.testing.assert_allclose(rows.prediction, model.predict(TABLE))
    assert rows.iloc[0, 4:6].to_dict() == {"previous_previous_Prediction": 5, "previous_prediction": 6}


def test_json_keeps_its_types(run, model):
    row = {"id": "007", "t": 1, "a": 0.5, "ok": True, "day": "03/04/2024", "code": "12", "tags": {"k": [1]}}
    with open("log.jsonl", "w") as file:
        json.dump(row, file)
    (written,) = json.loads(run("predict model.td log.jsonl --json")[1])
    assert json.dumps(written).startswith(json.dumps(row)[:-1])


def test_text_is_written_typed_where_that_loses_nothing(run, model):
    columns = {
        "id": (["007", "8"], "string"),
        "t": (["1", ""], "int64"),
        "a": (["$1,000.5", "$2"], "double"),
        "share": (["0.25", "NA"], "double"),
        "day": (["31/01/2024", "01/02/2024"], "timestamp[us]"),
        "unclear": (["03/04/2024", "04/04/2024"], "string"),
        "ok": (["TRUE", "false"], "bool"),
        "zip": (["02134", "90210"], "string"),
        "weight": (["3 kg", "4 kg"], "string"),
    }
    pd.DataFrame({name: cells for name, (cells, _) in columns.items()}).to_csv("log.csv", index=False)
    assert run("predict model.td log.csv --out rows.parquet")[0] == 0
    rows = pq.read_table("rows.parquet")
    assert {name: str(rows[name].type) for name in columns} == {name: c[1] for name, c in columns.items()}
    assert rows["a"].to_pylist() == [1000.5, 2]
    np.testing.assert_allclose(rows["prediction"], td.load("model.td").predict("log.csv"))
    assert json.loads(run("predict model.td log.csv --json")[1])[0]["share"] == 0.25


def test_parquet_keeps_its_rows_and_durations(run, model):
    table = TABLE.assign(wait=pd.to_timedelta(TABLE.t, "D"))
    table.to_parquet("log.parquet")
    assert run("predict model.td log.parquet --out rows.parquet")[0] == 0
    rows = pd.read_parquet("rows.parquet")
    pd.testing.assert_frame_equal(rows[list(TABLE)], TABLE)
    assert run("predict model.td rows.parquet --out rows.csv")[0] == 0
    assert pd.to_timedelta(pd.read_csv("rows.csv").wait).tolist() == table.wait.tolist()
