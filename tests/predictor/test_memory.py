import numpy as np
import pandas as pd
import pytest
from logs import EXACT, FEATURES, TARGETS, drifting, predictor, walks

import tdkit as td
from tdkit.predictor.fitting import fit

close = np.testing.assert_allclose
TABLE = drifting(150)
NIGHTS = [rows for _, rows in TABLE.assign(y=TABLE.y.where(TABLE.done)).groupby(TABLE.t // 5)]


def exact(target, **options):
    return predictor(**TARGETS[target], **EXACT | {"lam": 0.7, "features": FEATURES} | options)


@pytest.mark.parametrize("lags", [0, 2])
@pytest.mark.parametrize("target", ["number", "after_row", "with_row", "time_to"])
def test_nightly_updates_equal_one_fit(target, lags, tmp_path):
    model = exact(target, lags=lags)
    for number, rows in enumerate([pd.concat(NIGHTS[:2]), *NIGHTS[2:]]):
        rows = rows.sample(frac=1, random_state=0).astype({"id": str if number % 2 else int})
        model.partial_fit(rows).save(tmp_path / "model.td")
        model = td.load(tmp_path / "model.td")
    close(model.predict(TABLE), exact(target, lags=lags).fit(TABLE).predict(TABLE), atol=1e-8)


def test_fit_can_be_followed_up():
    model = exact("number").fit(NIGHTS[0]).partial_fit(pd.concat(NIGHTS[1:])).partial_fit(TABLE[:0])
    close(model.predict(TABLE), exact("number").fit(TABLE).predict(TABLE), atol=1e-8)


@pytest.mark.parametrize("start", [0, 40])
def test_sending_the_last_row_again_closes_a_sequence(start, tmp_path):
    """With `start` at 0, the first call has nothing to learn from, and its rows wait."""
    model = exact("number").partial_fit(TABLE.assign(y=TABLE.y.where(TABLE.id < start)))
    model.save(tmp_path / "model.td")
    closing = TABLE[TABLE.done & (TABLE.id >= start)].assign(b=None)
    model = td.load(tmp_path / "model.td").partial_fit(closing)
    close(model.predict(TABLE), exact("number").fit(TABLE).predict(TABLE), atol=1e-8)


@pytest.mark.parametrize(("target", "column"), [("boolean", "won"), ("labels", "grade")])
def test_the_online_newton_step_stays_near_one_fit(target, column):
    model = exact(target, penalty=1)
    for _, rows in TABLE.assign(**{column: TABLE[column].where(TABLE.done)}).groupby(
        (TABLE.t + TABLE.id) // 50
    ):
        model.partial_fit(rows)
    assert (
        np.abs(model.predict_proba(TABLE) - exact(target, penalty=1).fit(TABLE).predict_proba(TABLE)).mean()
        < 0.02
    )


def test_the_first_call_fixes_what_auto_chose():
    table = walks(600)
    for solver in ("batch", "incremental"):
        model = predictor(outcome="right", solver=solver).partial_fit(table[table.id < 100])
        chosen = model.model_, model.lam_, model.penalty_
        model.partial_fit(table[table.id >= 100])
        assert (model.model_, model.lam_, model.penalty_) == chosen
        close(model.predict(pd.DataFrame({"state": list("ACE")})), [1 / 6, 1 / 2, 5 / 6], atol=0.13)


def test_rows_are_never_learned_from_twice():
    model = exact("number").fit(TABLE)
    before = model.predict(TABLE)
    with pytest.raises(ValueError, match="finished in an earlier call"):
        model.partial_fit(TABLE)
    with pytest.raises(ValueError, match="which an earlier call has had"):
        model.partial_fit(TABLE[TABLE.y.isna()])
    close(model.partial_fit(TABLE[TABLE.y.isna()].groupby("id").tail(1)).predict(TABLE), before)


def test_what_cannot_be_updated_says_why(monkeypatch):
    with pytest.raises(ValueError, match="not trees"):
        predictor(outcome="y", model="trees").partial_fit(TABLE)
    monkeypatch.setattr(fit, "MOST_REMEMBERED", 10)
    with pytest.raises(ValueError, match="too many"):
        exact("number").fit(NIGHTS[0]).partial_fit(NIGHTS[1])


def test_rows_wait_for_a_second_label(tmp_path):
    first = TABLE.grade.isna() | (TABLE.grade == "top")
    exact("labels", penalty=1).partial_fit(TABLE[:0]).partial_fit(TABLE[first]).save(tmp_path / "model.td")
    model = td.load(tmp_path / "model.td").partial_fit(TABLE[~first])
    close(model.predict_proba(TABLE), exact("labels", penalty=1).fit(TABLE).predict_proba(TABLE), atol=1e-6)


def test_a_night_reads_only_the_sequences_that_it_touches(monkeypatch):
    model, night = exact("number"), NIGHTS[0]
    for number in range(40):
        model.partial_fit(night.assign(id=night.id + 1000 * number))
    assert len(model._fit.memory.batches) <= 6
    sizes, solved = [], fit._solved
    monkeypatch.setattr(
        fit, "_solved", lambda old, rows, *more: sizes.append(len(rows.sequences)) or solved(old, rows, *more)
    )
    later = pd.concat(NIGHTS[1:]).query("id < 30")
    model.partial_fit(later)
    assert sizes[0] <= len(later) + 30
    monkeypatch.undo()
    whole = pd.concat([later, *(night.assign(id=night.id + 1000 * number) for number in range(40))])
    close(model.predict(TABLE), exact("number").fit(whole).predict(TABLE), atol=1e-8)


@pytest.mark.parametrize("options", [EXACT | {"lam": 0.7}, {"model": "trees", "horizon": 9}])
def test_lags_reach_back_to_the_rows_that_the_model_has_had(options):
    table = TABLE.assign(y=TABLE.y.where(TABLE.done))
    model = predictor(outcome="y", features=FEATURES, lags=2, **options).fit(table[table.t < 8])
    tonight = table[table.t >= 8]
    close(model.predict(tonight), model.predict(table)[tonight.index])


def test_a_horizon_cannot_be_updated():
    with pytest.raises(ValueError, match="partial_fit does not go with horizon"):
        predictor(outcome="y", horizon=3).partial_fit(TABLE)
