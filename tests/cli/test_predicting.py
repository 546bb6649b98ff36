import io
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from logs import drifting

import tdkit as td

FIT = "fit log.csv --sequence id --time t --model linear --features a,b --features kind"


@pytest.fixture
def log(run):
    table = drifting().assign(id=lambda table: table.id.map("{:03}".format))
    table.to_csv("log.csv", index=False)
    return table


def test_the_weather_example(run):
    status, out, _ = run("fit --example weather --json --plot errors.png")
    result = json.loads(out)
    assert (status, result["finished"], result["unfinished"]) == (0, 208, 1)
    assert result["errors"]["TD"]["value"] < 0.22 < result["errors"]["constant"]["value"]
    assert "no detectable difference" in result["verdict"]


def test_fit_then_predict(run, log):
    status, out, err = run(f"{FIT} --outcome won --lam 0.5 --save model.td")
    assert (status, err) == (0, "")
    assert "a, b, kind (3 levels)" in out
    assert "λ = 0.5" in out
    expected = td.load("model.td").predict(log)
    rows = pd.read_csv(io.StringIO(run("predict model.td log.csv")[1]), dtype={"id": str})
    assert list(rows) == [*log, "prediction"]
    assert rows.id.tolist() == log.id.tolist()
    np.testing.assert_allclose(rows.prediction, expected)
    np.testing.assert_allclose(
        [row["prediction"] for row in json.loads(run("predict model.td log.csv --json")[1])], expected
    )
    assert run("predict model.td log.csv --out rows.parquet") == (0, "", "")
    run("predict model.td rows.parquet --out again.tsv")
    again = pd.read_csv("again.tsv", sep="\t")
    np.testing.assert_allclose(again[["previous_prediction", "prediction"]].T, [expected] * 2)


def test_users_text_stays_text(run, log):
    markup, name = "<script>alert(1)</script>$\\x$", "=x\"'); DROP TABLE rows; --<b>"
    table = log.assign(id=markup + log.id, kind=log.kind.replace({"x": "=1+1", "y": "-2"}))
    table = table.assign(grade=table.grade.replace({"low": "@SUM(A1)", "top": markup}))
    table.rename(columns={"grade": name}).to_csv("log.csv", index=False)
    assert run([*FIT.split(), "--outcome", name, "--save", "model.td", "--report", "page.html"])[0] == 0
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    with open("page.html", encoding="utf-8") as page:
        parser.feed(page.read())
    assert not tags & {"script", "b", "link"}
    assert {f"Predicting the chance of {name}", "Calibration and bias", "The largest surprises"} <= set(texts)
    rows = pd.read_csv(io.StringIO(run("predict model.td log.csv")[1]))
    assert set(rows.kind) == {"'=1+1", "-2", "z"}
    assert "'@SUM(A1)" in set(rows.prediction)
    assert f"'{name}" in rows
    assert rows.filter(like="probability_").sum(axis=1).round(9).eq(1).all()


@pytest.mark.parametrize("rows", [3, 30])
def test_a_report_needs_no_validation(run, log, rows, tmp_path):
    log[:rows].to_csv("log.csv", index=False)
    status, out, _ = run(f"{FIT} --reward r --reward-timing with_row --gamma 0.99 --report page.html")
    assert status == 0
    assert "cannot be validated" in out
    assert "cannot be validated" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit", "Give a file"),
        ("fit log.csv --time t --outcome y", "Give --sequence"),
        (f"{FIT} --outcome wno", "Did you mean 'won'"),
        (f"{FIT} --outcome won --lam high", "lam must be a number"),
        (f"{FIT} --outcome won --save log.csv", "would replace an input"),
        (f"{FIT} --outcome won --report nowhere/page.html", "does not exist"),
        ("predict log.csv log.csv", "not a tdkit file"),
        ("predict model.td log.csv --out rows.xlsx", "end its name in"),
    ],
)
def test_a_mistake_is_a_short_message(run, log, line, message):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err


def test_horizons_from_the_command_line(run, log):
    status, out, err = run(
        f"{FIT} --time-to done --horizon 40 --until end --save model.td --report page.html"
    )
    model = td.load("model.td")
    assert status == 0
    assert f"range {model.range_[0]:.4g} to {model.range_[1]:.4g}" in out
    assert f"extrapolated  {model.extrapolated_:.0%}" in out
    assert err.startswith("Warning: ") == (model.extrapolated_ > 1 / 3)
    rows = pd.read_csv(io.StringIO(run("predict model.td log.csv --curve 1,7")[1]))
    np.testing.assert_allclose(rows[["by_1", "by_7"]], model.curve(log, [1, 7]))
    latest = pd.read_csv(io.StringIO(run("predict model.td log.csv --latest")[1]), dtype={"id": str})
    pd.testing.assert_frame_equal(latest.set_index("id"), model.latest(log), check_index_type=False)
