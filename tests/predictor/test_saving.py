import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import FEATURES, drifting, predictor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import tdkit as td
from tdkit.core import storage

FIXTURES = Path(__file__).parents[1] / "fixtures" / "predictors"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
TABLE = drifting(4)


@pytest.mark.parametrize("name", EXPECTED)
def test_files_from_version_0_1_still_open(name):
    """Never regenerate these: users have files like them."""
    model, rows = td.load(FIXTURES / f"{name}.td"), pd.read_csv(FIXTURES / "rows.csv")
    if name in ("linear", "waiting"):
        model.partial_fit(rows)
    predicted = model.predict_proba(rows)[:, 0] if name == "softmax" else model.predict(rows)
    np.testing.assert_allclose(predicted, EXPECTED[name], rtol=1e-6)


def test_a_saved_model_remembers_which_sequences_finished():
    for finished in ("c2", 1):
        row = pd.read_csv(FIXTURES / "rows.csv")[:1].assign(id=finished)
        with pytest.raises(ValueError, match="finished in an earlier call"):
            td.load(FIXTURES / "linear.td").partial_fit(row)


@pytest.mark.parametrize("model", ["trees", RandomForestRegressor(2)], ids=["trees", "forest"])
def test_a_model_and_its_options_survive_saving(model, tmp_path):
    table = TABLE.rename(columns={"a": "$array", "b": "dict"})
    saved = predictor(outcome="y", features=pd.Index(["$array", "dict"]), model=model, lam=1).fit(table)
    saved.save(tmp_path / "a.td")
    loaded = td.load(tmp_path / "a.td")
    assert loaded.predict(table).tolist() == saved.predict(table).tolist()
    assert (loaded.lam_, loaded.features, str(loaded.model)) == (1, ["$array", "dict"], str(model))


def test_code_in_a_regressor_must_be_vouched_for(tmp_path):
    model = make_pipeline(FunctionTransformer(np.nan_to_num), Ridge())
    predictor(outcome="y", features=FEATURES, model=model, lam=1).fit(TABLE).save(tmp_path / "a.td")
    with pytest.raises(ValueError, match=r"trusted=\['numpy.nan_to_num'\]"):
        td.load(tmp_path / "a.td")
    assert td.load(tmp_path / "a.td", trusted=["numpy.nan_to_num"]).model_ == "regressor"


def test_a_damaged_file_is_refused_or_unharmed(tmp_path):
    whole, rng = (FIXTURES / "trees.td").read_bytes(), np.random.default_rng(0)
    rows, refused = pd.read_csv(FIXTURES / "rows.csv"), 0
    for at in rng.integers(len(whole), size=60):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            (tmp_path / "a.td").write_bytes(damaged)
            try:
                np.testing.assert_allclose(td.load(tmp_path / "a.td").predict(rows), EXPECTED["trees"])
            except ValueError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize(("place", "value"), [(0, 10**6), (1, 0), (2, 10**9)])
def test_trees_that_point_astray_never_reach_compiled_code(place, value, tmp_path):
    content = storage.read(FIXTURES / "trees.td").content
    content["state"]["Fit"]["model"]["Forest"]["nodes"][0, place] = value
    storage.write(tmp_path / "a.td", "predictor", content)
    with pytest.raises(ValueError, match="malformed"):
        td.load(tmp_path / "a.td")


def test_trees_that_split_on_the_time_waited_can_be_loaded(tmp_path):
    table = td.datasets.tickets()
    table = table[table.ticket.isin(table.ticket.unique()[:150])]
    options = {"time_to": "closed", "horizon": 10, "until": "2026-03-31", "model": "trees", "lam": 0.5}
    model = td.TDPredictor(sequence="ticket", time="at", **options).fit(table)
    model.save(tmp_path / "model.td")
    assert td.load(tmp_path / "model.td").latest(table).equals(model.latest(table))
